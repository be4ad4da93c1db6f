import copy

import numpy as np
import pytest
import torch
from scipy.signal import lfilter

from robodyn.bayes.posterior import Statistics
from robodyn.models.block_training import effective_rows
from robodyn.models.holdout import held_out_regions
from robodyn.models.scales import Rows


def as_rows(signals):
    return Rows(*(torch.tensor(signals[name]).float() for name in Rows._fields))


def test_the_stored_moments_are_enough_to_take_in_new_rows(model, arm):
    """A payload moves the physics, and the residuals' targets with it, on the old rows too."""
    old, new = as_rows(arm()), as_rows(arm(seed=5))
    new = new._replace(tau=1.3 * new.tau)
    blocks, both = copy.deepcopy(model._blocks), Rows(*map(torch.cat, zip(old, new, strict=True)))
    blocks.absorb(new)
    parts = blocks(*both.state)
    assert (parts.physics - model._blocks(*both.state).physics).abs().mean() > 0.5
    targets = (both.tau - parts.physics) / parts.noise.sqrt()
    for number, residual in enumerate(blocks.residuals):
        features = residual.layer.network(residual.inputs(blocks.scales, *both.state).mT)
        direct = residual.layer.posterior(Statistics.of(features, residual.targets(targets)))
        expected = (features.double() @ direct.mean).movedim(-2, 0).flatten(1) * parts.noise.sqrt()
        np.testing.assert_allclose(parts.residual[..., number], expected, atol=1e-3)
    np.testing.assert_allclose(parts.strangeness.mean(0), 1, rtol=1e-3)


def test_effective_rows_follow_the_correlation_time_of_an_ar1_process():
    white = np.random.default_rng(0).normal(size=(200_000, 8))
    for correlation in (0.0, 0.9):
        found = effective_rows(torch.tensor(lfilter([1], [1, -correlation], white, axis=0)))
        independent = len(white) * (1 - correlation) / (1 + correlation)
        assert found.median().item() == pytest.approx(independent / 2, rel=0.35)


def test_held_out_regions_are_outer_parts_and_whole_blocks_of_time(model, arm):
    rows, scales = as_rows(arm()), model._blocks.scales
    one_end, other_end, fastest, hardest = (
        region.held_out for region in held_out_regions(rows, scales, (False, False)).values()
    )
    speed = (rows.qd / scales.speed).norm(dim=1)
    assert speed[~fastest].max() <= speed.quantile(0.75)
    assert (rows.q[one_end].mean(0) - rows.q[other_end].mean(0)).norm() > 1
    for mask in (one_end, other_end, fastest, hardest):
        assert 0.25 < mask.float().mean() < 0.38
        assert mask.diff().sum() < 0.1 * rows.size  # rows picked at random would change over at 45%
