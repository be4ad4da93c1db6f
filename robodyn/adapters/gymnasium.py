"""A forward model as a Gymnasium environment, single or vectorised, for SAC, PPO and the like to train in."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from torch import Tensor

from robodyn.bayes.arrays import as_tensor
from robodyn.bayes.prediction import Array
from robodyn.control.problem import Cost, ForwardProblem, total_cost
from robodyn.errors import InputError
from robodyn.forward.dynamics import ForwardDynamics, Step, require_counts
from robodyn.forward.stepping import LARGEST, require_memory

__all__ = ["ModelEnv", "ModelVectorEnv"]

Start = Array | Callable[[np.random.Generator], Array]


class ModelVectorEnv(VectorEnv):
    """Many episodes in one call of the model. Each keeps one posterior sample from its reset to its end.

    The observation is the state, and the reward is minus the cost. An episode whose state diverges is
    truncated at its last finite state, with `info["diverged"]`. One that has ended is reset by the next step,
    as is usual in Gymnasium. The environment follows the model if that learns more.

    Args:
        cost: of next states (rows, size) and actions (rows, size), both tensors, returning (rows,).
        low, high: the bounds (action size,) that actions are clipped to.
        start: the state (state size,) of a reset, states (rows, state size) to pick from at random, or a
            function that draws one from a NumPy generator.
        terminated: of next states (rows, size), returning whether each ends its episode.
        max_steps: after which an episode is truncated.
        noise: whether each step adds the model's aleatoric noise.
        render_mode: only None, because a model has nothing to draw.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012 (Gymnasium's convention)

    def __init__(
        self,
        dynamics: ForwardDynamics,
        cost: Cost,
        low: Array,
        high: Array,
        start: Start,
        *,
        num_envs: int,
        terminated: Callable[[Tensor], Tensor] | None = None,
        max_steps: int = 200,
        noise: bool = True,
        render_mode: None = None,
    ) -> None:
        require_counts(num_envs=num_envs, max_steps=max_steps)
        if not isinstance(dynamics, ForwardDynamics):
            raise InputError(f"expected a forward model, not a {type(dynamics).__name__}: see forward_model")
        if render_mode is not None:
            raise InputError(f"a model has nothing to draw, so render_mode must be None, not {render_mode!r}")
        require_memory(4 * int(num_envs) * (dynamics.state_size + dynamics.draw_size), "the environments")
        bounds = ForwardProblem(dynamics, cost, low, high)
        self.dynamics, self.num_envs, self.max_steps = dynamics, num_envs, max_steps
        self._cost, self._terminated, self._noise = cost, terminated, noise
        self._low, self._high = bounds.low, bounds.high
        self._start = start if callable(start) else self._checked_states(start)
        self.single_observation_space = Box(-LARGEST, LARGEST, (dynamics.state_size,))
        self.single_action_space = Box(_on_host(bounds.low), _on_host(bounds.high))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._states, self._draws = (
            dynamics.anchor.new_zeros(num_envs, size) for size in (dynamics.state_size, dynamics.draw_size)
        )
        self._steps, self._ended = np.zeros(num_envs, int), np.ones(num_envs, bool)
        self._was_reset = False
        self._sampled: Step | None = None  # the step for the present draws

    def __getstate__(self) -> dict:
        return vars(self) | {"_sampled": None}  # a closure, which a copy makes anew

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        """`options` may give the "state" to start from: one for all, or one each."""
        super().reset(seed=seed)
        if unknown := set(options or ()) - {"state"}:
            raise InputError(f"unknown option {unknown.pop()!r}: the only one is 'state'")
        self._restart(np.ones(self.num_envs, bool))
        if options:
            if len(states := self._checked_states(options["state"])) not in (1, self.num_envs):
                raise InputError(f"give one state or {self.num_envs}, not {len(states)}")
            self._states[:] = states
        self._ended[:], self._was_reset = False, True
        return _on_host(self._states), {}

    @torch.no_grad()
    def step(self, actions: Array) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        if not self._was_reset:
            raise gymnasium.error.ResetNeeded("call reset before step")
        actions = as_tensor("actions", actions, self._states)
        if actions.shape != (wanted := (self.num_envs, len(self._low))) or not actions.isfinite().all():
            raise InputError(f"actions must be finite and of shape {wanted}, and have {tuple(actions.shape)}")
        actions = actions.clamp(self._low, self._high)[:, None]
        noise = self._normal(self.num_envs, 1, self.dynamics.state_size) if self._noise else None
        if self._sampled is None or self.dynamics.learns:
            self._sampled = self.dynamics.sample(self._draws)
        reached = self._sampled(self._states[:, None], actions, noise)[:, 0]
        lost = reached[:, :1].isnan()
        self._states = torch.where(lost, self._states, reached)
        self._steps += 1

        running, shape = ~self._ended, (self.num_envs,)
        rewards = -total_cost(self._cost, self._states[:, None], actions).cpu().double().numpy()
        diverged, terminated = running & lost[:, 0].cpu().numpy(), np.zeros(shape, bool)
        if self._terminated is not None:
            found = torch.as_tensor(self._terminated(self._states)).bool().cpu().numpy()
            if found.shape != shape:
                raise InputError(f"terminated must return an entry per row, {shape}, not {found.shape}")
            terminated = running & found
        truncated = diverged | (running & (self._steps >= self.max_steps))
        if self._ended.any():
            self._restart(self._ended)
        self._ended = terminated | truncated
        info = {"diverged": diverged, "_diverged": running}
        return _on_host(self._states), np.where(running, rewards, 0.0), terminated, truncated, info

    def _restart(self, chosen: np.ndarray) -> None:
        count, rows = int(chosen.sum()), np.flatnonzero(chosen).tolist()
        if callable(self._start):
            self._states[rows] = self._checked_states([self._start(self.np_random) for _ in range(count)])
        else:
            self._states[rows] = self._start[self.np_random.integers(len(self._start), size=count).tolist()]
        self._draws[rows], self._steps[rows] = self._normal(count, self.dynamics.draw_size), 0
        self._sampled = None

    def _normal(self, *shape: int) -> Tensor:
        return torch.from_numpy(self.np_random.standard_normal(shape, np.float32)).to(self._states)

    def _checked_states(self, values: Array) -> Tensor:
        states = torch.atleast_2d(as_tensor("start", values, self.dynamics.anchor, LARGEST)).detach()
        if states.shape[1:] != (size := self.dynamics.state_size,) or len(states) == 0:
            raise InputError(f"start must hold states of {size} entries, not {tuple(states.shape)}")
        if not states.isfinite().all():
            raise InputError("start must be finite")
        return states


class ModelEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """One episode at a time. The arguments are those of `ModelVectorEnv`, less `num_envs`."""

    def __init__(
        self, dynamics: ForwardDynamics, cost: Cost, low: Array, high: Array, start: Start, **options: Any
    ) -> None:
        self._envs = ModelVectorEnv(dynamics, cost, low, high, start, num_envs=1, **options)
        self.observation_space = self._envs.single_observation_space
        self.action_space = self._envs.single_action_space

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        """`options` may give the "state" to start from."""
        super().reset(seed=seed)
        self._envs.np_random = self.np_random
        return self._envs.reset(options=options)[0][0], {}

    def step(self, action: Array) -> tuple[np.ndarray, float, bool, bool, dict]:
        self._envs._ended[:] = False  # only `reset` starts an episode
        actions = as_tensor("action", action, self._envs.dynamics.anchor)[None]
        states, rewards, terminated, truncated, info = self._envs.step(actions)
        diverged = {"diverged": bool(info["diverged"][0])}
        return states[0], float(rewards[0]), bool(terminated[0]), bool(truncated[0]), diverged


def _on_host(values: Tensor) -> np.ndarray:
    return values.cpu().numpy().astype(np.float32)
