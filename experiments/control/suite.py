"""The learning loop on three tasks of the DeepMind Control Suite.

The arguments are the thousands of steps after which it is evaluated: 1 and 5 if there are none.
"""

import os
import sys
from functools import partial

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box
from runs import kept, print_table
from torch import Tensor

from robodyn.control import learn
from robodyn.control.agent import Agent

PERIOD = 0.04  # s, for which an action is repeated
HORIZON, SEEDS, TRIALS = 30, range(1), 5


class Suite(gymnasium.Env):
    def __init__(self, name: str) -> None:
        os.environ.setdefault("MUJOCO_GL", "disable")
        from dm_control import suite

        self.name, self.inner = name, suite.load(*name.split("-"))
        self.observation_space = Box(-np.inf, np.inf, self.reset()[0].shape, np.float64)
        self.action_space = Box(-1, 1, self.inner.action_spec().shape)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        self.inner.task.random.seed(seed)
        return np.concatenate(list(self.inner.reset().observation.values())), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        steps = [self.inner.step(action) for _ in range(round(PERIOD / self.inner.control_timestep()))]
        observation = np.concatenate(list(steps[-1].observation.values()))
        return observation, sum(step.reward for step in steps), False, steps[-1].last(), {}


def cartpole(state: Tensor, action: Tensor) -> Tensor:
    x, cos, _, _, spin = state.unbind(1)
    return 1 - cos + 0.2 * x.square() + 0.01 * spin.square() + 0.05 * action[:, 0].square()


def reacher(state: Tensor, action: Tensor) -> Tensor:
    return state[:, 2:4].norm(dim=1) + 0.01 * action.square().sum(1)


def acrobot(state: Tensor, action: Tensor) -> Tensor:
    """The tip's distance from the target, which is two links above the shoulder."""
    return torch.hypot(state[:, :2].sum(1), state[:, 2:4].sum(1) - 2) + 0.01 * action[:, 0].square()


COSTS = {"cartpole-swingup": cartpole, "reacher-hard": reacher, "acrobot-swingup": acrobot}


def run(name: str, seed: int, reported: list[int]) -> list[list[float]]:
    """The returns after so many episodes, of 1,000 of the suite's steps each."""
    returns = []

    def evaluate(agent: Agent) -> None:
        if len(agent.episodes) in reported:
            agent.refit_if_due()
            returns.append(agent.evaluate(Suite(name), TRIALS, seed=1000))

    learn(Suite(name), max(reported), cost=COSTS[name], horizon=HORIZON, seed=seed, after_episode=evaluate)
    return returns


if __name__ == "__main__":
    torch.set_num_threads(1)
    rows, reported = [], sorted(map(int, sys.argv[1:])) or [1, 5]
    for name in COSTS:
        returns = np.concatenate(
            [kept(f"suite-{name}-{reported}-{seed}", partial(run, name, seed, reported)) for seed in SEEDS], 1
        )
        rows.append([name, *(", ".join(f"{value:.0f}" for value in each) for each in returns)])
    print_table(["Task", *(f"Returns after {episodes},000 steps" for episodes in reported)], rows)
