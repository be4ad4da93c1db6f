"""Fits of very long simulated logs, and a million updates of one row."""

import json
import os
import subprocess
import sys
import tempfile
import time
from copy import deepcopy
from pathlib import Path

import click
import h5py
import numpy as np
import torch

import robodyn
from robodyn.models.fit.sample import SAMPLE_ROWS
from robodyn.models.rows import Rows
from robodyn.sim.motion import random_waves
from robodyn.sim.robot import SimulatedRobot

RUN_ROWS = 10_000


def recording(robot: SimulatedRobot, seed: int, rows: int = RUN_ROWS, hertz: float = 0.4) -> robodyn.Log:
    rng = np.random.default_rng(seed)
    motion = random_waves(robot.mechanism.position_limits, 0.6, hertz, rng)
    return robot.record(motion, rows / robot.sensors["rate"], rng)


def write_long_log(path: Path, robot: SimulatedRobot, rows: int) -> None:
    """As a recorder would: a plain HDF5 file without accelerations."""
    with h5py.File(path, "w") as file:
        for first in range(0, rows, RUN_ROWS):
            log = recording(robot, first)
            for name in ("t", "q", "qd", "tau"):
                values = getattr(log, name)[:RUN_ROWS]
                file.require_dataset(name, (rows, *values.shape[1:]), "f8")[first : first + RUN_ROWS] = values
        file.attrs["joint_names"] = log.joint_names


@click.group(help=__doc__)
def main() -> None:
    torch.set_grad_enabled(False)


@main.command()
@click.argument("sizes", nargs=-1, type=int)
def fit(sizes: tuple[int, ...]) -> None:
    """Run `robodyn fit` on logs of a 7-joint arm with so many rows."""
    robot = SimulatedRobot("sarcos-stand-in")
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            log, model = Path(folder, "log.h5"), Path(folder, "model.h5")
            write_long_log(log, robot, rows)
            command, start = [sys.executable, "-m", "robodyn", "fit", log, "-o", model, "--json"], time.time()
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                report, usage = json.load(process.stdout), os.wait4(process.pid, 0)[2]
            cost = f"{time.time() - start:.0f} s, {usage.ru_maxrss / 1e6:.2f} GB"
            metrics = robodyn.load(model).evaluate(recording(robot, 1, hertz=0.8))
            quality = f"on faster motion, RMSE {metrics.rmse:.3f} and coverage {metrics.coverage:.0%}"
            print(f"{report['rows']:,} of {rows:,} rows: {cost}; {quality}", flush=True)


@main.command()
def updates() -> None:
    """Update a model of the WAM row by row, and compare it with one update of all the rows.

    All that an update hands on to the next is the sum of moments. So a million rows are added to that sum one
    at a time, without the posteriors in between, which would take hours. The last 200 go through `update`.
    """
    robot, rows, calls = SimulatedRobot("wam"), 1_000_000, 200
    fitted = robodyn.fit(recording(robot, 0, 3000), urdf=robot.urdf)
    log, test = (fitted.prepare(recording(robot, seed, size)) for seed, size in ((1, rows + 1000), (2, 2000)))
    signals = Rows(*(torch.tensor(signal[:rows]).float() for signal in (log.q, log.qd, log.qdd, log.tau)))
    for half_life in (None, 2000):
        model, decay = deepcopy(fitted), 0.5 ** (1 / (half_life or np.inf))
        terms, posterior = model.core.term_sum, model.core.term_sum.posterior
        for chunk in signals.chunks():
            for z in torch.cat(terms.stacked_columns(chunk), 1).double().permute(2, 0, 1).contiguous():
                posterior.moments.baddbmm_(z[:, :, None], z[:, None], beta=decay)
                posterior.rows = decay * posterior.rows + 1
        posterior.row_weight *= SAMPLE_ROWS / max(posterior.rows, SAMPLE_ROWS)
        for row in range(rows, rows + calls):
            model.update(log.select(slice(row, row + 1)), half_life=half_life)
        at_once = deepcopy(fitted).update(log.select(slice(rows + calls)), half_life=half_life)
        one, other = (each.predict(test.q, test.qd, test.qdd) for each in (model, at_once))
        mean, std = np.abs((one.mean - other.mean) / one.std).max(), np.abs(one.std / other.std - 1).max()
        print(f"half-life {half_life}: means differ by {mean:.0e} std at most, and stds by {std:.0e} of it")
        for other in (test, recording(robot, 3, 2000, hertz=0.9)):
            print(
                *(
                    f"RMSE {m.rmse:.3f}, coverage {m.coverage:.1%};"
                    for m in (fitted.evaluate(other), model.evaluate(other))
                )
            )


if __name__ == "__main__":
    main()
