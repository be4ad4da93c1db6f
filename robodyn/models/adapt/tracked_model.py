"""A model and the state of its drift filter, in tensors: what controllers call, and what is compiled."""

import torch
from torch import Tensor, nn

from robodyn.bayes.prediction import Prediction, arrays_of
from robodyn.compiled.kernel import CpuKernel
from robodyn.compiled.modules import Function, compiled_for_one_row, runs_compiled
from robodyn.errors import InputError
from robodyn.models.adapt.drift_filter import DriftFilter, Row
from robodyn.models.inverse import CPU_ROWS
from robodyn.models.model import Model
from robodyn.models.rows import CHUNK_ROWS, Rows
from robodyn.models.scales import Scales


class TrackedModel(nn.Module):
    """A model with the filter's state. Like the model, it maps rows to a prediction, and can be traced."""

    state: Tensor

    def __init__(self, model: Model, drift_filter: DriftFilter) -> None:
        super().__init__()
        self.model = model
        self.filter = drift_filter
        self.register_buffer("state", drift_filter.start())

    @property
    def anchor(self) -> Tensor:
        return self.model.anchor

    @property
    def scales(self) -> Scales:
        return self.model.scales

    def forward(self, rows: Rows) -> Prediction:
        """For just after the last observed row."""
        return self.corrected(self.state, filter_row(rows, self.model(rows), torch.zeros_like(rows.q[:, :1])))

    def corrected(self, state: Tensor, row: Row) -> Prediction:
        """For rows (rows, joints)."""
        chunks = zip(*(values.split(CPU_ROWS) for values in row), strict=True)
        parts = [self.filter(state, Row(*chunk)) for chunk in chunks]
        mean, factor = (torch.cat(pieces) for pieces in zip(*parts, strict=True))
        return Prediction(mean, factor * row.epistemic_std, factor * row.aleatoric_std, self.model.dof)

    def advanced(self, state: Tensor, row: Row, tau: Tensor) -> Tensor:
        """The state after these rows (rows, joints). The compiled filter runs on the host."""
        signals = [values.cpu().float() for values in (*row, tau)]
        try:
            kernel = self._filter_kernel() if runs_compiled(signals) else None
        except InputError:  # without a compiler, torch gives the same
            kernel = None
        if kernel is None:
            for each in zip(*row, tau, strict=True):
                state = _next_state(self.filter, state, *each)[0]
        else:
            flat = state.cpu().float().view(1, 1, 1, -1)
            for chunk in zip(*(values.split(CHUNK_ROWS) for values in signals), strict=True):
                inputs = [flat, *(values[None, None] for values in chunk)]
                flat = kernel[0](kernel[1], (1, 1, len(chunk[0])), inputs)[0][:, :, -1:]
            state = flat.view(state.shape).to(state)
        if not state.isfinite().all():
            raise InputError("a row is too extreme for a finite prediction: leave it out with log.select")
        return state

    def step(self, state: Tensor, signals: Tensor, elapsed: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """A whole tracked row on plain arrays, for q, qd, qdd and tau (4, joints) and seconds (1,).

        Returns the next state, the mean and std predicted without this row, and the length of the signals,
        which is NaN unless that prediction is finite.
        """
        rows = Rows(*signals.split(1))
        row = Row(*(values[0] for values in filter_row(rows, self.model(rows), elapsed[None])))
        state, mean, factor = self.filter.advance(state, row, signals[3])
        std = factor * row.variance.sqrt()
        length = signals.square().sum().sqrt()
        return state, mean, std, torch.where((mean + std).isfinite().all(), length, torch.nan)

    def step_kernel(self) -> tuple[CpuKernel, Tensor]:
        """`step`, compiled, and its table. An InputError says why there is none."""
        shapes = self.state.shape, (4, len(self.state)), (1,)
        return compiled_for_one_row(self, Function(TrackedModel.step, shapes))

    def _filter_kernel(self) -> tuple[CpuKernel, Tensor]:
        joints = self.state.shape[:1]
        shapes = self.state.shape, *[joints] * 6, (1,), joints
        return compiled_for_one_row(self.filter, Function(_next_state, shapes, recurrent=True))


def filter_row(rows: Rows, prediction: Prediction, elapsed: Tensor) -> Row:
    return Row(rows.q, rows.qd, rows.qdd, *arrays_of(prediction), elapsed)


def observed_row(drift_filter: DriftFilter, state: Tensor, tau: Tensor, *signals: Tensor) -> list[Tensor]:
    """For the C export: the corrected mean, the std and its two parts, and the next state."""
    row = Row(*signals)
    state, mean, factor = drift_filter.advance(state, row, tau)
    return [mean, factor * row.variance.sqrt(), factor * row.epistemic_std, factor * row.aleatoric_std, state]


def _next_state(drift_filter: DriftFilter, state: Tensor, *row_and_effort: Tensor) -> tuple[Tensor]:
    return drift_filter.advance(state, Row(*row_and_effort[:-1]), row_and_effort[-1])[:1]
