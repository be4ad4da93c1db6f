"""`robodyn demo`: the whole job on a simulated arm."""

import json
from dataclasses import asdict

import click

from robodyn.cli.options import device_option, json_option, progress_option, seed_option
from robodyn.cli.outputs import check_output, files_in_folder

FILES = {
    "slow": "simulated-slow.h5",
    "fast": "simulated-fast.h5",
    "model": "wam-model.h5",
    "plot": "torques.png",
}


@click.command()
@click.option("-o", "--output", type=click.Path(file_okay=False), default="robodyn-demo", help="A folder.")
@seed_option
@device_option
@progress_option
@json_option
def demo(output: str, seed: int, device: str, progress: bool, as_json: bool) -> None:
    """Fit a simulated Barrett WAM on slow motion, without its URDF, and test it on fast motion."""
    import numpy as np

    import robodyn
    from robodyn.report.torque_plot import plot_torques
    from robodyn.sim.motion import random_waves
    from robodyn.sim.robot import SimulatedRobot

    paths = files_in_folder(output, FILES)
    for role, kind in (("slow", "log"), ("fast", "log"), ("model", "model")):
        check_output(paths[role], kind=kind)

    robot, rng = SimulatedRobot("wam"), np.random.default_rng(seed)
    limits = robot.mechanism.position_limits
    slow = robot.record(random_waves(limits, reach=0.5, hertz=0.2, rng=rng), 60, rng)
    fast = robot.record(random_waves(limits, reach=0.6, hertz=0.5, rng=rng), 15, rng)
    click.echo("Fitting on 60 s of slow motion of a simulated Barrett WAM, without its URDF.", err=True)
    model = robodyn.fit(slow, seed, device=device, progress=progress)

    for role, result in (("slow", slow), ("fast", fast), ("model", model)):
        result.save(paths[role])
    fast = model.prepare(fast)
    metrics = model.evaluate(fast)
    title = "Simulated Barrett WAM: fitted on slow motion, tested on motion about three times as fast"
    plot_torques(paths["plot"], fast, model.predict(fast.q, fast.qd, fast.qdd), title)
    if as_json:
        click.echo(json.dumps({"simulated": True, "files": paths, "metrics": asdict(metrics)}))
    else:
        click.echo(f"\nOn 15 s of simulated motion about three times as fast:\n\n{metrics}\n")
        click.echo(f"Wrote {', '.join(paths.values())}")
