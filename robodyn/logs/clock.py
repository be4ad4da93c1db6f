"""From timestamps as logged to stretches of rows with a strictly increasing clock."""

from typing import NamedTuple

import numpy as np

from robodyn.errors import InputError
from robodyn.logs.rows import Rows, episode_slices, signals_of

GAP_PERIODS = 5


class Stretch(NamedTuple):
    rows: np.ndarray  # indices into the log
    t: np.ndarray  # seconds since the first of them


def sample_period(log: Rows, default: float = np.nan) -> float:
    """The usual step of the clock in seconds, or `default` if none advances within an episode."""
    if log.t is None:
        return default
    return _usual_step(np.diff(log.t)[np.diff(log.episode) == 0], default)


def _usual_step(steps: np.ndarray, default: float) -> float:
    return float(np.median(steps[steps > 0])) if np.any(steps > 0) else default


def looks_like_clock(values: np.ndarray) -> bool:
    """Whether a column without a name rises from nearly every row to the next."""
    return bool(np.mean(np.diff(values) > 0) > 0.95)


def latest_rows(stamps: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each of the times, the row with the latest stamp so far, or -1 before the first."""
    order = np.argsort(stamps, kind="stable")
    # A command that is written just after the reading of its cycle belongs to that cycle.
    slack = _usual_step(np.diff(times), 0.0) / 2
    return np.r_[-1, order][np.searchsorted(stamps[order], times + slack, side="right")]


def stretch_numbers(log: Rows, gap: float | None = None) -> np.ndarray:
    """A number per row that rises with each episode, and wherever the clock pauses or runs backwards."""
    same_episode = np.diff(log.episode) == 0
    if log.t is None or np.isnan(period := sample_period(log)):
        return np.r_[0, np.cumsum(~same_episode)]
    step = np.diff(log.t)
    if gap is None:
        # Messages that arrive in bursts have a tiny median step, so the longer steps count too.
        gap = max(GAP_PERIODS * period, 2 * float(np.quantile(step[same_episode], 0.95)))
    return np.r_[0, np.cumsum(~same_episode | (step < 0) | (step > gap))]


def stretches(log: Rows, gap: float | None) -> list[Stretch]:
    """Split the log as `stretch_numbers` does, and leave out rows logged twice."""
    t, episode = log.t, log.episode
    assert t is not None
    period = sample_period(log)
    if np.isnan(period):
        raise InputError("t never advances within an episode, so derivatives cannot be computed")
    measured = [values for name, values in signals_of(log).items() if name != "target"]
    unchanged = [(x[1:] == x[:-1]).reshape(len(t) - 1, -1).all(axis=1) for x in measured]
    doubled = np.r_[False, (np.diff(episode) == 0) & np.all(unchanged, axis=0)]
    groups = [run.start + np.flatnonzero(~doubled[run]) for run in episode_slices(stretch_numbers(log, gap))]
    return [Stretch(rows, _spread_repeats(t[rows] - t[rows[0]], period)) for rows in groups]


def _spread_repeats(t: np.ndarray, period: float) -> np.ndarray:
    """Rows that share a stamp of a coarse clock are spaced evenly up to the next stamp."""
    stamps, first = np.unique(t, return_index=True)
    return np.interp(np.arange(len(t)), np.r_[first, len(t)], np.r_[stamps, stamps[-1] + period])


def truest_clock(t: np.ndarray, q: np.ndarray) -> np.ndarray:
    """The stamps or an even clock, whichever makes the positions (rows, joints) smoother.

    Uneven stamps are either true, or the arrival times of samples that were taken evenly. Believing
    the wrong one adds noise of speed × jitter to the positions, so the positions can tell.
    """
    steps = np.diff(t)
    if np.ptp(steps) < 1e-6 * steps.mean():
        return t
    ticks = np.r_[0, np.cumsum(np.maximum(np.round(steps / np.median(steps)), 1))]  # counts dropped samples
    even = [count * np.polyfit(count, t, 1)[0] for count in (ticks, np.arange(len(t)))]
    roughness = _roughness(t, q)
    best = min(even, key=lambda clock: _roughness(clock, q))
    return best if _roughness(best, q) < 0.8 * roughness else t


def _roughness(t: np.ndarray, q: np.ndarray) -> float:
    """Mean squared third divided difference, scaled so that white noise gives the same on any clock."""
    count = len(t) - 3
    nodes = [t[k : k + count] for k in range(4)]
    weights = np.array([1 / np.prod([a - b for b in nodes if b is not a], axis=0) for a in nodes])
    weights /= np.linalg.norm(weights, axis=0)
    return float(np.mean(np.square(sum(weights[k, :, None] * q[k : k + count] for k in range(4)))))
