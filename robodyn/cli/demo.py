"""`robodyn demo`: the tutorials' simulated robots."""

import json
import shlex
from dataclasses import asdict
from typing import Any

import click

from robodyn.cli.options import device_option, json_option, progress_option, seed_option
from robodyn.cli.outputs import force_option


@click.command()
@click.option("-o", "--output", type=click.Path(file_okay=False), default="robodyn-demo", help="A folder.")
@click.option("--servos", is_flag=True, help="Only write the files of the tutorial on position servos.")
@seed_option
@device_option
@progress_option
@force_option
@json_option
def demo(
    output: str, servos: bool, seed: int, device: str, progress: bool, force: bool, as_json: bool
) -> None:
    """Fit a simulated Barrett WAM on slow motion, without its URDF, and test it on fast motion.

    It also writes the logs, the plan, the URDF and the limits that the tutorial uses.
    """
    result: dict[str, Any] = {"simulated": True}
    if servos:
        from robodyn.cli.servo_demo import FILES, NEXT_COMMAND, write_servo_demo

        result["files"] = write_servo_demo(output, seed, force)
        outcome = f"In {output}, of a simulated arm of three servos"
        advice = "fit its twin"
    else:
        from robodyn.cli.wam_demo import FILES, NEXT_COMMAND, run_wam_demo

        result["files"], metrics = run_wam_demo(output, seed, device, progress, force)
        result["metrics"] = asdict(metrics)
        outcome = f"\nOn 15 s of simulated motion about three times as fast:\n\n{metrics}\n\nIn {output}"
        advice = "fit a model yourself, this time with the URDF"
    commands = f"    cd {shlex.quote(output)}\n    {NEXT_COMMAND}"
    text = f"{outcome}: {', '.join(FILES.values())}\n\nNext, {advice}:\n\n{commands}"
    click.echo(json.dumps(result) if as_json else text)
