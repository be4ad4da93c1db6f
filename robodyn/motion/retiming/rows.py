"""From a timing to rows, which keep the path and the limits as a controller will interpolate them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BPoly

from robodyn.checks.joint_limits import ROUNDING
from robodyn.errors import InputError
from robodyn.motion.interpolation import controller_curves, extremes, times_between
from robodyn.motion.retiming.polyline import along
from robodyn.motion.retiming.timing import Timing

MOST_ROWS = 1_000_000
LEAST_STEPS = 2  # from one stop to the next
MOST_TRIES = 30
OFF_PATH_SLOWDOWN = 1.1  # an interpolation's error falls with the period's third or fourth power


class Rows(NamedTuple):
    """A motion with a row on each stop. Between two stops, it is a timing that was slowed evenly."""

    t: np.ndarray
    q: np.ndarray
    qd: np.ndarray
    qdd: np.ndarray
    clock: np.ndarray  # s: the time that each row has in the timing
    stops: np.ndarray  # the row of each

    @property
    def curves(self) -> tuple[BPoly, BPoly]:
        return controller_curves(self.t, self.q, self.qd, self.qdd)


def verified_rows(timing: Timing, kinematic: np.ndarray, ranges: np.ndarray, rate: float) -> Rows:
    """Each piece is slowed to whole periods, and by the little more that its path and its limits need.

    Args:
        kinematic: (3, joints), the limits of speed, acceleration and jerk.
        ranges: (joints, 2).
    """
    periods = np.diff(timing.stop_times) * rate
    steps = _whole(periods * _own_slowdown(timing, kinematic))
    for _ in range(MOST_TRIES):
        if steps.sum() > MOST_ROWS:
            raise InputError(
                f"the motion takes {steps.sum() / rate:.0f} s, or over {MOST_ROWS:,} rows: lower the rate"
            )
        rows = _sampled(timing, steps, rate)
        needed = np.max([_slowdown(curve, rows, timing, kinematic, ranges) for curve in rows.curves], axis=0)
        if (needed <= 1).all():
            return rows
        steps = np.where(needed > 1, np.maximum(_whole(steps * needed), steps + 1), steps)
    raise InputError(
        f"after row {timing.path.plan.corners[needed.argmax()]} of the plan, no motion at {rate:g} Hz was "
        "found that keeps to the path and the limits: raise the tolerance or the rate"
    )


def _whole(periods: np.ndarray) -> np.ndarray:
    return np.maximum(np.ceil(periods - 1e-6), LEAST_STEPS).astype(int)


def _own_slowdown(timing: Timing, kinematic: np.ndarray) -> np.ndarray:
    """(pieces,): what the limits need between the points at which the search kept them."""
    _, *rates = timing.motion(timing.fine)
    factors = (np.abs(rates) / kinematic[:, None]).max(axis=2) ** np.c_[[1, 1 / 2, 1 / 3]]
    needed = np.ones(len(timing.path.stops) - 1)
    np.maximum.at(needed, np.searchsorted(timing.path.stops[1:-1], timing.fine), factors.max(axis=0))
    return needed


def _sampled(timing: Timing, steps: np.ndarray, rate: float) -> Rows:
    stops = np.r_[0, steps.cumsum()]
    plan = timing.path.plan
    t = np.arange(stops[-1] + 1) / rate
    clock = np.interp(t, t[stops], timing.stop_times)
    q, qd, qdd, _ = timing.motion(timing.places(clock))
    pace = np.r_[np.repeat(np.diff(timing.stop_times) * rate / steps, steps), 0][:, None]
    pace[stops] = 0
    q[stops] = plan.q[plan.corners]
    return Rows(t, q, qd * pace, qdd * pace**2, clock, stops)


def _slowdown(
    curve: BPoly, rows: Rows, timing: Timing, kinematic: np.ndarray, ranges: np.ndarray
) -> np.ndarray:
    """(pieces,): a factor on the duration, which is above 1 where this curve breaks the path or a limit."""
    lowest, highest = extremes(curve)
    beyond = (lowest < ranges[:, 0] - ROUNDING) | (highest > ranges[:, 1] + ROUNDING)
    factors = [OFF_PATH_SLOWDOWN * beyond.any(axis=1)]
    for order, limits in enumerate(kinematic[:2], 1):
        shares = np.abs(extremes(curve.derivative(order))) / limits
        factors.append(shares.max(axis=(0, 2)) ** (1 / order))
    needed = np.maximum.reduceat(np.max(factors, axis=0), rows.stops[:-1])
    off_path = _distances(curve, rows, timing) > timing.path.tolerance
    return np.maximum(needed, OFF_PATH_SLOWDOWN * off_path)


def _distances(curve: BPoly, rows: Rows, timing: Timing) -> np.ndarray:
    """(pieces,): how far apart the curve and the plan's lines get, when both are run from start to end.

    Neither may go back, so this bounds the Fréchet distance: a motion that leaves out a row fails it too.
    """
    path = timing.path
    plan = timing.path.plan
    between = times_between(rows.t)

    def progress(t: np.ndarray) -> np.ndarray:
        u = timing.places(np.interp(t, rows.t, rows.clock))
        return np.maximum.accumulate(path.progress(u, curve(t)))

    distances = []
    for (first, last), (start, end) in zip(pairwise(plan.corners), pairwise(rows.stops), strict=True):
        arc, points = plan.arc[first : last + 1], plan.q[first : last + 1]
        t = between[start:end].ravel()
        t = np.union1d(t, np.interp(arc, progress(t), t))  # and when it passes each row of the plan
        reached, q = progress(t), curve(t)
        errors = np.r_[q - along(reached, arc, points), points - along(arc, reached, q)]
        distances.append(np.linalg.norm(errors, axis=1).max())
    return np.array(distances)
