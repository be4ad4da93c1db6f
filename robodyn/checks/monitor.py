"""`robodyn.Monitor`: the checks inside a control loop."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from robodyn.checks.anomaly import AnomalyDetector
from robodyn.checks.exceedance import distance_to_limits, row_risk
from robodyn.checks.findings import FALSE_ALARM_RATE, MAX_RISK, finding_names
from robodyn.checks.joint_limits import JointLimits, Limits, Ranges, probability
from robodyn.checks.known_poses import known_poses, rest_bounds
from robodyn.checks.novelty import ENOUGH_EVIDENCE, NoveltyEvidence
from robodyn.checks.online_filter import OnlineFilter
from robodyn.checks.stream_consistency import StreamConsistency
from robodyn.deploy.realtime import realtime
from robodyn.errors import InputError
from robodyn.logs.consistency import LONGEST_PERIOD
from robodyn.logs.filtering import CUTOFF_RANGE
from robodyn.logs.settings import Preparation
from robodyn.models.adapt.drift import Drift
from robodyn.models.adapt.tracker import Tracker
from robodyn.models.inverse import InverseDynamics, core_of
from robodyn.models.physical.wrench import Wrench, WrenchEstimator
from robodyn.models.rows import LARGEST_SIGNAL

LEAST_CUTOFF = 10.0  # Hz: a filter chosen for slow logs would be late, and would flatten faster motion
_Q_QD_TAU = np.array([0, 1, -1])
Judged = tuple[
    float, np.ndarray, np.ndarray, np.ndarray, float, np.ndarray, np.ndarray, Wrench | None
]  # a verdict's numbers


@dataclass(frozen=True, eq=False)
class Verdict:
    """About the sample `delay` seconds before the latest. Arrays are (joints,).

    Attributes:
        reasons: any of "novelty", "limits", "anomalies" and "coverage", which says that the samples do not
            show the real motion. With "starting", while the filter's window fills, or "bad sample", the
            numbers are NaN.
        mean, std: the predicted effort.
        error: the measured effort less the predicted one.
        novelty: above 1, the sample is novel. It becomes a reason when that lasts.
        risk: the probability that this sample exceeds each joint's limit; 1 if the latest measured
            effort does.
        anomalous: which joints are in alarm.
        inconsistent: which joints are frozen, or have signals that contradict each other.
        beyond_limits: which joints are beyond a limit of position, speed or effort in the latest sample.
        warnings: the findings that would be reasons, but are to warn only.
        wrench: on the monitor's `frame`, as from `robodyn.external_wrench`. None without a frame or numbers.
    """

    reasons: tuple[str, ...]
    delay: float
    mean: np.ndarray
    std: np.ndarray
    error: np.ndarray
    novelty: float
    risk: np.ndarray
    anomalous: np.ndarray
    inconsistent: np.ndarray | None = None
    beyond_limits: np.ndarray | None = None
    warnings: tuple[str, ...] = ()
    wrench: Wrench | None = None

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
        limits, positions, speeds, warn_only, false_alarm_rate: as for `robodyn.check`.
        max_risk: the accepted probability that one sample exceeds a limit.
        cutoff: Hz, of the filter for derivatives. By default the model's, and at least 10 Hz
            unless you had set it. It is at most a quarter of the sample rate.
        delay: seconds that the filter may look ahead. By default one cycle of the cutoff. With less, an alarm
            comes sooner, and rougher accelerations raise more false ones.
        wear: whether to follow the drift too, for the attribute `wear`. It changes no verdict.
        frame, force_only: as for `robodyn.external_wrench`, to have the wrench in each verdict.

    Attributes:
        delay: by how many seconds a verdict lags, unless `step` is given accelerations.
    """

    def __init__(
        self,
        model: InverseDynamics,
        period: float,
        limits: Limits | None = None,
        *,
        positions: Ranges | None = None,
        speeds: Limits | None = None,
        warn_only: str | Iterable[str] = (),
        max_risk: float = MAX_RISK,
        false_alarm_rate: float = FALSE_ALARM_RATE,
        cutoff: float | None = None,
        delay: float | None = None,
        wear: bool = False,
        frame: str | None = None,
        force_only: bool = False,
    ) -> None:
        self._standardiser, joints = core_of(model).standardiser(), model.joints
        if not (isinstance(period, int | float | np.number) and 1e-5 <= period <= 1):
            raise InputError(f"period is in seconds, and must lie between 1e-5 and 1, not {period!r}")
        if delay is not None and not (isinstance(delay, int | float | np.number) and 0 <= delay < np.inf):
            raise InputError(f"delay must be zero or more seconds, not {delay!r}")
        baseline, settings = model.core.baseline, model.preparation.updated(Preparation(cutoff))
        self._limits = JointLimits(joints, limits, positions, speeds)
        self._max_risk, self._warn_only = probability("max_risk", max_risk), finding_names(warn_only)
        self._efforts_limited, self._period, self._joints = limits is not None, period, len(joints)
        self._tracked = realtime(Tracker(model)) if wear else None
        if self._tracked:
            self._tracked.tracker.clock.period = period
        self._predict, revolute = realtime(model), np.array(joints.types) == "revolute"
        self._known, self._rest_bounds = known_poses(model.core), rest_bounds(model.core)
        self._parked = np.full(len(joints), np.inf), np.inf  # the latest pose of rest, and its novelty
        self._wrench = None if frame is None else WrenchEstimator(model, frame, force_only)
        self._consistency = StreamConsistency(period, revolute)
        self._detector = AnomalyDetector(baseline, joints.actuated, period, false_alarm_rate)
        cutoff = settings.cutoff or LEAST_CUTOFF
        cutoff = max(cutoff, LEAST_CUTOFF) if settings.automatic else cutoff
        self._filter = OnlineFilter(
            period,
            min(cutoff, CUTOFF_RANGE[1] / period),
            delay,
            (settings.delay or 0.0) + settings.holds(joints.effort) * period / 2,
            revolute,
        )
        self.delay = self._filter.lag * period
        self._unjudged = 0  # samples in a row; not even `reset` forgets them
        self.reset()

    @property
    def wear(self) -> Drift | None:
        """What has drifted from the model, as `Tracker.drift`. None unless it was asked for."""
        return self._tracked.tracker.drift if self._tracked else None

    def reset(self) -> None:
        """Forget the past, as after a pause in the samples."""
        self._filter.reset()
        self._detector.reset()
        self._consistency.restart()
        self._filtering, self._novelty = False, NoveltyEvidence(self._period)

    def step(
        self, q: ArrayLike, qd: ArrayLike | None = None, qdd: ArrayLike | None = None, *, tau: ArrayLike
    ) -> Verdict:
        """Judge the next sample: (joints,) each, in the model's order. Missing derivatives are computed."""
        try:
            sample = np.array([signal for signal in (q, qd, qdd, tau) if signal is not None], dtype=float)
            if sample.shape[1:] != (self._joints,):
                raise ValueError(f"they have the shape {sample.shape[1:]}")
            if q is None or tau is None or (qd is None and qdd is not None):
                raise ValueError("q and tau are needed, and qd with qdd")
        except (TypeError, ValueError) as error:
            raise InputError(f"each signal must hold {self._joints} numbers: {error}") from error
        if np.count_nonzero(np.abs(sample) < LARGEST_SIGNAL) < sample.size:
            return self._bad_sample()

        state, self._filtering = None, self._filtering or qdd is None
        if self._filtering:  # also with accelerations, if they come and go
            state = self._filter(sample[0], None if qd is None else sample[1], sample[-1])
        latest = sample.take(_Q_QD_TAU, axis=0)
        if qd is None:
            latest[1] = 0 if state is None else state[1]
            inconsistent = self._consistency(latest, None if state is None else np.array(state[:2]), True)
        else:
            inconsistent = self._consistency(latest, sample[:-1], False)
        exceeded = self._limits.exceeded(latest) if self._limits.any else None  # this needs no delay
        try:
            if qdd is not None:
                return self._verdict(*self._judge(0.0, *sample), inconsistent, exceeded)
            if state is not None:
                return self._verdict(*self._judge(self.delay, *state), inconsistent, exceeded)
        except InputError:  # too extreme for a finite prediction
            return self._bad_sample(exceeded)
        return self._verdict(["starting"], None, inconsistent, exceeded)

    def _bad_sample(self, exceeded: np.ndarray | None = None) -> Verdict:
        """The filter starts again, but the evidence of an anomaly stays."""
        self._filter.reset()
        self._consistency.interrupt()
        return self._verdict(["bad sample"], None, np.zeros(self._joints, bool), exceeded)

    def _judge(
        self, delay: float, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray, tau: np.ndarray
    ) -> tuple[list[str], Judged]:
        (mean, std, epistemic_std, _), novelty = self._predict.everything(q, qd, qdd)
        if self._tracked:
            self._tracked.observe(q, qd, qdd, tau)
        error, risk, found = tau - mean, np.zeros(self._joints), []
        if novelty > 1 and not np.count_nonzero(np.abs((qd, qdd)) > self._rest_bounds):
            novelty = min(novelty, self._novelty_of_rest(q))
        if self._novelty.add(novelty) >= ENOUGH_EVIDENCE:
            found.append("novelty")
        if self._efforts_limited:
            risk = row_risk(distance_to_limits(self._standardiser, mean, std, self._limits.efforts))
            found += ["limits"] * bool(np.count_nonzero(risk > self._max_risk))
        errors = self._standardiser(error[None], std[None], epistemic_std[None], qd[None])
        alarms = self._detector(errors, qd[None] / self._standardiser.typical_speed)[0]
        anomalous = np.zeros(self._joints, bool)
        if np.count_nonzero(alarms):  # quicker than `any`, here and elsewhere
            found.append("anomalies")
            anomalous |= alarms.any(axis=0)
        wrench = None if self._wrench is None else self._wrench(q, error, std)
        return found, (delay, mean, std, error, novelty, risk, anomalous, wrench)

    def _novelty_of_rest(self, q: np.ndarray) -> float:
        if np.count_nonzero(np.abs(q - self._parked[0]) > self._known.resolution):
            scores = self._known.novelty(
                q[None], lambda *rows: np.array([self._predict.everything(*np.vstack(rows))[1]])
            )
            self._parked = q.copy(), float(scores[0])
        return self._parked[1]

    def _verdict(
        self, found: list[str], judged: Judged | None, inconsistent: np.ndarray, exceeded: np.ndarray | None
    ) -> Verdict:
        self._unjudged = self._unjudged + 1 if judged is None else 0
        if judged is None:
            mean, std, error, risk = np.full((4, self._joints), np.nan)
            judged = self.delay, mean, std, error, np.nan, risk, np.zeros(self._joints, bool), None
        beyond = np.zeros(self._joints, bool)
        if exceeded is not None and np.count_nonzero(exceeded):
            found += ["limits"] * ("limits" not in found)
            beyond, judged[5][exceeded[2]] = np.asarray(exceeded.any(axis=0)), 1.0
        # Loops ignore "starting", so it must not last.
        stalled = self._unjudged > 2 * self._filter.size and "starting" in found
        if stalled or np.count_nonzero(inconsistent) or self._period > LONGEST_PERIOD:
            found.append("coverage")
        warnings = tuple(name for name in self._warn_only if name in found) if found else ()
        reasons = tuple(name for name in found if name not in warnings) if found else ()
        return Verdict(reasons, *judged[:-1], inconsistent, beyond, warnings, judged[-1])
