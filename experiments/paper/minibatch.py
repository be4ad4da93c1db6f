"""Minibatch training against exact training, on the shoulder torque in a long log of the simulated WAM."""

from functools import partial
from pathlib import Path

import click
import numpy as np
from runs import Results, experiment, mean_and_error, print_table, scores

from paper.problems import Problem
from paper.variational import VariationalLDGBLL
from robodyn import GBLL, LDGBLL
from robodyn.sim.motion import random_waves
from robodyn.sim.robot import SimulatedRobot

RUN_ROWS, RUNS, TEST_RUNS, JOINT = 500, 80, 20, 1
ROWS = RUNS * RUN_ROWS
SAME = {
    "learning_rate": 0.01,
    "validation_share": 0,
    "effective_rows": ROWS,
}  # as the variational model has them
KINDS = {"GBLL": (partial(GBLL, **SAME), 0.0), "LDGBLL": (partial(LDGBLL, **SAME, index_points=8), 1.0)}
MODELS = {
    f"{name}, {training}": make
    for name, (kind, kl_weight) in KINDS.items()
    for training, make in {
        "exact: all rows in every step": partial(kind, steps=300, batch_size=ROWS),
        "variational, batches of 256": partial(VariationalLDGBLL, steps=3000, kl_weight=kl_weight),
        "scaled statistics, batches of 1,024": partial(kind, steps=1000, batch_size=1024),
    }.items()
}


def simulated(runs: int, test_runs: int, seed: int) -> Problem:
    """Runs of 20 s at 25 Hz, each another random motion, with exact states and noisy torques."""
    robot, rng, t = SimulatedRobot("wam"), np.random.default_rng(seed), np.arange(RUN_ROWS) / 25
    motions = [
        random_waves(robot.mechanism.position_limits, 0.8, 0.4, rng)(t) for _ in range(runs + test_runs)
    ]
    q, qd, qdd = map(np.concatenate, zip(*motions, strict=True))
    tau = rng.normal(robot.effort(q, qd, qdd), robot.sensors["effort_noise"])
    return Problem.without(np.arange(len(q)) >= runs * RUN_ROWS, np.c_[q, qd, qdd], tau[:, JOINT])


def run(model: str, seed: int, quick: bool) -> dict[str, float]:
    data = simulated(3, 1, seed) if quick else simulated(RUNS, TEST_RUNS, seed)
    regressor = MODELS[model](seed=seed, **({"steps": 2} if quick else {}))
    return scores(regressor.fit(data.x, data.y).predict(data.test_x), data.test_y)


@experiment
@click.option("--runs", default=1, show_default=True, help="Seeds, each with its own log.")
def main(runs: int, quick: bool, folder: Path) -> None:
    results = Results(folder, "minibatch", quick)
    jobs = [(model, seed) for seed in range(1 if quick else runs) for model in MODELS]
    results.complete(jobs, partial(run, quick=quick))
    figures = ("log_likelihood", 2), ("rmse", 3), ("seconds", 0)
    rows = [
        [model, str(make.keywords["steps"]), *(mean_and_error(results.of(f, model), d) for f, d in figures)]
        for model, make in MODELS.items()
    ]
    print_table(["Training", "Steps", "Log-likelihood", "RMSE, N m", "Seconds"], rows)


if __name__ == "__main__":
    main()
