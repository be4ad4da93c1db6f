"""How likely is a motion to exceed an effort limit, and would a slower one do?"""

from typing import NamedTuple

import numpy as np

from robodyn.checks import exceedance
from robodyn.checks.findings import Event, Finding
from robodyn.checks.motion import Motion
from robodyn.checks.slowdown import SLOWEST, smallest_slowdown
from robodyn.models.inverse import baseline_of

NEARBY_ROWS = 500


class Risks(NamedTuple):
    per_row: np.ndarray
    per_joint: np.ndarray
    total: float
    slowdown: float | None


def judge_limits(motion: Motion, bounds: np.ndarray, max_risk: float) -> tuple[Finding, list[Event], Risks]:
    log = motion.log
    if np.isinf(bounds).all():
        none = Risks(np.zeros_like(log.q), np.zeros_like(bounds), 0.0, 1.0)
        return Finding(None, "Not checked: no limits were given."), [], none
    margins = exceedance.margins(motion.standardiser, motion.prediction, np.asarray(log.qd), bounds)
    per_row, per_joint = margins.row_risk, _risk(motion, margins, 1.0, slice(None))
    slowdown, remedy = (
        (1.0, "") if exceedance.any_of(per_joint) <= max_risk else _remedy(motion, bounds, max_risk)
    )
    # Every measured row counts: a log that ends in a protective stop has its overload at the very edge.
    given = motion.prepared.given
    exceeded = np.zeros(given.q.shape, bool) if given.tau is None else np.abs(given.tau) > bounds
    rows, joints = np.nonzero(exceeded)
    per_row[np.minimum(np.searchsorted(motion.prepared.rows, rows), len(log) - 1), joints] = per_joint[
        joints
    ] = 1.0
    if exceeded.any() and slowdown == 1:  # the model does not know why, so it knows no remedy
        slowdown = None
    risks = Risks(per_row, per_joint, exceedance.any_of(per_joint), slowdown)

    worst = log.joint_names[int(per_joint.argmax())]
    text = f"The risk of exceeding a limit is {risks.total:.1%}, most at {worst}"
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


def _risk(motion: Motion, margins: exceedance.Margins, factor: float, rows: slice) -> np.ndarray:
    return exceedance.trajectory_risk(
        margins, motion.stretch[rows], factor * motion.period, baseline_of(motion.model)
    )


def _remedy(motion: Motion, bounds: np.ndarray, max_risk: float) -> tuple[float | None, str]:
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
            if exceedance.any_of(_risk(motion, margins, factor, rows)) > max_risk:
                return False
        return True

    if (factor := smallest_slowdown(passes)) is not None:
        return factor, f" Taking {factor:.2f} times as long would bring the risk under that."
    holding = np.abs(motion.model.predict_mean(q, 0 * qd, 0 * qdd))
    verdict = f"No slow-down up to {SLOWEST:g} times leaves room for friction and the model's doubt"
    if (holding > bounds).any():
        row, joint = map(int, np.unravel_index((holding / bounds).argmax(), holding.shape))
        verdict = "No slow-down helps, because gravity alone is too much"
    limit = f"{bounds[joint]:g} {log.joints.effort_units[joint]} that {log.joint_names[joint]} may use"
    pose = f"the pose of row {motion.prepared.rows[row]}"
    return None, f" {verdict}: holding {pose} takes {holding[row, joint]:.3g} of the {limit}."
