import pytest
import torch
from torch.distributions import MultivariateNormal, kl_divergence

from robodyn.bayes.derivative import DerivativePrior, derivative_distribution, forward_kl
from robodyn.bayes.features import ACTIVATIONS, FeatureNetwork
from robodyn.bayes.posterior import Statistics, posterior
from robodyn.bayes.training import index_points


def network_and_points(activation="tanh", batch_shape=()):
    generator = torch.Generator().manual_seed(0)
    network = FeatureNetwork(3, (7, 6, 5), activation, batch_shape)
    network.randomise(generator)
    return network.double().requires_grad_(False), torch.randn(
        *batch_shape, 20, 3, generator=generator
    ).double()


def belief_of(network, x):
    return posterior(Statistics.of(network(x), x[..., :2].sin()), torch.full(network.batch_shape, 0.5))


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("batch_shape", [(), (2, 4)])
def test_the_jacobian_matches_autograd(activation, batch_shape):
    network, x = network_and_points(activation, batch_shape)
    # Rows are independent, so the derivative of their sum holds each row's own.
    expected = torch.autograd.functional.jacobian(lambda x: network(x).flatten(0, -2).sum(0), x)
    torch.testing.assert_close(network.jacobian(x), expected.movedim(0, -1))


def test_the_derivative_distribution_matches_finite_differences_of_the_process():
    network, x = network_and_points()
    belief = belief_of(network, x)
    step = 1e-5 * torch.eye(3).double()
    slopes = (network(x[0] + step) - network(x[0] - step)) / (2 * step.diagonal()[:, None])
    covariance = torch.linalg.inv(0.5 * torch.eye(network.size) + network(x).T @ network(x))
    mean, shape = derivative_distribution(network.jacobian(x[:1]), belief)
    torch.testing.assert_close(mean[0], (slopes @ belief.mean).T)
    torch.testing.assert_close(shape[0], slopes @ covariance @ slopes.T)


@pytest.mark.parametrize("noise_scaled", [False, True])
@pytest.mark.parametrize("custom", [False, True])
def test_the_kl_is_the_forward_one_of_torch_distributions(noise_scaled, custom):
    network, x = network_and_points()
    belief = belief_of(network, x)
    prior_mean, prior_covariance = torch.zeros(20, 2, 3).double(), torch.eye(3).double().expand(20, 2, 3, 3)
    functions = {}
    if custom:
        prior_mean = torch.stack([x, x.cos()], 1)
        prior_covariance = prior_covariance + prior_mean[..., None] * prior_mean[..., None, :]
        functions = {"mean": lambda _: prior_mean, "covariance": lambda _: prior_covariance}
    mean, shape = derivative_distribution(network.jacobian(x), belief)
    noise = belief.noise[:, None, None]
    prior = MultivariateNormal(prior_mean, prior_covariance * (noise if noise_scaled else 1))
    expected = kl_divergence(prior, MultivariateNormal(mean, noise * shape[:, None]))
    found = forward_kl(
        DerivativePrior(noise_scaled=noise_scaled, **functions), x, network.jacobian(x), belief
    )
    torch.testing.assert_close(found, expected)


def test_a_batch_of_networks_equals_each_alone():
    network, x = network_and_points(batch_shape=(2,))
    together = forward_kl(DerivativePrior(), x, network.jacobian(x), belief_of(network, x))
    alone = FeatureNetwork(3, (7, 6, 5), "tanh").double()
    alone.load_state_dict({name: value[1] for name, value in network.state_dict().items()})
    expected = forward_kl(DerivativePrior(), x[1], alone.jacobian(x[1]), belief_of(alone, x[1]))
    torch.testing.assert_close(together[1], expected)


def test_index_points_have_the_perturbation_as_their_variance():
    prior = DerivativePrior(points=20_000, perturbation=0.04)
    points = index_points(torch.full((5, 1), 3.0), prior, torch.Generator().manual_seed(0))
    assert (points.mean().item(), points.var().item()) == pytest.approx((3, 0.04), rel=0.03)
