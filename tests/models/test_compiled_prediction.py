"""The predictors and the compiled prediction against the posteriors' plain formulas, on random robots."""

import copy

import numpy as np
import pytest
import torch
from msgspec import structs
from scipy.spatial.transform import Rotation

import robodyn
from robodyn.compiled import modules
from robodyn.models.compiled_prediction import MOMENTS, compiled_rows, moments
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
COUPLING = (1, 0, 0, -0.5), (0, 1, 0, 0), (0, 0, 1, 0), (2, 0, 0, 1)
SPECS = {
    "tree": ModelSpec(TREE, DEFAULT_TERMS),
    "geared": ModelSpec(
        structs.replace(TREE, coupling=COUPLING, weightless=(1,), swinging=(3,)), DEFAULT_TERMS
    ),
    "no chain": ModelSpec(ONE, DEFAULT_TERMS[1:]),
}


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
    shape = 3, 205, core.topology.joints
    return Rows(*3 * torch.randn(shape, generator=torch.manual_seed(1)))


def test_seven_parameters_per_link_give_the_mean_and_variance_of_all_ten(core, rows):
    terms = core.term_sum
    parts, columns = terms(rows), terms.linear_columns(rows)
    mean, variance = terms.posterior.weights[:, None] @ columns, (terms.posterior.spread @ columns).square()
    for found in (parts.means.linear, terms.means(rows).linear):
        np.testing.assert_allclose(found, mean[:, 0].T, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(parts.variances["weights"], variance.sum(1).T, rtol=1e-3)


def test_the_c_matches_torch(core, rows):
    found = compiled_rows(core, moments, rows[:3])
    np.testing.assert_allclose(found, moments(core, *rows[:3]), rtol=1e-3, atol=1e-4)


def test_the_sources_of_error_add_up_to_the_variance(core, rows):
    sources, prediction = core.error_sources(rows), core(rows)
    variance = sources.shared.square().sum(-1) + sources.own.square().sum(-1)
    torch.testing.assert_close(variance.sqrt(), prediction.epistemic_std, rtol=1e-3, atol=0)
    torch.testing.assert_close(sources.noise, prediction.aleatoric_std)


def test_an_update_is_followed_without_a_new_trace(model, arm, monkeypatch):
    updated, state = copy.deepcopy(model), np.ones((3, 2))
    before, signals = updated.predict_mean(*state), arm(seed=5)
    updated.update(robodyn.Log(**signals | {"tau": signals["tau"] + 3}, joint_names=model.joints.names))
    monkeypatch.setattr(modules, "trace", None)
    after = updated.predict_mean(*state)
    assert np.abs(after - before).max() > 0.3
    np.testing.assert_allclose(after, updated.double().predict_mean(*state), atol=1e-3)


def test_predict_keeps_its_derivatives_under_every_kind_of_differentiation(model):
    state, direction = torch.tensor([[0.3, -0.2], [0.5, 0.4], [1.0, -1.0]]), torch.ones(3, 2)

    def mean(x):
        return model.predict_mean(*x)

    assert compiled_rows(model.core, moments, state.unbind())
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


def test_one_numpy_row_takes_the_short_way_to_the_same_results(model, monkeypatch):
    rows, control = np.random.default_rng(0).normal(size=(5, 2)), robodyn.control.ComputedTorque(model, 50, 5)
    precise = copy.deepcopy(control).double()
    expected = [getattr(precise.model(*rows[:3]), name) for name in MOMENTS], precise(*rows)
    with pytest.raises(robodyn.InputError, match=r"qd\[1\] is nan"):
        model(rows[0], rows[1] * [1, np.nan], rows[2])
    for module in ("models.inverse", "control.tracking"):
        monkeypatch.setattr(f"robodyn.{module}.as_tensor", None)
    np.testing.assert_allclose([getattr(model(*rows[:3]), name) for name in MOMENTS], expected[0], rtol=1e-4)
    np.testing.assert_allclose(control(*rows), expected[1], rtol=1e-4)
