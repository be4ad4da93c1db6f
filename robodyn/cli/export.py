"""`robodyn export`: a model as C, ONNX, a CasADi function, a URDF or an MJCF file."""

import json
from pathlib import Path

import click

from robodyn.cli.forward_options import dt_option, open_model
from robodyn.cli.options import json_option, model_argument
from robodyn.cli.outputs import check_output, output_option


@click.command()
@model_argument
@output_option("A .c, .onnx, .casadi, .urdf or .xml file.")
@dt_option
@json_option
def export(model_file: str, output: str, dt: float | None, as_json: bool) -> None:
    """Write MODEL as plain C with a header, as ONNX, as a CasADi function, or as a URDF or MJCF.

    A forward model, from its file or with --dt, can be C or CasADi.
    """
    import robodyn
    from robodyn.deploy.description_export import accuracy_lost

    check_output(output, [model_file])
    model = open_model(model_file, dt)
    files = [str(path) for path in robodyn.export(model, output)]
    loss = {}
    if isinstance(model, robodyn.InverseDynamics) and output.lower().endswith((".urdf", ".xml")):
        loss["accuracy"] = accuracy_lost(model, Path(output))
    text = "\n".join([f"Wrote {', '.join(files)}", *loss.values()])
    click.echo(json.dumps({"files": files} | loss) if as_json else text)
