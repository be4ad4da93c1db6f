"""How well a forward model foresees recorded runs from their actions, against the horizon."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from robodyn.errors import InputError
from robodyn.evaluation.metrics import aligned

HORIZONS = (1, 5, 10, 25, 50)
PARTICLES = 79  # an 80th draw lies between the second lowest and the second highest with a chance of 95%
MOST_STARTS = 512
STARTS_AT_ONCE = 16  # each few starts meet other posterior samples
LONGEST_HORIZON = 1000


@dataclass(frozen=True)
class HorizonMetrics:
    """Each tuple has a figure per entry of the state. Errors are those of the particles' median.

    An error is None if all particles of a start diverged.
    """

    steps: int
    starts: int
    median_error: tuple[float | None, ...]
    rmse: tuple[float | None, ...]
    unchanged_rmse: tuple[float, ...]  # of forecasting that the state stays as it is
    coverage: tuple[float, ...]  # of the 95% band of those particles that did not diverge
    diverged: float  # the share of the particles


@dataclass(frozen=True)
class ForecastMetrics:
    """`print` shows a table."""

    names: tuple[str, ...]  # of the state's entries
    horizons: tuple[HorizonMetrics, ...]

    def __str__(self) -> str:
        table = [["steps ahead", *(str(horizon.steps) for horizon in self.horizons)]]
        for entry, name in enumerate(self.names):
            table.append([name, *(_cell(horizon, entry) for horizon in self.horizons)])
        table.append(["starts", *(str(horizon.starts) for horizon in self.horizons)])
        table.append(["diverged", *(f"{horizon.diverged:.1%}" for horizon in self.horizons)])
        return f"RMSE (coverage of the 95% band)\n{aligned(table)}"


def score_forecasts(
    rollout: Callable[..., np.ndarray],
    transitions: Sequence[np.ndarray],
    names: Sequence[str],
    horizons: Sequence[int],
    seed: int,
    wrapping: Sequence[int] = (),
) -> ForecastMetrics:
    """Replay the actions from evenly spaced rows. A run ends where the next row does not follow on.

    The states may be whole ones, with hidden entries after those of the next states. The `wrapping` entries
    are angles, whose turns are counted from each start.
    """
    whole, actions, next_states = transitions
    states = whole[:, : next_states.shape[1]]
    asked = np.asarray(horizons)
    if asked.ndim != 1 or asked.dtype.kind != "i" or not 1 <= asked.min() <= asked.max() <= LONGEST_HORIZON:
        raise InputError(
            f"horizons must be whole numbers of steps from 1 to {LONGEST_HORIZON}, not {horizons}"
        )
    ends = np.flatnonzero(np.r_[(next_states[:-1] != states[1:]).any(1), True]) + 1
    starts = np.unique(np.linspace(0, len(states) - 1, min(MOST_STARTS, len(states))).astype(int))
    left = ends[np.searchsorted(ends, starts, "right")] - starts
    if not (usable := sorted({int(steps) for steps in horizons if steps <= left.max(initial=0)})):
        raise InputError(f"no unbroken run of these transitions has {min(horizons)} steps")
    # Past the end of its run, a forecast goes on under the last action, and does not count.
    rows = starts[:, None] + np.minimum(np.arange(usable[-1]), left[:, None] - 1)
    scored = np.array(usable) - 1
    groups = np.array_split(rows, -(-len(rows) // STARTS_AT_ONCE))
    seeds = np.random.default_rng(seed).integers(2**63, size=len(groups))

    def scored_steps(runs: np.ndarray, first: np.ndarray) -> np.ndarray:
        """Of runs (..., starts, steps, size) from the rows `first`."""
        for entry in wrapping:
            angles = np.insert(runs[..., entry], 0, states[first, entry], axis=-1)
            runs[..., entry] = np.unwrap(angles)[..., 1:]
        return runs[..., scored, : states.shape[1]]

    futures = [
        scored_steps(rollout(whole[group[:, 0]], actions[group], PARTICLES, seed=each), group[:, 0])
        for group, each in zip(groups, seeds, strict=True)
    ]
    particles = np.concatenate(futures, 1)
    truth = scored_steps(next_states[rows], starts)
    results = []
    for i, steps in enumerate(usable):
        kept = left >= steps
        results.append(_metrics(steps, particles[:, kept, i], truth[kept, i], states[starts[kept]]))
    return ForecastMetrics(tuple(names), tuple(results))


def _metrics(steps: int, particles: np.ndarray, truth: np.ndarray, start: np.ndarray) -> HorizonMetrics:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # about starts whose particles are all NaN
        low, middle, high = np.nanquantile(particles, [0.025, 0.5, 0.975], axis=0, method="weibull")
    error = np.where(np.isnan(middle), np.inf, np.abs(middle - truth))
    median, rmse = (
        tuple(value if np.isfinite(value) else None for value in values.tolist())
        for values in (np.median(error, 0), np.sqrt(np.mean(error**2, 0)))
    )
    return HorizonMetrics(
        steps=steps,
        starts=len(truth),
        median_error=median,
        rmse=rmse,
        unchanged_rmse=tuple(np.sqrt(np.mean((truth - start) ** 2, 0)).tolist()),
        coverage=tuple(np.mean((low <= truth) & (truth <= high), 0).tolist()),
        diverged=float(np.isnan(particles[..., 0]).mean()),
    )


def _cell(horizon: HorizonMetrics, entry: int) -> str:
    rmse = horizon.rmse[entry]
    return f"{'diverged' if rmse is None else format(rmse, '.3g')} ({horizon.coverage[entry]:.0%})"
