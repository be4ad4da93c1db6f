"""`robodyn.Monitor`: the checks inside a control loop."""

from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike

from robodyn.checks.findings import FALSE_ALARM_RATE, MAX_RISK, finding_names
from robodyn.checks.given_limits import Limits, Ranges, probability
from robodyn.checks.joint_limits import JointLimits
from robodyn.checks.monitor_library import MonitorLibrary
from robodyn.checks.monitor_program import REASONS, UNTRUSTED, monitor_program
from robodyn.checks.online_filter import online_filter
from robodyn.deploy.c_export import write_c
from robodyn.deploy.realtime import realtime
from robodyn.errors import InputError
from robodyn.logs.filtering import CUTOFF_RANGE
from robodyn.logs.settings import Preparation
from robodyn.logs.window_filter import acting_delay
from robodyn.models.adapt.drift import Drift
from robodyn.models.adapt.tracker import Tracker
from robodyn.models.forces.wrench import Wrench, WrenchEstimator
from robodyn.models.inverse import InverseDynamics, core_of
from robodyn.storage.atomic import PathArg

LEAST_CUTOFF = 10.0  # Hz: a filter chosen for slow logs would be late, and would flatten faster motion
_NAMES = [
    tuple(name for at, name in enumerate(REASONS) if bits >> at & 1) for bits in range(2 ** len(REASONS))
]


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
        anomalous: which joints are in alarm. A sudden torque shows here long before `delay` has passed.
        inconsistent: which joints are frozen, have a dead or empty channel, or have signals that
            contradict each other.
        beyond_limits: which joints are beyond a limit of position, speed or effort in the latest sample.
        warnings: the findings that would be reasons, but are to warn only.
        wrench: on the monitor's `frame`, as from `robodyn.external_wrench`. None without a frame or numbers,
            and while the samples do not show the real motion.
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
        delay: seconds that the filter may look ahead. By default one cycle of the cutoff. With less, a
            verdict comes sooner, and rougher accelerations raise more false alarms. The alarm for a sudden
            torque waits for neither of the two.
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
        core_of(model)  # it refuses anything but a model
        if not (isinstance(period, int | float | np.number) and 1e-5 <= period <= 1):
            raise InputError(f"period is in seconds, and must lie between 1e-5 and 1, not {period!r}")
        if delay is not None and not (isinstance(delay, int | float | np.number) and 0 <= delay < np.inf):
            raise InputError(f"delay must be zero or more seconds, not {delay!r}")
        joints = model.joints
        settings = model.preparation.updated(Preparation(cutoff))
        bounds = JointLimits(model, limits, positions, speeds)
        max_risk = probability("max_risk", max_risk)
        false_alarm_rate = probability("false_alarm_rate", false_alarm_rate)
        warn_only = finding_names(warn_only)
        cutoff = settings.cutoff or LEAST_CUTOFF
        cutoff = max(cutoff, LEAST_CUTOFF) if settings.automatic else cutoff
        effort_delay = acting_delay(settings, joints.effort, period)
        online = online_filter(period, min(cutoff, CUTOFF_RANGE[1] / period), delay, effort_delay)
        self._wrench = None if frame is None else WrenchEstimator(model, frame, force_only)
        self._tracked = realtime(Tracker(model)) if wear else None
        if self._tracked:
            self._tracked.tracker.clock.period = period
        program = monitor_program(model, period, online, bounds, warn_only, max_risk, false_alarm_rate)
        self._library = MonitorLibrary(program, realtime(model))
        with torch.inference_mode(False):
            self._model = deepcopy(model)
        self._joints = len(joints)
        self.delay = online.lag * period

    @property
    def wear(self) -> Drift | None:
        """What has drifted from the model, as `Tracker.drift`. None unless it was asked for."""
        return self._tracked.tracker.drift if self._tracked else None

    def reset(self) -> None:
        """Forget the past, as after a pause in the samples."""
        self._library.reset()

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
        except (TypeError, ValueError) as cause:
            raise InputError(f"each signal must hold {self._joints} numbers: {cause}") from cause
        reasons, warnings, delay, novelty, numbers, flags = self._library.step(sample)
        mean, std, error, risk, *filtered = numbers
        anomalous, inconsistent, beyond_limits = flags
        trusted = not (reasons | warnings) & UNTRUSTED
        if self._tracked and trusted:
            with suppress(InputError):  # a row that the tracker refuses changes no verdict
                self._tracked.observe(*filtered)
        return Verdict(
            reasons=_NAMES[reasons],
            delay=delay,
            mean=mean,
            std=std,
            error=error,
            novelty=novelty,
            risk=risk,
            anomalous=anomalous,
            inconsistent=inconsistent,
            beyond_limits=beyond_limits,
            warnings=_NAMES[warnings],
            wrench=self._wrench(filtered[0], error, std) if self._wrench and trusted else None,
        )

    def export(self, path: PathArg, *, overwrite: bool = False) -> list[Path]:
        """As `robodyn.export` to a .c file, with this monitor and its settings. It has no wear or wrench."""
        if Path(path).suffix.lower() != ".c":
            raise InputError(f"a monitor can be exported only as C, and {path} does not end in .c")
        return write_c(self._model, Path(path), overwrite, [self._library.program.exported()])
