"""How likely is a motion to exceed an effort limit, and would a slower one do?"""

from typing import NamedTuple

import numpy as np

from robodyn.bayes.prediction import Prediction
from robodyn.models.inverse import baseline_of
from robodyn.risk import exceedance
from robodyn.risk.findings import Event, Finding
from robodyn.risk.motion import Motion
from robodyn.risk.slowdown import SLOWEST, smallest_slowdown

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

    def passes(factor: float) -> bool:
        slowed = motion.model.predict(q, qd / factor, qdd / factor**2)
        nearest = int(((bounds - np.abs(slowed.mean)) / slowed.std).min(axis=1).argmin())
        # The rows around the riskiest one often settle it, at a fraction of the cost.
        for rows in (slice(max(nearest - NEARBY_ROWS, 0), nearest + NEARBY_ROWS), slice(None)):
            part = Prediction(
                slowed.mean[rows], slowed.epistemic_std[rows], slowed.aleatoric_std[rows], slowed.dof
            )
            margins = exceedance.margins(motion.standardiser, part, qd[rows] / factor, bounds)
            if exceedance.any_of(_risk(motion, margins, factor, rows)) > max_risk:
                return False
            if len(part.mean) == len(q):
                break
        return True

    if (factor := smallest_slowdown(passes)) is not None:
        return factor, f" Taking {factor:.2f} times as long would bring the risk under that."
    holding = np.abs(motion.model.predict_mean(q, 0 * qd, 0 * qdd))
    row, joint = np.unravel_index((holding / bounds).argmax(), holding.shape)
    needs = (
        f"holding the pose of row {motion.prepared.rows[row]} takes {holding[row, joint]:.3g} of the "
        f"{bounds[joint]:g} {log.joints.effort_units[joint]} that {log.joint_names[joint]} may use"
    )
    if holding[row, joint] > bounds[joint]:
        return None, f" No slow-down helps, because gravity alone is too much: {needs}."
    return None, f" No slow-down up to {SLOWEST:g} times leaves enough margin: {needs}."
