import gpytorch
import numpy as np
import pytest
import torch
from scipy import stats

from robodyn.bayes.features import FeatureNetwork
from robodyn.bayes.last_layer import STREAM_ROWS, BayesianLastLayer
from robodyn.bayes.linalg import cholesky
from robodyn.bayes.posterior import InverseGamma, Statistics, posterior
from robodyn.errors import FitError


def problem(seed, rows=30, noise_prior=None):
    generator = torch.Generator().manual_seed(seed)
    network = FeatureNetwork(3, (8, 6), "tanh")
    network.randomise(generator)
    layer = BayesianLastLayer(network, 2, noise_prior).double().requires_grad_(False)
    layer.log_precision.fill_(seed - 1.0)
    x, y = torch.randn(rows + 5, 5, generator=generator).double().split([3, 2], 1)
    return layer, x[:rows], y[:rows], x[rows:]


class LinearGP(gpytorch.models.ExactGP):
    def __init__(self, features, y, noise, precision):
        super().__init__(features, y, gpytorch.likelihoods.GaussianLikelihood())
        self.kernel = gpytorch.kernels.LinearKernel()
        self.double()
        self.kernel.variance, self.likelihood.noise = noise / precision, noise

    def forward(self, features):
        return gpytorch.distributions.MultivariateNormal(0 * features[:, 0], self.kernel(features))


@pytest.mark.parametrize("seed", range(3))
@torch.no_grad()
def test_posterior_and_evidence_match_a_gp_with_the_same_kernel(seed):
    layer, x, y, query = problem(seed)
    belief = layer.condition(layer.statistics(x, y))
    mean, leverage = layer(query)
    for output, noise in enumerate(belief.noise):
        gp = LinearGP(layer.network(x), y[:, output], noise, layer.log_precision.exp())
        evidence = gp.likelihood(gp(layer.network(x))).log_prob(y[:, output])
        expected = gp.eval()(layer.network(query))
        torch.testing.assert_close(belief.log_evidence[output], evidence)
        torch.testing.assert_close(mean[:, output], expected.mean)
        torch.testing.assert_close(leverage[:, 0] * noise, expected.variance)


def test_the_noise_maximises_the_dense_evidence():
    layer, x, y, _ = problem(0)
    features, noise = layer.network(x).numpy(), layer.posterior(layer.statistics(x, y)).noise[0].item()
    kernel = np.eye(30) + features @ features.T / layer.log_precision.exp().item()
    evidence = [stats.multivariate_normal(cov=f * noise * kernel).logpdf(y[:, 0]) for f in (0.99, 1, 1.01)]
    assert np.argmax(evidence) == 1


@pytest.mark.parametrize("seed", range(3))
def test_student_t_evidence_and_prediction_match_a_dense_multivariate_t(seed):
    layer, x, y, query = problem(seed, noise_prior=InverseGamma(2.0, 0.7))
    belief = layer.condition(layer.statistics(x, y))
    features = layer.network(torch.cat([x, query[:1]])).numpy()
    shape = 0.7 / 2.0 * (np.eye(31) + features @ features.T / layer.log_precision.exp().item())
    evidence = stats.multivariate_t(shape=shape[:30, :30], df=4).logpdf(y[:, 0])
    with_one_more = stats.multivariate_t(shape=shape, df=4).logpdf(np.r_[y[:, 0], 0.8])
    mean, leverage = layer(query[:1])
    scale = (belief.noise[0] * (1 + leverage) * (1 - 2 / belief.dof)).sqrt().item()
    assert belief.log_evidence[0].item() == pytest.approx(evidence)
    assert stats.t(belief.dof, mean[0, 0].item(), scale).logpdf(0.8) == pytest.approx(
        with_one_more - evidence
    )


def test_the_streaming_pass_equals_one_product():
    layer, x, y, _ = problem(0, rows=2 * STREAM_ROWS + 7)
    torch.testing.assert_close(layer.statistics(x, y), Statistics.of(layer.network(x), y))


def test_counting_rows_twice_equals_repeating_them():
    layer, x, y, _ = problem(0)
    torch.testing.assert_close(
        layer.statistics(x, y).counting_as(60.0)[:3], layer.statistics(x.repeat(2, 1), y.repeat(2, 1))[:3]
    )


def test_noise_free_data_have_a_finite_evidence():
    features = torch.eye(3).repeat(5, 1)
    belief = posterior(Statistics.of(features, torch.zeros(15, 1)), torch.tensor(1.0))
    assert belief.log_evidence.isfinite().all()


def test_cholesky_mends_rounding_and_refuses_the_rest():
    singular = torch.ones(3, 3, dtype=torch.float64)
    root = cholesky(singular)
    torch.testing.assert_close(root @ root.T, singular)
    for hopeless in (-torch.eye(2), torch.full((2, 2), torch.nan), torch.eye(2) * torch.inf):
        with pytest.raises(FitError, match="not positive definite"):
            cholesky(hopeless.double())
