"""`robodyn excite`: the motion to record next."""

import json
from typing import Any

import click

from robodyn import defaults
from robodyn.cli.limit_options import limits_option, magnitudes_option, max_risk_option, ranges_option
from robodyn.cli.options import device_option, json_option, model_argument, progress_option, seed_option
from robodyn.cli.outputs import check_output, force_option, output_option, save_motion


def _pose(_context: click.Context, _option: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(number) for number in text.split(",")]
    except ValueError:
        raise click.BadParameter("give a position for each joint, such as 0,-0.5,1.2") from None


@click.command()
@model_argument
@output_option("A .csv or .h5 file.")
@click.option("--seconds", default=defaults.EXCITATION_SECONDS, help="The motion's length, from 2 to 120.")
@limits_option
@max_risk_option
@ranges_option("In rad or m: -1:1,0:2.5 or elbow=0:2.5, or a .urdf file. By default, the fitted log's range.")
@magnitudes_option(
    "--speeds",
    "The largest |speed|: 1.5, or 2,2,3, or elbow=1. By default, twice the fitted log's typical one.",
)
@magnitudes_option("--accelerations", "The largest |acceleration|, given like --speeds. By default, none.")
@click.option(
    "--start",
    metavar="POSE",
    callback=_pose,
    help="Where the motion starts and ends. By default, the log's mean pose.",
)
@click.option("--rate", default=defaults.EXCITATION_RATE, help="The output's sample rate, in Hz.")
@seed_option
@device_option
@progress_option
@force_option
@json_option
def excite(model_file: str, output: str, device: str, force: bool, as_json: bool, **settings: Any) -> None:
    """Design the excitation trajectory that would improve MODEL most. Collisions are not checked."""
    if settings["limits"] is None:
        raise click.UsageError("--limits is needed, because the motion uses as much effort as it is allowed")
    check_output(output, "plan")

    import numpy as np
    import pandas as pd

    import robodyn

    design = robodyn.excite(robodyn.load(model_file, device=device), **settings)
    log = design.log
    q, qd, qdd = design.at(np.asarray(log.t))
    save_motion(log, output, force)
    columns = {
        "start": q[0],
        "lowest": q.min(0),
        "highest": q.max(0),
        "speed": abs(qd).max(0),
        "acceleration": abs(qdd).max(0),
    }
    if as_json:
        result = {"output": output, "rows": len(log), "information": design.information, "risk": design.risk}
        per_joint = {name: values.tolist() for name, values in columns.items()}
        click.echo(json.dumps(result | {"joint_names": log.joint_names} | per_joint))
        return
    click.echo(pd.DataFrame(columns, index=log.joint_names).to_string(float_format="%.3f"))
    click.echo(
        f"Wrote {output} ({len(log):,} rows). Its information gain is {design.information:.0f} nats, "
        f"and its risk of exceeding an effort limit {design.risk:.1%}.\nIt was not checked for collisions."
    )
