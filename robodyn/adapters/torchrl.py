"""A forward model as a TorchRL environment, for its planners and for rollouts of a policy."""

from typing import Any

import torch
from torch import Tensor, nn

from robodyn.bayes.arrays import as_tensor, seeded
from robodyn.bayes.prediction import Array
from robodyn.control.problem import Cost, ForwardProblem, total_cost
from robodyn.errors import InputError
from robodyn.forward.dynamics import ForwardDynamics

try:
    from tensordict import TensorDict
    from tensordict.nn import TensorDictModule
    from torchrl.data import Bounded, Composite, Unbounded
    from torchrl.envs import ModelBasedEnvBase
except ImportError as error:
    raise InputError("this adapter needs TorchRL: pip install torchrl") from error

__all__ = ["ModelEnv"]

DIVERGED_COST = 1e30  # finite, so that sums over a horizon stay ordered


class ModelEnv(ModelBasedEnvBase):
    """Reads "observation" and "action", and writes the next "observation" and a "reward" of minus the cost.

    An episode that diverges is terminated at its last finite state, with a reward of −10³⁰.

    Args:
        cost: of next states (rows, size) and actions (rows, size), returning (rows,).
        low, high: the action's bounds, (action size,).
        start: the state (state size,) of a reset, or states (rows, state size) to pick from at random.
        sampled: False follows the mean. With True, a reset gives each entry of the batch a posterior sample,
            which it keeps under the key "draws".
    """

    def __init__(
        self,
        dynamics: ForwardDynamics,
        cost: Cost,
        low: Array,
        high: Array,
        start: Array,
        *,
        sampled: bool = False,
    ) -> None:
        bounds, like = ForwardProblem(dynamics, cost, low, high), dynamics.anchor
        starts = torch.atleast_2d(as_tensor("start", start, like))
        if starts.shape[1:] != (dynamics.state_size,) or len(starts) == 0:
            raise InputError(
                f"start must hold states of {dynamics.state_size} entries, not {tuple(starts.shape)}"
            )
        sizes = {"observation": dynamics.state_size} | ({"draws": dynamics.draw_size} if sampled else {})
        keys: list = ["observation", "action", "draws"][: len(sizes) + 1]
        world = TensorDictModule(
            _World(dynamics, cost), in_keys=keys, out_keys=["observation", "reward", "terminated", "done"]
        )
        super().__init__(world, device=like.device)
        self.observation_spec = Composite({k: Unbounded((n,), dtype=like.dtype) for k, n in sizes.items()})
        self.state_spec = self.observation_spec.clone()
        self.action_spec = Bounded(bounds.low, bounds.high, dtype=like.dtype)
        self.reward_spec = Unbounded((1,), dtype=like.dtype)
        self._starts, self._generator = starts, seeded(0)

    def _reset(self, tensordict: TensorDict | None, **_: Any) -> TensorDict:
        batch = self.batch_size if tensordict is None else tensordict.batch_size
        fresh = {
            "observation": self._starts[torch.randint(len(self._starts), batch, generator=self._generator)]
        }
        if "draws" in self.observation_spec.keys():  # noqa: SIM118 (it is no dict)
            shape = (*batch, *self.observation_spec["draws"].shape)
            fresh["draws"] = torch.randn(shape, generator=self._generator).to(self._starts)
        return TensorDict(fresh, batch, device=self.device)

    def _set_seed(self, seed: int | None) -> None:
        self._generator = seeded(seed or 0)


class _World(nn.Module):
    def __init__(self, dynamics: ForwardDynamics, cost: Cost) -> None:
        super().__init__()
        self.dynamics, self.cost = dynamics, cost

    def forward(self, state: Tensor, action: Tensor, draws: Tensor | None = None) -> tuple[Tensor, ...]:
        # Each entry of the batch is a particle with one row.
        states, actions = (values.reshape(-1, 1, values.shape[-1]) for values in (state, action))
        step = self.dynamics if draws is None else self.dynamics.sample(draws.reshape(len(states), -1))
        reached = step(states, actions)
        costs = total_cost(self.cost, reached, actions).nan_to_num(
            DIVERGED_COST, DIVERGED_COST, DIVERGED_COST
        )
        reached, per_entry = reached.reshape(state.shape), (*state.shape[:-1], 1)
        diverged = ~reached.isfinite().all(-1, keepdim=True)
        return torch.where(diverged, state, reached), -costs.reshape(per_entry), diverged, diverged.clone()
