"""The findings of a check for a twin, which sees position targets and encoders, and no effort."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from robodyn.checks.anomaly import LASTING_SHARE
from robodyn.checks.findings import Event, Finding
from robodyn.checks.joint_limits import JointLimits
from robodyn.checks.limit_check import judge_path
from robodyn.checks.predicted_log import Timeline
from robodyn.checks.result import CheckResult
from robodyn.forward.twin.dynamics import Twin
from robodyn.forward.twin.recording import interpolated, period_of
from robodyn.forward.twin.replay import Futures, Replay, replayed
from robodyn.logs.filtering import running_means
from robodyn.logs.flaws import listed
from robodyn.logs.log import Log, build_log
from robodyn.logs.motion_flaws import motion_flaws
from robodyn.robot.parameters import NO_LIMIT

CONDITIONS = (  # the kind of their events, and what a joint does
    ("limit", "leaves its range"),
    ("limit", "exceeds the speed limit"),
    ("limit", "exceeds the effort limit"),
    ("saturation", "reaches its servo's top speed"),
    ("saturation", "runs out of effort"),
)
OF_SERVOS = slice(3, 5)  # the conditions that are the servos' own
LISTED_RISKS = 3
SATURATED = 0.99  # of a servo's own limit
FAMILIAR_ERROR = 1.5  # times the largest following error of the fitted log
STILL = 1e-3  # rad or m
SLOWDOWNS = 1.25, 1.5, 2.0, 3.0, 5.0
LONGEST_SLOWED = 60.0  # s: a longer plan gets no search for a slow-down
MEMORIES = {"sudden": 0.1, "slow": 1.0}  # s, of the running means of the error
SHORTEST_JUDGED = 3  # rows of a stretch. A replay takes its start from the first two.


class Alarms(NamedTuple):
    finding: Finding
    events: list[Event]
    joints: np.ndarray  # (rows, joints)


def check_servos(
    twin: Twin,
    log: Log,
    bounds: JointLimits,
    max_risk: float,
    false_alarm_rate: float,
    warn_only: tuple[str, ...],
) -> CheckResult:
    replay = _watched(twin, log, bounds)
    is_plan = not replay.is_recording or log.origin == "plan"
    log = replay.log
    stretch = np.repeat(np.arange(len(replay.runs)), [len(run.rows) for run in replay.runs])
    timeline = Timeline(log, np.arange(len(log)), period_of(log), stretch)
    novel, novel_events, novelty = _judge_novelty(twin, replay, timeline)
    saturated = (replay.row_risk[:, OF_SERVOS] > max_risk).any(axis=(1, 2))
    if not is_plan:  # a servo that saturated did no wrong, and the twin allows for it
        replay.row_risk[:, OF_SERVOS] = replay.ever_met[:, OF_SERVOS] = 0
    within, limit_events, slowdown = _judge_limits(twin, replay, timeline, bounds, max_risk, is_plan)
    if not is_plan and saturated.any():
        remark = f"A servo may have saturated in {saturated.sum():,} rows."
        within = replace(within, text=f"{within.text} {remark}")
    alarms = _judge_anomalies(twin, replay, timeline, false_alarm_rate, saturated | (novelty > 1), is_plan)
    own = np.where(twin.values["effort_limit"] < NO_LIMIT / 2, twin.values["effort_limit"], np.inf)
    return CheckResult(
        findings={
            "novelty": novel,
            "limits": within,
            "anomalies": alarms.finding,
            "coverage": _coverage(replay),
        },
        events=tuple(sorted([*novel_events, *limit_events, *alarms.events], key=lambda event: event.start)),
        log=log,
        rows=timeline.rows,
        prediction=replay.prediction,
        novelty=novelty,
        anomalous_joints=alarms.joints,
        limits=np.minimum(np.abs(bounds.efforts).min(1), own),
        row_risk=replay.row_risk.max(1),
        joint_risk=replay.ever_met.any(1).mean(0),
        risk=_risk(replay),
        slowdown=slowdown,
        warn_only=warn_only,
        replay=replay,
    )


def _watched(twin: Twin, log: Log, bounds: JointLimits) -> Replay:
    def conditions(futures: Futures) -> np.ndarray:
        exceeded = bounds.exceeded(np.stack([futures.q, futures.qd, futures.effort], -2))
        weak = np.abs(futures.effort) >= SATURATED * futures.effort_limit
        slow = np.abs(futures.qd) >= SATURATED * futures.speed_limit
        return np.concatenate([exceeded, np.stack([slow, weak], -2)], -2)

    return replayed(twin, log, watch=conditions)


def _risk(replay: Replay) -> float:
    return float(replay.ever_met.any(axis=(1, 2)).mean())


def _judge_novelty(twin: Twin, replay: Replay, timeline: Timeline) -> tuple[Finding, list[Event], np.ndarray]:
    """A row's novelty is its largest distance from the middle of a familiar range, over half that range."""
    shown = twin.spec.shown
    mean = replay.prediction.mean
    low, high = (each.numpy(force=True).reshape(2, -1) for each in twin._logged_range())
    error = FAMILIAR_ERROR * np.maximum(shown.following_error, np.median(shown.following_error))
    signals = {"position": mean, "velocity": replay.qd, "following error": replay.target - mean}
    lowest, highest = np.vstack([low, -error]), np.vstack([high, error])
    values = np.stack([*signals.values()], 1)
    scores = np.abs(2 * values - lowest - highest) / (highest - lowest)
    measured = np.abs(2 * replay.measured - low[0] - high[0]) / (high[0] - low[0])
    scores[:, 0] = np.maximum(scores[:, 0], measured)
    values[:, 0] = np.where(scores[:, 0] == measured, replay.measured, mean)
    for rows in (run.rows for run in replay.runs):  # a servo that never moved is only a guess
        moves = (np.abs(replay.target[rows] - replay.target[rows[0]]) > STILL) & ~np.array(shown.driven)
        scores[rows, 1] = np.maximum(scores[rows, 1], 2 * moves)
    if not (scores > 1).any():
        text = "The poses, speeds and following errors are like those of the fitted log."
        return Finding(True, text), [], scores.max(axis=(1, 2))

    names = replay.log.joint_names
    events = []
    for joint, name in enumerate(names):
        for run in timeline.runs((scores[..., joint] > 1).any(1)):
            peaks = scores[run, :, joint].max(0)
            causes = tuple((name, signal) for signal, peak in zip(signals, peaks, strict=True) if peak > 1)
            events.append(timeline.event(run, "novel", joint, peaks.max(), causes))
    row, signal, joint = np.unravel_index(scores.argmax(), scores.shape)
    if signal == 0:
        logged = f"{shown.lowest[joint]:.3g} to {shown.highest[joint]:.3g}"
    else:
        logged = f"up to {(shown.speed if signal == 1 else shown.following_error)[joint]:.3g}"
    text = (
        f"{(scores > 1).any(axis=(1, 2)).mean():.1%} of the rows leave what the fitted log showed, at "
        f"{timeline.names((scores > 1).any(axis=(0, 1)))}. Most of all, the {list(signals)[signal]} of "
        f"{names[joint]} reaches {values[row, signal, joint]:.3g}, where the log had {logged}."
    )
    return Finding(False, text), events, scores.max(axis=(1, 2))


def _judge_limits(
    twin: Twin, replay: Replay, timeline: Timeline, bounds: JointLimits, max_risk: float, is_plan: bool
) -> tuple[Finding, list[Event], float | None]:
    """The logged values count as they are, and the particles for what the servos make of the targets."""
    if not (is_plan or bounds.any):
        return Finding(None, "Not checked: no limits were given."), [], 1.0
    log = replay.log
    risk = _risk(replay)
    samples = np.stack([replay.measured, np.zeros_like(log.q) if log.qd is None else log.qd, 0 * log.q], 1)
    exceeded = bounds.exceeded(samples)[:, :2]
    texts, events = judge_path(log, timeline.period, bounds, samples, exceeded)
    is_off_limits = bool(events)
    what = " or ".join(["a servo saturates"] * is_plan + ["a limit is exceeded"] * bounds.any)
    texts.append(f"The risk that {what} is {risk:.0%}, and {100 * max_risk:.3g}% is accepted.")
    slowdown = None if is_off_limits or bounds.unknown else 1.0
    if risk > max_risk:
        risks = replay.ever_met.mean(0)
        notable = np.argwhere(risks >= min(max_risk, risks.max())).tolist()
        notable.sort(key=lambda place: -risks[place[0], place[1]])
        for condition, joint in notable:
            column = replay.row_risk[:, condition, joint]
            runs = timeline.runs(column >= min(max_risk, column.max()))
            events += [
                timeline.event(run, CONDITIONS[condition][0], joint, column[run].max()) for run in runs
            ]
        likeliest = (
            f"{log.joint_names[joint]} {CONDITIONS[condition][1]} ({risks[condition, joint]:.0%})"
            for condition, joint in notable[:LISTED_RISKS]
        )
        texts.append(f"Most likely, {', '.join(likeliest)}.")
        unreached = np.stack([twin.values[name] for name in ("speed_limit", "effort_limit")]) > NO_LIMIT / 2
        if (risks[OF_SERVOS] * unreached).max() == risks.max():
            texts.append("The fitted log never reached that limit, so this is a guess: record harder motion.")
        slowdown = slowdown and _slowdown(twin, replay, bounds, max_risk)
        if slowdown:
            texts.append(f"Taking {slowdown:g} times as long would make the risk acceptable.")
    passed = risk <= max_risk and not is_off_limits and not bounds.unknown
    return Finding(passed, " ".join([*bounds.unknown, *texts])), events, slowdown


def _slowdown(twin: Twin, replay: Replay, bounds: JointLimits, max_risk: float) -> float | None:
    """Only for a plan of positions: targets that were made for one timing do not suit another."""
    if replay.is_recording or sum(len(run.targets) for run in replay.runs) * twin.dt > LONGEST_SLOWED:
        return None
    for factor in SLOWDOWNS:
        if _risk(_watched(twin, _slowed(replay, factor), bounds)) <= max_risk:
            return factor
    return None


def _slowed(replay: Replay, factor: float) -> Log:
    """The plan at its own rate."""
    log = replay.log
    period = period_of(replay.log)
    assert log.t is not None
    clocks, paths = [], []
    for rows in (run.rows for run in replay.runs):
        clocks.append(period * np.arange(round(factor * len(rows))))
        paths.append(interpolated(clocks[-1] / factor, log.t[rows] - log.t[rows[0]], log.q[rows]))
    episode = np.repeat(np.arange(len(paths)), [len(path) for path in paths])
    return build_log({"t": np.concatenate(clocks), "q": np.concatenate(paths)}, episode, log.joints)


def _judge_anomalies(
    twin: Twin,
    replay: Replay,
    timeline: Timeline,
    false_alarm_rate: float,
    doubtful: np.ndarray,
    is_plan: bool,
) -> Alarms:
    """`doubtful` are the rows in which the motion is novel or a servo saturates."""
    log, prediction = replay.log, replay.prediction
    if not replay.is_recording:
        text = "Not checked: the log has only positions, which count as the targets."
        return Alarms(Finding(None, text), [], np.zeros(log.q.shape, bool))
    error = replay.measured - prediction.mean
    signs = alarm_signs(twin, replay, false_alarm_rate)
    events = []
    for joint, sign in product(range(len(log.joints)), (1, -1)):
        raised = signs[..., joint] == sign
        for run in timeline.runs(raised.any(1)):
            kind = list(MEMORIES)[raised[run].sum(0).argmax()]
            events.append(timeline.event(run, kind, joint, error[run, joint].mean()))
    anomalous = np.asarray(signs.any(1))
    if not events and is_plan:
        return Alarms(Finding(True, "The targets make the twin follow the plan."), [], anomalous)
    if not events:
        return Alarms(Finding(True, "The servos follow their targets as the twin does."), [], anomalous)
    if is_plan:
        text = f"The targets do not make the twin follow the plan, at {timeline.names(anomalous.any(0))}."
        return Alarms(Finding(False, text), events, anomalous)
    rows = anomalous.any(1)
    text = (
        f"The twin cannot explain the following error in {rows.sum():,} of {len(log):,} rows, at "
        f"{timeline.names(anomalous.any(0))}: a contact or a load."
    )
    if twin.spec.scale is not None:
        event = max(events, key=lambda each: abs(each.size) * (each.end - each.start + 1))
        joint = log.joint_names.index(event.joint)
        load = event.size * twin.values["position_gain"][joint]
        unit = twin.joints.effort_units[joint]
        text += f" From row {event.start}, it is like {load:+.2g} {unit} at {event.joint}."
    if doubtful[rows].mean() > LASTING_SHARE:
        text += " There the motion is novel or a servo saturates, so the twin itself may be wrong."
    if rows.mean() > LASTING_SHARE:
        text += " That is most of the log: if the robot, its gains or its zeros have changed, fit it again."
    return Alarms(Finding(False, text), events, anomalous)


def alarm_signs(twin: Twin, replay: Replay, false_alarm_rate: float) -> np.ndarray:
    """(rows, memories, joints): the sign of each running mean of the error that is beyond its bound, else 0.

    A twin's errors have heavy tails, so the bound is that of a Laplace distribution with the same 95% band.
    At rest it also allows for where friction happened to stop the joint.
    """
    error = replay.measured - replay.prediction.mean
    values = twin.values
    joints = error.shape[1]
    factor = special.ndtri(0.975) * np.log(false_alarm_rate / joints) / np.log(0.05)
    slack = values["coulomb_friction"] / values["position_gain"] + values["dead_band"]
    resting = np.exp(-np.abs(replay.qd) * MEMORIES["sudden"] / slack)
    allowed = factor * replay.prediction.std + slack * resting
    gains = -np.expm1(-period_of(replay.log) / np.c_[list(MEMORIES.values())])
    signs = np.zeros((len(error), len(gains), joints), np.int8)
    for rows in (run.rows for run in replay.runs):
        own = error[rows, None]
        typical = np.tile(np.median(allowed[rows], axis=0), (len(gains), 1))
        bounds = running_means(allowed[rows, None].repeat(len(gains), 1), gains, typical)
        quick = running_means(own, gains[:1], np.zeros((1, joints)))
        # During a quick alarm the slow mean rises only to its bound, so that the alarm ends with its cause.
        bounded = np.where(np.abs(quick) > bounds[:, :1], own.clip(-bounds[:, 1:], bounds[:, 1:]), own)
        means = np.concatenate([quick, running_means(bounded, gains[1:], np.zeros((1, joints)))], 1)
        signs[rows] = np.sign(means) * (np.abs(means) > bounds)
    return signs


def _coverage(replay: Replay) -> Finding:
    log = replay.log
    # Friction stops a servo as abruptly as a bus freezes. Only the twin can tell, and then it is an anomaly.
    if flaws := [*log.flaws, *motion_flaws(log, freezes=False)]:
        return Finding(False, f"The real motion was not checked: {listed(flaws)}.")
    if short := [run.rows[0] for run in replay.runs if len(run.rows) < SHORTEST_JUDGED]:
        return Finding(False, f"The stretch from row {short[0]} is too short for a replay.")
    text = f"All {len(log):,} rows were checked."
    if glitches := np.count_nonzero((replay.measured != log.q).any(1)):
        text += f" In {glitches:,} of them, what looked like an encoder's glitch was passed over."
    return Finding(True, text)
