"""The paper's comparison networks: MAP, an ensemble, MC dropout, mean-field VI and SWAG.

All hold out the same rows as the last layers do, and scale their noise variance to fit those best.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from priors.perceptron import MeanField, Perceptron, minimise
from priors.regressor import Regressor
from torch import Tensor

from robodyn.bayes.validation import held_out_blocks

SAMPLES = 50
NOISE_SCALES = torch.logspace(-6, 3, 181)
Batch = Callable[[], tuple[Tensor, Tensor]]


@dataclass(kw_only=True, eq=False)
class MAP(Regressor):
    """One network, with weight decay for a prior."""

    hidden: Sequence[int] = (50, 50)
    activation: str = "tanh"
    steps: int = 1500
    learning_rate: float = 1e-2
    weight_decay: float = 0.1
    batch_size: int = 128
    validation_share: float = 0.15  # with 0, the training rows set the noise

    _outputs: ClassVar[int] = 1

    def _fit(self, x: Tensor, y: Tensor) -> None:
        x, y, held_out = x.float(), y.float(), held_out_blocks(len(x), self.validation_share)
        seen_x, seen_y = x[~held_out], y[~held_out]

        def batch() -> tuple[Tensor, Tensor]:
            if len(seen_x) <= self.batch_size:
                return seen_x, seen_y
            index = torch.randint(len(seen_x), (self.batch_size,))
            return seen_x[index], seen_y[index]

        self.network = Perceptron([x.shape[1], *self.hidden, self._outputs], self.activation)
        self._train(batch, len(seen_x))
        x, y = (x[held_out], y[held_out]) if held_out.any() else (x, y)
        self.noise_scale = NOISE_SCALES[:, None]
        with torch.no_grad():
            mean, epistemic, aleatoric = self._moments(x)
        self.noise_scale = NOISE_SCALES[_surprise(y, mean, epistemic + aleatoric).argmin()]

    def _moments(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        means, noise = self._draws(x)
        return means.mean(0), means.var(0, correction=0), self.noise_scale * noise

    def _train(self, batch: Batch, rows: int) -> None:
        self._descend(1, lambda: self._misfit(*batch()))

    def _descend(self, members: int, loss: Callable[[], Tensor]) -> None:
        self.weights = self.network.random(members).requires_grad_()
        minimise([self.weights], loss, self.steps, self.learning_rate, self.weight_decay)

    def _misfit(self, x: Tensor, y: Tensor, dropout: float = 0.0) -> Tensor:
        """The negative log-likelihood at the best noise variance, up to a constant."""
        return (self.network(self.weights, x, dropout)[0, :, 0] - y).square().mean().log() / 2

    def _draws(self, x: Tensor) -> tuple[Tensor, Tensor | float]:
        """Sampled functions (samples, rows), and the noise variance before it is scaled."""
        return self.network(self.weights, x)[..., 0], 1.0


@dataclass(kw_only=True, eq=False)
class Ensemble(MAP):
    """Networks from different starts that each predict a variance too."""

    members: int = 5

    _outputs = 2

    def _train(self, batch: Batch, rows: int) -> None:
        def loss() -> Tensor:
            x, y = batch()
            return _surprise(y, *self._gaussians(x)).sum()

        self._descend(self.members, loss)

    def _gaussians(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean, spread = self.network(self.weights, x).unbind(-1)
        return mean, torch.nn.functional.softplus(spread) + 1e-6

    def _draws(self, x: Tensor) -> tuple[Tensor, Tensor]:
        means, variances = self._gaussians(x)
        return means, variances.mean(0)


@dataclass(kw_only=True, eq=False)
class Dropout(MAP):
    """Hidden units are dropped in prediction as in training."""

    rate: float = 0.05

    def _train(self, batch: Batch, rows: int) -> None:
        self._descend(1, lambda: self._misfit(*batch(), self.rate))

    def _draws(self, x: Tensor) -> tuple[Tensor, float]:
        return self.network(self.weights.expand(SAMPLES, -1), x, self.rate)[..., 0], 1.0


@dataclass(kw_only=True, eq=False)
class MFVI(MAP):
    """Independent Gaussian weights under the prior N(0, I), trained on the evidence lower bound."""

    noise: float | None = None  # the targets' standard deviation while training; by default the best one

    def _train(self, batch: Batch, rows: int) -> None:
        posterior = MeanField(self.network, std=1e-3)

        def loss() -> Tensor:
            self.weights = posterior.sample(1)
            misfit = self._misfit(*batch())
            if self.noise is not None:
                misfit = (2 * misfit).exp() * (self.y_scale / self.noise) ** 2 / 2
            return misfit + posterior.divergence() / rows

        minimise(posterior.parameters(), loss, self.steps, self.learning_rate)
        self.weights = posterior.sample(SAMPLES)


@dataclass(kw_only=True, eq=False)
class SWAG(MAP):
    """A Gaussian, half diagonal and half of low rank, fitted to the path of SGD on from the MAP network."""

    snapshots: int = 20
    sgd_rate: float = 0.01

    def _train(self, batch: Batch, rows: int) -> None:
        super()._train(batch, rows)
        optimiser, path = torch.optim.SGD([self.weights], self.sgd_rate, momentum=0.9), []
        for _ in range(self.snapshots):
            for _ in range(max(1, self.steps // 3 // self.snapshots)):
                optimiser.zero_grad()
                # The squared error itself: the gradient of its logarithm is unbounded, and SGD would diverge.
                (2 * self._misfit(*batch())).exp().backward()
                torch.nn.utils.clip_grad_norm_(self.weights, 1.0)
                optimiser.step()
            path.append(self.weights.detach().clone())
        std, mean = torch.std_mean(torch.cat(path), 0)
        low_rank = torch.randn(SAMPLES, len(path)) @ (torch.cat(path) - mean) / (len(path) - 1) ** 0.5
        self.weights = mean + (std * torch.randn_like(low_rank) + low_rank) / 2**0.5


def _surprise(y: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    """The Gaussian's negative log density up to a constant, averaged over the last axis."""
    return ((y - mean).square() / variance + variance.log()).mean(-1) / 2
