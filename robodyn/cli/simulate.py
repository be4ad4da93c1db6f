"""`robodyn simulate`: a log of a simulated robot."""

import json
import math

import click

from robodyn.cli.options import json_option, seed_option
from robodyn.cli.outputs import check_output, force_option, output_option
from robodyn.errors import InputError

MAX_SECONDS = 3600

payload_option = click.option(
    "--payload",
    type=click.FloatRange(0),
    default=0.0,
    help="A mass in kg at the tool. Only for robodyn's robots.",
)


@click.command()
@click.argument("environment")
@output_option("The log file to write.")
@click.option("--seconds", type=click.FloatRange(1, MAX_SECONDS), default=60)
@click.option(
    "--hertz",
    type=click.FloatRange(0.01, 5),
    default=0.3,
    help="The highest frequency of the waves that robodyn's robots follow.",
)
@payload_option
@seed_option
@force_option
@json_option
def simulate(
    environment: str,
    output: str,
    seconds: float,
    hertz: float,
    payload: float,
    seed: int,
    force: bool,
    as_json: bool,
) -> None:
    """Move a simulated robot at random, and write its log.

    ENVIRONMENT is QuanserCartpoleSwingUp, WAMTrack, SarcosStandInTrack, or the id of a MuJoCo robot with a
    fixed base, such as Reacher-v5.
    """
    from robodyn.sim.environment import make_environment
    from robodyn.sim.exploration import explore

    if math.isnan(seconds + hertz):
        raise InputError("--seconds and --hertz must be numbers")
    check_output(output, "simulation")
    with make_environment(environment, payload) as env:
        log = explore(env, seconds, hertz, seed)
    log.save(output, overwrite=force)
    facts = {"rows": len(log), "episodes": len(set(log.episode.tolist())), "joint_names": log.joint_names}
    if as_json:
        click.echo(json.dumps({"simulated": True, "output": output} | facts))
    else:
        click.echo(f"Wrote {output}: {len(log):,} simulated rows of {', '.join(log.joint_names)}")
