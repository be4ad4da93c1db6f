"""`robodyn.check`: three separate questions about a planned or a recorded motion."""

import numpy as np

from robodyn.checks.anomaly import judge_anomalies
from robodyn.checks.coverage import judge_coverage
from robodyn.checks.limits import Limits, effort_limits, probability
from robodyn.checks.motion import Motion
from robodyn.checks.novelty import judge_novelty, novelty
from robodyn.checks.overload import judge_limits
from robodyn.checks.result import CheckResult
from robodyn.errors import InputError
from robodyn.logs.clock import stretch_numbers
from robodyn.logs.log import Log
from robodyn.models.baseline import Standardiser
from robodyn.models.inverse import InverseDynamics, baseline_of, internals, prepared_for

MAX_RISK, FALSE_ALARM_RATE = 0.05, 0.001


def check(
    model: InverseDynamics,
    log: Log,
    limits: Limits | None = None,
    *,
    max_risk: float = MAX_RISK,
    false_alarm_rate: float = FALSE_ALARM_RATE,
) -> CheckResult:
    """Is the motion novel, is it likely to exceed a limit, and does its measured effort show an anomaly?

    This is no certified safety function.

    Args:
        log: a plan, without efforts, or a recording.
        limits: the largest allowed |effort| in the model's units: one number, one per joint, a mapping by
            name, or the path of a TOML, JSON or URDF file.
        max_risk: the accepted probability that any joint exceeds its limit anywhere in the log.
        false_alarm_rate: the accepted share of a healthy robot's rows that are marked as anomalous.
    """
    standardiser = Standardiser(*internals(model))
    bounds, prepared = effort_limits(limits, model.joints), prepared_for(model, log)
    max_risk, false_alarm_rate = (
        probability("max_risk", max_risk),
        probability("false_alarm_rate", false_alarm_rate),
    )
    checked = prepared.log
    prediction, scores = model.predict(checked.q, checked.qd, checked.qdd), novelty(model, checked)
    if not (sound := np.isfinite(prediction.mean + prediction.std).all(axis=1) & np.isfinite(scores)).all():
        raise InputError(
            f"row {prepared.rows[sound.argmin()]} is so extreme that it has no finite prediction"
        )

    period, stretch = baseline_of(model).period_of(checked), stretch_numbers(checked)
    motion = Motion(model, standardiser, prepared, prediction, period, stretch)
    novel, novel_events = judge_novelty(motion, scores)
    within, limit_events, risks = judge_limits(motion, bounds, max_risk)
    healthy, anomalies, anomalous = judge_anomalies(motion, false_alarm_rate)
    return CheckResult(
        {
            "novelty": novel,
            "limits": within,
            "anomalies": healthy,
            "coverage": judge_coverage(prepared, log.dropped_rows),
        },
        tuple(sorted([*novel_events, *limit_events, *anomalies], key=lambda event: event.start)),
        checked,
        prepared.rows,
        prediction,
        scores,
        anomalous,
        bounds,
        *risks,
    )
