"""The flaws that a log's own signals reveal: a wrong clock, jumps, frozen joints and wrong derivatives."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_opening, uniform_filter1d

from robodyn.logs.clock import sample_period, stretch_numbers
from robodyn.logs.consistency import DRIFT_FLOORS, LONGEST_PERIOD, MEMORY, DriftTest, FreezeTest
from robodyn.logs.flaws import Flaw
from robodyn.logs.rows import Rows, episode_slices
from robodyn.logs.units import CLOCK_UNITS
from robodyn.logs.wrapping import unwrapped

LEAST_TRAVEL = {"revolute": 0.05, "prismatic": 0.005}  # rad and m: a joint that moves less is hardly excited
RESTING_PERIOD = 0.01  # s, assumed for a log without a clock whose motion does not tell
CRAWL = 0.02  # rad/s or m/s: a top speed this low, in rows 0.05 s or more apart, suggests milliseconds
SHORTEST_MISREAD = 0.049  # s: rows that are closer have no clock in milliseconds
SHORT_PAUSE = 0.25  # s: the speeds on both sides may explain what a joint did meanwhile
STRICTEST = 0.06  # the least share of the drift test's tolerance that a log gets
MISMATCH_MARGIN = 50  # on top of that, times the log's usual mismatch
EDGE = 0.7  # s from either end of a stretch, where filters err
EDGE_MARGIN = 400  # the margin there
LASTING_SHARE = 0.2  # of that tolerance, for a mismatch that lasts through half of a joint's motion
BLOCK_ROWS = 8192
MOST_FLAWS = 20
LIKELY_CAUSES = {
    180 / np.pi: "q may be in degrees",
    np.pi / 180: "qd may be in degrees",
    **{factor: f"t may be in {unit}" for factor, unit in CLOCK_UNITS.items()},
    -1.0: "one has the wrong sign",
}


class Steps(NamedTuple):
    """A log as steps from each row to the next."""

    log: Rows
    states: np.ndarray  # (rows, signals, joints): q without its wraps, and the derivatives that the log has
    dt: np.ndarray  # s, (rows - 1,)
    period: float  # s, their mean; without a clock, what the velocities imply
    linked: np.ndarray  # (rows - 1,): False from one episode to the next, and over a pause
    stretches: list[slice]  # of linked rows, two or more


def motion_flaws(log: Rows, freezes: bool = True) -> list[Flaw]:
    steps = _steps(log)
    return [*_false_motion(steps, freezes), *_pauses(steps)]


def false_motion(log: Rows) -> list[Flaw]:
    """The flaws whose rows are themselves wrong, unlike those beside a gap."""
    return _false_motion(_steps(log))


def implied_period(log: Rows) -> float | None:
    """The seconds between rows by the velocities, if there are any and something moves."""
    steps = _steps(log)
    return _implied_period(log, steps.states, steps.linked)


def wrong_units(log: Rows) -> Iterator[str]:
    """Only the flaws that a wrong unit or column makes, which last through much of a log with a clock."""
    if log.t is None:
        return
    steps = _steps(log)
    yield from (flaw.text for flaw in _sparse_rows(steps))
    if log.qd is not None and steps.stretches and np.isfinite(steps.period):
        wrong = _drifts(steps._replace(states=steps.states[:, :2]))[:, 0]
        wrong &= wrong.mean(axis=0) > 0.1
        if wrong.any():
            yield _mismatch(steps, wrong, np.flatnonzero(wrong.any(axis=1)), 0).text


def mean_period(log: Rows) -> float:
    """The mean seconds between rows. Without a clock, what the velocities imply."""
    return _steps(log).period


def flaw_at(log: Rows, rows: np.ndarray | slice, text: str) -> Flaw:
    return Flaw(text, int(log.source_rows[rows].min()), int(log.source_rows[rows].max()))


def moving_joints(log: Rows, q: np.ndarray) -> np.ndarray:
    return np.ptp(q, axis=0) >= [LEAST_TRAVEL[kind] for kind in log.joints.types]


def _false_motion(steps: Steps, freezes: bool = True) -> list[Flaw]:
    flaws = list(_sparse_rows(steps))
    if steps.stretches and np.isfinite(steps.period):
        flaws = [*(_freezes(steps) if freezes else ()), *flaws]
        for order, wrong in enumerate(_drifts(steps).swapaxes(0, 1)):
            flaws += [_mismatch(steps, wrong, rows, order) for rows in _runs(steps, wrong)]
    return flaws


def _steps(log: Rows) -> Steps:
    derivatives = [] if log.qd is None else [log.qd] if log.qdd is None else [log.qd, log.qdd]
    states = np.stack([unwrapped(log), *derivatives], 1)
    stretch = stretch_numbers(log, log.preparation.gap)
    linked = np.diff(stretch) == 0
    if log.t is not None and (dt := np.diff(log.t))[linked].any():
        period = float(dt[linked].mean())
    else:
        period = _implied_period(log, states, linked) or RESTING_PERIOD
        dt = np.full(len(linked), period)
    stretches = [run for run in episode_slices(stretch) if run.stop - run.start > 1]
    return Steps(log, states, dt, period, linked, stretches)


def _implied_period(log: Rows, states: np.ndarray, linked: np.ndarray) -> float | None:
    """By least squares, with smoothed steps as weights so that noise in neither signal biases it."""
    change = np.diff(states[:, 0], axis=0)[linked]
    if log.qd is None or not moving_joints(log, np.cumsum(np.r_[0 * log.q[:1], change], axis=0)).any():
        return None
    weights = uniform_filter1d(change, 5, axis=0)
    most = np.quantile(np.abs(weights[weights != 0]), 0.9)  # or a jump would count for all
    weights = weights.clip(-most, most)
    speeds = (log.qd[1:] + log.qd[:-1])[linked] / 2
    if not (total := np.vdot(weights, speeds)):
        return np.inf
    period = max(abs(np.vdot(weights, change) / total), 1e-5)
    # The median is exact for a plan, even one with a flaw, but noise and jitter can lead it astray.
    median = float(np.median(change[speeds != 0] / speeds[speeds != 0]))
    return median if abs(median / period - 1) < 0.03 else float(period)


def _sparse_rows(steps: Steps) -> Iterator[Flaw]:
    log = steps.log
    q = steps.states[:, 0]
    whole = slice(None)
    if np.isnan(period := sample_period(log)):
        if steps.period > LONGEST_PERIOD:
            yield flaw_at(log, whole, "the positions change, and the velocities are far too small for that")
        return
    top_speed = np.abs(np.diff(q, axis=0))[steps.linked].max(initial=0) / period
    crawls = period > SHORTEST_MISREAD and 0 < top_speed < CRAWL and moving_joints(log, q).any()
    if period > LONGEST_PERIOD or crawls:
        apart = f"the rows are {period:.3g} s apart" + ", and the motion is very slow" * bool(crawls)
        advice = f"if the clock is in ms, µs or ns, pass --time-unit{waypoint_hint(log)}"
        yield flaw_at(log, whole, f"{apart}: {advice}")


def waypoint_hint(log: Rows) -> str:
    """To end a message about rows that are too few or too far apart."""
    only_positions = log.qd is None and log.tau is None
    return ". If the rows are waypoints, `retime` makes a motion of them" if only_positions else ""


def _pauses(steps: Steps) -> Iterator[Flaw]:
    log, dt = steps.log, steps.dt
    # Where the clock of a recording starts again, so does the recording.
    pauses = np.flatnonzero(~steps.linked & (np.diff(log.episode) == 0) & ((dt > 0) | (log.tau is None)))
    if not len(pauses):
        return
    travel = np.abs(np.diff(steps.states[:, 0], axis=0))
    beside = np.pad(travel * steps.linked[:, None], ((1, 1), (0, 0)))
    speed = np.maximum(beside[pauses], beside[pauses + 2]) / steps.period
    seconds = dt[pauses, None]
    explained = 2 * speed * np.where(seconds > SHORT_PAUSE, steps.period, np.maximum(seconds, steps.period))
    jumps = travel[pauses] - explained > [LEAST_TRAVEL[kind] for kind in log.joints.types]
    for pause in np.flatnonzero(jumps.any(axis=1))[:MOST_FLAWS]:
        row = pauses[pause]
        names = log.joints.listed(jumps[pause])
        text = f"the position of {names} jumps after row {log.source_rows[row]}, across a gap in the clock"
        yield flaw_at(log, np.array([row, row + 1]), text)


def _freezes(steps: Steps) -> Iterator[Flaw]:
    log = steps.log
    frozen = np.zeros(log.q.shape, bool)
    test = FreezeTest(max(steps.period, 1e-5), len(log.joints))
    absent = np.zeros_like(log.q)
    signals = steps.states[:, 0], absent if log.qd is None else log.qd, absent if log.tau is None else log.tau
    for stretch in steps.stretches:
        test.restart()
        for block in _blocks(stretch):
            frozen[block] = test(np.stack([signal[block] for signal in signals], 1))
    for rows in _runs(steps, frozen):
        first = max(rows[0] - test.wait, 0)
        text = f"the position of {log.joints.listed(frozen[rows].any(axis=0))} freezes in motion at row"
        yield flaw_at(log, np.r_[first, rows], f"{text} {log.source_rows[first]}")


def _drifts(steps: Steps) -> np.ndarray:
    """(rows, signals - 1, joints): where a signal and its derivative disagree.

    The test's tolerance must do for any sensor and filter. A whole log shows how well its own signals
    usually agree, so a plan, whose signals were computed, gets only a small share of it.
    """
    states = steps.states
    dt = steps.dt[:, None, None]
    ratio, mismatch = np.zeros((2, *states[:, 1:].shape), np.float32)
    moving = np.zeros(ratio.shape, bool)
    margin = np.full(len(states), EDGE_MARGIN)
    if not ratio.size:
        return moving
    test = DriftTest(steps.period, np.zeros(states.shape[2]))
    if len(start := np.flatnonzero(steps.linked)[: int(4 * MEMORY / steps.period) + 50]):
        test(states[start], states[start + 1], dt[start])  # to learn the noise level
    edge = round(EDGE / steps.period) + 1
    for stretch in steps.stretches:
        test.restart()
        margin[stretch][edge:-edge] = MISMATCH_MARGIN
        for rows in _blocks(slice(stretch.start, stretch.stop - 1)):
            later = slice(rows.start + 1, rows.stop + 1)
            ratio[later], means = test(states[rows], states[later], dt[rows])
            mismatch[later] = np.abs(means[:, 0]) / means[:, 2]
            moving[later] = means[:, 2] > 1.2 * test.floors[: ratio.shape[1]]
    if ratio.shape[1] == 2:
        ratio[:, 1] -= 2 * _velocity_noise(steps) / DRIFT_FLOORS[1]
    usual = np.where(moving.any(axis=(0, 2)), 0.0, 1.0)[:, None]
    for order, joint in np.argwhere(moving.any(axis=0)):
        usual[order] = max(usual[order, 0], np.median(mismatch[moving[:, order, joint], order, joint]))
    shares = np.minimum(STRICTEST + margin[:, None, None] * usual, 1)
    often = ((ratio > LASTING_SHARE) & moving).sum(axis=0)
    lasting = (often > moving.sum(axis=0) / 2) & (often * steps.period > 2 * MEMORY)
    wrong = ratio > np.where(lasting, np.minimum(shares, LASTING_SHARE), shares)
    # A sensor may glitch for a row or two. A plan may not.
    return wrong & (binary_opening(wrong, np.ones((3, 1, 1))) | (ratio > 1) | (shares < 2 * STRICTEST))


def _velocity_noise(steps: Steps) -> np.ndarray:
    """(joints,): how far a velocity strays from the positions, if it is much the rougher of the two."""
    q, qd = steps.states[:, 0], steps.states[:, 1]
    logged = ((qd[1:] + qd[:-1]) / 2)[steps.linked]
    derived = np.diff(q, axis=0)[steps.linked] / steps.period
    roughness = [np.linalg.norm(np.diff(speed, 2, axis=0), axis=0) for speed in (logged, derived)]
    return np.abs(logged - derived).max(axis=0) * (roughness[0] > 3 * roughness[1])


def _mismatch(steps: Steps, wrong: np.ndarray, rows: np.ndarray, order: int) -> Flaw:
    log = steps.log
    joints = wrong[rows].any(axis=0)
    value, rate = ("q", "qd", "qdd")[order : order + 2]
    text = f"from row {log.source_rows[rows[0]]}, {rate} is not the derivative of {value}"
    text += f" for {log.joints.listed(joints)}"
    before, after = steps.states[rows - 1][..., joints], steps.states[rows][..., joints]
    change = (after - before)[:, order]
    expected = (after + before)[:, order + 1] / 2 * steps.dt[rows - 1, None]
    product = np.vdot(change, expected)
    size = np.linalg.norm(expected)
    if abs(product) > 0.9 * np.linalg.norm(change) * size and abs((factor := product / size**2) - 1) > 0.1:
        text += f": {value} changes {factor:.3g} times as fast as {rate} says"
        for ratio, cause in LIKELY_CAUSES.items():
            if order == 0 and abs(factor / ratio - 1) < 0.1:
                text += f", so {cause}"
    return flaw_at(log, rows, text)


def _runs(steps: Steps, flags: np.ndarray) -> list[np.ndarray]:
    """The rows in which any joint is flagged, split at the longest gaps between them."""
    rows = np.flatnonzero(flags.any(axis=1))
    gaps = np.diff(rows)
    cuts = [cut + 1 for cut in np.argsort(-gaps)[: MOST_FLAWS - 1] if gaps[cut] > 1 + 2 / steps.period]
    return np.split(rows, sorted(cuts)) if len(rows) else []


def _blocks(rows: slice) -> list[slice]:
    return [slice(row, min(row + BLOCK_ROWS, rows.stop)) for row in range(rows.start, rows.stop, BLOCK_ROWS)]
