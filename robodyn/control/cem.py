"""The cross-entropy method, with correlated noise and a kept best plan as in iCEM (Pinneri et al., 2020)."""

import torch
from torch import Tensor

from robodyn.control.planner import Planner, require_positive
from robodyn.control.problem import Problem
from robodyn.errors import InputError
from robodyn.models.forward.dynamics import require_counts


class CEM(Planner):
    """Fits a Gaussian to the best of its own samples, again and again, and takes the best plan that it met.

    Args:
        horizon: steps in a plan.
        samples: plans per iteration, among them the Gaussian's mean and the best plan so far.
        elites: how many of them the Gaussian is fitted to.
        noise: the standard deviation at the start of each call, as a share of half the action's range.
        correlation: of the noise from one step to the next.
    """

    def __init__(
        self,
        problem: Problem,
        *,
        horizon: int = 20,
        samples: int = 64,
        iterations: int = 4,
        elites: int = 8,
        noise: float = 0.4,
        correlation: float = 0.7,
        seed: int = 0,
    ) -> None:
        super().__init__(problem, horizon, samples, iterations, correlation, seed)
        require_positive(noise=noise)
        require_counts(elites=elites)
        if not 2 <= elites < samples:
            raise InputError(f"elites must be at least 2 and fewer than the {samples} samples, not {elites}")
        self.elites, self.noise = elites, noise

    def _improve(self, state: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        best, mean, std = self.centre, self.centre, torch.full_like(self.centre, self.noise)
        for perturbation in noise:
            plans = torch.cat([best[None], mean[None], mean + std * perturbation[2:]]).clamp(-1, 1)
            costs, ranking = self._costs(state, plans).topk(self.elites, largest=False)
            elites = plans.index_select(0, ranking)
            # A diverged plan says nothing about where to look, so the best one takes its place.
            elites = torch.where(costs.isfinite()[:, None, None], elites, elites[0])
            best, mean, std = elites[0], elites.mean(0), elites.std(0, correction=0)
        return best, costs[0].isfinite()
