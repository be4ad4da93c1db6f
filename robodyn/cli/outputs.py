"""The files that commands write, and what is refused before any work is done."""

import math
import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from robodyn.errors import InputError

if TYPE_CHECKING:
    from robodyn.logs.log import Log


def output_option(what: str, required: bool = True) -> Any:
    return click.option("-o", "--output", required=required, type=click.Path(dir_okay=False), help=what)


def _report_file(_context: click.Context, _option: click.Parameter, path: str | None) -> str | None:
    if path is not None and Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report's name must end in .html, and {path} does not")
    return path


report_option = click.option(
    "--report",
    type=click.Path(dir_okay=False),
    callback=_report_file,
    help="Write a self-contained .html page.",
)


def check_output(output: str | None, inputs: Iterable[str | None] = (), kind: str | None = None) -> None:
    """Refuse an output that cannot be written, or would replace an input or a file of another `kind`.

    The running command's layout file counts as an input, and so does every file of a bag's folder.
    """
    from robodyn.storage.versioned import refuse_other_kind

    if output is None:
        return
    target, layout = Path(output).resolve(), click.get_current_context().params.get("layout")
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {output}: the folder {target.parent} is missing or read-only")
    for path in filter(None, [*inputs, layout] if target.exists() else []):
        if Path(path).exists() and any(place.samefile(path) for place in (target, target.parent)):
            raise InputError(f"the output {output} would overwrite the input {path}: choose another name")
    if kind is not None:
        refuse_other_kind(output, kind)


def refuse_recording(output: str, replaceable: "Callable[[Log], bool]") -> None:
    """After `check_output`: a log in robodyn's format may be a user's only copy, and no earlier output."""
    from robodyn.logs.read import read_log

    if Path(output).is_file() and Path(output).stat().st_size:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            existing = read_log(output, max_gb=math.inf)
        if not replaceable(existing):
            raise InputError(f"{output} holds another recording: choose another name, or delete it first")


def check_motion_output(output: str, inputs: Iterable[str | None]) -> None:
    """`check_output` for a planned motion, which may replace only an earlier one."""
    suffix = Path(output).suffix.lower()
    if suffix not in (".csv", ".h5", ".hdf5"):
        raise InputError(f"the output's name must end in .csv, .h5 or .hdf5, and {output} does not")
    check_output(output, inputs, None if suffix == ".csv" else "log")
    if suffix != ".csv":
        refuse_recording(output, lambda log: log.tau is None and log.qdd is not None)  # as in a plan


def save_motion(log: "Log", output: str) -> None:
    from robodyn.logs.log import signals_of
    from robodyn.report.row_table import RowTable

    if Path(output).suffix.lower() == ".csv":
        signals = signals_of(log)
        RowTable("motion", {"joint_names": log.joint_names}, {"t": signals.pop("t")}, signals).save(output)
    else:
        log.save(output)


def files_in_folder(folder: str | Path, names: dict[str, str]) -> dict[str, str]:
    """The path of each file, in a folder that is made if it is missing."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error
    return {role: str(Path(folder, name)) for role, name in names.items()}
