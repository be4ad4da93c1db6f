"""`robodyn datasets`: list the public data sets, or fetch one as an HDF5 log."""

import json

import click

from robodyn.cli.convert import save_and_report
from robodyn.cli.options import json_option
from robodyn.cli.outputs import check_output, force_option, output_option


@click.command()
@click.argument("name", required=False)
@output_option("The HDF5 file to write.", required=False)
@click.option(
    "--file", "files", multiple=True, type=click.Path(), help="A local file, in place of a download."
)
@force_option
@json_option
def datasets(
    name: str | None, output: str | None, files: tuple[str, ...], force: bool, as_json: bool
) -> None:
    """List the known data sets, or write the one called NAME in robodyn's HDF5 format.

    NAME may also be the path of a TOML file that describes a data set of your own.
    """
    from robodyn.logs.datasets import cards, load_dataset

    if name and output:
        check_output(output, "recording")
        save_and_report(load_dataset(name, files), output, force, as_json)
        return
    if name or output or files:
        raise click.UsageError("to fetch a data set, give both its NAME and -o")
    listing = {
        name: {"description": card.description, **(card.dataset or {}), "warning": card.warning}
        for name, card in cards().items()
    }
    if as_json:
        click.echo(json.dumps(listing))
        return
    for name, card in listing.items():
        click.echo(f"{name}: {card.pop('description')}")
        click.echo("".join(f"  {key:8} {value}\n" for key, value in card.items() if value))
