"""Conjugate linear regression with several outputs, in float64.

Output o is y = φᵀβₒ + ε with ε ~ N(0, σₒ²) and βₒ ~ N(0, σₒ²/α I), so all outputs share one
precision matrix Λ = αI + ΦᵀΦ. Leading dimensions are independent regressions.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from robodyn.bayes.linalg import cholesky, identity, log_determinant, whiten

NOISE_FLOOR = 1e-8  # variance, for targets of unit scale: noise-free data must not give an infinite evidence


class Statistics(NamedTuple):
    """All that the posterior needs to know of the data."""

    gram: Tensor  # ΦᵀΦ, (..., features, features)
    cross: Tensor  # ΦᵀY, (..., features, outputs)
    squares: Tensor  # Σy², (..., outputs)
    rows: float

    @classmethod
    def of(cls, features: Tensor, targets: Tensor) -> "Statistics":
        features, targets = features.double(), targets.double()
        return cls(features.mT @ features, features.mT @ targets, targets.square().sum(-2), targets.shape[-2])

    def plus(self, other: "Statistics") -> "Statistics":
        return Statistics(
            self.gram + other.gram,
            self.cross + other.cross,
            self.squares + other.squares,
            self.rows + other.rows,
        )

    def counting_as(self, rows: float) -> "Statistics":
        """The same data, weighing as much as `rows` independent rows."""
        weight = rows / self.rows
        return Statistics(weight * self.gram, weight * self.cross, weight * self.squares, rows)


class InverseGamma(NamedTuple):
    """A prior on the noise variance, which makes predictions Student-t."""

    shape: float
    scale: float


class Posterior(NamedTuple):
    mean: Tensor  # (..., features, outputs)
    root: Tensor  # lower Cholesky factor of Λ
    noise: Tensor  # σ², (..., outputs): its most likely value, or its posterior mean under a prior
    dof: float  # of the predictive distribution; infinite for a Gaussian
    log_evidence: Tensor  # (..., outputs)


def posterior(data: Statistics, precision: Tensor, noise_prior: InverseGamma | None = None) -> Posterior:
    """Condition on the data, for the prior precision α of shape (...)."""
    size = data.gram.shape[-1]
    precision = precision.double()
    root = cholesky(data.gram + precision[..., None, None] * identity(size, data.gram))
    explained = whiten(root, data.cross)
    mean = torch.linalg.solve_triangular(root.mT, explained, upper=True)
    misfit = (data.squares - explained.square().sum(-2)).clamp_min(0) + NOISE_FLOOR * data.rows
    volume = log_determinant(root) - size * precision.log() + data.rows * math.log(2 * math.pi)
    shared = -volume[..., None] / 2
    if noise_prior is None:
        noise = misfit / data.rows
        return Posterior(mean, root, noise, math.inf, shared - data.rows * (noise.log() + 1) / 2)
    shape = noise_prior.shape + data.rows / 2
    scale = noise_prior.scale + misfit / 2
    normaliser = math.lgamma(shape) - math.lgamma(noise_prior.shape)
    normaliser += noise_prior.shape * math.log(noise_prior.scale)
    return Posterior(mean, root, scale / (shape - 1), 2 * shape, shared + normaliser - shape * scale.log())
