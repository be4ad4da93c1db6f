"""The files that commands write, and what is refused before any work is done."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from robodyn.errors import InputError

if TYPE_CHECKING:
    from robodyn.logs.log import Log

OUTPUTS = ("output", "report", "plot")  # the parameters that name what a command writes
TABLES = (".csv", ".h5", ".hdf5")
SUFFIXES = {
    "prediction": TABLES,
    "check": TABLES,
    "plan": TABLES,
    "report": (".html", ".htm"),
    "picture": (".png", ".pdf", ".svg"),
}

force_option = click.option(
    "--force",
    is_flag=True,
    help="Replace even a recording, or a file that is no earlier result of this kind.",
)
report_option = click.option(
    "--report", type=click.Path(dir_okay=False), help="Write a self-contained .html page."
)


def output_option(what: str, required: bool = True) -> Any:
    return click.option("-o", "--output", required=required, type=click.Path(dir_okay=False), help=what)


def check_output(output: str | None, kind: str, *, may_be: str | None = None) -> None:
    """Refuse an output of the running command that cannot be written, or that would replace what it must not.

    `--force` lifts the rule of `storage.replacing`, but never gives up an input other than the file `may_be`.
    """
    from robodyn.storage.replacing import is_other_kind, refuse_other_kind

    if output is None:
        return
    if kind in SUFFIXES and Path(output).suffix.lower() not in SUFFIXES[kind]:
        raise InputError(f"a {kind}'s name must end in {' or '.join(SUFFIXES[kind])}, and {output} does not")
    target = Path(os.path.realpath(output))
    parameters = click.get_current_context().params
    if not os.access(target.parent, os.W_OK) or not target.parent.is_dir():
        raise InputError(f"cannot write {output}: the folder {target.parent} is missing or read-only")
    outputs = [Path(os.path.realpath(parameters[name])) for name in OUTPUTS if parameters.get(name)]
    if outputs.count(target) > 1:
        raise InputError(f"two outputs are both called {output}: choose another name")
    other_kind = is_other_kind(output, kind)
    for path in _existing_inputs(parameters) if target.exists() else []:
        # A folder, such as a bag, is made of all its files but the results that were put there.
        within = other_kind and target.is_relative_to(Path(path).resolve())
        if within or (target.samefile(path) and path != may_be):
            raise InputError(f"the output {output} would overwrite the input {path}: choose another name")
    if not parameters["force"]:
        refuse_other_kind(output, kind)


def _existing_inputs(parameters: dict[str, Any]) -> Iterator[str]:
    """Every argument that names a file or a folder, so that no command can forget one."""
    for name, given in parameters.items():
        for value in given if isinstance(given, tuple) else [given]:
            if name not in OUTPUTS and isinstance(value, str) and os.access(value, os.F_OK):
                yield value


def may_write_beside(path: str, kind: str, force: bool) -> bool:
    """For a file that a command can do without, such as a picture: another in its place is kept."""
    from robodyn.storage.replacing import is_other_kind

    if force or not is_other_kind(path, kind):
        return True
    click.echo(f"Warning: kept {path}, which is no earlier {kind} of robodyn. --force replaces it.", err=True)
    return False


def save_motion(log: "Log", output: str, overwrite: bool) -> None:
    from robodyn.logs.log import signals_of
    from robodyn.report.row_table import RowTable

    if Path(output).suffix.lower() == ".csv":
        signals = signals_of(log)
        per_row = {"t": signals.pop("t")} | ({"episode": log.episode} if log.episode.any() else {})
        if log.target is not None:  # or it would look like a recording
            per_row["plan_row"] = log.source_rows
        table = RowTable("plan", {"joint_names": log.joint_names}, per_row, signals)
        table.save(output, overwrite)
    else:
        log.save(output, overwrite=overwrite)


def make_folder(folder: str | Path) -> None:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from error


def files_in_folder(folder: str | Path, names: dict[str, str]) -> dict[str, str]:
    """The path of each file, in a folder that is made if it is missing."""
    make_folder(folder)
    return {role: str(Path(folder, name)) for role, name in names.items()}
