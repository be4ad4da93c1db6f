"""Exact updates of the last layers, with optional forgetting."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from robodyn.errors import FitError, InputError
from robodyn.logs.prepare import Prepared
from robodyn.models.model import Model
from robodyn.models.payload import held_out_blocks, needed_widening, with_payload
from robodyn.models.rows import Rows
from robodyn.models.screening import refuse_unusable
from robodyn.models.spikes import spike_rows

# Hours of standing still teach nothing new, and must neither outweigh the motion nor make it be forgotten.
REST = 0.03  # of the typical speed
REST_WORTH = 0.01  # the share of a row that a resting one counts as


@torch.inference_mode(False)
@torch.no_grad()
def updated(model: Model, prepared: Prepared, half_life: float | None, payload: bool) -> Model:
    """A copy that has seen these rows too. A row's weight halves with every `half_life` later rows."""
    if half_life is not None and not (isinstance(half_life, int | float | np.number) and half_life >= 1):
        raise InputError(f"half_life counts rows, so it must be a number of at least 1, not {half_life!r}")
    refuse_unusable(prepared)
    rows = Rows.of(prepared.log, model.anchor, prepared.smooth_tau)
    before = model.term_sum.posterior.rows
    resting = (rows.qd.abs() < REST * model.scales.speed).all(1).cpu()
    predicted = rows.in_chunks(model.term_sum.linear_effort)
    worth = torch.where(resting, REST_WORTH, 1.0).double() * ~spike_rows(rows, predicted).cpu()
    decay = 0.5 ** (1 / half_life) if half_life else 1.0
    weights = worth * decay ** (worth.sum() - worth.cumsum(0))
    kept = decay ** worth.sum().item()

    def given(new: Tensor, added_rows: float) -> Model:
        copy = deepcopy(model)
        count = kept * before + added_rows
        terms = copy.term_sum
        posterior = terms.posterior
        moments = kept * (with_payload(copy, new) if payload else posterior.moments) + new
        moments += (count / before - kept) * terms.anchor_moments()  # they keep their share of the weight
        if not moments.isfinite().all():
            raise FitError("the update broke down numerically: look for extreme values in the log")
        most = model.spec.most_counted_rows
        posterior.row_weight *= max(before, most) / max(count, most)
        terms.condition(moments, count)
        return copy

    def moments_of(index: Tensor | slice) -> Tensor:
        return model.term_sum.moments_of(rows.take(index), weights[index].to(rows.q.device))

    new = moments_of(slice(None))
    total = weights.sum().item()
    result = given(new, total)
    if payload:
        measured = Rows.of(prepared.log, model.anchor)
        folds = [
            (given(new - moments_of(block), total - weights[block].sum().item()), measured.take(block))
            for block in held_out_blocks(~resting)
        ]
        result.calibration.widen(needed_widening(folds, model.topology.joints))
    return result


@torch.inference_mode(False)
@torch.no_grad()
def written_over(old: Model, new: Model) -> Model:
    """A copy of `new` that lives in the tensors of `old`."""
    pairs = zip([*old.parameters(), *old.buffers()], [*new.parameters(), *new.buffers()], strict=True)
    return deepcopy(new, {id(source): target.copy_(source) for target, source in pairs})
