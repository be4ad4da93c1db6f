"""`robodyn retime`: the fastest safe timing of a plan's path."""

import json
from typing import Any

import click

from robodyn.checks.findings import MAX_RISK
from robodyn.cli.limit_options import limits_option, magnitudes_option, positions_option, speeds_option
from robodyn.cli.log_options import Reader, log_options
from robodyn.cli.options import PROBABILITY, json_option, model_argument
from robodyn.cli.outputs import check_output, force_option, output_option, save_motion


@click.command()
@model_argument
@click.argument("plan", type=click.Path())
@output_option("A .csv or .h5 file.")
@limits_option
@click.option(
    "--risk",
    "--max-risk",
    type=PROBABILITY,
    default=MAX_RISK,
    help="The accepted probability of exceeding any effort limit at any time.",
)
@speeds_option
@magnitudes_option("--accelerations", "The largest |acceleration|, given like --limits.")
@magnitudes_option("--jerks", "The largest |jerk|, given like --limits.")
@positions_option
@click.option(
    "--rate", type=float, help="The output's sample rate in Hz. By default the plan's, at least 100."
)
@click.option(
    "--tolerance",
    type=float,
    help="From the lines between the plan's rows, in rad or m. By default 0.0002, or more for a noisy plan.",
)
@force_option
@json_option
@log_options
def retime(
    model_file: str, plan: str, output: str, force: bool, as_json: bool, read: Reader, **settings: Any
) -> None:
    """Find the fastest timing of PLAN's path, from rest to rest, that keeps the limits."""
    import robodyn

    check_output(output, "plan")
    model = robodyn.load(model_file)
    given = read(plan)
    fast = robodyn.retime(model, given, **settings)
    save_motion(fast, output, force)
    seconds, before = (None if log.t is None else float(log.t[-1] - log.t[0]) for log in (fast, given))
    result = {"output": output, "rows": len(fast), "seconds": seconds, "plan_seconds": before}
    plan_took = "" if before is None else f", and the plan took {before:.3f} s with its pauses"
    text = f"The motion takes {seconds:.3f} s{plan_took}.\nWrote {output} ({len(fast):,} rows)"
    click.echo(json.dumps(result) if as_json else text)
