"""Does a motion keep its limits of position, speed and effort, and would a slower one do?

A slow-down by k divides velocities by k and accelerations by k². Slower is not always safer, so factors are
tried in rising order, and the first safe one is refined by bisection.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robodyn.checks import exceedance
from robodyn.checks.findings import Event, Finding
from robodyn.checks.fitted_angles import logs_from_zero
from robodyn.checks.joint_limits import JointLimits, effort_shares, effort_text
from robodyn.checks.predicted_log import PredictedLog, Timeline
from robodyn.logs.log import Log
from robodyn.logs.wrapping import angles_for_ranges, turn_hint

NEARBY_ROWS = 500
SLOWEST = 20.0


class Risks(NamedTuple):
    per_row: np.ndarray
    per_joint: np.ndarray
    total: float
    slowdown: float | None


def judge_limits(
    motion: PredictedLog, limits: JointLimits, max_risk: float
) -> tuple[Finding, list[Event], Risks]:
    log, given = motion.log, motion.prepared.given
    risks = Risks(np.zeros_like(log.q), np.zeros_like(limits.speeds), 0.0, 1.0)
    if not limits.any:
        return Finding(None, "Not checked: no limits were given."), [], risks
    # Every given row counts: a log that ends in a protective stop has its overload at the very edge.
    samples = np.zeros((len(given), 3, len(log.joints)))
    samples[:, 0] = angles_for_ranges(given, limits.positions, logs_from_zero(motion.model.core))
    if given.qd is None:
        samples[motion.prepared.rows, 1] = log.qd
    else:
        samples[:, 1] = given.qd
    if given.tau is not None:
        samples[:, 2] = given.tau
    exceeded = limits.exceeded(samples)
    least = np.max(np.abs(samples[:, 1]) / limits.speeds) if exceeded[:, 1].any() else 1.0
    least = math.ceil(100 * least) / 100
    texts, events = judge_path(given, motion.period, limits, samples, exceeded)
    for signal, (kind, ends) in enumerate({"position": limits.positions, "speed": limits.speeds}.items()):
        if np.isfinite(ends).any() and not exceeded[:, signal].any():
            texts.append(f"The {kind}s are within their limits.")
    if least > 1:
        texts.append(f"Taking {least:.2f} times as long would keep the speed limits.")
    passed = not events
    risks = risks._replace(slowdown=least)
    if np.isfinite(limits.efforts).any():
        text, overloads, risks = _judge_efforts(motion, limits.efforts, exceeded[:, 2], max_risk, least)
        passed = passed and risks.total <= max_risk
        texts.append(text)
        events += overloads
    elif not limits.unknown:
        texts.append("There is no effort limit.")
    if exceeded[:, 0].any() or limits.unknown:
        risks = risks._replace(slowdown=None)
    return Finding(passed and not limits.unknown, " ".join([*limits.unknown, *texts])), events, risks


def nearer_limits(mean: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """(joints,): the magnitude of the effort limit that these efforts (rows, joints) come nearer to."""
    room = np.array([mean.min(0) - limits[:, 0], limits[:, 1] - mean.max(0)])
    return np.abs(limits[np.arange(len(limits)), room.argmin(0)])


def judge_path(
    given: Log, period: float, limits: JointLimits, samples: np.ndarray, exceeded: np.ndarray
) -> tuple[list[str], list[Event]]:
    """Positions and speeds, which need no model."""
    timeline = Timeline(given, np.arange(len(given)), period, np.zeros(len(given)))
    ranges = {"position": limits.positions, "speed": np.c_[-limits.speeds, limits.speeds]}
    texts, events = [], []
    for signal, (kind, ends) in enumerate(ranges.items()):
        for joint in np.flatnonzero(exceeded[:, signal].any(axis=0)).tolist():
            values = samples[:, signal, joint]
            low, high = ends[joint]
            excess = np.maximum(low - values, values - high)
            for run in timeline.runs(exceeded[:, signal, joint]):
                events.append(timeline.event(run, kind, joint, values[run][excess[run].argmax()]))
            row = excess.argmax()
            hint = turn_hint(given, joint, low, high) if kind == "position" else ""
            texts.append(
                f"The {kind} of {given.joint_names[joint]} reaches {values[row]:.4g} in row {row}, "
                f"outside {low:g} to {high:g}.{hint}"
            )
    return texts, events


def _judge_efforts(
    motion: PredictedLog, bounds: np.ndarray, exceeded: np.ndarray, max_risk: float, least_slowdown: float
) -> tuple[str, list[Event], Risks]:
    log = motion.log
    margins = exceedance.margins(motion.standardiser, motion.prediction, np.asarray(log.qd), bounds)
    per_row = exceedance.row_risk(margins.levels)
    per_joint = _joint_risks(motion, margins, 1.0, slice(None))
    slowdown: float | None = 1.0
    remedy = ""
    risky = exceedance.any_of(per_joint) > max_risk
    if risky or least_slowdown > 1:
        slowdown, remedy = _suggest_slowdown(motion, bounds, max_risk, least_slowdown)
    rows, joints = np.nonzero(exceeded)
    nearest = np.minimum(np.searchsorted(motion.prepared.rows, rows), len(log) - 1)
    per_row[nearest, joints] = per_joint[joints] = 1.0
    if exceeded.any() and not risky:  # the model does not know why, so it knows no remedy
        slowdown = None
    risks = Risks(per_row, per_joint, exceedance.any_of(per_joint), slowdown)

    worst = log.joint_names[int(per_joint.argmax())]
    text = f"The risk of exceeding an effort limit is {risks.total:.1%}, highest at {worst}"
    text += f"; {100 * max_risk:.3g}% is accepted."
    if names := motion.names(exceeded.any(axis=0)):
        text = f"The measured effort exceeded the limit of {names}, from row {rows[0]}."
    if (unlimited := np.isinf(bounds).all(axis=1) & log.actuated).any():
        text += f" There is no limit for {motion.names(unlimited)}."
    if risks.total <= max_risk:
        return text, [], risks
    events = [
        motion.event(run, "limit", joint, column[run].max())
        for joint, column in enumerate(per_row.T)
        if per_joint[joint] >= min(max_risk, per_joint.max())
        for run in motion.runs(column >= min(max_risk, column.max() / 2))
    ]
    return text + remedy * risky, events, risks


def _joint_risks(motion: PredictedLog, margins: exceedance.Margins, factor: float, rows: slice) -> np.ndarray:
    return exceedance.trajectory_risk(
        margins, motion.stretch[rows], factor * motion.period, motion.model.core.baseline
    )


def _suggest_slowdown(
    motion: PredictedLog, bounds: np.ndarray, max_risk: float, least: float
) -> tuple[float | None, str]:
    log = motion.log
    q, qd, qdd = log.q, np.asarray(log.qd), np.asarray(log.qdd)
    row, joint = 0, 0  # where the last slow-down that was tried came nearest to a limit

    def passes(factor: float) -> bool:
        nonlocal row, joint
        # The rows around that place often settle it, at a fraction of the cost.
        nearby = [slice(max(row - NEARBY_ROWS, 0), row + NEARBY_ROWS)] * (len(q) > 2 * NEARBY_ROWS)
        for rows in (*nearby, slice(0, None)):
            slowed = motion.model.predict(q[rows], qd[rows] / factor, qdd[rows] / factor**2)
            margins = exceedance.margins(motion.standardiser, slowed, qd[rows] / factor, bounds)
            _, place, joint = map(int, np.unravel_index(margins.levels.argmin(), margins.levels.shape))
            row = rows.start + place
            if exceedance.any_of(_joint_risks(motion, margins, factor, rows)) > max_risk:
                return False
        return True

    if (factor := smallest_slowdown(lambda factor: factor >= least and passes(factor))) is not None:
        return factor, f" Taking {factor:.2f} times as long would make the risk acceptable."
    holding = motion.model.predict_mean(q, 0 * qd, 0 * qdd)
    shares = effort_shares(holding, holding, bounds).max(0)
    verdict = f"No slow-down up to {SLOWEST:g} times is enough, given friction and the model's uncertainty"
    if shares.max() > 1:
        row, joint = map(int, np.unravel_index(shares.argmax(), holding.shape))
        verdict = "No slow-down helps, because gravity alone is too much"
    limit = effort_text(bounds[joint], log.joints.effort_units[joint])
    name = log.joint_names[joint]
    pose = f"the pose of row {motion.prepared.rows[row]}"
    taken = abs(holding[row, joint]) if bounds[joint, 0] == -bounds[joint, 1] else holding[row, joint]
    return None, f" {verdict}: holding {pose} takes {taken:.3g} of the {limit} that {name} may use."


def smallest_slowdown(passes: Callable[[float], bool]) -> float | None:
    """A factor on the duration, to two decimals, for a trajectory that fails at 1. None if none passes.

    Slower is not always safer: momentum may carry a joint through a pose that it cannot hold, and friction
    is least certain near rest. So factors are tried from the smallest up before the first gap is halved.
    """
    low = 100
    for high in (math.ceil(100 * factor) for factor in np.geomspace(1, SLOWEST, 25)[1:]):
        if passes(high / 100):
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (low, middle) if passes(middle / 100) else (middle, high)
            return high / 100
        low = high
    return None
