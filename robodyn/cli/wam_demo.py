"""`robodyn demo`: the whole job on a simulated arm, and the files of the tutorial."""

import click
import numpy as np

import robodyn
from robodyn.cli.demo_files import plan_text, write_unless_edited
from robodyn.cli.outputs import check_output, files_in_folder, may_write_beside
from robodyn.evaluation.metrics import Metrics
from robodyn.report.torque_plot import plot_torques
from robodyn.sim.motion import random_waves
from robodyn.sim.robot import SimulatedRobot

FILES = {
    "slow": "simulated-slow.h5",
    "fast": "simulated-fast.h5",
    "model": "wam-model.h5",
    "plot": "torques.png",
    "payload": "simulated-payload.h5",
    "plan": "wam-plan.csv",
    "urdf": "wam.urdf",
    "limits": "wam-limits.toml",
}
PAYLOAD = 1.0  # kg
NEXT_COMMAND = f"robodyn fit {FILES['slow']} --urdf {FILES['urdf']} -o arm.h5"


def run_wam_demo(
    folder: str, seed: int, device: str, progress: bool, force: bool
) -> tuple[dict[str, str], Metrics]:
    """Returns the files' paths by role, and the model's scores on the fast motion."""
    paths = files_in_folder(folder, FILES)
    check_output(paths["model"], "model")

    robot = SimulatedRobot("wam")
    rng = np.random.default_rng(seed)
    limits = robot.mechanism.position_limits
    slow = robot.record(random_waves(limits, reach=0.5, hertz=0.2, rng=rng), 60, rng)
    fast = robot.record(random_waves(limits, reach=0.6, hertz=0.5, rng=rng), 15, rng)
    loaded = SimulatedRobot("wam", PAYLOAD).record(random_waves(limits, 0.5, 0.3, rng), 15, rng)
    for role, log in (("slow", slow), ("fast", fast), ("payload", loaded)):
        log.save(paths[role], overwrite=force)
    click.echo("Fitting on 60 s of slow motion of a simulated Barrett WAM, without its URDF.", err=True)
    model = robodyn.fit(slow, seed, device=device, progress=progress)
    model.save(paths["model"], overwrite=force)

    names = list(robot.mechanism.names)
    efforts = zip(names, robot.mechanism.effort_limits.tolist(), strict=True)
    write_unless_edited(paths["plan"], plan_text(*_plan(), names), force)
    write_unless_edited(paths["urdf"], robot.urdf.read_text(encoding="utf-8"), force)
    limits_text = "".join(f"{name} = {most:g}  # N m\n" for name, most in efforts)
    write_unless_edited(paths["limits"], limits_text, force)

    fast = model.prepare(fast)
    metrics = model.evaluate(fast)
    title = "Simulated Barrett WAM: fitted on slow motion, tested on motion about three times as fast"
    if may_write_beside(paths["plot"], "picture", force):
        plot_torques(paths["plot"], fast, model.predict(fast.q, fast.qd, fast.qdd), title, force)
    return paths, metrics


def _plan() -> tuple[np.ndarray, np.ndarray]:
    """A slow, curved move from rest to rest: 8 s of times and positions."""
    t = np.linspace(0, 8, 801)
    phase = t[:, None] / t[-1]
    s = 10 * phase**3 - 15 * phase**4 + 6 * phase**5  # minimum jerk
    start, end, bend = np.array([[-0.7, -0.5, 0.6, 0.8], [0.7, 0.5, -0.6, 1.3], [0, 0.1, 0, 0.4]])
    return t, start + (end - start) * s + bend * np.sin(np.pi * s)
