"""How often do plans exceed their torque limits, by the risk that the check gave them? Simulated."""

from collections.abc import Iterator
from itertools import pairwise

import click
import numpy as np
from runs import fitted

import robodyn
from risk.simulated import ROBOT, training_log
from robodyn.sim.motion import random_waves

ACCEPTED = 0.05


def plans(count: int, rng: np.random.Generator) -> Iterator[tuple[robodyn.Log, np.ndarray]]:
    """Times and positions of 4 s of motion, at up to 3 times the fitted frequency and 1.8 times its reach.

    With each comes the peak of every joint's measured torque when it is run.
    """
    for _ in range(count):
        motion = random_waves(
            ROBOT.mechanism.position_limits, rng.uniform(0.4, 0.9), rng.uniform(0.2, 0.75), rng
        )
        run = ROBOT.record(motion, 4, rng)
        yield robodyn.Log(t=run.t, q=motion(run.t)[0], joint_names=run.joint_names), np.abs(run.tau).max(0)


def limits_for(peaks: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Limits (plans, joints) that about 40% of the plans exceed."""
    rated = ROBOT.mechanism.effort_limits
    levels = np.quantile(peaks, np.linspace(0.5, 1, 200), axis=0)
    common = min(levels, key=lambda limits: abs((peaks > limits).any(1).mean() - 0.4))
    return {
        "The controller's, scaled down": np.broadcast_to(
            rated * np.quantile((peaks / rated).max(1), 0.6), peaks.shape
        ),
        "One quantile of each joint's peaks": np.broadcast_to(common, peaks.shape),
        "From 5% under to 30% over each peak": peaks * rng.uniform(0.95, 1.30, peaks.shape),
    }


@click.command(help=__doc__)
@click.option("--count", default=200, show_default=True, help="Plans per seed.")
@click.option("--seeds", default=2, show_default=True)
def main(count: int, seeds: int) -> None:
    outcomes: dict[str, list] = {}
    for seed in range(seeds):
        model, rng = fitted("wam", training_log(seed), seed), np.random.default_rng([seed, 1])
        logs, peaks = zip(*plans(count, rng), strict=True)
        for name, limits in limits_for(np.array(peaks), rng).items():
            for log, peak, limit in zip(logs, peaks, limits, strict=True):
                result = robodyn.check(model, log, limit, max_risk=1 - 1e-12)
                risks = (
                    result.risk,
                    1 - np.prod(1 - result.row_risk),
                    (np.abs(result.prediction.mean) > limit).any(),
                )
                outcomes.setdefault(name, []).append(((peak > limit).any(), *risks))

    print("| Limits | Exceed | Risk from | Passed, and exceed | Safe, and pass |\n|---|---|---|---|---|")
    for name, rows in outcomes.items():
        exceeds, *risks = np.array(rows).T
        for method, risk in zip(("`check`", "independent rows", "the mean alone"), risks, strict=True):
            passed = risk < ACCEPTED
            shares = f"{exceeds[passed].mean():.1%} | {passed[exceeds == 0].mean():.0%}"
            print(f"| {name} | {exceeds.mean():.0%} | {method} | {shares} |")
    exceeds, risk, *_ = np.concatenate(list(outcomes.values())).T
    print("\n| Stated risk | Plans | Exceed |\n|---|---|---|")
    for low, high in pairwise([0, 0.01, 0.05, 0.2, 0.5, 0.9, 1.001]):
        chosen = (low <= risk) & (risk < high)
        print(f"| {low:.0%} to {high:.0%} | {chosen.sum()} | {exceeds[chosen].mean():.1%} |")


if __name__ == "__main__":
    main()
