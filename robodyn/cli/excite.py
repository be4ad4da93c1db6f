"""`robodyn excite`: the motion to record next."""

import json
from pathlib import Path
from typing import Any

import click

from robodyn import defaults
from robodyn.cli.limit_options import limits_option, max_risk_option, parse_limits
from robodyn.cli.log_options import protect_inputs
from robodyn.cli.model_options import (
    device_option,
    json_option,
    progress_option,
    require_writable,
    seed_option,
)
from robodyn.errors import InputError


def _ranges(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> Any:
    text = ",".join(texts)  # so that a repeated flag adds limits, and never hides some
    if not texts or text.lower().endswith((".urdf", ".xml")):
        return text or None
    from robodyn.checks.joint_limits import named_once

    entries = [entry.rpartition("=") for entry in text.split(",")]
    try:
        ranges = [(float(low), float(high)) for low, high in (ends.split(":") for _, _, ends in entries)]
    except ValueError:
        ranges = []
    if not ranges or len({sign for _, sign, _ in entries}) > 1:
        raise click.BadParameter("give ranges such as -1:1,0:2.5, pairs such as elbow=0:2.5, or a .urdf file")
    names = [name.strip() for name, _, _ in entries]
    return named_once(list(zip(names, ranges, strict=True))) if entries[0][1] else ranges


def _pose(_context: click.Context, _option: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(number) for number in text.split(",")]
    except ValueError:
        raise click.BadParameter("give a position for each joint, such as 0,-0.5,1.2") from None


@click.command()
@click.argument("model_file", metavar="MODEL", type=click.Path())
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False), help="A .csv or .h5 file.")
@click.option(
    "--seconds",
    default=defaults.EXCITATION_SECONDS,
    show_default=True,
    help="The motion's length, from 2 to 120.",
)
@limits_option
@max_risk_option
@click.option(
    "--positions",
    metavar="RANGES",
    multiple=True,
    callback=_ranges,
    help="In rad or m: -1:1,0:2.5 or elbow=0:2.5, or a .urdf file. By default, the fitted log's range.",
)
@click.option(
    "--speeds",
    metavar="LIMITS",
    multiple=True,
    callback=parse_limits,
    help="The largest |speed|: 1.5, or 2,2,3, or elbow=1. By default, twice the fitted log's typical one.",
)
@click.option(
    "--accelerations",
    metavar="LIMITS",
    multiple=True,
    callback=parse_limits,
    help="Likewise. By default, none.",
)
@click.option(
    "--start", metavar="POSE", callback=_pose, help="Also the end. By default, the log's mean pose."
)
@click.option(
    "--rate", default=defaults.EXCITATION_RATE, show_default=True, help="Of the output's rows, in Hz."
)
@seed_option
@device_option
@progress_option
@json_option
def excite(model_file: str, output: str, device: str, as_json: bool, **settings: Any) -> None:
    """Design the motion within limits that would teach MODEL most. It knows nothing of collisions."""
    if settings["limits"] is None:
        raise click.UsageError("the motion will use all the effort that it may, so --limits is needed")
    suffix = Path(output).suffix.lower()
    if suffix not in (".csv", ".h5", ".hdf5"):
        raise InputError(f"the output's name must end in .csv, .h5 or .hdf5, and {output} does not")
    protect_inputs(output, [model_file])
    require_writable(output)

    import numpy as np
    import pandas as pd

    import robodyn
    from robodyn.report.row_table import RowTable
    from robodyn.storage.versioned import refuse_other_kind

    if suffix != ".csv":
        refuse_other_kind(output, "log")
    design = robodyn.excite(robodyn.load(model_file, device=device), **settings)
    log = design.log
    q, qd, qdd = design.at(t := np.asarray(log.t))
    if suffix == ".csv":
        RowTable("motion", {"joint_names": log.joint_names}, {"t": t}, {"q": q, "qd": qd, "qdd": qdd}).save(
            output
        )
    else:
        log.save(output)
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
        f"Wrote {output} ({len(log):,} rows). It would teach the model {design.information:.0f} nats, with a "
        f"risk of {design.risk:.1%} of exceeding an effort limit.\nIt was not checked for collisions."
    )
