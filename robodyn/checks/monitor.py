"""`robodyn.Monitor`: the checks inside a control loop."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from robodyn.checks.anomaly import AnomalyDetector
from robodyn.checks.exceedance import distance_to_limits, row_risk
from robodyn.checks.findings import FALSE_ALARM_RATE, MAX_RISK
from robodyn.checks.joint_limits import Limits, effort_limits, probability
from robodyn.checks.novelty import ENOUGH_EVIDENCE, NoveltyEvidence
from robodyn.checks.online_filter import OnlineFilter
from robodyn.deploy.realtime import realtime
from robodyn.errors import InputError
from robodyn.logs.filtering import CUTOFF_RANGE
from robodyn.logs.settings import Preparation
from robodyn.models.inverse import InverseDynamics, core_of
from robodyn.models.rows import LARGEST_SIGNAL

LEAST_CUTOFF = 10.0  # Hz: a filter chosen for slow logs would be late, and would flatten faster motion


@dataclass(frozen=True, eq=False)
class Verdict:
    """About the sample `delay` seconds before the latest. Arrays are (joints,).

    Attributes:
        reasons: any of "novelty", "limits" and "anomalies". Or else "starting", while the filter's window
            fills, or "bad sample"; then the numbers are NaN.
        mean, std: the predicted effort.
        error: the measured effort less the predicted one.
        novelty: above 1, the sample is novel. It becomes a reason when that lasts.
        risk: the probability that this sample exceeds each joint's limit; 1 if the latest measured
            effort does.
        anomalous: which joints are in alarm.
    """

    reasons: tuple[str, ...]
    delay: float
    mean: np.ndarray
    std: np.ndarray
    error: np.ndarray
    novelty: float
    risk: np.ndarray
    anomalous: np.ndarray

    @property
    def ok(self) -> bool:
        return not self.reasons

    def __bool__(self) -> bool:
        return self.ok


class Monitor:
    """One sample in, a verdict out, in constant time and memory. It is no certified safety function.

    Args:
        model: it is copied as it is now. Like `robodyn.realtime`, this needs a C compiler.
        period: seconds between samples.
        limits, false_alarm_rate: as for `robodyn.check`.
        max_risk: the accepted probability that one sample exceeds a limit.
        cutoff: Hz, of the filter for derivatives. By default the model's, and at least 10 Hz
            unless you had set it. It is at most a quarter of the sample rate.
        delay: seconds that the filter may look ahead. By default one cycle of the cutoff. With less, an alarm
            comes sooner, and rougher accelerations raise more false ones.

    Attributes:
        delay: by how many seconds a verdict lags, unless `step` is given accelerations.
    """

    def __init__(
        self,
        model: InverseDynamics,
        period: float,
        limits: Limits | None = None,
        *,
        max_risk: float = MAX_RISK,
        false_alarm_rate: float = FALSE_ALARM_RATE,
        cutoff: float | None = None,
        delay: float | None = None,
    ) -> None:
        self._standardiser, joints = core_of(model).standardiser(), model.joints
        if not (isinstance(period, int | float | np.number) and 1e-5 <= period <= 1):
            raise InputError(f"period is in seconds, and must lie between 1e-5 and 1, not {period!r}")
        if delay is not None and not (isinstance(delay, int | float | np.number) and 0 <= delay < np.inf):
            raise InputError(f"delay must be zero or more seconds, not {delay!r}")
        baseline, settings = model.core.baseline, model.preparation.updated(Preparation(cutoff))
        self._limits, self._max_risk = effort_limits(limits, joints), probability("max_risk", max_risk)
        self._limited, self._period = limits is not None, period
        self._predict = realtime(model)
        self._detector = AnomalyDetector(baseline, joints.actuated, period, false_alarm_rate)
        cutoff = settings.cutoff or LEAST_CUTOFF
        cutoff = max(cutoff, LEAST_CUTOFF) if settings.automatic else cutoff
        self._filter = OnlineFilter(
            period,
            min(cutoff, CUTOFF_RANGE[1] / period),
            delay,
            (settings.delay or 0.0) + settings.holds(joints.effort) * period / 2,
            np.array(joints.types) == "revolute",
        )
        self.delay = self._filter.lag * period
        self.reset()

    def reset(self) -> None:
        """Forget the past, as after a pause in the samples."""
        self._filter.reset()
        self._detector.reset()
        self._given, self._novelty = 0, NoveltyEvidence(self._period)

    def step(
        self, q: ArrayLike, qd: ArrayLike | None = None, qdd: ArrayLike | None = None, *, tau: ArrayLike
    ) -> Verdict:
        """Judge the next sample: (joints,) each, in the model's order. Missing derivatives are computed."""
        try:
            sample = np.array([signal for signal in (q, qd, qdd, tau) if signal is not None], dtype=float)
            if sample.shape[1:] != self._limits.shape:
                raise ValueError(f"they have the shape {sample.shape[1:]}")
            if q is None or tau is None or (qd is None and qdd is not None):
                raise ValueError("q and tau are needed, and qd with qdd")
        except (TypeError, ValueError) as error:
            raise InputError(f"each signal must hold {len(self._limits)} numbers: {error}") from error
        if not np.abs(sample).max() < LARGEST_SIGNAL:
            return self._unjudged("bad sample")
        if len(sample) != self._given:
            self.reset()
            self._given = len(sample)
        if qdd is not None:
            verdict = self._judge(0.0, *sample)
        elif state := self._filter(sample[0], None if qd is None else sample[1], sample[-1]):
            verdict = self._judge(self.delay, *state)
        else:
            verdict = self._unjudged("starting")
        if self._limited and (exceeded := np.abs(sample[-1]) > self._limits).any():  # this needs no delay
            reasons = tuple(dict.fromkeys([*verdict.reasons, "limits"]))
            return replace(verdict, reasons=reasons, risk=np.where(exceeded, 1.0, verdict.risk))
        return verdict

    def _judge(
        self, delay: float, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray, tau: np.ndarray
    ) -> Verdict:
        try:
            mean, std, epistemic_std, _, novelties = self._predict.everything(q, qd, qdd)
        except InputError:
            return self._unjudged("bad sample")
        error, novelty, risk = tau - mean, float(novelties[0]), np.zeros_like(mean)
        errors = self._standardiser(error[None], std[None], epistemic_std[None], qd[None])
        anomalous = self._detector(errors, qd[None] / self._standardiser.typical_speed)[0].any(axis=0)
        if self._limited:
            risk = row_risk(distance_to_limits(self._standardiser, mean, std, self._limits))
        found = {
            "novelty": self._novelty.add(novelty) >= ENOUGH_EVIDENCE,
            "limits": risk.max() > self._max_risk,
            "anomalies": anomalous.any(),
        }
        return Verdict(
            tuple(name for name in found if found[name]), delay, mean, std, error, novelty, risk, anomalous
        )

    def _unjudged(self, reason: str) -> Verdict:
        if reason == "bad sample":  # the filter starts again, but the evidence of an anomaly stays
            self._filter.reset()
        mean, std, error, risk = np.full((4, len(self._limits)), np.nan)
        return Verdict((reason,), self.delay, mean, std, error, np.nan, risk, np.zeros(len(risk), bool))
