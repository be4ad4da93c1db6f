"""`robodyn.check`: three separate questions about a planned or a recorded motion."""

from collections.abc import Iterable

import numpy as np

from robodyn.checks.anomaly import judge_anomalies
from robodyn.checks.completeness import judge_completeness
from robodyn.checks.findings import FALSE_ALARM_RATE, MAX_RISK, finding_names
from robodyn.checks.given_limits import Limits, Ranges, probability
from robodyn.checks.joint_limits import JointLimits
from robodyn.checks.limit_check import judge_limits, nearer_limits
from robodyn.checks.novelty import judge_novelty, novelty
from robodyn.checks.predicted_log import PredictedLog
from robodyn.checks.result import CheckResult
from robodyn.checks.servo_check import check_servos
from robodyn.errors import InputError
from robodyn.forward.twin.dynamics import Twin
from robodyn.logs.clock import sample_period, stretch_numbers
from robodyn.logs.log import Log
from robodyn.models.adapt.tracker import Tracker
from robodyn.models.inverse import InverseDynamics, core_of, prepared_for


def check(
    model: InverseDynamics | Twin,
    log: Log,
    limits: Limits | None = None,
    *,
    positions: Ranges | None = None,
    speeds: Limits | None = None,
    warn_only: str | Iterable[str] = (),
    max_risk: float = MAX_RISK,
    false_alarm_rate: float = FALSE_ALARM_RATE,
    wear: bool = False,
) -> CheckResult:
    """Is the motion novel, is it likely to exceed a limit, and does its measured effort show an anomaly?

    With a twin, the limits include the servos' own, and an anomaly is a following error that it cannot
    explain. This is no certified safety function.

    Args:
        log: a plan, without efforts, or a recording. For a twin, a plan's positions are its targets
            unless it has others.
        limits: the largest allowed |effort| in the model's units: one number, one per joint, a mapping by
            name, or the path of a TOML, JSON or URDF file. A URDF also gives the positions and speeds.
            A joint's limit may also be a pair, of its lower and its upper end.
        positions: each joint's lower and upper end, in rad or m: (joints, 2), a mapping by name, or a file.
        speeds: the largest allowed |velocity|, given like `limits`.
        warn_only: the findings that are reported, but do not fail the check, such as "novelty".
        max_risk: the accepted probability that any joint exceeds its limit anywhere in the log.
        false_alarm_rate: the accepted share of a healthy robot's rows that are marked as anomalous. Any
            such row fails the check.
        wear: whether to report what has drifted by the end of a recording. It changes no finding.
    """
    max_risk = probability("max_risk", max_risk)
    false_alarm_rate = probability("false_alarm_rate", false_alarm_rate)
    warn_only = finding_names(warn_only)
    if isinstance(model, Twin):
        if wear:
            raise InputError("wear is tracked from efforts, which a twin has not: compare two fits instead")
        bounds = JointLimits(model, limits, positions, speeds, partial=True)
        return check_servos(model, log, bounds, max_risk, false_alarm_rate, warn_only)
    standardiser = core_of(model).standardiser()
    bounds = JointLimits(model, limits, positions, speeds, partial=True)
    prepared = prepared_for(model, log)
    checked = prepared.log
    prediction = model.predict(checked.q, checked.qd, checked.qdd)
    scores = novelty(model, checked)
    if not (sound := np.isfinite(prediction.mean + prediction.std).all(axis=1) & np.isfinite(scores)).all():
        raise InputError(
            f"row {prepared.rows[sound.argmin()]} is so extreme that it has no finite prediction"
        )

    period = sample_period(checked, model.core.baseline.period)
    stretch = stretch_numbers(checked)
    motion = PredictedLog(checked, prepared.rows, period, stretch, model, standardiser, prepared, prediction)
    novel, novel_events = judge_novelty(motion, scores, "novelty" in warn_only)
    within, limit_events, risks = judge_limits(motion, bounds, max_risk)
    healthy, anomalies, anomalous = judge_anomalies(motion, false_alarm_rate)
    complete = judge_completeness(motion)
    findings = {"novelty": novel, "limits": within, "anomalies": healthy, "coverage": complete}
    events = tuple(sorted([*novel_events, *limit_events, *anomalies], key=lambda event: event.start))
    return CheckResult(
        findings,
        events,
        checked,
        prepared.rows,
        prediction,
        scores,
        anomalous,
        nearer_limits(prediction.mean, bounds.efforts),
        *risks,
        warn_only,
        Tracker(model).observe(checked).drift if wear else None,
    )
