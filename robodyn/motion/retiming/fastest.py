"""`robodyn.retime`: from a plan's path to its fastest safe timing. See docs/method/retiming.md."""

import math
import warnings
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from robodyn.checks.findings import MAX_RISK
from robodyn.checks.joint_limits import JointLimits, Limits, Ranges, effort_shares, effort_text, probability
from robodyn.checks.offline import check
from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.clock import sample_period
from robodyn.logs.joints import matching_columns
from robodyn.logs.log import Log, build_log, require_log
from robodyn.models.inverse import InverseDynamics, core_of
from robodyn.models.rows import LARGEST_SIGNAL
from robodyn.motion.excitation.constraints import magnitudes
from robodyn.motion.retiming.path import Path, tolerance_for
from robodyn.motion.retiming.timing import Timing

LEAST_RATE, HIGHEST_RATE = 100.0, 20_000.0  # Hz
MOST_ROWS = 1_000_000
FIRST_DURATIONS = np.geomspace(0.05, 500, 14)  # s for each piece of the path
ROWS_AT_RISK = 200  # a first guess at a motion's risk over that of one row
ROUNDS, RISK_USED = 6, 0.8
HOPELESS = 0.05  # an excess over a limit that is no inexactness of the search
LEAST_RISE = 0.02  # s to the peak acceleration, where no jerk limit is given
WRAP = 1.8 * math.pi  # a larger step of an angle is a wrap, and a smaller one may lead to a distant waypoint


@dataclass(frozen=True)
class _Usage:
    """The share of each limit that a motion uses. At 1, an effort exceeds its limit with `row_risk`."""

    model: InverseDynamics
    efforts: np.ndarray  # (joints, 2)
    kinematic: np.ndarray  # (3, joints): the limits of speed, acceleration and jerk
    row_risk: float

    def __call__(self, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray, jerk: np.ndarray) -> np.ndarray:
        shares = self.kinematic_shares(qd, qdd, jerk).swapaxes(0, 1)[:, np.isfinite(self.kinematic)]
        efforts = self.effort_shares(q, qd, qdd) if np.isfinite(self.efforts).any() else ()
        return np.hstack([shares, -shares, *efforts])

    def with_some_jerk_limit(self, timing: Timing) -> "_Usage":
        """Without one, the acceleration would jump and ring between the points at which it is limited."""
        peaks, (*lower, jerks) = np.abs(timing.motion(timing.fine)[2]).max(0), self.kinematic
        own = np.maximum(peaks, peaks.max() / 4) / LEAST_RISE
        return replace(self, kinematic=np.array([*lower, np.where(np.isinf(jerks), own, jerks)]))

    def kinematic_shares(self, *rates: np.ndarray) -> np.ndarray:
        return np.array(rates) / self.kinematic[:, None]

    def effort_shares(self, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray) -> np.ndarray:
        """(2, points, joints): of the upper and of the lower limit."""
        state = (signal.clip(-LARGEST_SIGNAL / 100, LARGEST_SIGNAL / 100) for signal in (q, qd, qdd))
        low, high = self.model.predict(*state).interval(1 - 2 * self.row_risk)
        return np.nan_to_num(
            effort_shares(low, high, self.efforts), nan=LARGEST_SIGNAL, posinf=LARGEST_SIGNAL
        )


def retime(
    model: InverseDynamics,
    plan: Log,
    limits: Limits | None = None,
    *,
    risk: float = MAX_RISK,
    speeds: Limits | None = None,
    accelerations: Limits | None = None,
    jerks: Limits | None = None,
    positions: Ranges | None = None,
    rate: float | None = None,
    tolerance: float | None = None,
) -> Log:
    """The fastest motion from rest to rest along a plan's path, as a log with t, q, qd and qdd.

    It passes the limits of `robodyn.check`. It stops at the path's corners, and leaves out the plan's pauses.

    Args:
        plan: only its positions count. Its joints are put in the model's order.
        limits, speeds, positions: as for `robodyn.check`.
        risk: the accepted probability that any joint exceeds its effort limit anywhere in the motion.
        accelerations, jerks: the largest magnitudes, given like `limits`. By default, a joint takes at
            least 20 ms to reach its peak acceleration.
        rate: of the result, in Hz. By default the plan's, and at least 100 Hz.
        tolerance: how far the motion may pass from the plan's positions, in rad or m. By default 0.0002
            or, with a warning, as much as the plan's noise needs, up to 0.0032.
    """
    core_of(model)
    joints, risk = model.joints, probability("risk", risk)
    q, rate = _positions(model, plan), _rate(plan, rate)
    path = Path(q, tolerance_for(q) if tolerance is None else _positive("tolerance", tolerance, 1.0))
    bounds = JointLimits(model, limits, positions, speeds)
    higher = [
        magnitudes(*each, joints, np.inf) for each in (("accelerations", accelerations), ("jerks", jerks))
    ]
    usage = _Usage(model, bounds.efforts, np.array([bounds.speeds, *higher]), max(risk / ROWS_AT_RISK, 1e-12))
    _refuse_hopeless(path, usage, bounds)

    timing = _first_timing(path, usage).regridded(0.3).fastest(usage, 3.0, 8).regridded(1.0)
    smooth, best, radius = usage.with_some_jerk_limit(timing), None, 1.0
    # The margin on each row's effort is adjusted until `check` finds about the accepted risk for them all.
    for _ in range(ROUNDS):
        timing, radius = timing.fastest(smooth, radius, 6).watching_excesses(smooth), 0.25
        if (used := smooth.effort_shares(*timing.motion(timing.fine)[:3]).max()) > 1 + HOPELESS:
            continue
        log = _sampled(timing, usage, rate)
        found = check(model, log, bounds.efforts, max_risk=1 - 1e-12).risk if limits is not None else 0.0
        if found <= risk and (best is None or len(log) < len(best)):
            best = log
        if len(log) - 2 <= 1.01 * timing.duration * rate:  # or else it has to keep its limits better first
            if found <= risk and (found > risk * RISK_USED**4 or used < 1 - HOPELESS):
                break
            factor = np.clip(RISK_USED * risk / max(found, 1e-300), 0.01, 10)
            smooth = replace(smooth, row_risk=float(np.clip(smooth.row_risk * factor, 1e-14, risk / 2)))
    if best is None:
        raise _no_timing(timing, smooth, risk)
    return best


def _positions(model: InverseDynamics, plan: Log) -> np.ndarray:
    require_log(plan)
    if passive := [model.joints.names[joint] for joint in model.core.topology.passive]:
        raise InputError(f"{passive[0]} has no motor, so it would not keep to the path at another speed")
    if plan.dropped_rows or np.diff(plan.episode).any():
        raise InputError(
            "the plan has several episodes or damaged rows, so it is not one path: time each part"
        )
    q = plan.q[:, matching_columns(plan.joints, model.joints, compare_effort=False, other="the model")]
    if np.abs(q).max() >= LARGEST_SIGNAL:
        raise InputError(f"the plan has a position of {np.abs(q).max():g}, which cannot be right")
    wraps = (np.array(model.joints.types) == "revolute") & (np.ptp(q, axis=0) < 2.1 * math.pi)
    return np.where(wraps, np.unwrap(q, WRAP, axis=0), q)


def _positive(name: str, value: float, most: float) -> float:
    if not isinstance(value, Real) or not 0 < float(value) <= most:
        raise InputError(f"{name} must be a positive number of at most {most:g}, not {value!r}")
    return float(value)


def _rate(plan: Log, given: float | None) -> float:
    if given is not None:
        return _positive("rate", given, HIGHEST_RATE)
    period = math.nan if plan.t is None else sample_period(plan.t, plan.episode)
    return float(np.clip(float(f"{1 / period:.4g}"), LEAST_RATE, HIGHEST_RATE)) if period > 0 else LEAST_RATE


def _refuse_hopeless(path: Path, usage: _Usage, bounds: JointLimits) -> None:
    """Refuse a path that leaves the joints' ranges, is too heavy to hold, or that nothing would slow down."""
    u = np.union1d(Timing.steady(path, 1).fine, path.nodes)
    q, joints = path(u)[0], usage.model.joints
    moving = np.ptp(q, axis=0) > 0
    free = np.isinf(usage.efforts).all(axis=1) & np.isinf(usage.kinematic[1:]).all(axis=0)
    if free[moving].all():
        raise InputError("no joint that moves has a limit of effort, acceleration or jerk: give limits")
    if names := ", ".join(np.array(joints.names)[moving & free & joints.actuated]):
        message = f"nothing limits the effort, acceleration or jerk of {names}"
        warnings.warn(message, RobodynWarning, stacklevel=3)
    still = np.zeros_like(q)
    for point, joint in np.argwhere(bounds.exceeded(np.stack([q, still, still], 1))[:, 0])[:1]:
        low, high = bounds.positions[joint]
        raise InputError(
            f"{joints.names[joint]} leaves its range of {low:g} to {high:g} {_place(path, u[point])}"
        )
    holding = usage.model.predict_mean(q, still, still)
    shares = effort_shares(holding, holding, usage.efforts).max(0)
    point, joint = np.unravel_index(shares.argmax(), q.shape)
    if shares[point, joint] > 1:
        unit = joints.effort_units[joint]
        raise InputError(
            f"the path cannot be held even at rest: {_place(path, u[point])}, {joints.names[joint]} needs "
            f"{holding[point, joint]:.3g} {unit}, and may use {effort_text(usage.efforts[joint], unit)}"
        )


def _first_timing(path: Path, usage: _Usage) -> Timing:
    """The fastest of some steady ones that keeps the limits, or else that comes nearest."""
    timings = [Timing.steady(path, (len(path.stops) - 1) * seconds) for seconds in FIRST_DURATIONS]
    worst = np.array([usage(*timing.motion(timing.knots)).max() for timing in timings])
    return timings[np.flatnonzero(worst <= max(1, 1.02 * worst.min()))[0]]


def _sampled(timing: Timing, usage: _Usage, rate: float) -> Log:
    """Slowed by the little that the limits need between the constrained points, and to whole periods."""
    while True:
        if (steps := max(math.ceil(timing.duration * rate - 1e-6), 2)) > MOST_ROWS:
            raise InputError(
                f"the motion takes {timing.duration:.0f} s, or over {MOST_ROWS:,} rows: lower the rate"
            )
        timing, t = timing.slowed(steps / rate / timing.duration), np.arange(steps + 1) / rate
        q, qd, qdd, jerk = timing.motion(np.r_[timing.places(t), timing.fine])
        factor = (np.abs(usage.kinematic_shares(qd, qdd, jerk)).max((1, 2)) ** [1, 1 / 2, 1 / 3]).max()
        if factor <= 1:
            signals = {"t": t, "q": q[: len(t)], "qd": qd[: len(t)], "qdd": qdd[: len(t)]}
            timed = build_log(signals, np.zeros(len(t)), usage.model.joints)
            timed.origin = "plan"
            return timed
        timing = timing.slowed(factor + 1e-5)


def _no_timing(timing: Timing, usage: _Usage, risk: float) -> InputError:
    shares, joints = usage.effort_shares(*timing.motion(timing.fine)[:3]).max(0), usage.model.joints
    point, joint = np.unravel_index(shares.argmax(), shares.shape)
    return InputError(
        f"no timing keeps the risk under {risk:g}: {_place(timing.path, timing.fine[point])}, friction and "
        f"the model's uncertainty leave {joints.names[joint]} no room within "
        f"{effort_text(usage.efforts[joint], joints.effort_units[joint])}. "
        "Change the path, accept more risk, or record more motion there"
    )


def _place(path: Path, u: float) -> str:
    pose = ", ".join(f"{position:.3g}" for position in path(np.array([u]))[0, 0].round(6))
    return f"near row {path.row_at(u)} of the plan (q = {pose})"
