"""`robodyn.Tracker`: a model whose mean and intervals follow the robot's recent errors.

Its file has the arrays `state` (joints, 139), which is a packed `drift_filter.State`; `filter.*`, the units
of the features; and `probe`, the model's mean and standard deviation at two states. A model that differs
there by 1% of that deviation is refused.
"""

import math
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import torch
from msgspec import Struct
from torch import Tensor, nn
from typing_extensions import Self

from robodyn.bayes.arrays import as_tensor, checked_array, load_module_arrays, module_arrays
from robodyn.bayes.prediction import Array, Prediction, arrays_of, mapped, on_host
from robodyn.errors import InputError
from robodyn.evaluation.metrics import Metrics, score
from robodyn.logs.joints import Joints
from robodyn.logs.log import JOINT_SIGNALS, Log
from robodyn.logs.prepare import Prepared
from robodyn.logs.repair import clock_unit
from robodyn.models.adapt.drift import Drift, with_drift
from robodyn.models.adapt.drift_filter import PHYSICAL, DriftFilter, DriftSpec, Row
from robodyn.models.adapt.tracked_model import TrackedModel, filter_row
from robodyn.models.inverse import InverseDynamics, core_of, screened
from robodyn.models.rows import LARGEST_SIGNAL, Rows
from robodyn.storage.atomic import PathArg
from robodyn.storage.versioned import FileFormat

LONGEST_PAUSE = 1e9  # seconds, so that their products stay within float32


class Header(Struct, frozen=True):
    joints: Joints
    spec: DriftSpec
    time: float | None
    clock_unit: float = 1.0


TRACKER_FILE = FileFormat("tracker", Header)


@dataclass(slots=True, eq=False)
class Clock:
    """In seconds: the rows' period, the time of the last observed row, and the unit of the user's `t`."""

    period: float
    time: float | None = None
    unit: float = 1.0

    def seconds(self, t: float | None) -> float | None:
        if t is not None and not (isinstance(t, float | int | np.number) and math.isfinite(t)):
            raise InputError(f"t must be a finite number of seconds, not {t!r}")
        return None if t is None else float(t) * self.unit

    def next(self, time: float | None) -> tuple[float, float]:
        """How long after the last observed row one with this stamp comes, and its time."""
        if time is None:
            return self.period, (self.time or 0.0) + self.period
        return self.period if self.time is None or time < self.time else self.since(time), time

    def since(self, time: float | None) -> float:
        """From the last observed row to this time, or 0 if that is earlier."""
        return 0.0 if time is None else min(max(time - (self.time or 0.0), 0.0), LONGEST_PAUSE)


class Tracker(nn.Module):
    """Follows a drifting robot: it corrects a model's mean and rescales its intervals, from recent errors.

    It starts as the model, and relaxes to it within minutes when data stop. Its memory is constant.

    Args:
        model: it is copied as it is now, and never changed.

    Attributes:
        model: that copy.
        joints: the model's.
    """

    untraced = ("joints", "clock")

    def __init__(self, model: InverseDynamics) -> None:
        super().__init__()
        core = core_of(model)
        with torch.inference_mode(False):
            self.model = deepcopy(model)
            self.joints = model.joints
            drift_filter = DriftFilter(DriftSpec(), core.topology).to(core.anchor)
            drift_filter.noise.copy_(core.term_sum.posterior.noise.sqrt())
            for name in ("speed", "acceleration", "load"):
                getattr(drift_filter, name).copy_(getattr(core.scales, name))
            # These two are for robodyn's other folders; no public API.
            self.core = TrackedModel(self.model.core, drift_filter)
            self.clock = Clock(core.baseline.period)

    def __repr__(self) -> str:
        return f"<Tracker of {', '.join(self.joints.names)}>"

    @property
    def time(self) -> float | None:
        """Of the last observed row, in seconds. None before the first."""
        return self.clock.time

    def reset(self) -> None:
        """Forget all that was observed."""
        self.core.state.copy_(self.core.filter.start())
        self.clock.time = None
        self.clock.unit = 1.0

    def observe(self, log: Log) -> Self:
        """Learn from later rows with efforts. After an error, the tracker is as it was.

        Rows without a clock are as far apart as the fitted log's, and so are two where it jumps back.
        """
        # A stream goes on, so even a piece without a sound row gets only a warning.
        if (recording := screened(self.model, log, least_share=0)).sound.any():
            row, tau, time = self._filter_rows(*recording.sound_part())
            self.core.state.copy_(self.core.advanced(self.core.state, row, tau))
            self.clock.time = time
            self.clock.unit = _clock_unit(log, recording.prepared.given)
        return self

    def forward(self, q: Array, qd: Array, qdd: Array, t: Array | None = None) -> Prediction:
        """Like the model's `predict`, corrected. Each row is predicted alone.

        Args:
            t: seconds on the observed clock, one number or one per row. By default, and at the earliest,
                just after the last observed row.
        """
        anchor = self.core.state
        named = {"q": q, "qd": qd, "qdd": qdd}
        signals = [as_tensor(name, values, anchor, LARGEST_SIGNAL) for name, values in named.items()]
        frozen = self.model.predict(*signals)
        shape = signals[0].shape
        since = anchor.new_zeros((), dtype=torch.float64)  # float32 cannot hold a time of day
        since = since if t is None else as_tensor("t", t, since) * self.clock.unit - (self.time or 0.0)
        if since.shape not in ((), shape[:-1]):
            raise InputError(f"t must be a number or of shape {tuple(shape[:-1])}, not {tuple(since.shape)}")
        elapsed = since.clamp(0, LONGEST_PAUSE).to(anchor).expand(shape[:-1])[..., None]
        row = filter_row(Rows(*signals), frozen, elapsed)
        flat = self.core.corrected(anchor, Row(*(values.reshape(-1, values.shape[-1]) for values in row)))
        prediction = mapped(lambda values: values.view(shape), flat)
        return prediction if any(map(torch.is_tensor, named.values())) else on_host(prediction)

    predict = forward

    def evaluate(self, log: Log, ahead: float = 1.0) -> Metrics:
        """Score a later log, with each `ahead` seconds predicted from those before. Nothing changes."""
        log, prediction = tracked_prediction(self, log, ahead)
        assert log.tau is not None
        return score(prediction, log.tau, self.joints)

    @property
    def drift(self) -> Drift:
        """What has drifted by the last observed row, per joint and in physical units."""
        drift_filter, state = self.core.filter, self.core.state
        mean, std = (
            dict(zip(PHYSICAL, values.cpu().numpy().T * self.joints.actuated, strict=True))
            for values in drift_filter.physical(state)
        )
        factor = drift_filter.unpack(state).log_scales[:, 0].double().exp().cpu().numpy()
        return Drift(self.joints, **mean, std=std, interval_factor=factor)

    def save(self, path: PathArg, *, overwrite: bool = False) -> None:
        """Write the state, without the model. Only `overwrite` replaces a file that is no earlier one."""
        arrays = module_arrays(self.core.filter, "filter.") | {"state": self.core.state.cpu().numpy()}
        header = Header(self.joints, self.core.filter.spec, self.time, self.clock.unit)
        TRACKER_FILE.write(path, header, arrays | {"probe": _probe(self.model)}, overwrite)

    @classmethod
    def load(cls, path: PathArg, model: InverseDynamics) -> Self:
        """Go on from a saved state. It corrects the errors of one model, so any other is refused."""
        tracker = cls(model)
        probe = _probe(model)
        with TRACKER_FILE.read(path) as (header, arrays), torch.inference_mode(False):
            same = header.joints == tracker.joints
            if not same or (abs(checked_array(arrays, "probe", probe.shape) - probe) > 0.01 * probe[1]).any():
                raise InputError(f"{path} follows another model, or this one before an update: start anew")
            core = tracker.core
            core.filter.spec = header.spec
            tracker.clock.time = header.time
            tracker.clock.unit = header.clock_unit
            load_module_arrays(core.filter, arrays, "filter.")
            core.filter.to(core.state)
            core.state.copy_(torch.tensor(checked_array(arrays, "state", core.state.shape)))
        return tracker

    def _filter_rows(self, prepared: Prepared, prediction: Prediction) -> tuple[Row, Tensor, float]:
        """The rows and efforts for the filter, and the time of the last."""
        log = prepared.log
        anchor = self.core.state
        q, qd, qdd, tau = (
            as_tensor(name, getattr(log, name), anchor, LARGEST_SIGNAL) for name in JOINT_SIGNALS
        )
        stamps = [None] * len(log) if log.t is None else log.t.tolist()
        clock = replace(self.clock)
        steps = []
        for stamp in stamps:
            step, clock.time = clock.next(stamp)
            steps.append([step])
        assert clock.time is not None
        return Row(q, qd, qdd, *map(anchor.new_tensor, (*arrays_of(prediction), steps))), tau, clock.time


def tracked_prediction(tracker: Tracker, log: Log, ahead: float = 1.0) -> tuple[Log, Prediction]:
    """The prepared log's sound rows, with each `ahead` seconds predicted from those before."""
    if not (isinstance(ahead, int | float | np.number) and ahead > 0):
        raise InputError(f"ahead must be a positive number of seconds, not {ahead!r}")
    prepared, frozen = screened(tracker.model, log).sound_part()
    row, tau, _ = tracker._filter_rows(prepared, frozen)
    core = tracker.core
    state = core.state
    pieces = []
    seconds = row.elapsed[:, 0].cpu().double().cumsum(0)
    sizes = ((seconds - seconds[0] + 1e-5) // ahead).unique_consecutive(return_counts=True)[1].tolist()
    for *signals, efforts in zip(*(values.split(sizes) for values in (*row, tau)), strict=True):
        piece = Row(*signals)
        pieces.append(arrays_of(core.corrected(state, piece._replace(elapsed=piece.elapsed.cumsum(0)))))
        state = core.advanced(state, piece, efforts)
    mean, epistemic, aleatoric = map(torch.cat, zip(*pieces, strict=True))
    return prepared.log, on_host(Prediction(mean, epistemic, aleatoric, core.model.dof))


def drifted_model(tracker: Tracker) -> InverseDynamics:
    """A copy of the model with the present drift in its drives, for what needs a whole model."""
    model = tracker.model
    core = with_drift(model.core, tracker.drift, tracker.core.filter.spec.sliding_speed)
    return InverseDynamics(model.joints, model.preparation, model.summary, core)


def _clock_unit(given: Log, repaired: Log) -> float:
    """The seconds in one unit of the given log's clock."""
    if given.t is None or repaired.t is None or not np.ptp(given.t):
        return 1.0
    return clock_unit(np.ptp(repaired.t) / np.ptp(given.t)) or 1.0


def _probe(model: InverseDynamics) -> np.ndarray:
    """The mean and standard deviation at two states, (2, 2, joints): what tells one model from another."""
    scales = model.core.scales
    signs = model.core.anchor.new_tensor([[1.0], [-1.0]])
    motion = scales.centre + signs * scales.spread, signs * scales.speed, -signs * scales.acceleration
    prediction = on_host(model.predict(*motion))
    return np.stack([prediction.mean, prediction.std])
