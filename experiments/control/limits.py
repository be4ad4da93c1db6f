"""Torque limits on the simulated WAM: planning with chance constraints against planning on the mean.

The model saw slow motion, and the cost asks for the goal as fast as possible. A run breaks a limit if the
true robot needs more torque than that, at any time, to follow the plan. The simulated robot then follows
the plan under computed-torque control, with its commands clipped.
"""

from functools import partial

import gymnasium
import numpy as np
import torch
from runs import SEEDS, kept, print_table

from control.wam import KD, KP, LEAD, LIMITS, RANGES, ROBOT, slow_model
from robodyn.control import CEM, AccelerationProblem, ComputedTorque

PLANNERS = {"on the mean": 0.5, "chance-constrained": 0.01}  # the violation that each allows
GOALS, SECONDS = 8, 2.1
DT, SUBSTEPS = 0.06, 3  # of the plan, and the robot's steps within each
ARRIVED = 0.05  # rad, in every joint


def run(seed: int, violation: float, number: int) -> dict:
    model, env = slow_model(seed), gymnasium.make("robodyn/WAMReach-v0").unwrapped
    # Long moves: every joint crosses the middle of its range, and covers 30% to 60% of it.
    rng = np.random.default_rng(number)
    shares = np.outer([1, -1], rng.choice([-1, 1], 4)) * rng.uniform(0.15, 0.3, (2, 4))
    start, goal = RANGES.mean(1) + shares * np.ptp(RANGES, axis=1)
    info, target = env.reset(seed=seed, options={"q": start})[1], torch.tensor(goal).float()

    def cost(state: torch.Tensor, acceleration: torch.Tensor) -> torch.Tensor:
        return (state[:, :4] - target).norm(dim=1) + 0.02 * state[:, 4:].norm(dim=1)

    problem = AccelerationProblem(
        model, cost, dt=DT, max_acceleration=50, effort_limits=LIMITS, violation=violation
    )
    planner = CEM(problem, horizon=12, samples=128, iterations=5, seed=seed)
    tracker = ComputedTorque(model, KP, KD, lead=LEAD)
    q, qd, needed, commands, distances = info["q"], np.zeros(4), [], [], []
    for _ in range(round(SECONDS / DT)):
        qdd = planner(np.r_[q, qd]).astype(float)
        for _ in range(SUBSTEPS):
            commands.append(tracker(info["q"], info["qd"], q, qd, qdd))
            info = env.step(commands[-1])[4]
            distances.append(np.abs(info["q"] - goal).max())
            middle = q + env.dt / 2 * qd + env.dt**2 / 8 * qdd, qd + env.dt / 2 * qdd, qdd
            needed.append(ROBOT.effort(*(signal[None] for signal in middle))[0])
            q, qd = q + env.dt * qd + env.dt**2 / 2 * qdd, qd + env.dt * qdd
    return {
        "needed": (np.abs(needed) / LIMITS).max(),
        "commanded": (np.abs(commands) / LIMITS).max(),
        "distance": distances[-1],
        "seconds": env.dt * (1 + np.flatnonzero(np.array(distances) > ARRIVED)[-1]),
    }


def runs(seed: int, violation: float) -> list[dict]:
    return [run(seed, violation, number) for number in range(GOALS)]


def main() -> None:
    torch.set_num_threads(1)
    figures = {}
    for name, violation in PLANNERS.items():
        found = [kept(f"limits-{violation}-{seed}", partial(runs, seed, violation)) for seed in SEEDS]
        figures[name] = {key: np.array([[r[key] for r in row] for row in found]) for key in found[0][0]}
    hard = (figures["on the mean"]["needed"] > 1).mean(0) >= 0.3
    print(f"Planning on the mean breaks a limit in at least 30% of runs on {hard.sum()} of {GOALS} goals.\n")
    rows = []
    for name, figure in figures.items():
        needed, commanded, distance, seconds = (values[:, hard] for values in figure.values())
        counts = (
            f"{flags.sum()} of {flags.size}" for flags in (needed > 1, commanded > 1, distance < ARRIVED)
        )
        rows.append([name, *counts, f"{needed.max():.0%}", f"{np.median(seconds):.2f}"])
    header = ["Planner", "Plan breaks a limit", "Command is clipped", "Goal reached", "Peak torque / limit"]
    print_table([*header, "Median time to goal, s"], rows)


if __name__ == "__main__":
    main()
