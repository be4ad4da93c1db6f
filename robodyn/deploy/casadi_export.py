"""A model as a CasADi function, for MPC."""

import warnings
from importlib.metadata import version
from pathlib import Path

import casadi

from robodyn.compiled.casadi_source import casadi_function
from robodyn.compiled.modules import trace
from robodyn.deploy.forward_step import traced_step
from robodyn.errors import RobodynWarning
from robodyn.forward.dynamics import ForwardDynamics
from robodyn.models.compiled_prediction import MOMENTS, moments, row_function
from robodyn.models.inverse import InverseDynamics, core_of
from robodyn.storage.replacing import result_path


def write_casadi(model: InverseDynamics | ForwardDynamics, path: Path, overwrite: bool) -> list[Path]:
    """The function gives the four MOMENTS in float64. CasADi can differentiate it to any order."""
    if isinstance(model, ForwardDynamics):
        function = casadi_function("forward_dynamics", traced_step(model), ["state", "action"], MOMENTS)
    else:
        traced = trace(core_of(model), row_function(moments, len(model.joints)), frozen=True)
        function = casadi_function("inverse_dynamics", traced, ["q", "qd", "qdd"], MOMENTS)
    serializer = casadi.StringSerializer()  # `function.save` does not notice a full disk
    serializer.pack(function)
    with result_path(path, overwrite) as scratch:
        scratch.write_text(serializer.encode())
    if not (installed := version("casadi")).startswith("3.7."):  # against robodyn's requirements
        warnings.warn(
            f"CasADi {installed} wrote {path}, so CasADi 3.7 cannot load it. For acados or do-mpc, "
            'export it again after: pip install "casadi<3.8"',
            RobodynWarning,
            stacklevel=3,
        )
    return [path]
