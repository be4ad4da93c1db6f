"""`robodyn.export`: a model for programs that have no torch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from robodyn.deploy.c_export import write_c
from robodyn.deploy.casadi_export import write_casadi
from robodyn.deploy.description_export import write_description
from robodyn.deploy.mechanism_export import write_mechanism
from robodyn.deploy.onnx_export import write_onnx
from robodyn.deploy.servo_export import write_servo_mjcf
from robodyn.errors import InputError
from robodyn.forward.dynamics import ForwardDynamics
from robodyn.forward.learned import LearnedDynamics
from robodyn.forward.twin.dynamics import Twin
from robodyn.logs.log import Log
from robodyn.models.inverse import InverseDynamics
from robodyn.storage.atomic import PathArg

WRITERS: dict[str, Callable[[Any, Path, bool], list[Path]]] = {
    ".c": write_c,
    ".onnx": write_onnx,
    ".casadi": write_casadi,
    ".urdf": write_description,
    ".xml": write_description,
}


def export(
    model: InverseDynamics | ForwardDynamics,
    path: PathArg,
    *,
    log: Log | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write the model as C (with a header and a CMake file), ONNX, CasADi, URDF or MJCF, by the suffix.

    With .urdf, or .xml for MuJoCo, it writes the model's `mechanism` as a robot description. A forward
    model can be C or CasADi, and a mechanism that was fitted on transitions a description too. Only
    `overwrite` replaces a file that is no earlier export.

    A twin can also be .xml, with posterior samples in a CSV file beside it. The file states its replay
    error in MuJoCo, which is measured on the recording `log`, and without one is estimated.

    Returns the files written; for C, the source and the header. `Monitor.export` adds the monitor to those.
    """
    if (suffix := Path(path).suffix.lower()) not in WRITERS:
        raise InputError(f"an export's name must end in {', '.join(WRITERS)}, and {path} does not")
    if isinstance(model, Twin) and suffix == ".xml":
        return write_servo_mjcf(model, Path(path), overwrite, log).files
    if log is not None:
        raise InputError("a log only serves to test a twin that is exported as .xml")
    if isinstance(model, Twin) and suffix not in (".c", ".casadi"):
        raise InputError(
            f"a twin can be exported as .xml for MuJoCo, .c or .casadi: {suffix} has no place for servos"
        )
    if isinstance(model, LearnedDynamics) and suffix in (".urdf", ".xml"):
        return write_mechanism(model, Path(path), overwrite)
    if isinstance(model, ForwardDynamics) and suffix not in (".c", ".casadi"):
        raise InputError(f"a forward model can be exported as .c or .casadi, but not as {suffix}")
    return WRITERS[suffix](model, Path(path), overwrite)
