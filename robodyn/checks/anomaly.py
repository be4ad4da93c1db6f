"""Contacts, payloads and wear, detected by running means of the prediction error.

A resting joint's static friction is subtracted first. Each mean is compared with its own standard deviation,
so an unfamiliar motion raises no alarm. The epistemic share of the variance is a bias, which averaging does
not remove. The false-alarm rate is shared evenly among means and joints.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from robodyn.checks.findings import Event, Finding
from robodyn.checks.predicted_log import PredictedLog
from robodyn.logs.filtering import running_means
from robodyn.logs.log import episode_slices
from robodyn.models.baseline import REVERSAL_SPEED, Baseline, Errors

LASTING_SHARE = 0.5  # of the rows
OTHER_UNIT = 3.0  # a factor on the efforts that no load explains


class Channel(NamedTuple):
    kind: str
    seconds: float  # the time constant of its mean


# Worn gears resist in both directions, so their error has a mean only when it is taken along the motion.
CHANNELS = (Channel("sudden", 0.02), Channel("sudden", 0.2), Channel("slow", 3.0), Channel("friction", 3.0))


def judge_anomalies(motion: PredictedLog, false_alarm_rate: float) -> tuple[Finding, list[Event], np.ndarray]:
    log, prediction = motion.log, motion.prediction
    if log.tau is None or log.qd is None:
        return Finding(None, "Not checked: the log has no measured effort."), [], np.zeros(log.q.shape, bool)
    error = log.tau - prediction.mean
    speed = log.qd / motion.standardiser.typical_speed
    errors = motion.standardiser(error, prediction.std, prediction.epistemic_std, log.qd)
    alarms = np.zeros((len(log), len(CHANNELS), len(log.joints)), np.int8)
    detector = AnomalyDetector(motion.model.core.baseline, log.actuated, motion.period, false_alarm_rate)
    for run in episode_slices(motion.stretch):
        detector.reset()
        alarms[run] = detector(Errors(errors.score[run], errors.lasting[run]), speed[run])
    events = []
    anomalous = np.asarray(alarms.any(axis=1))
    for joint, sign in product(range(len(log.joints)), (1, -1)):
        raised = alarms[..., joint] == sign
        for run in motion.runs(raised.any(axis=1)):
            kind = CHANNELS[raised[run].sum(axis=0).argmax()].kind
            along = np.sign(speed[run, joint]) if kind == "friction" else 1
            events.append(motion.event(run, kind, joint, np.mean(error[run, joint] * along)))
    events = _without_echoes_of_friction(events)
    if not events:
        return Finding(True, "The measured effort is as predicted."), [], anomalous
    where = f"{anomalous.any(axis=1).sum():,} of {len(log):,} rows, at {motion.names(anomalous.any(axis=0))}"
    advice = _advice(motion, anomalous.any(axis=1).mean(), false_alarm_rate)
    text = f"The measured effort differs from the prediction in {where}.{advice}"
    return Finding(False, text), events, anomalous


def _advice(motion: PredictedLog, share: float, false_alarm_rate: float) -> str:
    """For alarms in so few rows that they may be false, or in so many that they are no events."""
    if share <= false_alarm_rate:
        return " A healthy robot may have as many: a lower false-alarm rate keeps only the stronger ones."
    if share < LASTING_SHARE:
        return ""
    driven = list(motion.log.actuated)
    measured, predicted = np.asarray(motion.log.tau)[:, driven], motion.prediction.mean[:, driven]
    factor = np.median((measured * predicted).sum(0) / (np.square(predicted).sum(0) + 1e-30))
    if 1 / OTHER_UNIT < factor < OTHER_UNIT:
        return " That is most of the log. If the load has changed, `robodyn update --payload` learns it."
    return f" It is about {factor:.2g} times the prediction: read the log with the fit's units and gains."


def _without_echoes_of_friction(events: list[Event]) -> list[Event]:
    """More friction also looks like a sudden load in each stroke of the other direction."""
    kept = []
    worn: list[Event] = []
    for event in sorted(events, key=lambda event: event.start):
        worn = [friction for friction in worn if friction.end >= event.start]
        if not any(_explains(friction, event) for friction in worn):
            kept.append(event)
        if event.kind == "friction":
            worn.append(event)
    return kept


def _explains(friction: Event, other: Event) -> bool:
    within = friction.joint == other.joint and friction.start < other.start and other.end <= friction.end
    return within and abs(other.size) < 2 * abs(friction.size)


class AnomalyDetector:
    """Causal, with constant memory. Rows may come in blocks of any size, with the same result."""

    state = ("_means", "_variances", "_fresh")

    def __init__(
        self, baseline: Baseline, actuated: tuple[bool, ...], period: float, false_alarm_rate: float
    ) -> None:
        self._threshold = -special.ndtri(false_alarm_rate / (2 * len(CHANNELS) * sum(actuated)))
        self._gains = np.array([[-np.expm1(-period / channel.seconds)] for channel in CHANNELS])
        self._left = np.array([_left_by_averaging(baseline, period, gain) for gain in self._gains[:, 0]])
        self._along_motion = np.array([[channel.kind == "friction"] for channel in CHANNELS[1:]])
        self._shape = len(CHANNELS), len(actuated)
        self.reset()

    def reset(self) -> None:
        """For a new episode."""
        self._means = np.zeros(self._shape)
        self._variances = np.ones(self._shape)
        self._fresh = np.ones(1)

    def __call__(self, errors: Errors, relative_speed: np.ndarray) -> np.ndarray:
        """From (rows, joints) to (rows, channels, joints): the sign of each mean in alarm, or else 0."""
        score = errors.score[:, None]
        gains = self._gains
        # So that even an episode of one row is judged:
        self._means[0] = np.where(self._fresh, errors.score[0], self._means[0])
        self._fresh = np.zeros(1)
        variances = self._left + (1 - self._left) * errors.lasting[:, None]
        bounds = self._threshold * np.sqrt(running_means(variances, gains, self._variances))
        quickest = running_means(score, gains[:1], self._means[:1])
        rest = np.where(self._along_motion, score * np.tanh(relative_speed[:, None] / REVERSAL_SPEED), score)
        # During a quick alarm the others rise only to their bounds, so that it ends with its cause.
        bounded = np.minimum(np.maximum(rest, -bounds[:, 1:]), bounds[:, 1:])
        rest = np.where(np.abs(quickest) > bounds[:, :1], bounded, rest)
        means = np.concatenate([quickest, running_means(rest, gains[1:], self._means[1:])], axis=1)
        return np.sign(means) * (np.abs(means) > bounds)


def _left_by_averaging(baseline: Baseline, period: float, gain: float) -> np.ndarray:
    """The share of each joint's noise variance that a running mean keeps."""
    if baseline.correlation is None:
        return np.ones(1)
    lags = np.arange(np.ceil(8 / gain))
    weights = (1 - gain) ** lags * np.where(lags > 0, 2, 1)
    return baseline.correlation_at(lags * period) @ weights / weights.sum()
