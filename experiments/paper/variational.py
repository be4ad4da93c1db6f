"""An LDGBLL whose last layer is variational, so that its objective is a sum over rows.

The LD prior then acts on the variational Gaussian, which unlike the exact posterior can widen to meet it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from priors.perceptron import minimise
from priors.regressor import Regressor
from torch import Tensor, nn

from robodyn.bayes.derivative import DerivativePrior, forward_kl
from robodyn.bayes.features import FeatureNetwork
from robodyn.bayes.linalg import identity, log_determinant, whiten
from robodyn.bayes.posterior import Posterior
from robodyn.bayes.training import index_points


def lower_bound(features: Tensor, y: Tensor, rows: int, belief: Posterior, precision: Tensor) -> Tensor:
    """The ELBO of `rows` rows, from a batch (batch, features) and (batch, 1), under the prior N(0, σ²/α I).

    It is the log evidence if `belief` is the exact posterior, and less for any other.
    """
    size, noise = len(belief.root), belief.noise[0]
    misfit = (y - features @ belief.mean).square().mean() / noise
    leverage = whiten(belief.root, features.T).square().sum(0).mean()
    spread = (
        whiten(belief.root, identity(size, belief.root)).square().sum() + belief.mean.square().sum() / noise
    )
    divergence = precision * spread - size * (1 + precision.log()) + log_determinant(belief.root)
    return -(rows * (misfit + leverage + (2 * math.pi * noise).log()) + divergence) / 2


@dataclass(kw_only=True, eq=False)
class VariationalLDGBLL(Regressor):
    """The weights' Gaussian, with a full covariance, is learned by gradient together with the features."""

    hidden: Sequence[int] = (50, 50)
    steps: int = 3000
    learning_rate: float = 1e-2
    batch_size: int = 256
    kl_weight: float = 1.0  # with 0, it is a GBLL
    index_points: int = 8

    def _fit(self, x: Tensor, y: Tensor) -> None:
        x, generator, prior = x.float(), torch.default_generator, DerivativePrior(points=self.index_points)
        self.network = FeatureNetwork(x.shape[1], self.hidden, "tanh")
        self.network.randomise(generator)
        size = self.network.size
        shapes = (size, 1), (size, size), (1,), ()
        free = mean, factor, log_noise, log_precision = [
            nn.Parameter(torch.zeros(s).double()) for s in shapes
        ]

        def belief() -> Posterior:
            # The precision grows with the rows, and Adam's steps do not.
            root = len(x) ** 0.5 * (factor.tril(-1) + identity(size, factor)) * factor.diagonal().exp()
            return Posterior(mean, root, log_noise.exp(), math.inf, torch.empty(0))

        def loss() -> Tensor:
            batch, q = torch.randint(len(x), (self.batch_size,)), belief()
            points, features = index_points(x, prior, generator), self.network(x[batch]).double()
            objective = lower_bound(features, y[batch, None], len(x), q, log_precision.exp())
            if self.kl_weight:
                divergence = forward_kl(prior, points, self.network.jacobian(points), q)
                objective = objective - self.kl_weight * divergence.mean()
            return -objective / len(x)

        minimise([*self.network.parameters(), *free], loss, self.steps, self.learning_rate)
        self.belief = belief()

    def _moments(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features, q = self.network(x.float()).double(), self.belief
        return (
            (features @ q.mean)[:, 0],
            q.noise * whiten(q.root, features.T).square().sum(0),
            q.noise.detach(),
        )
