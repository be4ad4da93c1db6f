"""Flags and checks that the commands around a model share."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from robodyn.errors import InputError

device_option = click.option(
    "--device", default="cpu", show_default=True, help="A torch device, such as cuda."
)
seed_option = click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="For random draws."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
progress_option = click.option(
    "--progress/--no-progress",
    default=None,
    callback=lambda _context, _option, shown: sys.stderr.isatty() if shown is None else shown,
    help="Show a progress bar. By default, only in a terminal.",
)


def require_writable(output: str | Path) -> None:
    """Refuse now what would otherwise fail after a minute of fitting."""
    folder = Path(output).resolve().parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {output}: the folder {folder} is missing or read-only")


def _report_file(_context: click.Context, _option: click.Parameter, path: str | None) -> str | None:
    if path is not None:
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"a report's name must end in .html, and {path} does not")
        require_writable(path)
    return path


report_option = click.option(
    "--report",
    type=click.Path(dir_okay=False),
    callback=_report_file,
    help="Write a self-contained .html page.",
)


def subject_of(model_file: str, verb: str, logs: Sequence[str]) -> str:
    """What a report is about."""
    others = f" and {len(logs) - 1} more" * (len(logs) > 1)
    return f"{Path(model_file).name} {verb} {Path(logs[0]).name}{others}"
