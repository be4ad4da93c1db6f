"""The cost that the agent plans for: given, or learned from the rewards, plus that of failing."""

import numpy as np
import torch
from torch import Tensor

from robodyn.bayes.arrays import seeded
from robodyn.control.episodes import Steps
from robodyn.control.problem import Cost
from robodyn.control.termination import Failure, failure_stake
from robodyn.forward.regression import Regression


class Objective:
    """A `Cost` on the device of `like`. Without a `given` one, `reward` is a model of the rewards."""

    def __init__(self, given: Cost | None, inputs: int, like: Tensor) -> None:
        self.given, self.like = given, like
        self.reward = Regression(inputs, 1).to(like.device) if given is None else None
        self.failure: Failure | None = None

    def __call__(self, state: Tensor, action: Tensor) -> Tensor:
        cost = self.task_cost(state, action)
        return cost if self.failure is None else cost + self.failure(state).view_as(cost)

    def task_cost(self, state: Tensor, action: Tensor) -> Tensor:
        """Without that of failing."""
        if self.reward is not None:
            return -self.reward(torch.cat([state, action], -1))[:, 0]
        assert self.given is not None
        return self.given(state, action)

    @torch.no_grad()
    def real_costs(self, steps: Steps) -> np.ndarray:
        """(rows,), by the given cost or else by the rewards."""
        if self.given is None:
            return -steps.rewards
        return self.given(*map(self._tensor, (steps.next_states, steps.actions))).flatten().cpu().numpy()

    def learn_failures(self, steps: Steps) -> None:
        """From all steps so far."""
        ended = steps.terminated
        stake = failure_stake(self.real_costs(steps), ended, self.given is None)
        self.failure = None
        if stake > 0:
            self.failure = Failure(steps.next_states[~ended], steps.next_states[ended], stake).to(self.like)

    def refit(self, steps: Steps, seed: int) -> None:
        if self.reward is not None:
            self.reward.fit(*self._examples(steps), seeded(seed))

    def update(self, steps: Steps) -> None:
        if self.reward is not None:
            self.reward.update(*self._examples(steps))

    def _examples(self, steps: Steps) -> tuple[Tensor, Tensor]:
        """Without the failures, whose sudden loss no smooth model would fit."""
        kept = ~steps.terminated | (self.failure is None)
        inputs = np.c_[steps.next_states, steps.actions]
        return self._tensor(inputs[kept]), self._tensor(steps.rewards[kept, None])

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.like)
