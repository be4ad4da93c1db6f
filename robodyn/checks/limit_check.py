"""How likely is a motion to exceed an effort limit, and would a slower one do?"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robodyn.checks import exceedance
from robodyn.checks.findings import Event, Finding
from robodyn.checks.predicted_log import PredictedLog

NEARBY_ROWS = 500
SLOWEST = 20.0


class Risks(NamedTuple):
    per_row: np.ndarray
    per_joint: np.ndarray
    total: float
    slowdown: float | None


def judge_limits(
    motion: PredictedLog, bounds: np.ndarray, max_risk: float
) -> tuple[Finding, list[Event], Risks]:
    log = motion.log
    if np.isinf(bounds).all():
        none = Risks(np.zeros_like(log.q), np.zeros_like(bounds), 0.0, 1.0)
        return Finding(None, "Not checked: no limits were given."), [], none
    margins = exceedance.margins(motion.standardiser, motion.prediction, np.asarray(log.qd), bounds)
    per_row, per_joint = exceedance.row_risk(margins.levels), _joint_risks(motion, margins, 1.0, slice(None))
    slowdown, remedy = (
        (1.0, "") if exceedance.any_of(per_joint) <= max_risk else _suggest_slowdown(motion, bounds, max_risk)
    )
    # Every measured row counts: a log that ends in a protective stop has its overload at the very edge.
    given = motion.prepared.given
    exceeded = np.zeros(given.q.shape, bool) if given.tau is None else np.abs(given.tau) > bounds
    rows, joints = np.nonzero(exceeded)
    nearest = np.minimum(np.searchsorted(motion.prepared.rows, rows), len(log) - 1)
    per_row[nearest, joints] = per_joint[joints] = 1.0
    if exceeded.any() and slowdown == 1:  # the model does not know why, so it knows no remedy
        slowdown = None
    risks = Risks(per_row, per_joint, exceedance.any_of(per_joint), slowdown)

    worst = log.joint_names[int(per_joint.argmax())]
    text = f"The risk of exceeding a limit is {risks.total:.1%}, highest at {worst}"
    text += f"; {100 * max_risk:.3g}% is accepted."
    if names := motion.names(exceeded.any(axis=0)):
        text = f"The measured effort exceeded the limit of {names}, from row {rows[0]}."
    if (unlimited := np.isinf(bounds) & log.actuated).any():
        text += f" There is no limit for {motion.names(unlimited)}."
    if risks.total <= max_risk:
        return Finding(True, text), [], risks
    events = [
        motion.event(run, "limit", joint, column[run].max())
        for joint, column in enumerate(per_row.T)
        if per_joint[joint] >= min(max_risk, per_joint.max())
        for run in motion.runs(column >= min(max_risk, column.max() / 2))
    ]
    return Finding(False, text + remedy), events, risks


def _joint_risks(motion: PredictedLog, margins: exceedance.Margins, factor: float, rows: slice) -> np.ndarray:
    return exceedance.trajectory_risk(
        margins, motion.stretch[rows], factor * motion.period, motion.model.core.baseline
    )


def _suggest_slowdown(motion: PredictedLog, bounds: np.ndarray, max_risk: float) -> tuple[float | None, str]:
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

    if (factor := smallest_slowdown(passes)) is not None:
        return factor, f" Taking {factor:.2f} times as long would make the risk acceptable."
    holding = np.abs(motion.model.predict_mean(q, 0 * qd, 0 * qdd))
    verdict = f"No slow-down up to {SLOWEST:g} times is enough, given friction and the model's uncertainty"
    if (holding > bounds).any():
        row, joint = map(int, np.unravel_index((holding / bounds).argmax(), holding.shape))
        verdict = "No slow-down helps, because gravity alone is too much"
    limit = f"{bounds[joint]:g} {log.joints.effort_units[joint]} that {log.joint_names[joint]} may use"
    pose = f"the pose of row {motion.prepared.rows[row]}"
    return None, f" {verdict}: holding {pose} takes {holding[row, joint]:.3g} of the {limit}."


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
