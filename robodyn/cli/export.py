"""`robodyn export`: a model as C, ONNX or a CasADi function."""

import json

import click

from robodyn.cli.log_options import protect_inputs
from robodyn.cli.model_options import json_option


@click.command()
@click.argument("model_file", metavar="MODEL", type=click.Path())
@click.option(
    "-o", "--output", required=True, type=click.Path(dir_okay=False), help="A .c, .onnx or .casadi file."
)
@json_option
def export(model_file: str, output: str, as_json: bool) -> None:
    """Write MODEL as plain C with a header, as ONNX, or as a CasADi function."""
    import robodyn

    protect_inputs(output, [model_file])
    files = [str(path) for path in robodyn.export(robodyn.load(model_file), output)]
    click.echo(json.dumps({"files": files}) if as_json else f"Wrote {', '.join(files)}")
