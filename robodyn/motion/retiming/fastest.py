"""`robodyn.retime`: from a plan's path to its fastest safe timing. See docs/how-to/motions.md.

1. Each piece between two stops becomes a least-squares cubic spline, with as few nodes as the tolerance
   needs. Its parameter is eased, so that the derivatives vanish at the stops.
2. A noisy plan gets the least tolerance at which an estimate of its time is within 20% of the best: that time
   hardly depends on the tolerance, unless the path has to follow noise.
3. Linear programs find the timing. Limits are kept at several points between knots, so nothing is divided by
   a joint's inertia along the path, which can be zero.
4. Each piece lasts a whole number of periods. Both interpolations of its rows are compared with the plan and
   the limits, and a piece that fails is slowed.
5. The efforts' margins are adjusted until the motion has about the accepted risk.
"""

import warnings
from dataclasses import replace
from numbers import Real

import numpy as np

from robodyn.checks.findings import MAX_RISK
from robodyn.checks.given_limits import Limits, Ranges, largest_magnitudes, probability
from robodyn.checks.joint_limits import JointLimits, effort_shares, effort_text
from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.clock import sample_period
from robodyn.logs.log import Log, build_log
from robodyn.models.inverse import InverseDynamics, core_of
from robodyn.motion.retiming.path import Path, tolerance_for
from robodyn.motion.retiming.plan import one_path, positions_and_ranges
from robodyn.motion.retiming.rows import Rows, verified_rows
from robodyn.motion.retiming.timing import Timing
from robodyn.motion.retiming.usage import Usage
from robodyn.motion.risk import risk_between_rows, risk_of_rows

LEAST_RATE, HIGHEST_RATE = 100.0, 20_000.0  # Hz
FIRST_DURATIONS = np.geomspace(0.05, 500, 14)  # s for each piece of the path
ROWS_AT_RISK = 200  # a first guess at a motion's risk over that of one row
ROUNDS = 6
RISK_USED = 0.8  # the share of the accepted risk that the rounds aim at
HOPELESS = 0.05  # an excess over a limit that is no inexactness of the search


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

    It stops at the path's corners, and leaves out the plan's pauses. It keeps the path, and the limits of
    `robodyn.check`, also where a controller interpolates its rows with cubic or quintic polynomials.

    Args:
        plan: its path is the straight lines from each row's positions to the next's. Its joints are put
            in the model's order.
        limits, speeds, positions: as for `robodyn.check`.
        risk: the accepted probability that any joint exceeds its effort limit anywhere in the motion.
        accelerations, jerks: the largest magnitudes, given like `limits`. By default, a joint takes at
            least 20 ms to reach its peak acceleration.
        rate: of the result, in Hz. By default the plan's, and at least 100 Hz.
        tolerance: how far the motion may be from that path, in rad or m. By default 0.0002
            or, with a warning, as much as the plan's noise needs, up to 0.0032.
    """
    core_of(model)
    joints = model.joints
    risk = probability("risk", risk)
    plan = one_path(model, plan)
    rate = _rate(plan, rate)
    bounds = JointLimits(model, limits, positions, speeds)
    q, ranges = positions_and_ranges(model, plan, bounds)
    path = Path(q, tolerance_for(q) if tolerance is None else _positive("tolerance", tolerance, 1.0), ranges)
    hardest = largest_magnitudes("accelerations", accelerations, joints)
    kinematic = np.array([bounds.speeds, hardest, largest_magnitudes("jerks", jerks, joints)])
    usage = Usage(model, bounds.efforts, kinematic, max(risk / ROWS_AT_RISK, 1e-12), 1 / rate)
    _refuse_hopeless(path, usage)
    rows = _fastest_rows(path, usage, ranges, risk, rate)
    signals = {"t": rows.t, "q": rows.q, "qd": rows.qd, "qdd": rows.qdd}
    timed = build_log(signals, np.zeros(len(rows.t)), joints)
    timed.origin = "plan"
    return timed


def _fastest_rows(path: Path, usage: Usage, ranges: np.ndarray, risk: float, rate: float) -> Rows:
    timing = _first_timing(path, usage).regridded(0.3).fastest(usage, 3.0, 8).regridded(1.0)
    smooth = usage.with_some_jerk_limit(timing)
    best = None
    radius = 1.0
    # The margin on each row's effort is adjusted until the whole motion has about the accepted risk.
    for _ in range(ROUNDS):
        timing = timing.fastest(smooth, radius, 6).watching_excesses(smooth)
        radius = 0.25
        if (used := smooth.effort_shares(*timing.motion(timing.fine)[:3]).max()) > 1 + HOPELESS:
            continue
        rows = verified_rows(timing, usage.kinematic, ranges, rate)
        found = _risk(rows, usage)
        if found <= risk and (best is None or len(rows.t) < len(best.t)):
            best = rows
        rounded_up = 1.01 * timing.duration * rate + len(path.stops)
        if found > risk or len(rows.t) <= rounded_up:  # or else it has to keep its limits better first
            if found <= risk and (found > risk * RISK_USED**4 or used < 1 - HOPELESS):
                break
            factor = np.clip(RISK_USED * risk / max(found, 1e-300), 0.01, 10)
            smooth = replace(smooth, row_risk=float(np.clip(smooth.row_risk * factor, 1e-14, risk / 2)))
    if best is None:
        raise _no_timing(timing, smooth, risk)
    return best


def _risk(rows: Rows, usage: Usage) -> float:
    """Of the rows as they are, or of an interpolation if that is higher."""
    if np.isinf(usage.efforts).all():
        return 0.0
    own = risk_of_rows(usage.model, (rows.q, rows.qd, rows.qdd), usage.period, usage.efforts)
    return max(own, *(risk_between_rows(usage.model, curve, usage.efforts) for curve in rows.curves))


def _positive(name: str, value: float, most: float) -> float:
    if not isinstance(value, Real) or not 0 < float(value) <= most:
        raise InputError(f"{name} must be a positive number of at most {most:g}, not {value!r}")
    return float(value)


def _rate(plan: Log, given: float | None) -> float:
    if given is not None:
        return _positive("rate", given, HIGHEST_RATE)
    period = sample_period(plan)
    return float(np.clip(float(f"{1 / period:.4g}"), LEAST_RATE, HIGHEST_RATE)) if period > 0 else LEAST_RATE


def _refuse_hopeless(path: Path, usage: Usage) -> None:
    """Refuse a path that is too heavy to hold, or that nothing would slow down."""
    u = np.union1d(Timing.steady(path, 1).fine, path.nodes)
    q = path(u)[0]
    joints = usage.model.joints
    moving = np.ptp(q, axis=0) > 0
    free = np.isinf(usage.efforts).all(axis=1) & np.isinf(usage.kinematic[1:]).all(axis=0)
    if free[moving].all():
        raise InputError("no joint that moves has a limit of effort, acceleration or jerk: give limits")
    if names := joints.listed(moving & free & joints.actuated):
        message = f"nothing limits the effort, acceleration or jerk of {names}"
        warnings.warn(message, RobodynWarning, stacklevel=3)
    still = np.zeros_like(q)
    holding = usage.model.predict_mean(q, still, still)
    shares = effort_shares(holding, holding, usage.efforts).max(0)
    point, joint = np.unravel_index(shares.argmax(), q.shape)
    if shares[point, joint] > 1:
        unit = joints.effort_units[joint]
        raise InputError(
            f"the path cannot be held even at rest: {_place(path, u[point])}, {joints.names[joint]} needs "
            f"{holding[point, joint]:.3g} {unit}, and may use {effort_text(usage.efforts[joint], unit)}"
        )


def _first_timing(path: Path, usage: Usage) -> Timing:
    """The fastest of some steady ones that keeps the limits, or else that comes nearest."""
    timings = [Timing.steady(path, (len(path.stops) - 1) * seconds) for seconds in FIRST_DURATIONS]
    worst = np.array([usage(*timing.motion(timing.knots)).max() for timing in timings])
    return timings[np.flatnonzero(worst <= max(1, 1.02 * worst.min()))[0]]


def _no_timing(timing: Timing, usage: Usage, risk: float) -> InputError:
    shares = usage.effort_shares(*timing.motion(timing.fine)[:3]).max(0)
    joints = usage.model.joints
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
