"""The reports of `fit`, `evaluate` and `check`. Each takes a `subject`: what it is about, in words."""

from typing import Any

import numpy as np

from robodyn.bayes.prediction import Prediction
from robodyn.checks.findings import Finding
from robodyn.checks.result import CheckResult
from robodyn.evaluation.metrics import LEVELS, Metrics
from robodyn.forward.twin.dynamics import Twin
from robodyn.forward.twin.recording import period_of
from robodyn.forward.twin.replay import Replay
from robodyn.logs.clock import sample_period
from robodyn.logs.log import Log
from robodyn.models.inverse import InverseDynamics
from robodyn.models.physical.agreement import cutoff_in_words
from robodyn.models.physical.base_set import term_name
from robodyn.models.physical.mechanism import HOW_TO_READ, HOW_TO_READ_BASE
from robodyn.report.charts import calibration_figure, composition_figure
from robodyn.report.composition import UNEXPLAINED, variance_shares
from robodyn.report.figures import picture_of
from robodyn.report.page import Section, all_passed, write_page
from robodyn.report.torque_plot import PLOTTED_POINTS, Mark, Signal, torque_figure
from robodyn.storage.atomic import PathArg

ENOUGH_COVERAGE, ENOUGH_FOR_A_JOINT = 0.88, 0.75  # of a 95% interval, with errors that come in runs
LISTED_EVENTS = 30
CLOSE_UP_AFTER = 60.0  # s of log
CLOSE_UP = 5.0  # s of a replay
EVENT_MARKS = {
    "novel motion": ("#fdb863", ("novel",)),
    "limit at risk": ("#8073ac", ("limit", "position", "speed", "saturation")),
    "anomaly": ("#e31a1c", ("sudden", "slow", "friction")),
}
PEAKS = "Where several rows share a pixel, a line spans their lowest and highest value, so no peak is hidden."


def write_fit_report(
    path: PathArg, model: InverseDynamics, log: Log, subject: str, overwrite: bool = False
) -> None:
    log = model.prepare(log)
    summary = model.summary
    findings = {name: _intervals(metrics) for name, metrics in summary.held_out.items()}
    findings["filter"] = Finding(None, cutoff_in_words(model.preparation))
    physical: list[Section] = []
    if model.core.mechanics().chain is not None:
        physics = model.mechanism.agreement
        findings["physics"] = Finding(physics.passed, physics.text)
        physical = _physical(model)
    if summary.untested:
        findings["description"] = Finding(None, summary.untested_in_words())
    # What was corrected is no fault of the model.
    findings |= {f"correction {n}": Finding(None, text) for n, text in enumerate(summary.corrections, 1)}
    doubts = [text for text in summary.warnings if text not in summary.corrections]
    findings |= {f"warning {number}": Finding(False, text) for number, text in enumerate(doubts, 1)}
    good = all_passed(findings)
    verdict = "The error bars held on held-out regions" if good else "Use this model with care"
    picture = picture_of(torque_figure(log, model.predict(log.q, log.qd, log.qdd)))
    remark = f"The model was fitted on these rows, so it does better here than on new ones. {PEAKS}"
    efforts = Section("Efforts", remark, picture)
    sections = [efforts, _held_out_calibration(model), _composition(model, log), *physical]
    write_page(path, verdict, subject, findings, sections, overwrite)


def write_evaluation_report(
    path: PathArg, model: InverseDynamics, log: Log, metrics: Metrics, subject: str, overwrite: bool = False
) -> None:
    """For a prepared log."""
    prediction = model.predict(log.q, log.qd, log.qdd)
    intervals = _intervals(metrics)
    verdict = f"The error bars {'hold' if intervals.passed else 'do not hold'} on this log"
    worst = max(metrics.joints, key=lambda joint: joint.nmse or 0)
    errors = f"Relative to its effort, {worst.name} has the largest error: {worst.rmse:.3g} {worst.unit} RMS."
    sections = [
        Section("Efforts", PEAKS, picture_of(torque_figure(log, prediction))),
        _calibration(log, prediction, log.tau)._replace(table=metrics.table()),
        _composition(model, log),
    ]
    findings = {"intervals": intervals, "errors": Finding(None, errors)}
    if model.core.mechanics().chain is not None:
        physics = model.mechanism.agreement
        findings["physics"] = Finding(physics.passed, f"On the fitted log: {physics.text}")
        verdict += ", but the model's physics is wrong" * (intervals.passed is True and not physics.passed)
    write_page(path, verdict, subject, findings, sections, overwrite)


def write_check_report(
    path: PathArg, model: InverseDynamics | Twin, result: CheckResult, subject: str, overwrite: bool = False
) -> None:
    log = result.log
    marks = _marks(result)
    signal = Signal.of_replay(result.replay) if result.replay else None
    limits = None if signal else result.limits
    period = period_of(log) if isinstance(model, Twin) else sample_period(log, model.core.baseline.period)

    def picture(rows: slice) -> str:
        return picture_of(torque_figure(log, result.prediction, limits, marks, result.rows, rows, signal))

    sections = [Section("Positions" if signal else "Efforts", PEAKS, picture(slice(None)))]
    if result.events:
        listed = ", of which these are the longest of each kind" * (len(result.events) > LISTED_EVENTS)
        remark = f"{len(result.events):,} in all{listed}. Rows count from 0."
        sections.append(Section("Events", remark, table=result.event_table(LISTED_EVENTS)))
    if result.events and len(log) * period > CLOSE_UP_AFTER:
        event = max(
            result.events,
            key=lambda event: (event.kind != "novel", event.kind != "limit", event.end - event.start),
        )
        start, end = np.searchsorted(result.rows, [event.start, event.end])
        around = max(end - start, PLOTTED_POINTS // 2)
        remark = f"Around the {event.kind} event of {event.joint} from row {event.start}."
        sections.append(Section("Close-up", remark, picture(slice(max(start - around, 0), end + around))))
    if isinstance(model, InverseDynamics):
        if log.tau is None:
            sections.append(_held_out_calibration(model))
        else:
            sections.append(_calibration(log, result.prediction, log.tau))
        sections.append(_composition(model, log))
    write_page(path, result.verdict, subject, result.findings, sections, overwrite)


def write_replay_report(
    path: PathArg, twin: Twin, replay: Replay, subject: str, overwrite: bool = False, fitted: bool = False
) -> None:
    """For a recording, which the twin may have been `fitted` on."""
    log, joints = replay.log, replay.joints
    signal = Signal.of_replay(replay)
    shares = {joint.name: joint.coverage for joint in joints}
    bands = _coverage("bands", "positions", float(np.mean([*shares.values()])), shares)
    worst = max(joints, key=lambda joint: joint.error)
    errors = (
        f"{worst.name} has the largest mean error: {1e3 * worst.error:.3g} m{worst.unit}, "
        f"where its target is {1e3 * worst.target_error:.3g} m{worst.unit} off."
    )
    findings = {"bands": bands, "errors": Finding(None, errors)}
    if fitted:
        caveat = "The twin was fitted on these, so it does better here than on new ones."
        findings["rows"] = Finding(None, caveat)

    def picture(rows: slice) -> str:
        return picture_of(torque_figure(log, replay.prediction, rows=rows, signal=signal))

    remark = f"Each episode runs from its first row, on the targets alone. {PEAKS}"
    sections = [Section("Replay", remark, picture(slice(None)), table=replay.table())]
    reach = round(CLOSE_UP / 2 / period_of(log))
    if len(log) > 6 * reach:
        row = int(np.abs(replay.measured - replay.prediction.mean).sum(1).argmax())
        first = min(max(row - reach, 0), len(log) - 2 * reach)
        close_up = picture(slice(first, first + 2 * reach))
        sections.append(Section("Close-up", "Around the largest error.", close_up))
    sections.append(_calibration(log, replay.prediction, replay.measured, "positions"))
    sections.append(Section("Servos", "What the fit found.", text=twin.summary()))
    verdict = f"The twin's bands {'hold' if bands.passed else 'do not hold'} on this log"
    write_page(path, verdict, subject, findings, sections, overwrite)


def _physical(model: InverseDynamics) -> list[Section]:
    arm, base = model.mechanism, model.mechanism.base_parameters
    regrouped = [
        text for label, text in zip(base.index, base["formula"], strict=True) if text != term_name(*label)
    ]
    alone = "Links, friction and rotors alone, beside the model."
    return [
        Section("The mechanism's error", alone, table=arm.agreement.table),
        Section("Base parameters", HOW_TO_READ_BASE, table=arm.base_table()),
        Section("Regrouped base parameters", "What each one with an R stands for.", sentences=regrouped),
        Section("Physical parameters", " ".join([HOW_TO_READ, *arm.notes]), table=arm.table()),
    ]


def _intervals(metrics: Metrics) -> Finding:
    shares = {joint.name: joint.coverage["95%"] for joint in metrics.joints}
    return _coverage("intervals", "efforts", metrics.coverage, shares)


def _coverage(intervals: str, values: str, overall: float, by_joint: dict[str, float]) -> Finding:
    name, least = min(by_joint.items(), key=lambda joint: joint[1])
    text = f"The 95% {intervals} held {overall:.1%} of the {values} ({name}: {least:.1%})."
    return Finding(overall >= ENOUGH_COVERAGE and least >= ENOUGH_FOR_A_JOINT, text)


def _marks(result: CheckResult) -> list[Mark]:
    marks = []
    for label, (colour, kinds) in EVENT_MARKS.items():
        where = np.zeros(result.log.q.shape, bool)
        for event in (event for event in result.events if event.kind in kinds):
            start, end = np.searchsorted(result.rows, [event.start, event.end])
            for name in {event.joint, *(name for name, _ in event.causes)}:
                where[start : end + 1, result.log.joint_names.index(name)] = True
        marks.append(Mark(label, colour, where))
    return marks


def _calibration(log: Log, prediction: Prediction, measured: Any, what: str = "efforts") -> Section:
    levels = [*np.arange(1, 10) / 10, 0.95, 0.99]
    inside = np.array(
        [((low <= measured) & (measured <= high)).mean(0) for low, high in map(prediction.interval, levels)]
    )
    coverage = {log.joint_names[joint]: inside[:, joint] for joint in np.flatnonzero(log.actuated)}
    remark = "On this log. Below the diagonal, the intervals are too narrow, or something has changed."
    return Section("Calibration", remark, picture_of(calibration_figure(levels, coverage, what)))


def _held_out_calibration(model: InverseDynamics) -> Section:
    coverage = {
        name: np.mean([list(joint.coverage.values()) for joint in metrics.joints], axis=0)
        for name, metrics in model.summary.held_out.items()
    }
    remark = "On each held-out region of the fitted log. Below the diagonal, intervals are too narrow."
    picture = picture_of(calibration_figure(LEVELS, coverage))
    return Section("Calibration", remark, picture, table=model.summary.table())


def _composition(model: InverseDynamics, log: Log) -> Section:
    driven = np.flatnonzero(log.actuated)
    shares = {part: share[driven] for part, share in variance_shares(model, log).items()}
    names = [log.joint_names[joint] for joint in driven]
    sentences = [
        _sentence(name, {part: each[i] for part, each in shares.items()}) for i, name in enumerate(names)
    ]
    remark = (
        f"Each part's share of the {'predicted' if log.tau is None else 'measured'} effort's variance. "
        "A negative share works against the others. Parts that the fitted log could not separate may be "
        "mixed up."
    )
    picture = picture_of(composition_figure(names, shares))
    return Section("What the effort is made of", remark, picture, sentences)


def _sentence(joint: str, shares: dict[str, float]) -> str:
    if not any(shares.values()):
        return f"The effort of {joint} does not change."
    left = shares.pop(UNEXPLAINED, None)
    first, *others = sorted(shares, key=lambda part: -shares[part])
    notable = "".join(f", {part} {shares[part]:.0%}" for part in others if abs(shares[part]) >= 0.005)
    unexplained = "" if left is None else f"; {left:.1%} is unexplained"
    return f"At {joint}, {first} explains {shares[first]:.0%}{notable}{unexplained}."
