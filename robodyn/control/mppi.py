"""Model predictive path integral control (Williams et al., 2017)."""

import torch
from torch import Tensor

from robodyn.control.planner import FINEST, Planner, require_positive
from robodyn.control.problem import Problem


class MPPI(Planner):
    """Moves the plan to the mean of its perturbed copies, weighted by exp(-cost / temperature).

    Args:
        horizon: steps in a plan.
        samples: copies per iteration. The first is the plan itself.
        noise: the largest standard deviation, as a share of half the action's range. The copies span all
            sizes from a thirtieth of it, so that one setting both finds a swing and holds a balance.
        correlation: of the noise from one step to the next.
        temperature: relative to the gap between the best cost and a typical one, so the cost's unit is free.
    """

    sizes: Tensor  # of each copy's perturbation, (samples, 1, 1)

    def __init__(
        self,
        problem: Problem,
        *,
        horizon: int = 20,
        samples: int = 128,
        iterations: int = 1,
        noise: float = 0.7,
        correlation: float = 0.7,
        temperature: float = 0.1,
        seed: int = 0,
    ) -> None:
        super().__init__(problem, horizon, samples, iterations, correlation, seed)
        require_positive(noise=noise, temperature=temperature)
        self.register_buffer("sizes", perturbation_sizes(samples, noise).to(self.centre))
        self.temperature = temperature

    def _improve(self, state: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        plan = self.centre
        for perturbation in noise:
            plans = (plan + self.sizes * perturbation).clamp(-1, 1)
            costs = self._costs(state, plans)
            plan = weighted_plan(plans, costs, self.temperature, self.problem.typical_rank)
        return plan, costs.isfinite().any()


def perturbation_sizes(samples: int, largest: float) -> Tensor:
    """(samples, 1, 1): zero, and then all sizes from a small share of the largest."""
    return (largest * FINEST ** torch.linspace(1, 0, samples).square() * (torch.arange(samples) > 0))[
        :, None, None
    ]


def weighted_plan(plans: Tensor, costs: Tensor, temperature: float, typical_rank: float) -> Tensor:
    """The mean of plans (samples, horizon, actions), weighted by exp(-cost / temperature)."""
    excess = costs - costs.min()
    rank = (costs.isfinite().sum(0, keepdim=True) * typical_rank).long()
    gap = excess.sort().values.gather(0, rank)
    return ((-excess / (temperature * gap + 1e-20)).softmax(0)[:, None, None] * plans).sum(0)
