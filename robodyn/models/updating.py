"""Exact updates of the last layers, with optional forgetting."""

from copy import deepcopy

import numpy as np
import torch

from robodyn.errors import FitError, InputError
from robodyn.logs.prepare import Prepared
from robodyn.models.blocks import Blocks
from robodyn.models.payload import with_payload
from robodyn.models.scales import Rows
from robodyn.models.screening import refuse_unusable
from robodyn.models.survey import SAMPLE_ROWS

# Hours of standing still teach nothing new, and must neither outweigh the motion nor make it be forgotten.
REST, REST_WORTH = 0.03, 0.01  # a speed relative to the typical one, and the share of a row that it counts as


@torch.inference_mode(False)
@torch.no_grad()
def updated(blocks: Blocks, prepared: Prepared, half_life: float | None, payload: bool) -> Blocks:
    """New blocks that have seen these rows too. A row's weight halves with every `half_life` later rows."""
    if half_life is not None and not (isinstance(half_life, int | float | np.number) and half_life >= 1):
        raise InputError(f"half_life counts rows, so it must be a number of at least 1, not {half_life!r}")
    refuse_unusable(prepared)
    log, like, blocks = prepared.log, blocks.physics.noise, deepcopy(blocks)
    rows = Rows(*(like.new_tensor(np.array(s)) for s in (log.q, log.qd, log.qdd, prepared.smooth_tau)))
    resting = (rows.qd.abs() < REST * blocks.scales.speed).all(1).cpu()
    worth = torch.where(resting, REST_WORTH, 1.0).double()
    decay = 0.5 ** (1 / half_life) if half_life else 1.0
    weights, kept = worth * decay ** (worth.sum() - worth.cumsum(0)), decay ** worth.sum().item()
    count = kept * blocks.rows + weights.sum().item()
    new = blocks.moments_of(rows, weights.to(like.device)).cpu()
    moments = kept * (with_payload(blocks, new) if payload else blocks.moments) + new
    moments += (count / blocks.rows - kept) * blocks.anchor_moments()  # they keep their share of the weight
    if not moments.isfinite().all():
        raise FitError("the update broke down numerically: look for extreme values in the log")
    # As in a fit, rows beyond the size of its sample do not narrow the posterior: no model is that exact.
    blocks.physics.row_weight *= max(blocks.rows, SAMPLE_ROWS) / max(count, SAMPLE_ROWS)
    blocks.condition(moments, count)
    return blocks
