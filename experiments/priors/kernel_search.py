"""Greedy compositional kernel search (Duvenaud et al. 2013), over sums of products of base kernels."""

import math
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass

import torch
from gpytorch.kernels import AdditiveKernel, Kernel, ProductKernel, ScaleKernel
from linear_operator.utils.errors import NanError, NotPSDError
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from priors.gp import ExactGP, GaussianProcess, by_cholesky
from priors.primitives import linear, periodic, rational_quadratic, squared_exponential, strongest_period

NEW_VARIANCE = 0.1  # of a new term: a faint one would never take anything over from a flexible old one


@dataclass(kw_only=True, eq=False)
class KernelSearch(GaussianProcess):
    """Each round adds a base kernel of one input as a new term, or multiplies one term by it.

    The best by the Bayesian information criterion is kept, until none is better than the last round's.

    Args:
        steps: the most evaluations of the evidence with which L-BFGS tunes one candidate.
    """

    steps: int = 25
    rounds: int = 5

    def _learned(self, x: Tensor, y: Tensor) -> ExactGP:
        best, best_score, self.candidates = None, -math.inf, 0
        for _ in range(self.rounds):
            scored = [(self._tune(gp, x, y), gp) for gp in _extensions(best, x, y)]
            self.candidates += len(scored)
            score, gp = max(scored, key=lambda pair: pair[0])
            if score <= best_score:
                break
            # Tuned once more, or the next round's candidates would gain by their further steps alone.
            best, best_score = gp, self._tune(gp, x, y)
        assert best is not None
        return best

    def _tune(self, gp: ExactGP, x: Tensor, y: Tensor) -> float:
        """Maximise the evidence, and return its logarithm less half a log of the rows for each parameter."""
        parameters = list(gp.parameters())
        best = -math.inf, parameters_to_vector(parameters).detach()

        def loss(values: object) -> tuple[float, object]:
            nonlocal best
            vector_to_parameters(vector := torch.tensor(values), parameters)
            evidence = gp.log_evidence(x, y)
            best = max(best, (evidence.item(), vector), key=lambda pair: pair[0])
            return -evidence.item(), parameters_to_vector(torch.autograd.grad(-evidence, parameters)).numpy()

        with suppress(NanError, NotPSDError):  # a line search went too far: what it found before stands
            minimize(loss, best[1].numpy(), jac=True, method="L-BFGS-B", options={"maxfun": self.steps})
        vector_to_parameters(best[1], parameters)
        return best[0] - len(best[1]) * math.log(len(x)) / 2


def components(gp: ExactGP, x: Tensor, y: Tensor) -> Tensor:
    """Each term's posterior mean at the training inputs, (terms, rows)."""
    with torch.no_grad(), by_cholesky:
        weights = gp.likelihood(gp.forward(x)).lazy_covariance_matrix.solve(y)
        return torch.stack([term(x) @ weights for term in gp.kernel.kernels])


def _extensions(gp: ExactGP | None, x: Tensor, y: Tensor) -> Iterator[ExactGP]:
    """The candidates of one round, which start from the parameters that the last one learned."""
    terms = [] if gp is None else list(gp.kernel.kernels)
    residual = y if gp is None else y - components(gp, x, y).sum(0)
    noise = residual.var().item()
    for base in _bases(x, y if len(terms) < 2 else residual):
        for place in range(len(terms) + 1):
            grown, factor = deepcopy(terms), deepcopy(base)
            if place < len(terms):
                grown[place].base_kernel.kernels.append(factor)
            else:
                grown.append(ScaleKernel(ProductKernel(factor)).initialize(outputscale=NEW_VARIANCE))
            yield ExactGP(AdditiveKernel(*grown), noise / 2 + 2e-6)


def _bases(x: Tensor, unexplained: Tensor) -> Iterator[Kernel]:
    for column in range(x.shape[1]):
        yield squared_exponential(1.0, active_dims=[column])
        yield rational_quadratic(0.2, active_dims=[column])
        yield linear(active_dims=[column])
        yield periodic(strongest_period(x[:, column], unexplained), active_dims=[column])
