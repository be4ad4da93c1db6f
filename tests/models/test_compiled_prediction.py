"""The predictors and the compiled prediction against the posteriors' plain formulas, on random robots."""

import copy

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from robodyn.compiled.compiler import LANES
from robodyn.models.compiled_prediction import runner
from robodyn.models.compiled_prediction.source import packed_weights
from robodyn.models.compiled_prediction.trace import MOMENTS
from robodyn.models.model import Model
from robodyn.models.rows import Rows
from robodyn.models.spec import ModelSpec, Topology
from robodyn.models.terms import DEFAULT_TERMS

TREE = Topology(
    prismatic=(False, True, False, False),
    actuated=(True, True, False, True),
    continuous=(True, False, False, False),
    parents=(2, 2, -1, 1),
)
ONE = Topology(prismatic=(False,), actuated=(True,), continuous=(False,), parents=(-1,))
SPECS = {"tree": ModelSpec(TREE, DEFAULT_TERMS), "no chain": ModelSpec(ONE, DEFAULT_TERMS[1:])}


@pytest.fixture(scope="module", params=SPECS)
def core(request):
    generator, core = torch.Generator().manual_seed(0), Model.blank(SPECS[request.param])
    terms, joints = core.term_sum, core.topology.joints
    rows = Rows(*torch.randn(4, 300, joints, generator=generator))
    core.scales.measure(rows)
    if (rigid := terms.rigid_body) is not None:
        rigid.chain.rotation.copy_(torch.tensor(Rotation.random(joints, 0).as_matrix()))
        for values in (rigid.chain.translation, rigid.gain, rigid.inertial_scale):
            values.uniform_(0.1, 0.6, generator=generator)
    for residual in terms.residuals:
        residual.layer.network.randomise(generator)
    terms.absorb(rows)
    return core


@pytest.fixture
def rows(core):
    shape = 3, 2 * runner.THREAD_ROWS + 5, core.topology.joints
    return Rows(*3 * torch.randn(shape, generator=torch.manual_seed(1)))


def test_seven_parameters_per_link_give_the_mean_and_variance_of_all_ten(core, rows):
    terms = core.term_sum
    parts, columns = terms(rows), terms.linear_columns(rows)
    mean, variance = terms.posterior.weights[:, None] @ columns, (terms.posterior.spread @ columns).square()
    for found in (parts.means.linear, terms.means(rows).linear):
        np.testing.assert_allclose(found, mean[:, 0].T, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(parts.variances["weights"], variance.sum(1).T, rtol=1e-3)


def test_the_c_matches_torch_with_any_number_of_threads(core, rows, monkeypatch):
    prediction, weights = core(rows), packed_weights(core, LANES)
    alone = runner.predict_rows(core.spec, weights, *rows[:3])
    np.testing.assert_allclose(alone, [getattr(prediction, name) for name in MOMENTS], rtol=1e-3, atol=1e-4)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    np.testing.assert_array_equal(runner.predict_rows(core.spec, weights, *rows[:3]), alone)


def test_predict_keeps_its_derivatives_under_every_kind_of_differentiation(model):
    state, direction = torch.tensor([[0.3, -0.2], [0.5, 0.4], [1.0, -1.0]]), torch.ones(3, 2)

    def mean(x):
        return model.predict_mean(*x)

    assert runner.can_predict(model.core.spec, state.unbind())
    slope = (mean(state + 1e-2 * direction) - mean(state - 1e-2 * direction)) / 2e-2
    with torch.autograd.forward_ad.dual_level():
        dual = mean(torch.autograd.forward_ad.make_dual(state, direction))
        forward = torch.autograd.forward_ad.unpack_dual(dual).tangent
    backward = torch.autograd.functional.jacobian(mean, state).sum((1, 2))
    for found in (forward, backward, torch.func.jvp(mean, (state,), (direction,))[1]):
        np.testing.assert_allclose(found, slope, rtol=0.03, atol=0.02)
    np.testing.assert_allclose(torch.vmap(mean)(state[None])[0], mean(state), atol=1e-4)


def test_the_c_follows_a_loaded_state(model):
    changed, state = copy.deepcopy(model), np.ones((3, 2))
    before = changed.predict_mean(*state)
    changed.load_state_dict(
        model.state_dict() | {"core.term_sum.posterior.weights": 2 * model.core.term_sum.posterior.weights}
    )
    assert np.abs(changed.predict_mean(*state) - before).max() > 1
    np.testing.assert_allclose(changed.predict_mean(*state), changed.double().predict_mean(*state), atol=1e-3)
