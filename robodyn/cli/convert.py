"""`robodyn convert`: any log to robodyn's HDF5 format."""

import json
from typing import TYPE_CHECKING

import click

from robodyn.cli.log_options import Reader, log_options
from robodyn.cli.options import json_option, logs_argument
from robodyn.cli.outputs import check_output, force_option, output_option

if TYPE_CHECKING:
    from robodyn.logs.log import Log


@click.command()
@logs_argument
@output_option("The HDF5 file to write.")
@click.option("--derivatives", is_flag=True, help="Compute missing derivatives now, and store them too.")
@force_option
@json_option
@log_options
def convert(
    logs: tuple[str, ...], output: str, derivatives: bool, force: bool, as_json: bool, read: Reader
) -> None:
    """Write LOGS as one file in robodyn's HDF5 format, which needs no layout."""
    from robodyn.logs.prepare import prepare

    check_output(output, "recording")
    log = read(*logs)
    save_and_report(prepare(log).log if derivatives else log, output, force, as_json)


def save_and_report(log: "Log", output: str, overwrite: bool, as_json: bool) -> None:
    from robodyn.logs.inspection import summarise

    log.save(output, overwrite=overwrite)
    summary = summarise(log)
    text = f"rows: {len(log):,}, joints: {len(log.joints)}, episodes: {summary['episodes']}"
    click.echo(json.dumps({"output": output} | summary) if as_json else f"Wrote {output} ({text})")
