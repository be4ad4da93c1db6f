"""Designed against random excitation of the simulated WAM, under the same limits.

Both start from a model of one short, slow motion. The random motion comes from the same search, which then
picks any of the variations that keep the limits, not the most informative one.
"""

from copy import deepcopy
from functools import cache, partial
from itertools import product
from pathlib import Path

import click
import numpy as np
from runs import Results, experiment, mean_and_error, print_table

import robodyn
from robodyn.motion.excitation.design import set_up
from robodyn.motion.excitation.spline import sample
from robodyn.sim.motion import Motion, random_waves
from robodyn.sim.robot import SimulatedRobot

ROBOT = SimulatedRobot("wam")
RANGES, EFFORTS, SPEED = ROBOT.mechanism.position_limits, ROBOT.mechanism.effort_limits, 2.0
LIMITS = {"limits": EFFORTS, "positions": RANGES, "speeds": SPEED, "accelerations": None, "max_risk": 0.05}
FIRST_SECONDS, DURATIONS = 10, (5, 10, 20, 40)


@cache
def first_model(seed: int) -> robodyn.InverseDynamics:
    rng = np.random.default_rng(seed)
    log = ROBOT.record(random_waves(RANGES, 0.4, 0.3, rng), FIRST_SECONDS, rng)
    return robodyn.fit(log, seed, urdf=ROBOT.urdf)


@cache
def trial_states() -> np.ndarray:
    """(3, rows, joints): the rows of 20 random motions over the whole range that keep the limits."""
    rng, t = np.random.default_rng(12345), np.arange(0, 20, 0.1)
    states = np.concatenate([random_waves(RANGES, 1.0, rng.uniform(0.1, 0.4), rng)(t) for _ in range(20)], 1)
    return states[:, ((np.abs(states[1]) < SPEED) & (np.abs(ROBOT.effort(*states)) < EFFORTS)).all(1)]


def designed_motion(model: robodyn.InverseDynamics, seconds: float, seed: int) -> Motion:
    return robodyn.excite(model, **LIMITS, seconds=seconds, seed=seed).at


def random_motion(model: robodyn.InverseDynamics, seconds: float, seed: int) -> Motion:
    search, rng = set_up(model, **LIMITS, seconds=seconds, start=None, rate=100), np.random.default_rng(seed)
    return partial(sample, search.run(lambda pool: rng.integers(len(pool[0])), rng), search.spacing)


MOTIONS = {"Designed": designed_motion, "Random": random_motion}


def error(model: robodyn.InverseDynamics) -> float:
    """The RMSE against the true torque, as the geometric mean over the joints."""
    errors = model.predict(*trial_states()).mean - ROBOT.effort(*trial_states())
    return float(np.exp(np.log(np.mean(errors**2, 0)).mean() / 2))


def run(kind: str, seconds: float, seed: int) -> dict[str, float]:
    model = first_model(seed)
    log = ROBOT.record(MOTIONS[kind](model, seconds, seed), seconds, np.random.default_rng([seed, 1]))
    exceeded = bool((np.abs(log.tau) > EFFORTS).any())
    return {"before": error(model), "after": error(deepcopy(model).update(log)), "exceeded": exceeded}


@experiment
@click.option("--runs", default=4, show_default=True, help="Seeds, each with its own first motion and model.")
def main(runs: int, quick: bool, folder: Path) -> None:
    results, durations = Results(folder, "excitation", quick), (2, 4) if quick else DURATIONS
    cases = [case for case in product(MOTIONS, durations) if case != ("Designed", DURATIONS[-1])]
    jobs = [(*case, seed) for seed in range(1 if quick else runs) for case in cases]
    results.complete(jobs, run)
    rows = []
    for kind in MOTIONS:
        errors = [
            results.of("before", kind, durations[0]),
            *(results.of("after", kind, s) for s in durations),
        ]
        exceeded = np.concatenate([results.of("exceeded", kind, s) for s in durations])
        rows.append(
            [kind, *(mean_and_error(e, 3) for e in errors), f"{exceeded.sum():.0f} of {len(exceeded)}"]
        )
    print_table(["RMSE, N m", "Before", *(f"{s} s" for s in durations), "Over an effort limit"], rows)
    rows = []
    for seconds in durations[:-1]:
        designed, random = (
            results.of("after", "Designed", seconds),
            results.of("after", "Random", 2 * seconds),
        )
        ratios = designed[: len(random)] / random[: len(designed)]
        rows.append(
            [
                f"{seconds} s against {2 * seconds} s",
                mean_and_error(ratios),
                f"{(ratios <= 1).sum()} of {len(ratios)}",
            ]
        )
    print_table(["Designed against random", "Ratio of the errors", "At most 1"], rows)


if __name__ == "__main__":
    main()
