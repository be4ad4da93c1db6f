"""`robodyn export`: a model as C, ONNX, a CasADi function, a URDF or an MJCF file."""

import json
from pathlib import Path

import click

from robodyn.cli.options import json_option, model_argument
from robodyn.cli.outputs import check_output, output_option


@click.command()
@model_argument
@output_option("A .c, .onnx, .casadi, .urdf or .xml file.")
@json_option
def export(model_file: str, output: str, as_json: bool) -> None:
    """Write MODEL as plain C with a header, as ONNX, as a CasADi function, or as a URDF or MJCF."""
    import robodyn
    from robodyn.deploy.description_export import accuracy_lost

    check_output(output, [model_file])
    model = robodyn.load(model_file)
    files = [str(path) for path in robodyn.export(model, output)]
    loss = (
        {"accuracy": accuracy_lost(model, Path(output))} if output.lower().endswith((".urdf", ".xml")) else {}
    )
    text = "\n".join([f"Wrote {', '.join(files)}", *loss.values()])
    click.echo(json.dumps({"files": files} | loss) if as_json else text)
