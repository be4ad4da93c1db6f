"""Dynamics that depend on the previous action, as plain dynamics of a longer state."""

import torch
from torch import Tensor

from robodyn.forward.dynamics import ForwardDynamics
from robodyn.forward.mechanism.model import MechanismModel


class DelayedDynamics(ForwardDynamics):
    """Its state is the mechanism's, followed by the previous action. It shares the mechanism's weights."""

    def __init__(self, mechanism: MechanismModel, state_size: int, action_size: int) -> None:
        super().__init__(state_size + action_size, action_size, mechanism.draw_size)
        self.mechanism, self.anchor = mechanism, mechanism.share.new_zeros(0)

    def _step(
        self, state: Tensor, action: Tensor, sample: Tensor | None = None, noise: Tensor | None = None
    ) -> Tensor:
        state, previous = state.split([self.state_size - self.action_size, self.action_size], -1)
        return torch.cat([self.mechanism(state, action, previous, sample, noise), action], -1)

    def _posterior_sample(self, draws: Tensor) -> Tensor:
        return self.mechanism.posterior_sample(draws)

    def _shocks(self, shape: tuple[int, int, int], generator: torch.Generator) -> Tensor:
        return self.mechanism.shocks((*shape, self.state_size), generator)
