"""A model's prediction, and whatever is computed from it row by row, as compiled code."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from robodyn.compiled.kernel import CpuKernel
from robodyn.compiled.modules import Function, compiled_if_possible
from robodyn.models.model import Model
from robodyn.models.rows import LARGEST_SIGNAL, Rows

MOMENTS = ("mean", "std", "epistemic_std", "aleatoric_std")
MOST_COMPILED_JOINTS = 12  # compiling for more takes too long to do unasked


def moments(model: Model, q: Tensor, qd: Tensor, qdd: Tensor) -> list[Tensor]:
    """The MOMENTS, each (rows, joints)."""
    prediction = model(Rows(q, qd, qdd))
    return [getattr(prediction, name) for name in MOMENTS]


def moments_and_ratio(model: Model, q: Tensor, qd: Tensor, qdd: Tensor) -> list[Tensor]:
    """The MOMENTS, and the variance ratio (rows,) that novelty is made of. Traced, that is free."""
    return [*moments(model, q, qd, qdd), model.variance_ratio(Rows(q, qd, qdd))]


def row_function(call: Callable[..., Sequence[Tensor]], joints: int, signals: int = 3) -> Function:
    return Function(call, ((1, joints),) * signals)


def compiled_rows(
    module: nn.Module, call: Callable[..., Sequence[Tensor]], signals: Sequence[Tensor]
) -> list[Tensor] | None:
    """`call(module, *signals)`, with all tensors (..., joints). None where torch has to compute it."""
    shape = signals[0].shape
    if torch.compiler.is_compiling() or not signals[0].is_cpu or shape[-1] > MOST_COMPILED_JOINTS:
        return None
    function = row_function(call, shape[-1], len(signals))
    if not (found := compiled_if_possible(module, function, signals, warn=False)):
        return None
    kernel, table = found
    rows = [signal.reshape(1, -1, 1, shape[-1]) for signal in signals]
    return [result.view(shape) for result in kernel(table, (1, rows[0].shape[1], 1), rows)]


def compiled_row(
    module: nn.Module, call: Callable[..., Sequence[Tensor]], like: Tensor, given: Sequence[Any]
) -> np.ndarray | None:
    """The short way for a control loop: all results side by side, for sound NumPy rows shaped as `like`.

    For anything else it is None, and the long way computes it or says what is wrong.
    """
    shape = like.shape
    if not all(type(row) is np.ndarray and row.shape == shape and row.dtype.kind == "f" for row in given):
        return None
    rows = np.array(given, np.float64)
    if not (like.is_cpu and shape[0] <= MOST_COMPILED_JOINTS and np.abs(rows).max() < LARGEST_SIGNAL):
        return None
    function = row_function(call, shape[0], len(given))
    found = compiled_if_possible(module, function, [like], warn=False, lanes=1)
    return found[0].row(found[1], rows)[0] if found and isinstance(found[0], CpuKernel) else None
