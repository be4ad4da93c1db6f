"""The heads and the compiled kernel against the posteriors' plain formulas, on random robots."""

import copy

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from robodyn.compiled.compiler import LANES
from robodyn.models.blocks import Blocks
from robodyn.models.calibration import Calibration
from robodyn.models.kernel import runner
from robodyn.models.kernel.source import kernel_weights
from robodyn.models.kernel.stages import MOMENTS
from robodyn.models.scales import Rows
from robodyn.models.structure import Structure

TREE = Structure(
    prismatic=(False, True, False, False),
    actuated=(True, True, False, True),
    free=(True, False, False, False),
    parents=(2, 2, -1, 1),
    rigid=True,
)
NO_CHAIN = Structure(prismatic=(False,), actuated=(True,), free=(False,), parents=(-1,), rigid=False)


@pytest.fixture(scope="module", params=[TREE, NO_CHAIN], ids=["tree", "no chain"])
def blocks(request):
    generator, blocks, joints = torch.Generator().manual_seed(0), Blocks(request.param), request.param.joints
    rows = Rows(*torch.randn(4, 300, joints, generator=generator))
    blocks.scales.measure(rows, request.param.actuated, request.param.free)
    if (chain := blocks.physics.chain) is not None:
        chain.rotation.copy_(torch.tensor(Rotation.random(joints, 0).as_matrix()))
        for values in (chain.translation, blocks.physics.gain, blocks.physics.inertial_scale):
            values.uniform_(0.1, 0.6, generator=generator)
    for residual in blocks.residuals:
        residual.layer.network.randomise(generator)
    blocks.requires_grad_(False).absorb(rows)
    return blocks


@pytest.fixture
def state(blocks):
    return 3 * torch.randn(
        3, 2 * runner.THREAD_ROWS + 5, blocks.structure.joints, generator=torch.manual_seed(1)
    )


def test_seven_parameters_per_link_give_the_mean_and_variance_of_all_ten(blocks, state):
    physics, parts = blocks.physics, blocks(*state)
    columns = physics.columns(blocks.scales, *state)
    mean, variance = (
        (physics.weights[:, None] @ columns)[:, 0].T,
        (physics.spread @ columns).square().sum(1).T,
    )
    for found in (parts.physics, blocks.means(*state)[0]):
        np.testing.assert_allclose(found, mean, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(parts.physics_variance, variance, rtol=1e-3)


def test_the_kernel_matches_torch_with_any_number_of_threads(blocks, state, monkeypatch):
    calibration = Calibration(blocks.structure.joints)
    prediction, weights = calibration(blocks(*state)), kernel_weights(blocks, calibration, LANES)
    alone = runner.predict_rows(blocks.structure, weights, *state)
    np.testing.assert_allclose(alone, [getattr(prediction, name) for name in MOMENTS], rtol=1e-3, atol=1e-4)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    np.testing.assert_array_equal(runner.predict_rows(blocks.structure, weights, *state), alone)


def test_predict_keeps_its_derivatives_under_every_kind_of_differentiation(model):
    state, direction = torch.tensor([[0.3, -0.2], [0.5, 0.4], [1.0, -1.0]]), torch.ones(3, 2)

    def mean(x):
        return model.predict_mean(*x)

    assert runner.can_predict(model._blocks.structure, state.unbind())
    slope = (mean(state + 1e-2 * direction) - mean(state - 1e-2 * direction)) / 2e-2
    with torch.autograd.forward_ad.dual_level():
        dual = mean(torch.autograd.forward_ad.make_dual(state, direction))
        forward = torch.autograd.forward_ad.unpack_dual(dual).tangent
    backward = torch.autograd.functional.jacobian(mean, state).sum((1, 2))
    for found in (forward, backward, torch.func.jvp(mean, (state,), (direction,))[1]):
        np.testing.assert_allclose(found, slope, rtol=0.03, atol=0.02)
    np.testing.assert_allclose(torch.vmap(mean)(state[None])[0], mean(state), atol=1e-4)


def test_the_kernel_follows_a_loaded_state(model):
    changed, state = copy.deepcopy(model), np.ones((3, 2))
    before = changed.predict_mean(*state)
    changed.load_state_dict(
        model.state_dict() | {"_blocks.physics.weights": 2 * model._blocks.physics.weights}
    )
    assert np.abs(changed.predict_mean(*state) - before).max() > 1
    np.testing.assert_allclose(changed.predict_mean(*state), changed.double().predict_mean(*state), atol=1e-3)
