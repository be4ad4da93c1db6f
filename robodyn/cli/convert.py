"""`robodyn convert`: any log to robodyn's HDF5 format."""

import json
from typing import TYPE_CHECKING

import click

from robodyn.cli.log_options import Reader, log_options, protect_inputs

if TYPE_CHECKING:
    from robodyn.logs.log import Log


@click.command()
@click.argument("logs", nargs=-1, required=True, type=click.Path())
@click.option(
    "-o", "--output", required=True, type=click.Path(dir_okay=False), help="The HDF5 file to write."
)
@click.option("--derivatives", is_flag=True, help="Compute missing derivatives now, and store them too.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@log_options
def convert(logs: tuple[str, ...], output: str, derivatives: bool, as_json: bool, read: Reader) -> None:
    """Write LOGS as one file in robodyn's HDF5 format, which needs no layout."""
    from robodyn.logs.prepare import prepare

    protect_inputs(output, logs)
    log = read(*logs)
    save_and_report(prepare(log).log if derivatives else log, output, as_json)


def save_and_report(log: "Log", output: str, as_json: bool) -> None:
    from robodyn.logs.inspection import summarise
    from robodyn.storage.versioned import refuse_other_kind

    refuse_other_kind(output, "log")
    log.save(output)
    summary = summarise(log)
    text = f"rows: {len(log):,}, joints: {len(log.joints)}, episodes: {summary['episodes']}"
    click.echo(json.dumps({"output": output} | summary) if as_json else f"Wrote {output} ({text})")
