"""An agent that plans with the models it learns."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from torch import Tensor

from robodyn.bayes.arrays import seeded, usable_device
from robodyn.control.problem import Cost, ForwardProblem, total_cost
from robodyn.control.settings import PLANNERS, RISKS, Settings
from robodyn.errors import InputError
from robodyn.forward.learned import LEAST_ROWS, LearnedDynamics
from robodyn.forward.regression import Regression
from robodyn.sim.motion import correlated_commands

UPDATE_EVERY = 10  # steps between updates of the last layers
GROWTH = 1.1  # the features are refitted when there are this many times the transitions that they last saw


class Episode(NamedTuple):
    observations: np.ndarray  # (steps + 1, size)
    actions: np.ndarray  # (steps, size)
    rewards: np.ndarray  # (steps,)
    planned: bool  # False for random actions
    planning_seconds: float
    fitting_seconds: float


class Seeds(NamedTuple):
    reset: int
    actions: int
    fit: int


def episode_seeds(seed: int, number: int) -> Seeds:
    """They follow from the episode's number, so a resumed run draws what an unbroken one would."""
    return Seeds(*np.random.default_rng([seed, number]).integers(2**31, size=3).tolist())


class Agent:
    """Learns one environment. Made by `robodyn.control.learn`.

    Attributes:
        dynamics: the forward model, as `robodyn.fit_forward` returns it.
        planner: `planner(observation)` is the next action.
        episodes: all so far, each with its `observations`, `actions` and `rewards`.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        cost: Cost | None,
        settings: Settings,
        device: str | torch.device = "cpu",
        model: Callable[[int, int], LearnedDynamics] = LearnedDynamics,
    ) -> None:
        self.settings, self.episodes, self.fitted_rows = settings, list[Episode](), 0
        (size, self.space), device = _spaces(env), usable_device(device)
        low, high = self.space.low.reshape(-1), self.space.high.reshape(-1)
        self.dynamics = model(size, len(low)).to(device)
        self.reward = Regression(size + len(low), 1).to(device) if cost is None else None
        risk, cost = RISKS[settings.risk], self._learned_cost if cost is None else cost
        _try_cost(cost, size, len(low), device)
        problem = ForwardProblem(self.dynamics, cost, low, high, particles=settings.particles, risk=risk)
        self.planner = PLANNERS[settings.planner](problem, horizon=settings.horizon, samples=settings.samples)

    @property
    def returns(self) -> list[float]:
        """Each episode's summed reward."""
        return [float(episode.rewards.sum()) for episode in self.episodes]

    def run_episode(self, env: gymnasium.Env, after_step: Callable[[], object] = lambda: None) -> Episode:
        """Act and learn for one more episode."""
        seeds, start = episode_seeds(self.settings.seed, len(self.episodes)), time.perf_counter()
        self.refit_if_due()
        fitting, planning, planned = time.perf_counter() - start, 0.0, self.fitted_rows > 0
        self.planner.reset(seeds.actions)
        rng = np.random.default_rng(seeds.actions)
        random_actions = correlated_commands(self.space.low.reshape(-1), self.space.high.reshape(-1), rng)
        observations, actions, rewards = [_flat(env.reset(seed=seeds.reset)[0])], [], []
        absorbed, over = 0, False
        while not over:
            start = time.perf_counter()
            actions.append(self.planner(observations[-1]) if planned else next(random_actions))
            planning += time.perf_counter() - start
            observation, reward, *ended, _ = env.step(
                actions[-1].astype(self.space.dtype).reshape(self.space.shape)
            )
            observations.append(_flat(observation))
            rewards.append(_flat(reward)[0])
            over = any(ended) or len(actions) == self.settings.max_steps
            if planned and (over or len(actions) % UPDATE_EVERY == 0):
                start = time.perf_counter()
                self._update(*(np.array(values[absorbed:]) for values in (observations, actions, rewards)))
                absorbed, fitting = len(actions), fitting + time.perf_counter() - start
            after_step()
        arrays = np.array(observations), np.array(actions, dtype=np.float64), np.array(rewards)
        self.episodes.append(Episode(*arrays, planned, planning, fitting))
        return self.episodes[-1]

    def refit_if_due(self) -> None:
        """Train the features further, if the transitions have grown enough since the last time."""
        rows = sum(len(episode.actions) for episode in self.episodes)
        if rows < max(self.settings.random_steps, LEAST_ROWS, GROWTH * self.fitted_rows):
            return
        parts = [(e.observations[:-1], e.actions, e.observations[1:], e.rewards) for e in self.episodes]
        states, actions, next_states, rewards = map(np.concatenate, zip(*parts, strict=True))
        seed = episode_seeds(self.settings.seed, len(self.episodes)).fit
        self.dynamics.refit(states, actions, next_states, seed)
        if self.reward is not None:
            x, y = self._reward_examples(next_states, actions, rewards)
            self.reward.fit(x, y, seeded(seed))
        self.fitted_rows = rows

    def _update(self, observations: np.ndarray, actions: np.ndarray, rewards: np.ndarray) -> None:
        self.dynamics.update(observations[:-1], actions, observations[1:])
        if self.reward is not None:
            self.reward.update(*self._reward_examples(observations[1:], actions, rewards))

    def _reward_examples(self, reached: np.ndarray, actions: np.ndarray, rewards: np.ndarray) -> list[Tensor]:
        return [
            torch.from_numpy(a).to(self.dynamics.anchor) for a in (np.c_[reached, actions], rewards[:, None])
        ]

    def _learned_cost(self, state: Tensor, action: Tensor) -> Tensor:
        assert self.reward is not None
        return -self.reward(torch.cat([state, action], -1))[:, 0]


def _spaces(env: gymnasium.Env) -> tuple[int, gymnasium.spaces.Box]:
    """The size of an observation, and the action space."""
    observed, acted = env.observation_space, env.action_space
    if not isinstance(acted, gymnasium.spaces.Box) or acted.dtype.kind != "f" or not acted.is_bounded():
        raise InputError(f"planning needs continuous actions between finite bounds, and these are {acted}")
    if not isinstance(observed, gymnasium.spaces.Box):
        raise InputError(f"observations must be a Box, not {observed}: try Gymnasium's FlattenObservation")
    return observed.low.size, acted


def _try_cost(cost: Cost, state_size: int, action_size: int, device: torch.device) -> None:
    """Fail now, and not after the robot has moved."""
    try:
        total_cost(cost, *(torch.ones(2, 3, size, device=device) for size in (state_size, action_size)))
    except InputError:
        raise
    except Exception as error:
        given = f"tensors of states (rows, {state_size}) and actions (rows, {action_size})"
        raise InputError(f"the cost fails on {given}: {type(error).__name__}: {error}") from error


def _flat(values: Any) -> np.ndarray:
    array = np.array(values, dtype=np.float64).reshape(-1)
    if not np.isfinite(array).all():
        raise InputError(f"the environment returned {array}, which is not finite")
    return array
