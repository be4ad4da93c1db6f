import importlib
import sys

import gpytorch
import numpy as np
import pytest
import torch
from botorch import acquisition
from botorch.acquisition.multi_objective import ExpectedHypervolumeImprovement
from botorch.acquisition.objective import ScalarizedPosteriorTransform
from botorch.generation import MaxPosteriorSampling
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from botorch.utils.multi_objective.box_decompositions import FastNondominatedPartitioning

from robodyn import GBLL, LDTBLL, InputError
from robodyn.adapters.botorch import LastLayerModel
from robodyn.bayes.regressors import fitted_state

RNG = np.random.default_rng(0)
X = torch.tensor(RNG.uniform(0, [1, 10], (40, 2)))
BOUNDS, PEAK = torch.tensor([[0, 0], [1, 10.0]]).double(), torch.tensor([0.3, 6.0]).double()
Y = torch.stack([-((X - PEAK) / BOUNDS[1]).square().sum(1), 50 * X[:, 0] + 7], 1)
Y += torch.tensor(RNG.normal(0, [0.01, 2], (40, 2)))
QUERY = torch.tensor(RNG.uniform(0, [2, 20], (3, 4, 2)))
SMALL = {"hidden": (12,), "steps": 60, "learning_rate": 0.02, "validation_share": 0}


@pytest.fixture(scope="module")
def single():
    return GBLL(**SMALL).fit(X, Y[:, 0])


@pytest.fixture(scope="module")
def double():
    return LDTBLL(**SMALL).fit(X, Y)


def test_the_marginals_are_the_regressors(double):
    model, p = LastLayerModel(double), double.predict(QUERY[0])
    torch.testing.assert_close(model.posterior(QUERY).mean[0], p.mean, rtol=1e-3, atol=1e-4)
    for noise, std in ((False, p.epistemic_std), (True, p.std), (p.aleatoric_std**2, p.std)):
        variance = model.posterior(QUERY, observation_noise=noise).variance
        torch.testing.assert_close(variance[0], std**2, rtol=1e-3, atol=0)
    torch.testing.assert_close(model.posterior(QUERY, [1]).variance, model.posterior(QUERY).variance[..., 1:])
    assert model.posterior(QUERY.float()).rsample().dtype == torch.float32


@pytest.mark.filterwarnings("ignore:Data")
def test_posterior_and_conditioning_match_a_gp_on_the_same_features(single):
    model, fitted = LastLayerModel(single), fitted_state(single)
    noise = (fitted.belief.noise * fitted.y_scale**2).item()

    def features(x):
        return model.network((x - fitted.x_mean) / fitted.x_scale)

    def check(ours, x, y):
        kernel = gpytorch.kernels.LinearKernel().double()
        kernel.variance = noise / fitted.layer.log_precision.double().exp()
        likelihood = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=gpytorch.constraints.Positive())
        likelihood.double().noise = torch.tensor(noise, dtype=torch.float64)
        parts = {"likelihood": likelihood, "covar_module": kernel, "mean_module": gpytorch.means.ZeroMean()}
        gp = SingleTaskGP(features(x), y - fitted.y_mean, outcome_transform=None, **parts)
        expected, found = gp.posterior(features(QUERY)).distribution, ours.posterior(QUERY).distribution
        torch.testing.assert_close(found.mean, expected.mean + fitted.y_mean, rtol=1e-3, atol=1e-4)
        torch.testing.assert_close(found.covariance_matrix, expected.covariance_matrix, rtol=1e-2, atol=1e-7)

    new_x, new_y = QUERY[0] + 0.1, torch.ones(4, 1).double()
    check(model.condition_on_observations(new_x, new_y), torch.cat([X, new_x]), torch.cat([Y[:, :1], new_y]))
    check(model, X, Y[:, :1])


def test_an_acquisitions_gradient_matches_finite_differences(single):
    function = acquisition.LogExpectedImprovement(LastLayerModel(single), best_f=Y[:, 0].max())
    assert torch.autograd.gradcheck(function, QUERY[:, :1].clone().requires_grad_(), rtol=1e-3)


@pytest.mark.parametrize(
    "make",
    [
        lambda model: acquisition.UpperConfidenceBound(model, beta=0.1),
        lambda model: acquisition.qLogNoisyExpectedImprovement(
            model, X, prune_baseline=False, cache_root=False
        ),
        lambda model: acquisition.qKnowledgeGradient(model, num_fantasies=4),
    ],
    ids=["UCB", "noisy EI on more points than features", "knowledge gradient"],
)
def test_botorch_finds_the_peak(single, make):
    torch.manual_seed(0)
    function = make(LastLayerModel(single))
    point, value = optimize_acqf(function, BOUNDS, 1, num_restarts=4, raw_samples=64, options={"maxiter": 30})
    if isinstance(function, acquisition.qKnowledgeGradient):  # its value is the best mean after one more look
        assert abs(value) < 0.05
    else:
        assert ((point - PEAK) / BOUNDS[1]).norm() < 0.15


def test_several_outputs_are_scalarised_and_traded_off(double):
    torch.manual_seed(0)
    model, weights = LastLayerModel(double), torch.tensor([1.0, -0.5]).double()
    both = model.posterior(QUERY)
    summed = model.posterior(QUERY, posterior_transform=ScalarizedPosteriorTransform(weights))
    torch.testing.assert_close(summed.variance[..., 0], both.variance @ weights**2)
    second = ScalarizedPosteriorTransform(torch.tensor([0.0, 1.0]).double())
    assert MaxPosteriorSampling(model, posterior_transform=second)(X)[0, 0] > 0.9
    corner = torch.tensor([-1, 0]).double()
    volume = ExpectedHypervolumeImprovement(model, [-1, 0], FastNondominatedPartitioning(corner, Y[:5]))
    better, worse = volume(torch.tensor([[[0.95, 6.0]], [[0.0, 0.0]]]).double())
    assert better > worse


def test_misuse_is_named(single, monkeypatch):
    with pytest.raises(InputError, match="not fitted"):
        LastLayerModel(GBLL())
    with pytest.raises(InputError, match="expected a fitted"):
        LastLayerModel("arm.h5")
    with pytest.raises(InputError, match="points, 2"):
        LastLayerModel(single).posterior(torch.zeros(3, 5))
    with pytest.raises(InputError, match="Y must"):
        LastLayerModel(single).condition_on_observations(X, Y)
    monkeypatch.setitem(sys.modules, "botorch.posteriors", None)
    monkeypatch.delitem(sys.modules, "robodyn.adapters.botorch")
    with pytest.raises(ImportError, match=r"robodyn\[botorch\]"):
        importlib.import_module("robodyn.adapters.botorch")
