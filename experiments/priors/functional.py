"""The functional variational BNN of Sun et al. (2019): a network with a prior over functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from priors.gp import GaussianProcess
from priors.perceptron import MeanField, Perceptron, minimise
from priors.regressor import Regressor
from priors.stein import stein_score

Sampler = Callable[[np.ndarray, int, np.random.Generator], np.ndarray]  # x, count -> functions (count, rows)
Score = Callable[[Tensor, Tensor], Tensor]  # x, functions (count, rows) -> ∇ log p of each
PRIOR_SAMPLES, PREDICTIVE_SAMPLES = 100, 200
BLUR = 0.05  # noise on the values of both sides' functions, which would otherwise have no density


@dataclass(kw_only=True, eq=False)
class FunctionalBNN(Regressor):
    """Maximises E log p(y | f) − KL(q(f) ‖ p(f)) on a batch of training inputs and random points.

    Args:
        prior: a GP, whose kernel and noise are first learned from the data; by default with an RBF kernel.
            Or a function that samples the prior at given inputs, in the data's units.
        noise: the targets' standard deviation about the function, for a sampled prior.
        margin: how far the random points reach beyond the training inputs, as a share of their range.
    """

    prior: GaussianProcess | Sampler | None = None
    noise: float | None = None
    hidden: Sequence[int] = (50, 50)
    activation: str = "tanh"
    steps: int = 1000
    learning_rate: float = 1e-2
    batch_size: int = 64
    points: int = 16
    samples: int = 20
    margin: float = 0.5

    def _fit(self, x: Tensor, y: Tensor) -> None:
        prior_score, self.noise_variance = self._prior(x, y)
        self.network = Perceptron([x.shape[1], *self.hidden, 1], self.activation)
        self.posterior, (low, high) = MeanField(self.network, std=0.01), x.aminmax(dim=0)

        def loss() -> Tensor:
            batch = torch.randperm(len(x))[: self.batch_size]
            shares = torch.empty(self.points, x.shape[1]).uniform_(-self.margin, 1 + self.margin)
            measured = torch.cat([x[batch], low + shares * (high - low)])
            f = self._functions(measured, self.samples)
            misfit = (f[:, : len(batch)] - y[batch]).square().sum() / (2 * self.noise_variance)
            # The KL's gradient is that of the sampled values along the difference of the two scores.
            blurred = f.detach() + BLUR * torch.randn_like(f)
            pull = stein_score(blurred, blurred) - prior_score(measured, blurred)
            return (misfit + (pull * f).sum()) / f.numel()

        minimise(self.posterior.parameters(), loss, self.steps, self.learning_rate)

    def _prior(self, x: Tensor, y: Tensor) -> tuple[Score, float]:
        """The prior's score, and the noise variance."""
        if callable(sampler := self.prior):
            if self.noise is None:
                raise ValueError("a sampled prior needs the noise's standard deviation too")
            rng = np.random.default_rng(self.seed)

            def estimated(at: Tensor, f: Tensor) -> Tensor:
                drawn = sampler(at.numpy() * self.x_scale + self.x_mean, PRIOR_SAMPLES, rng)
                blurred = rng.normal((drawn - self.y_mean) / self.y_scale, BLUR)
                return stein_score(torch.from_numpy(blurred), f, gaussian=True)

            return estimated, (self.noise / self.y_scale) ** 2

        gp = (
            (sampler or GaussianProcess(steps=min(self.steps, 100), batch_size=250))
            ._learned(x, y)
            .requires_grad_(False)
        )

        def exact(at: Tensor, f: Tensor) -> Tensor:
            return -torch.linalg.solve(gp.kernel(at).to_dense() + BLUR**2 * torch.eye(len(at)), f.T).T

        return exact, gp.likelihood.noise.item()

    def _functions(self, x: Tensor, count: int) -> Tensor:
        return self.network(self.posterior.sample(count), x)[..., 0].double()

    def _moments(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        variance, mean = torch.var_mean(self._functions(x, PREDICTIVE_SAMPLES), 0)
        return mean, variance, torch.tensor(self.noise_variance)
