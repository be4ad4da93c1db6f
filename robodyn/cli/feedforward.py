"""`robodyn feedforward`: the targets that make servos follow a plan."""

import json

import click

from robodyn.cli.forward_options import open_twin
from robodyn.cli.log_options import Reader, log_options
from robodyn.cli.options import json_option
from robodyn.cli.outputs import check_output, force_option, output_option, save_motion


@click.command()
@click.argument("twin_file", metavar="TWIN", type=click.Path())
@click.argument("plan", type=click.Path())
@output_option("A .csv or .h5 file: the plan with its targets.")
@force_option
@json_option
@log_options
def feedforward(twin_file: str, plan: str, output: str, force: bool, as_json: bool, read: Reader) -> None:
    """Find the targets that make the robot follow PLAN's positions despite sag, friction and lag."""
    import numpy as np

    import robodyn
    from robodyn.logs.log import signals_of, with_signals

    check_output(output, "plan")
    twin = open_twin(twin_file)
    given = read(plan)
    motion = {name: values for name, values in signals_of(given).items() if name not in ("tau", "target")}
    plain = with_signals(given, motion)
    aimed = robodyn.feedforward(twin, plain)
    errors = {}
    for name, log in {"before": plain, "after": aimed}.items():
        replay = robodyn.replay(twin, log)
        errors[name] = float(np.abs(replay.prediction.mean - replay.log.q).mean())
    save_motion(aimed, output, force)
    unit = " or ".join(f"m{each}" for each in dict.fromkeys(twin.joints.position_units))
    text = (
        f"On the twin, the mean following error is {1e3 * errors['after']:.3g} {unit} with these targets, "
        f"and {1e3 * errors['before']:.3g} without. The real robot adds the twin's own error.\n"
        f"Wrote {output} ({len(aimed):,} rows)"
    )
    result = {"output": output, "rows": len(aimed), "following_error": errors}
    click.echo(json.dumps(result) if as_json else text)
