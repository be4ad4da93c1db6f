"""`robodyn fit`: logs to a model file."""

import json
import time
from dataclasses import asdict

import click

from robodyn.cli.log_options import Reader, log_options, protect_inputs
from robodyn.cli.model_options import (
    device_option,
    json_option,
    progress_option,
    require_writable,
    seed_option,
)


@click.command()
@click.argument("logs", nargs=-1, required=True, type=click.Path())
@click.option(
    "-o", "--output", required=True, type=click.Path(dir_okay=False), help="The model file to write."
)
@click.option("--urdf", type=click.Path(), help="Take the geometry from this file instead of learning it.")
@click.option("--gravity", type=float, nargs=3, metavar="X Y Z", help="In the URDF's root frame [0 0 -9.81].")
@click.option(
    "--physics/--no-physics", default=True, help="Leave the rigid-body chain out for a robot that is none."
)
@seed_option
@device_option
@progress_option
@json_option
@log_options
def fit(
    logs: tuple[str, ...],
    output: str,
    urdf: str | None,
    gravity: tuple[float, float, float] | None,
    physics: bool,
    seed: int,
    device: str,
    progress: bool,
    as_json: bool,
    read: Reader,
) -> None:
    """Learn a model of the robot's effort from LOGS, and test it on regions held out from them."""
    import robodyn
    from robodyn.files import refuse_other_kind

    protect_inputs(output, [*logs, urdf])
    refuse_other_kind(output, "model")
    require_writable(output)
    log, start = read(*logs), time.perf_counter()
    model = robodyn.fit(
        log, seed, urdf=urdf, gravity=gravity, physics=physics, device=device, progress=progress
    )
    seconds = time.perf_counter() - start
    model.save(output)
    if as_json:
        click.echo(json.dumps({"output": output, "seconds": round(seconds, 1)} | asdict(model.summary)))
    else:
        click.echo(f"Fitted {len(model.joints)} joints on {model.summary.rows:,} rows in {seconds:.0f} s.")
        click.echo(f"\n{model.summary}\n\nWrote {output}")
