"""The latent derivative prior: the distribution of a last layer's input gradient, and its KL divergence."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from robodyn.bayes.linalg import cholesky, identity, log_determinant, whiten
from robodyn.bayes.posterior import Posterior


@dataclass(frozen=True, kw_only=True)
class DerivativePrior:
    """π(z | s), and how hard it pulls. All quantities are in the network's standardised units."""

    weight: float = 1.0  # of the mean KL, against the log evidence summed over rows
    points: int = 16  # index points per step
    perturbation: float = 0.01  # γ, the variance added to training inputs to make index points
    noise_scaled: bool = True  # whether the covariance is multiplied by each output's noise variance
    mean: Callable[[Tensor], Tensor] | None = None  # points -> (points, outputs, inputs); zero by default
    covariance: Callable[[Tensor], Tensor] | None = None  # points -> (points, outputs, inputs, inputs); I


def derivative_distribution(jacobian: Tensor, belief: Posterior) -> tuple[Tensor, Tensor]:
    """The Gaussian of z = ∂f/∂x at points with the feature Jacobians (..., points, inputs, features).

    Returns its mean (..., points, outputs, inputs), and C = J Λ⁻¹ Jᵀ of shape (..., points, inputs, inputs):
    output o has the covariance σₒ² C.
    """
    stacked = jacobian.double().flatten(-3, -2)
    mean = (stacked @ belief.mean).unflatten(-2, jacobian.shape[-3:-1]).mT
    white = whiten(belief.root, stacked.mT).mT.unflatten(-2, jacobian.shape[-3:-1])
    return mean, white @ white.mT


def forward_kl(prior: DerivativePrior, points: Tensor, jacobian: Tensor, belief: Posterior) -> Tensor:
    """KL(π ‖ p) at each index point and for each output, (..., points, outputs)."""
    mean, shape = derivative_distribution(jacobian, belief)
    root = cholesky(shape)
    noise = belief.noise[..., None, :]
    inputs = shape.shape[-1]
    if prior.mean is not None:
        mean = mean - prior.mean(points)
    prior_root = identity(inputs, shape)
    if prior.covariance is not None:
        prior_root = cholesky(prior.covariance(points).double())
    # π's covariance is `ratio` σ² times its root squared, and p's is σ² C.
    ratio = torch.ones_like(noise) if prior.noise_scaled else 1 / noise
    trace = ratio * whiten(root[..., None, :, :], prior_root).square().sum((-2, -1))
    distance = whiten(root, mean.mT).square().sum(-2) / noise
    volume = log_determinant(root)[..., None] - log_determinant(prior_root) - inputs * ratio.log()
    return (trace + distance + volume - inputs) / 2
