"""A log of targets and positions, checked, on an even clock, and cut into runs that a fit replays."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.log import Log, episode_slices

LEAST_ROWS = 50
SHORTEST_PERIOD = 0.004  # s: a faster log is fitted on means over several rows
LONGEST_GAP = 10  # periods, beyond which a new run starts
LONGEST_LAG = 2.0  # s
SMOOTHING = 0.015  # s, for speeds and accelerations
SPIKE = 6.0  # times the largest usual move in a row
WINDOW, WARM_UP = 8.0, 1.0  # s: a long run is replayed in overlapping windows, whose starts do not count
STUCK = 0.04  # rad or m: friction may hold a joint against a target that moves so little
UNITS = {"degrees": 180 / np.pi, "thousandths, such as millimetres": 1000.0, "turns": 1 / (2 * np.pi)}


class Windows(NamedTuple):
    """(windows, steps). Step k runs from the row `rows[:, k]` to the next one."""

    rows: np.ndarray
    counted: np.ndarray  # each row of the recording counts in one window

    def take(self, index: np.ndarray) -> "Windows":
        return Windows(self.rows[index], self.counted[index])


@dataclass(frozen=True)
class Recording:
    """Signals are (rows, joints).

    Attributes:
        period: between these rows, in s. It is a multiple of `logged_period`.
        q: without spikes.
        trusted: False at spikes, and at samples that were held while the joint moved.
        runs: the unbroken stretches.
        resolution: (joints,), the smallest move that the encoder shows.
    """

    period: float
    logged_period: float
    target: np.ndarray
    q: np.ndarray
    tau: np.ndarray | None
    trusted: np.ndarray
    runs: list[slice]
    resolution: np.ndarray

    @cached_property
    def qd(self) -> np.ndarray:
        return self.rate(self.smoothed(self.q))

    @cached_property
    def qdd(self) -> np.ndarray:
        return self.rate(self.qd)

    @cached_property
    def driven(self) -> np.ndarray:
        """(joints,): whether the target ever changes within a run."""
        return np.any([np.ptp(self.target[run], axis=0) > 1e-7 for run in self.runs], 0)

    @cached_property
    def lag(self) -> np.ndarray:
        """(joints,): the time by which the position trails the target, at least a period."""
        longest = min(LONGEST_LAG / self.period, max(run.stop - run.start for run in self.runs) / 3)
        shifts = np.unique(np.geomspace(1, max(longest, 2), 60).round().astype(int))
        misses = []
        for shift in shifts:
            errors = np.concatenate([self.q[run][shift:] - self.target[run][:-shift] for run in self.runs])
            errors = errors[:: 1 + len(errors) // 10_000]
            misses.append(errors.std(0))
        # A periodic motion matches again a whole period later, so the first good match counts.
        good = np.array(misses) <= 1.02 * np.min(misses, 0)
        return self.period * shifts[good.argmax(0)]

    @cached_property
    def windows(self) -> Windows:
        longest = max(run.stop - run.start for run in self.runs) - 1
        warm_up = round(max(WARM_UP, 3 * np.median(self.lag)) / self.period)
        pieces = max(round(longest * self.period / max(WINDOW, 8 * warm_up * self.period)), 1)
        steps = longest if pieces == 1 else -(-(longest - warm_up) // pieces) + warm_up
        rows, counted = [], []
        for run in self.runs:
            stride = steps if pieces == 1 else steps - warm_up
            for first in range(run.start, max(run.stop - 1 - (steps - stride), run.start + 1), stride):
                own = first + np.arange(steps)
                rows.append(own.clip(max=run.stop - 2))
                counted.append((own < run.stop - 1) & (own >= first + warm_up * (first > run.start)))
        return Windows(np.array(rows), np.array(counted))

    def smoothed(self, values: np.ndarray, seconds: float = SMOOTHING) -> np.ndarray:
        width = seconds / self.period
        reach = int(4 * width + 1)
        mirrored = (
            np.pad(values[run], ((reach, reach), (0, 0)), "reflect", reflect_type="odd") for run in self.runs
        )
        return np.concatenate([gaussian_filter1d(each, width, axis=0)[reach:-reach] for each in mirrored])

    def rate(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([np.gradient(values[run], self.period, axis=0) for run in self.runs])

    def from_windows(self, values: np.ndarray, first: np.ndarray) -> np.ndarray:
        """What replays (windows, steps, ...) found, by row. The runs' first rows are those of `first`."""
        found = first.copy()
        found[self.windows.rows[self.windows.counted] + 1] = values[self.windows.counted]
        return found


def even_runs(log: Log, period: float, dt: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each stretch without a gap: its rows in the log, and a tick every `dt` seconds through it."""
    assert log.t is not None
    starts = np.r_[0, (np.diff(log.t) > LONGEST_GAP * period) | (np.diff(log.episode) != 0)]
    runs = [np.arange(run.start, run.stop) for run in episode_slices(np.cumsum(starts))]
    return [(rows, np.arange(log.t[rows[0]], log.t[rows[-1]] + dt / 2, dt)) for rows in runs]


def interpolated(ticks: np.ndarray, t: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(ticks, t, column) for column in values.T])


def means_between(ticks: np.ndarray, t: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of values (rows, size) that each hold from their time to the next, and the last one for good."""
    t = np.r_[t, max(t[-1], ticks[-1]) + 1]
    changes = values - values[0]  # so that a constant stays exact
    totals = np.pad(np.cumsum(changes * np.diff(t)[:, None], axis=0), ((1, 0), (0, 0)))
    return values[0] + np.diff(interpolated(ticks, t, totals), axis=0) / np.diff(ticks)[:, None]


def period_of(log: Log) -> float:
    """The mean time between rows, without the gaps."""
    if log.t is None:
        raise InputError("this needs the log's clock `t`, in seconds")
    steps = np.diff(log.t)[np.diff(log.episode) == 0]
    if len(steps) == 0 or (steps < 0).any() or np.median(steps) == 0:
        raise InputError("the log's clock `t` must increase within each episode")
    return float(f"{steps[steps < 1.75 * np.median(steps)].mean():.6g}")


def recording_of(log: Log, names: tuple[str, ...]) -> Recording:
    """Messages call the joints by `names`, as the twin will."""
    if log.target is None:
        raise InputError("a twin needs a log with `target`. For one of efforts, see robodyn.forward_model")
    if np.array_equal(log.target, log.q):
        raise InputError("the targets are a copy of the positions: give the set-points that were commanded")
    if not all(log.actuated):
        passive = names[log.actuated.index(False)]
        raise InputError(f"a twin needs a servo on every joint, and {passive} is passive")
    period = period_of(log)
    assert log.t is not None
    if period > 1:
        raise InputError(
            f"the log's rows are {period:g} s apart: give its clock `t` in seconds, or pass --time-unit"
        )
    every = int(np.ceil(SHORTEST_PERIOD / period - 0.01))
    pieces = []
    for rows, ticks in even_runs(log, period, period):
        if (count := len(ticks) // every) < 5:
            continue
        t, ticks = log.t[rows], ticks[: count * every]
        nearest = np.interp(ticks, t, np.arange(len(t))).round().astype(int)
        edges = np.r_[ticks[::every], ticks[-1] + period]
        q, trusted = without_glitches(log.q[rows])
        efforts = log.q[rows] if log.tau is None else log.tau[rows]
        target, tau = (means_between(edges, t, each) for each in (log.target[rows], efforts))
        pieces.append((target, interpolated(ticks[::every], t, q), tau, trusted[nearest[::every]]))
    if sum(len(piece[0]) for piece in pieces) < LEAST_ROWS:
        raise InputError(f"the log is too short: a twin needs at least {LEAST_ROWS * every} rows of motion")
    target, q, tau, trusted = map(np.concatenate, zip(*pieces, strict=True))
    runs = episode_slices(np.repeat(range(len(pieces)), [len(piece[0]) for piece in pieces]))
    recording = Recording(
        every * period, period, target, q, None if log.tau is None else tau, trusted, runs, _resolution(log.q)
    )
    _require_following(recording, names)
    return recording


def transitions_of(log: Log, columns: list[int], dt: float) -> tuple[np.ndarray, ...]:
    """States, targets and next states of these joints, in steps of `dt` seconds."""
    if log.target is None or log.t is None:
        raise InputError("a twin's forecast needs a log with `target` and a clock")
    steps = []
    for rows, ticks in even_runs(log, period_of(log), dt):
        if len(ticks) >= 5:
            q = interpolated(ticks, log.t[rows], without_glitches(log.q[rows][:, columns])[0])
            states = np.c_[q, np.gradient(q, dt, axis=0)]
            targets = means_between(ticks, log.t[rows], log.target[rows][:, columns])
            steps.append((states[:-1], targets, states[1:]))
    if not steps:
        raise InputError("the log is too short for a forecast")
    return tuple(map(np.concatenate, zip(*steps, strict=True)))


def without_glitches(q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions with spikes replaced, and which of them were measured soundly."""
    typical = median_filter(q, (5, 1), mode="mirror")
    moves = np.abs(np.diff(typical, axis=0))
    spikes = (
        np.abs(q - typical) > SPIKE * np.quantile(moves, 0.99, axis=0) + 0.02 * np.ptp(typical, axis=0) + 1e-9
    )
    q = np.where(spikes, typical, q)
    # A held sample repeats the one before while the joint moves on by several counts a row.
    moves = np.diff(q, axis=0, prepend=q[:1])
    onward = np.abs(median_filter(moves, (7, 1), mode="mirror"))
    sound = ~spikes & ~((moves == 0) & (onward > 3 * _resolution(q)))
    rows = np.arange(len(q))
    columns = [np.interp(rows, rows[kept], column[kept]) for column, kept in zip(q.T, sound.T, strict=True)]
    return np.column_stack(columns), sound


def _resolution(q: np.ndarray) -> np.ndarray:
    """Of positions as they were logged: on another clock, they lie between the counts."""
    moves = np.abs(np.diff(q, axis=0))
    smallest = moves.min(0, where=moves > 1e-7, initial=np.inf)
    return np.where(np.isfinite(smallest), smallest, 1e-6)


def _require_following(recording: Recording, names: tuple[str, ...]) -> None:
    """Each position has to follow its own target, if loosely."""
    if not recording.driven.any():
        raise InputError("the targets never change, so the log shows nothing of the servos: record a motion")
    target, q = recording.target, recording.q
    run_of = np.repeat(
        [run.start for run in recording.runs], [run.stop - run.start for run in recording.runs]
    )
    for joint in np.flatnonzero(recording.driven).tolist():
        earlier = np.maximum(np.arange(len(q)) - round(recording.lag[joint] / recording.period), run_of)
        if cause := _mismatch([target[earlier], target], q[:, joint], joint, names):
            raise InputError(f"{names[joint]} does not follow its target: {cause}")
    if idle := [name for name, driven in zip(names, recording.driven, strict=True) if not driven]:
        message = f"the target of {', '.join(idle)} never changes, so the twin only guesses that servo"
        warnings.warn(message, RobodynWarning, stacklevel=5)


def _mismatch(shifted: list[np.ndarray], q: np.ndarray, joint: int, names: tuple[str, ...]) -> str | None:
    """The targets come with and without the joint's lag, which means nothing if they are the wrong ones."""
    target = shifted[0][:, joint]
    matches = [(q - q.mean()) @ each / (len(q) * q.std() * each.std(0) + 1e-12) for each in shifted]
    match = max(matches, key=lambda each: np.abs(each).max())
    if abs(match[joint]) < 0.7 and match.max() > max(0.8, abs(match[joint]) + 0.25):
        return f"it follows that of {names[match.argmax()]}. Are the targets in the order of the positions?"
    if match[joint] < -0.7 and q.std() > target.std() / 4:
        return "it moves the other way. Do the targets count in the positions' direction?"
    if (target - q).std() < STUCK:
        return None
    if np.ptp(q) == 0:
        return "its position never changes"
    ratio = target.std() / q.std()
    if ratio > 4 or (ratio < 0.5 and match[joint] > 0.7):
        known = [unit for unit, factor in UNITS.items() if abs(np.log(ratio / factor)) < 0.4]
        guess = f" They may be in {known[0]}." if known else ""
        return f"the targets move {ratio:.3g} times as far. Are they in the positions' unit?{guess}"
    if match[joint] < 0.2:
        return "the two are unrelated. Are the targets of this joint, and on the positions' clock?"
    return None
