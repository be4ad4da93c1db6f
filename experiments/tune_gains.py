"""Tune a PD controller's gains on the simulated WAM, by Bayesian optimisation with an LDTBLL in BoTorch."""

from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch
from botorch.acquisition import LogExpectedImprovement
from botorch.optim import optimize_acqf
from runs import Results, experiment, mean_and_error, print_table
from torch import Tensor

import robodyn
from robodyn.adapters.botorch import LastLayerModel
from robodyn.sim.motion import from_rest, random_waves
from robodyn.sim.robot import SimulatedRobot

# Stiffness (N m/rad) and damping (N m s/rad) of the two heavy joints, then of the two light ones.
BOUNDS = torch.tensor([[10, 0.3, 3, 0.1], [3000, 100, 1000, 30]], dtype=torch.float64).log()
FIRST_TRIALS, TRIALS, SECONDS = 6, 24, 1.5
CHATTER = 0.003  # the tracking error, in rad, that is as bad as a step of 1 N m between commands


def cost(log_gains: Tensor, seconds: float) -> Tensor:
    """The RMS tracking error in rad plus a price on rough commands, for each of gains (trials, 4)."""
    robot, rng = SimulatedRobot("wam"), np.random.default_rng(0)
    plant, (stiffness, damping) = robot.plant, (log_gains.exp()[:, [i, i, i + 2, i + 2]] for i in (0, 1))
    motion = from_rest(random_waves(robot.mechanism.position_limits, 0.3, 0.6, rng))
    path, speeds, _ = map(torch.from_numpy, motion(np.arange(0, seconds, plant.period)))
    q, qd, previous = path[0].expand_as(stiffness), torch.zeros_like(stiffness), torch.zeros_like(stiffness)
    errors, steps = [], []
    for target, speed in zip(path, speeds, strict=True):
        sensed_q, sensed_qd = map(torch.from_numpy, robot.sense(q.numpy(), qd.numpy(), rng))
        command = stiffness * (target - sensed_q) + damping * (speed - sensed_qd)
        command = command.clamp(-plant.command_limit, plant.command_limit)
        errors.append(target - q)
        steps.append(command - previous)
        (q, qd), previous = plant(q, qd, previous, command), command
    error, roughness = (torch.stack(values).square().mean((0, 2)).sqrt() for values in (errors, steps))
    return error + CHATTER * roughness


def run(search: str, seed: int, quick: bool) -> dict[str, Any]:
    torch.manual_seed(seed)
    trials, seconds, steps = (FIRST_TRIALS + 1, 0.1, 2) if quick else (TRIALS, SECONDS, 100)
    x = BOUNDS[0].lerp(BOUNDS[1], torch.rand(trials if search == "Random" else FIRST_TRIALS, 4).double())
    y = -cost(x, seconds).log()  # BoTorch maximises, and unstable gains cost many times more than good ones
    regressor = robodyn.LDTBLL(
        steps=steps, learning_rate=0.01, index_points=8, validation_share=0, warm_start=True, seed=seed
    )
    while len(x) < trials:
        improvement = LogExpectedImprovement(LastLayerModel(regressor.fit(x, y)), best_f=y.max())
        gains, _ = optimize_acqf(improvement, BOUNDS, q=1, num_restarts=4, raw_samples=256)
        x, y = torch.cat([x, gains]), torch.cat([y, -cost(gains, seconds).log()])
    return {"cost": 1000 * (-y.max()).exp().item(), "gains": x[y.argmax()].exp().tolist()}


@experiment
@click.option("--runs", default=5, show_default=True, help="Seeds.")
def main(runs: int, quick: bool, folder: Path) -> None:
    results, searches = Results(folder, "gains", quick), ("LDTBLL", "Random")
    jobs = [(search, seed) for seed in range(1 if quick else runs) for search in searches]
    results.complete(jobs, partial(run, quick=quick))
    rows = []
    for search in searches:
        costs, gains = results.of("cost", search), results.of("gains", search)
        rows.append([search, mean_and_error(costs, 1), ", ".join(f"{g:.3g}" for g in gains[costs.argmin()])])
    print_table(["Search", "Least cost, mrad", "Best gains"], rows)


if __name__ == "__main__":
    main()
