"""`robodyn export`: a model as C, ONNX, a CasADi function, a URDF or an MJCF file."""

import json
from pathlib import Path
from typing import Any

import click

from robodyn.cli.forward_options import dt_option, open_model
from robodyn.cli.limit_options import limits_option, positions_option, speeds_option, warn_only_option
from robodyn.cli.options import json_option, model_argument
from robodyn.cli.outputs import check_output, force_option, output_option


@click.command()
@model_argument
@output_option("A .c, .onnx, .casadi, .urdf or .xml file.")
@dt_option
@click.option(
    "--monitor",
    "period",
    type=float,
    metavar="SECONDS",
    help="Add the monitor to the C, for samples this far apart.",
)
@limits_option
@positions_option
@speeds_option
@warn_only_option
@force_option
@json_option
def export(
    model_file: str,
    output: str,
    dt: float | None,
    period: float | None,
    force: bool,
    as_json: bool,
    **watched: Any,
) -> None:
    """Write MODEL as C with a header and a CMake file, as ONNX, for CasADi, or as a URDF or MJCF.

    A forward model, from its file or with --dt, can be C or CasADi. The limits and --warn-only are
    those of the monitor.
    """
    import robodyn
    from robodyn.deploy.description_export import accuracy_lost
    from robodyn.storage.kinds import kind_of

    check_output(output, "export")
    model = open_model(model_file, dt)
    if period is None:
        if any(value is not None and value != [] for value in watched.values()):
            raise click.UsageError("limits and --warn-only are for the monitor: add --monitor SECONDS")
        written = robodyn.export(model, output, overwrite=force)
    elif isinstance(model, robodyn.InverseDynamics):
        written = robodyn.Monitor(model, period, **watched).export(output, overwrite=force)
    else:
        raise click.UsageError("a forward model has no monitor")
    files = [str(path) for path in written]
    loss = {}
    if isinstance(model, robodyn.InverseDynamics) and output.lower().endswith((".urdf", ".xml")):
        loss["accuracy"] = accuracy_lost(model, Path(output))
    cmake = written[0].with_suffix(".cmake")
    beside = [str(cmake)] if written[0].suffix.lower() == ".c" and kind_of(cmake) == "export" else []
    text = "\n".join([f"Wrote {', '.join(files + beside)}", *loss.values()])
    click.echo(json.dumps({"files": files} | loss) if as_json else text)
