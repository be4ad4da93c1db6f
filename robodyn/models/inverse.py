"""The fitted model as users see it: arrays, logs and files."""

import warnings
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from typing_extensions import Self

from robodyn.bayes.arrays import as_tensor, usable_device
from robodyn.bayes.prediction import Array, Prediction, arrays_of, mapped
from robodyn.errors import InputError, RobodynWarning
from robodyn.evaluation.metrics import Metrics, aligned, score
from robodyn.logs.clock import sample_period
from robodyn.logs.joints import Joints
from robodyn.logs.log import Log
from robodyn.logs.prepare import Prepared, prepare
from robodyn.logs.repair import repaired
from robodyn.logs.settings import Preparation
from robodyn.models import model_file
from robodyn.models.compiled_prediction import compiled_row, compiled_rows, moments_and_ratio
from robodyn.models.model import Model
from robodyn.models.physical.agreement import cutoff_in_words
from robodyn.models.rows import LARGEST_SIGNAL, Rows, on_arrays
from robodyn.models.sound_rows import sound_rows
from robodyn.models.summary import FitSummary
from robodyn.models.update import updated, written_over
from robodyn.rigid.description import Description
from robodyn.storage.atomic import PathArg

if TYPE_CHECKING:
    from robodyn.models.physical.mechanism import Mechanism

CPU_ROWS = 4096  # predicted at once, within the cache
DEVICE_ROWS = 131_072  # likewise, within a GPU's memory


class InverseDynamics(nn.Module):
    """Effort from position, velocity and acceleration. Made by `robodyn.fit` or `robodyn.load`.

    Attributes:
        joints: their names, types and effort units, in the order of every array's last axis.
        summary: how the fit did on held-out regions of its log.
    """

    untraced = ("joints", "preparation", "summary", "description", "_mechanism")

    def __init__(
        self,
        joints: Joints,
        preparation: Preparation,
        summary: FitSummary,
        core: Model,
        description: Description | None = None,
    ) -> None:
        super().__init__()
        self.joints = joints
        self.summary = summary.followed_by(self._physics_in_words)
        self.preparation = preparation  # for robodyn's other folders; no public API
        self.core = core  # likewise
        self.description = description  # likewise
        self._mechanism: tuple[Model, Mechanism] | None = None  # with the core that it was made from

    def __repr__(self) -> str:
        return f"<InverseDynamics of {', '.join(self.joints.names)}, from {self.summary.rows:,} rows>"

    @property
    def mechanism(self) -> "Mechanism":
        """Physically consistent links, friction and rotor inertia. The first use estimates them."""
        from robodyn.models.physical.mechanism import Mechanism  # it brings pandas and SciPy's solvers

        core, known = self.core, self._mechanism
        if known is None or known[0] is not core:
            with torch.inference_mode(False):  # or it could never give gradients
                known = self._mechanism = core, Mechanism(core, self.joints, self.description)
        return known[1]

    def _physics_in_words(self) -> str:
        parts = [cutoff_in_words(self.preparation)]
        if self.core.mechanics().chain is not None:
            physics = self.mechanism.agreement
            verdict = f"{'' if physics.passed else 'Warning: '}{physics.text}"
            parts += [f"{aligned(physics.table)}\n{verdict}", str(self.mechanism)]
        return "".join(f"\n\n{part}" for part in parts)

    def forward(self, q: Array, qd: Array, qdd: Array) -> Prediction:
        """The distribution of each joint's effort, in the log's units.

        Args:
            q, qd, qdd: (..., joints) in rad or m and seconds. NumPy arrays give NumPy arrays. If any is a
                tensor, the results are differentiable tensors of the model's type, on its device. Tensors
                are not checked for NaN, which would wait for the device: a row with one comes out as NaN.
        """
        mean, epistemic, aleatoric = self._results((q, qd, qdd), mean_only=False)
        return Prediction(mean, epistemic, aleatoric, self.core.dof)

    predict = forward

    def predict_mean(self, q: Array, qd: Array, qdd: Array) -> Array:
        """`predict(q, qd, qdd).mean`. With gradients or on a GPU, it saves the work for the error bars."""
        return self._results((q, qd, qdd), mean_only=True)[0]

    def _results(self, given: tuple[Array, Array, Array], mean_only: bool) -> list[Array]:
        """The mean, epistemic std and aleatoric std, in the shape and kind of the given arrays."""
        core = self.core  # another thread's update may replace it
        anchor = core.anchor
        if (row := compiled_row(core, moments_and_ratio, anchor, given)) is not None:
            mean, _, epistemic, aleatoric = row[:-1].reshape(4, -1)
            return [mean, epistemic, aleatoric]
        named = zip(("q", "qd", "qdd"), given, strict=True)
        state = [as_tensor(name, values, anchor, LARGEST_SIGNAL) for name, values in named]
        shape = state[0].shape
        count = len(self.joints)
        if shape[-1:] != (count,) or any(signal.shape != shape for signal in state):
            shapes = ", ".join(str(tuple(signal.shape)) for signal in state)
            raise InputError(f"q, qd and qdd must have one shape, (..., {count} joints), and have {shapes}")
        results = compiled_rows(core, _mean_and_spreads, state)
        if results is None:
            rows = Rows(*(signal.reshape(-1, count) for signal in state))
            chunks = rows.chunks(CPU_ROWS if anchor.is_cpu else DEVICE_ROWS)
            parts = [
                [core.mean(each)] if mean_only else _mean_and_spreads(core, *each[:3]) for each in chunks
            ]
            results = [torch.cat(pieces).contiguous().view(shape) for pieces in zip(*parts, strict=True)]
            if self.core is not core:  # that update may have written over it halfway
                return self._results(given, mean_only)
        if any(isinstance(values, Tensor) for values in given):
            return results
        return [result.numpy(force=True).astype(np.float64) for result in results]

    def prepare(self, log: Log) -> Log:
        """The log with the model's joint order, and missing derivatives computed as they were for the fit."""
        return prepared_for(self, repaired(log, self.core.baseline.period)).log

    def evaluate(self, log: Log) -> Metrics:
        """Score the model on a log with efforts. Use one that it was not fitted on."""
        prepared, prediction = screened(self, log).sound_part()
        metrics = score(prediction, np.asarray(prepared.log.tau), self.joints)
        if metrics.coverage < 0.5 or all((joint.nmse or 0) > 1 for joint in metrics.joints):
            message = "the model does not explain this log: is it of another robot, payload or unit?"
            warnings.warn(message, RobodynWarning, stacklevel=2)
        return metrics

    def update(self, log: Log, *, half_life: float | None = None, payload: bool = False) -> Self:
        """Learn from more rows, in place, at a cost that does not grow with those learned before.

        Only the last layers change, exactly as if they had seen all rows at once. The geometry, the features
        and the calibration stay those of the fit. After an error, the model is as it was.

        Args:
            half_life: in rows. With it, a row's weight halves with every so many later rows, those of the
                fit included, so that the model follows a robot that changes. By default nothing is forgotten.
            payload: whether the robot has picked up, put down or changed a load since the earlier rows. Then
                seconds of motion are enough, and all else that the model knows is kept. The intervals widen
                as far as held-out parts of these rows ask for.
        """
        old = self.core
        self.core = updated(old, screened(self, log).sound_part()[0], half_life, payload)
        if not old.anchor.is_cpu:  # a captured CUDA graph goes on reading the old memory
            self.core = written_over(old, self.core)
        return self

    def save(self, path: PathArg, *, overwrite: bool = False) -> None:
        """Write a model file. Only `overwrite` replaces a file that is no earlier one."""
        model_file.write_model(
            path, self.joints, self.preparation, self.summary, self.core, self.description, overwrite
        )


def _mean_and_spreads(core: Model, q: Tensor, qd: Tensor, qdd: Tensor) -> list[Tensor]:
    return list(arrays_of(core(Rows(q, qd, qdd))))


def core_of(model: InverseDynamics) -> Model:
    """`model.core`, for a user's argument: it refuses what is no model, such as a file's name."""
    if not isinstance(model, InverseDynamics):
        raise InputError(f"expected a model, not a {type(model).__name__}: see robodyn.fit and robodyn.load")
    return model.core


def prepared_for(model: InverseDynamics, log: Log) -> Prepared:
    """`model.prepare`, together with the index of each row in the given log."""
    return prepare(log, model.preparation, model.joints, on_arrays(model.core.mean, model.core.anchor))


class Screened(NamedTuple):
    """A prepared recording, the model's prediction for it, and which of its rows show what the robot did."""

    prepared: Prepared
    prediction: Prediction
    sound: np.ndarray

    def sound_part(self) -> tuple[Prepared, Prediction]:
        prepared, prediction, sound = self
        if sound.all():
            return prepared, prediction
        tau = np.asarray(prepared.smooth_tau)[sound]
        part = prepared._replace(log=prepared.log.select(sound), smooth_tau=tau, rows=prepared.rows[sound])
        return part, mapped(lambda array: array[sound], prediction)


def screened(model: InverseDynamics, log: Log, least_share: float = 0.5) -> Screened:
    """The way in for every recording whose efforts are compared with a model's.

    What the log's other signals settle is repaired. A log with under `least_share` of sound rows is refused.
    """
    baseline = core_of(model).baseline
    prepared = prepared_for(model, repaired(log, baseline.period))
    log = prepared.log
    if log.tau is None:
        raise InputError("the log has no effort (tau) to compare with the model; it can be predicted on")
    prediction = model.predict(log.q, log.qd, log.qdd)
    sound = sound_rows(log, prediction, sample_period(log, baseline.period), least_share)
    return Screened(prepared, prediction, sound)


@torch.inference_mode(False)  # or the model could never give gradients
def load(path: PathArg, *, device: str | torch.device = "cpu") -> InverseDynamics:
    """Read a model file."""
    return InverseDynamics(*model_file.read_model(path)).to(usable_device(device))
