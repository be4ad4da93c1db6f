"""`robodyn.check`: three separate questions about a planned or a recorded motion."""

import numpy as np

from robodyn.errors import InputError
from robodyn.logs.clock import stretch_numbers
from robodyn.logs.log import Log, episode_slices
from robodyn.logs.prepare import Prepared
from robodyn.models.baseline import Standardiser
from robodyn.models.inverse import InverseDynamics, baseline_of, internals, prepared_for
from robodyn.risk.anomaly import judge_anomalies
from robodyn.risk.findings import Finding
from robodyn.risk.limits import Limits, effort_limits, probability
from robodyn.risk.motion import Motion
from robodyn.risk.novelty import judge_novelty, novelty
from robodyn.risk.overload import judge_limits
from robodyn.risk.result import CheckResult

MAX_RISK, FALSE_ALARM_RATE = 0.05, 0.001
LEAST_COVERAGE = 0.8  # of a recording's rows; those at its edges have no derivatives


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
        {"novelty": novel, "limits": within, "anomalies": healthy, "coverage": _coverage(log, prepared)},
        tuple(sorted([*novel_events, *limit_events, *anomalies], key=lambda event: event.start)),
        checked,
        prepared.rows,
        prediction,
        scores,
        anomalous,
        bounds,
        *risks,
    )


def _coverage(given: Log, prepared: Prepared) -> Finding:
    used, checked = len(prepared.rows), np.zeros(len(given), bool)
    checked[prepared.rows] = True
    if given.dropped_rows:
        return Finding(
            False, f"{given.dropped_rows:,} rows of the file were damaged, and could not be checked."
        )
    if prepared.flattened:
        return Finding(False, "The motion is too fast for the filter, so its peaks could not be checked.")
    if used == len(given):
        return Finding(True, f"All {used:,} rows were checked.")
    text = f"{used:,} of {len(given):,} rows were checked"
    if lost := [run for run in episode_slices(stretch_numbers(given)) if not checked[run].any()]:
        return Finding(False, f"{text}: the stretch from row {lost[0].start} is too short for derivatives.")
    return Finding(
        used >= LEAST_COVERAGE * len(given), f"{text}: the others are doubled, or too near an edge."
    )
