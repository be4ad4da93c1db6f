"""`robodyn export`: a model as C, ONNX or a CasADi function."""

import json

import click

from robodyn.cli.options import json_option, model_argument
from robodyn.cli.outputs import check_output, output_option


@click.command()
@model_argument
@output_option("A .c, .onnx or .casadi file.")
@json_option
def export(model_file: str, output: str, as_json: bool) -> None:
    """Write MODEL as plain C with a header, as ONNX, or as a CasADi function."""
    import robodyn

    check_output(output, [model_file])
    files = [str(path) for path in robodyn.export(robodyn.load(model_file), output)]
    click.echo(json.dumps({"files": files}) if as_json else f"Wrote {', '.join(files)}")
