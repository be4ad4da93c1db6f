import numpy as np
import pytest
import torch
from paper.networks import MAP, MFVI, SWAG, Dropout, Ensemble
from paper.variational import lower_bound
from priors.description import describe
from priors.functional import FunctionalBNN
from priors.gp import GaussianProcess
from priors.kernel_network import NetworkKernel, NeuralKernelNetwork
from priors.kernel_search import KernelSearch
from priors.perceptron import MeanField, Perceptron
from priors.primitives import linear, periodic, squared_exponential
from priors.sampled import SWING_TIMES, swings
from priors.stein import stein_score

from robodyn.bayes.posterior import Statistics, posterior


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


@pytest.mark.parametrize("covariance", [[[9.0]], [[1.0, 0.6], [0.6, 2.0]]])
def test_the_stein_estimate_approaches_a_gaussians_score(covariance):
    covariance = torch.tensor(covariance)
    gaussian = torch.distributions.MultivariateNormal(5 + torch.arange(len(covariance)).float(), covariance)
    at = gaussian.mean + 0.7 * (gaussian.sample((200,)) - gaussian.mean)
    known = (gaussian.mean - at) @ gaussian.precision_matrix

    few, many = (
        torch.stack([stein_score(gaussian.sample((n,)), at, kept=0.995) for _ in range(10)])
        for n in (30, 400)
    )
    assert (many.mean(0) - known).norm() < 0.2 * known.norm()
    assert (many - known).norm() < 0.7 * (few - known).norm()


def test_on_top_of_a_gaussian_the_stein_estimate_finds_two_modes():
    samples, at = torch.randn(800, 1) + 2 * torch.randn(800, 1).sign(), torch.linspace(-3, 3, 50)[:, None]
    known = 2 * (2 * at).tanh() - at
    assert (stein_score(samples, at, 0.99, gaussian=True) - known).norm() < (-at / 5 - known).norm() / 1.5


def test_a_network_of_kernels_is_a_kernel():
    kernel = NetworkKernel([squared_exponential(0.5), linear(), periodic(0.7)]).double()
    x = torch.randn(30, 1).double()
    matrix = kernel(x).to_dense()
    assert torch.linalg.eigvalsh(matrix).min() > -1e-9
    torch.testing.assert_close(kernel(x, diag=True), matrix.diagonal())
    torch.testing.assert_close(kernel(x[:4], x[4:]).to_dense(), matrix[:4, 4:])


YEARS = np.arange(90)[:, None] / 10
SERIES = np.random.default_rng(0).normal(2 * YEARS + np.sin(2 * np.pi * YEARS), 0.1)[:, 0]


def forecast_error(regressor):
    return np.sqrt(
        np.mean((regressor.fit(YEARS[:60], SERIES[:60]).predict(YEARS[60:]).mean - SERIES[60:]) ** 2)
    )


def test_the_kernel_network_extrapolates_a_season_and_a_trend():
    assert forecast_error(NeuralKernelNetwork(steps=80)) < forecast_error(GaussianProcess(steps=30)) / 1.5


def test_the_search_finds_and_names_a_season_and_a_trend():
    search = KernelSearch(rounds=2, steps=15)
    assert forecast_error(search) < 1
    trend, season, noise = describe(search, [("time", "years")], "ppm")
    assert "function of time" in trend and float(trend.partition("explains ")[2].split("%")[0]) > 90
    assert float(season.partition("period of ")[2].split()[0]) == pytest.approx(1, abs=0.02)
    assert float(noise.split()[2]) == pytest.approx(0.1, rel=0.3)


def test_the_functional_bnn_follows_a_sampled_prior_where_it_has_no_data():
    x = np.linspace(-1, 1, 8)[:, None]

    def bend(curvature):
        def parabolas(x, count, rng):
            return rng.normal([curvature, 0, 0], [0.03, 1, 1], (count, 3)) @ np.vander(x[:, 0], 3).T

        network = FunctionalBNN(prior=parabolas, noise=0.5, hidden=(20,), steps=120, learning_rate=0.03)
        return np.diff(network.fit(x, x[:, 0]).predict(np.array([[-2.0], [0], [2]])).mean, 2).item() / 8

    assert [bend(-0.3), bend(0.3)] == pytest.approx([-0.3, 0.3], abs=0.12)


def test_a_small_swing_has_the_pendulums_period():
    angle = swings(np.array([0.8]), np.array([0.0]), np.array([0.01]))[0]
    assert angle == pytest.approx(0.01 * np.cos((9.81 / 0.8) ** 0.5 * SWING_TIMES), abs=1e-4)


def test_the_mean_field_divergence_is_torchs():
    q, normal = MeanField(Perceptron([2, 3, 1], "tanh"), std=0.3), torch.distributions.Normal
    expected = torch.distributions.kl_divergence(normal(q.mean, 0.3), normal(0, 1)).sum()
    torch.testing.assert_close(q.divergence(), expected)


def test_the_variational_bound_touches_the_evidence_at_the_exact_posterior():
    features, y, precision = (
        torch.randn(30, 4).double(),
        torch.randn(30, 1).double(),
        torch.tensor(2.5).double(),
    )
    exact = posterior(Statistics.of(features, y), precision)
    assert lower_bound(features, y, 30, exact, precision).item() == pytest.approx(exact.log_evidence.item())
    for other in (exact._replace(mean=exact.mean + 0.1), exact._replace(root=1.3 * exact.root)):
        assert lower_bound(features, y, 30, other, precision) < exact.log_evidence - 0.1


@pytest.mark.parametrize("kind", [MAP, Ensemble, Dropout, MFVI, SWAG])
def test_each_comparison_network_learns_a_curve_and_its_noise(kind):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 300, (900, 1))
    y = rng.normal(50 * np.sin(x[:, 0] / 100) + 1000, 5)
    p = kind(hidden=(16,), steps=120, learning_rate=0.05).fit(x[:600], y[:600]).predict(x[600:])
    assert p.log_prob(y[600:]).mean() > -3.25  # the truth scores -3.03, and a constant -4.2
    assert (p.epistemic_std.mean() > 0) == (kind is not MAP)
