"""`robodyn payload`: the mass and centre of a load."""

import json
import math

import click

from robodyn.cli.log_options import Reader, log_options
from robodyn.cli.options import json_option, logs_argument, model_argument


@click.command()
@model_argument
@logs_argument
@click.option("--frame", help="The link that carries the load. By default, the last one that moves.")
@json_option
@log_options
def payload(model_file: str, logs: tuple[str, ...], frame: str | None, as_json: bool, read: Reader) -> None:
    """Weigh the load that the robot carries in LOGS. MODEL must have been fitted on torques, with --urdf."""
    import robodyn

    found = robodyn.identify_payload(robodyn.load(model_file), read(*logs), frame)
    center = {"center": found.center, "center_std": found.center_std}
    fields = {name: None if math.isnan(values[0]) else values.tolist() for name, values in center.items()}
    result = {"mass": found.mass, "mass_std": found.mass_std, "frame": found.frame} | fields
    click.echo(json.dumps(result) if as_json else found)
