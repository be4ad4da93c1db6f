"""Playing episodes in a Gymnasium environment, and their record."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from robodyn.errors import InputError


class Episode(NamedTuple):
    observations: np.ndarray  # (steps + 1, size)
    actions: np.ndarray  # (steps, size)
    rewards: np.ndarray  # (steps,)
    planned: bool  # False if all its actions were random
    planning_seconds: float
    fitting_seconds: float
    terminated: bool = False  # whether its last state ended it, and not a time limit
    # Of its planned steps, and None without any. See docs/how-to/control.md.
    error: float | None = None  # of predictions a step ahead, as a share of the usual change
    coverage: float | None = None  # of their 95% intervals
    predicted_return: float | None = None  # minus the cost that the plans promised
    real_return: float | None = None  # minus the cost that arose


class Steps(NamedTuple):
    """The steps of some episodes, one after the other."""

    states: np.ndarray
    actions: np.ndarray
    next_states: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> "Steps":
        parts = [
            (
                e.observations[:-1],
                e.actions,
                e.observations[1:],
                e.rewards,
                np.r_[np.zeros(len(e.rewards) - 1, bool), e.terminated],
            )
            for e in episodes
        ]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Seeds(NamedTuple):
    reset: int
    actions: int
    fit: int


def episode_seeds(seed: int, number: int) -> Seeds:
    """They follow from the episode's number, so a resumed run draws what an unbroken one would."""
    return Seeds(*np.random.default_rng([seed, number]).integers(2**31, size=3).tolist())


def play(
    env: gymnasium.Env,
    seed: int,
    max_steps: int,
    policy: Callable[[np.ndarray], np.ndarray],
    after_step: Callable[[Callable[[], Episode], int, bool], object] = lambda episode, steps, over: None,
) -> Episode:
    """One episode, without its timings.

    `after_step` gets a function that returns the episode so far, its steps, and whether it is over.
    """
    observations, actions, rewards = [_flat(env.reset(seed=seed)[0])], list[np.ndarray](), list[float]()
    space, terminated, over = env.action_space, False, False

    def so_far() -> Episode:
        return Episode(
            observations=np.array(observations),
            actions=np.array(actions, np.float64),
            rewards=np.array(rewards),
            planned=True,
            planning_seconds=0.0,
            fitting_seconds=0.0,
            terminated=bool(terminated),
        )

    while not over:
        actions.append(policy(observations[-1]))
        action = actions[-1].astype(space.dtype).reshape(space.shape or ())
        observation, reward, terminated, truncated, _ = env.step(action)
        observations.append(_flat(observation))
        rewards.append(_flat(reward)[0])
        over = bool(terminated or truncated) or len(actions) == max_steps
        after_step(so_far, len(actions), over)
    return so_far()


def _flat(values: Any) -> np.ndarray:
    array = np.array(values, dtype=np.float64).reshape(-1)
    if not np.isfinite(array).all():
        raise InputError(f"the environment returned {array}, which is not finite")
    return array
