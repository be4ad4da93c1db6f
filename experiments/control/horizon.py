"""Error and coverage against the horizon, on held-out runs of three real arms and a real cartpole."""

from dataclasses import asdict
from functools import partial

import numpy as np
import torch
from runs import SEEDS, fitted, kept, print_table
from tasks import TASKS, cartpole, raw_cartpole

import robodyn
from robodyn.forward.simulator.building import forward_model
from robodyn.logs.log import build_log, episode_slices, signals_of

DT, HORIZONS = 0.02, (1, 5, 10, 25, 50)
ARMS = "wam-time", "ur10e-ptp", "kuka-fast"
RMSE, COVERAGE = "RMSE, mrad (if nothing moved)", "Coverage (worst joint)"
TRAINING_RUNS = 30  # of the 40, in the order of their recording
PARTICLES = 39  # a 40th draw from the same distribution lies between the outermost with a chance of 95%
STRIDE = 25  # rows between the starts of predictions
FROM_TRANSITIONS = {  # the most rows, and whether a mechanism is looked for
    "`fit_forward`": (None, True),
    "`fit_forward`, the first 3 s": (150, True),
    "`fit_forward`, black box": (None, False),
}


def recordings() -> list[tuple[np.ndarray, np.ndarray]]:
    """Each run's states x, θ, ẋ, θ̇, and its commands: row k's holds until row k + 1."""
    log, raw = cartpole(), raw_cartpole()
    runs = zip(episode_slices(log.episode), episode_slices(raw.episode), strict=True)
    return [(np.c_[log.q[a, 0], np.unwrap(log.q[a, 1]), log.qd[a]], raw.tau[b, :1][3:-3]) for a, b in runs]


def observed(states: np.ndarray, previous: np.ndarray) -> np.ndarray:
    return np.c_[states[:, 0], np.cos(states[:, 1]), np.sin(states[:, 1]), states[:, 2:], previous]


def positions(
    method: str, seed: int, start: np.ndarray, previous: np.ndarray, commands: np.ndarray
) -> np.ndarray:
    """x and θ, (particles, starts, horizon, 2)."""
    if method == "constant velocity":
        return (start[:, None, :2] + start[:, None, 2:] * DT * np.arange(1, HORIZONS[-1] + 1)[:, None])[None]
    if method == "`forward_model`":
        log = cartpole()
        train = log.select(log.episode < TRAINING_RUNS)
        model = fitted("real-cartpole", train, seed)
        start = np.c_[start[:, 0], np.angle(np.exp(1j * start[:, 1])), start[:, 2:]]
        timed = build_log(signals_of(train) | {"t": DT * np.arange(len(train))}, train.episode, train.joints)
        return forward_model(model, DT, log=timed).rollout(start, commands, PARTICLES, seed=seed)[..., :2]
    runs = [(observed(states[1:], u[:-1]), u[1:]) for states, u in recordings()[:TRAINING_RUNS]]
    transitions = map(np.concatenate, zip(*((s[:-1], u[:-1], s[1:]) for s, u in runs), strict=True))
    rows, mechanism = FROM_TRANSITIONS[method]
    futures = robodyn.fit_forward(*(each[:rows] for each in transitions), seed, mechanism=mechanism).rollout(
        observed(start, previous), commands, PARTICLES, seed=seed
    )
    return np.stack([futures[..., 0], np.arctan2(futures[..., 2], futures[..., 1])], -1)


def score(method: str, seed: int) -> dict:
    last = HORIZONS[-1]
    windows = [
        (states[row], u[row - 1], u[row : row + last], states[row + 1 : row + 1 + last, :2])
        for states, u in recordings()[TRAINING_RUNS:]
        for row in range(1, len(states) - last, STRIDE)
    ]
    start, previous, commands, truth = map(np.array, zip(*windows, strict=True))
    errors = positions(method, seed, start, previous, commands) - truth
    errors[..., 1] = np.unwrap(np.angle(np.exp(1j * errors[..., 1])), axis=-1)
    errors = errors[:, :, np.array(HORIZONS) - 1]
    return {
        "starts": len(start),
        "diverged": float(np.isnan(errors[:, :, -1, 0]).mean()),
        "median": np.median(np.abs(np.nanmedian(errors, 0)), 0).tolist(),
        "rmse": np.sqrt(np.square(np.nanmedian(errors, 0)).mean(0)).tolist(),
        "coverage": ((np.nanmin(errors, 0) <= 0) & (np.nanmax(errors, 0) >= 0)).mean(0).tolist(),
    }


def arm_forecasts(task: str, with_log: bool) -> dict:
    train, test = TASKS[task]()
    dynamics = forward_model(fitted(task, train), DT, log=train if with_log else None)
    return asdict(dynamics.evaluate(test, horizons=HORIZONS))


def arm_cells(scores: dict) -> dict[str, str]:
    """Of the positions at one horizon. An error is None if every particle of a start diverged."""
    rmse, unchanged, coverage = (
        np.split(np.array(scores[key], float), 2)[0] for key in ("rmse", "unchanged_rmse", "coverage")
    )
    own, still = (1000 * np.sqrt(np.square(errors).mean()) for errors in (rmse, unchanged))
    return {
        RMSE: f"{'lost' if np.isnan(own) else f'{own:.1f}'} ({still:.0f})",
        COVERAGE: f"{coverage.mean():.0%} ({coverage.min():.0%})",
        "Diverged": f"{scores['diverged']:.0%}",
    }


def arm_table() -> None:
    rows = []
    for task in ARMS:
        bare, cells = (
            list(
                map(
                    arm_cells,
                    kept(f"horizon-{task}-{with_log}", partial(arm_forecasts, task, with_log))["horizons"],
                )
            )
            for with_log in (False, True)
        )
        for own, alone in zip(cells, bare, strict=True):
            own["Without the log"] = f"{alone[RMSE].split()[0]}, {alone[COVERAGE].split()[0]}"
        rows += [[f"`{task}`", name, *(each[name] for each in cells)] for name in cells[0]]
    print_table(["Task", "", *(f"{steps * DT:g} s" for steps in HORIZONS)], rows)


def cartpole_table() -> None:
    rows = []
    for method in ("`forward_model`", *FROM_TRANSITIONS, "constant velocity"):
        found = [kept(f"horizon-{method}-{seed}", partial(score, method, seed)) for seed in SEEDS]
        print(
            f"{method}: {found[0]['starts']} starts, {np.mean([f['diverged'] for f in found]):.1%} diverged"
        )
        mean = {key: np.mean([f[key] for f in found], 0).T for key in ("median", "rmse", "coverage")}
        for joint, (name, unit) in enumerate((("cart, mm", 1000), ("pole, °", 180 / np.pi))):
            figures = zip(*(values[joint] for values in mean.values()), strict=True)
            cells = [f"{unit * a:.2f} / {unit * b:.2f}" + (f" ({c:.0%})" if c else "") for a, b, c in figures]
            rows.append([name, method, *cells])
    print("\nMedian error / RMSE (coverage of the 95% band)\n")
    print_table(["Joint", "Model", *(f"{steps * DT:g} s" for steps in HORIZONS)], sorted(rows))


if __name__ == "__main__":
    torch.set_num_threads(1)
    arm_table()
    cartpole_table()
