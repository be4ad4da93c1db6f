"""`robodyn convert`: any log to robodyn's HDF5 format."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from robodyn.cli.log_options import Reader, log_options
from robodyn.cli.options import json_option, logs_argument
from robodyn.cli.outputs import check_output, output_option, refuse_recording

if TYPE_CHECKING:
    from robodyn.logs.log import Log


@click.command()
@logs_argument
@output_option("The HDF5 file to write.")
@click.option("--derivatives", is_flag=True, help="Compute missing derivatives now, and store them too.")
@json_option
@log_options
def convert(logs: tuple[str, ...], output: str, derivatives: bool, as_json: bool, read: Reader) -> None:
    """Write LOGS as one file in robodyn's HDF5 format, which needs no layout."""
    from robodyn.logs.prepare import prepare

    check_output(output, logs, "log")
    log = read(*logs)
    converted = prepare(log).log if derivatives else log
    if any(Path(path).suffix == Path(output).suffix for path in logs):  # as after the slip `-o *.h5`
        refuse_recording(output, lambda existing: _mostly_within(existing, log, converted))
    save_and_report(converted, output, as_json)


def _mostly_within(log: "Log", *others: "Log") -> bool:
    """Whether the others have over half of the log's poses, as they do if it was made from the same files."""
    poses = {pose.tobytes() for pose in log.q}
    return 2 * len(poses.intersection(pose.tobytes() for other in others for pose in other.q)) > len(poses)


def save_and_report(log: "Log", output: str, as_json: bool) -> None:
    from robodyn.logs.inspection import summarise

    log.save(output)
    summary = summarise(log)
    text = f"rows: {len(log):,}, joints: {len(log.joints)}, episodes: {summary['episodes']}"
    click.echo(json.dumps({"output": output} | summary) if as_json else f"Wrote {output} ({text})")
