"""Posterior samples of a forward model for pytorch_mppi. For the mean alone, pass it the model itself."""

from typing import Any

import torch
from torch import Tensor

from robodyn.control.problem import Cost
from robodyn.errors import InputError
from robodyn.forward.dynamics import ForwardDynamics, require_counts

try:
    from pytorch_mppi import MPPI
except ImportError as error:
    raise InputError("this adapter needs pytorch_mppi: pip install pytorch-mppi") from error

__all__ = ["sampled_mppi"]


def sampled_mppi(
    dynamics: ForwardDynamics, cost: Cost, noise_sigma: Tensor, *, rollout_samples: int = 5, **options: Any
) -> MPPI:
    """A `pytorch_mppi.MPPI` in which each of the rollout samples keeps one posterior sample for its horizon.

    Samples are drawn anew for each command, from torch's global generator as pytorch_mppi's noise is. A
    rollout that diverges gets a very high cost, where pytorch_mppi would return a NaN action.

    Args:
        cost: of next states (rows, size) and actions (rows, size), returning (rows,).
        noise_sigma, options: as for `pytorch_mppi.MPPI`. `rollout_var_cost` then weighs epistemic variance.
    """
    require_counts(rollout_samples=rollout_samples)
    like = dynamics.anchor
    step = dynamics.sample(like.new_zeros(rollout_samples, dynamics.draw_size))

    def sampled(state: Tensor, action: Tensor, time: int) -> Tensor:
        nonlocal step
        if len(state) % rollout_samples:  # `get_rollouts` may ask for any number
            raise InputError(f"{len(state)} rollouts are not a multiple of rollout_samples={rollout_samples}")
        if time == 0:
            step = dynamics.sample(
                torch.randn(rollout_samples, dynamics.draw_size, device=like.device).to(like)
            )
        # Row m K + k is sample m of candidate k.
        grouped = (values.to(like).unflatten(0, (rollout_samples, -1)) for values in (state, action))
        return step(*grouped).flatten(0, 1).to(state.dtype)

    def finite_cost(state: Tensor, action: Tensor, time: int) -> Tensor:
        worst = 1e15  # its square, in the variance, still fits float32
        return cost(state, action).nan_to_num(worst, worst, worst).clamp(-worst, worst)

    fixed = {"device": like.device, "rollout_samples": rollout_samples, "step_dependent_dynamics": True}
    return MPPI(sampled, finite_cost, dynamics.state_size, noise_sigma, **fixed, **options)
