"""pytorch_mppi on Gymnasium's Pendulum-v1, with a model of 600 random steps and with the true dynamics."""

from collections.abc import Callable
from functools import partial

import gymnasium
import numpy as np
import torch
from pytorch_mppi import MPPI
from runs import SEEDS, kept, print_table
from torch import Tensor

import robodyn

EPISODES = 4


def random_transitions(env: gymnasium.Env, seed: int) -> list[np.ndarray]:
    rng, observations = np.random.default_rng(seed), np.zeros((3, 201, 3))
    actions = rng.uniform(-2, 2, (3, 200, 1))
    for seen, torques in zip(observations, actions, strict=True):
        seen[0] = env.reset(seed=int(rng.integers(2**31)))[0]
        seen[1:] = [env.step(torque)[0] for torque in torques]
    return [np.concatenate(part) for part in (observations[:, :-1], actions, observations[:, 1:])]


def exact(state: Tensor, torque: Tensor) -> Tensor:
    cos, sin, spin = state.T
    spin = (spin + 0.75 * sin + 0.15 * torque[:, 0]).clip(-8, 8)
    turned = torch.complex(cos, sin) * torch.exp(0.05j * spin)
    return torch.column_stack([turned.real, turned.imag, spin])


def cost(state: Tensor, torque: Tensor) -> Tensor:
    cos, sin, spin = state.T
    return sin.atan2(cos).square() + spin.square() / 10 + torque.square().sum(1) / 1000


@torch.no_grad()
def mean_return(env: gymnasium.Env, dynamics: Callable, seed: int) -> float:
    torch.manual_seed(seed)
    rewards = []
    for number in range(EPISODES):
        mppi = MPPI(
            dynamics, cost, 3, 4 * torch.eye(1), num_samples=200, horizon=20, u_max=torch.tensor([2.0])
        )
        observation, over = env.reset(seed=1000 + EPISODES * seed + number)[0], False
        while not over:
            observation, reward, _, over, _ = env.step(mppi.command(torch.tensor(observation)).numpy())
            rewards.append(float(reward))
    return sum(rewards) / EPISODES


def run(seed: int) -> list[float]:
    env = gymnasium.make("Pendulum-v1")
    learned = robodyn.fit_forward(*random_transitions(env, seed), seed)
    return [mean_return(env, dynamics, seed) for dynamics in (learned, exact)]


if __name__ == "__main__":
    torch.set_num_threads(1)
    returns = np.array([kept(f"pendulum-{seed}", partial(run, seed)) for seed in SEEDS]).T
    each = zip(("`fit_forward`", "True"), returns, strict=True)
    print_table(
        ["Dynamics", "Return", "By seed"],
        [[name, f"{r.mean():.0f}", ", ".join(f"{x:.0f}" for x in r)] for name, r in each],
    )
