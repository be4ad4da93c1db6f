"""The arguments and flags that many commands share."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

PROBABILITY = click.FloatRange(0, 1, min_open=True, max_open=True)

model_argument = click.argument("model_file", metavar="MODEL", type=click.Path())
logs_argument = click.argument("logs", nargs=-1, required=True, type=click.Path())
device_option = click.option("--device", default="cpu", help="A torch device, such as cuda.")
seed_option = click.option("--seed", type=click.IntRange(0), default=0, help="The random seed.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
progress_option = click.option(
    "--progress/--no-progress",
    default=None,
    callback=lambda _context, _option, shown: sys.stderr.isatty() if shown is None else shown,
    help="Show a progress bar. By default, only in a terminal.",
)


def report_subject(model_file: str, verb: str, logs: Sequence[str]) -> str:
    """What a report is about."""
    others = f" and {len(logs) - 1} more" * (len(logs) > 1)
    return f"{Path(model_file).name} {verb} {Path(logs[0]).name}{others}"
