"""The true dynamics of the two learning tasks, as planning problems."""

import gymnasium
import mujoco.rollout
import numpy as np
import torch
from torch import Tensor, nn

from robodyn.control.problem import ForwardProblem, Problem


def reacher_cost(state: Tensor, action: Tensor) -> Tensor:
    """Minus Reacher's reward: the fingertip's distance from the target, and the squared action."""
    return state[:, 8:10].norm(dim=1) + action.square().sum(1)


class TrueReacher(Problem):
    """Rolls plans out in MuJoCo itself, from the simulator's exact state."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env.action_space.low, env.action_space.high, torch.zeros(()), None)
        self.env, self.scratch = env.unwrapped, mujoco.MjData(env.unwrapped.model)

    def forward(self, state: Tensor, plans: Tensor, draws: Tensor) -> Tensor:
        skip, start = self.env.frame_skip, np.r_[0, self.env.data.qpos, self.env.data.qvel]
        controls = plans.repeat_interleave(skip, 1).double().numpy()
        states = mujoco.rollout.rollout(self.env.model, self.scratch, start, controls)[0][:, skip - 1 :: skip]
        _, shoulder, elbow, x, y, *_ = np.moveaxis(states, -1, 0)
        fingertip = 0.1 * np.exp(1j * shoulder) + 0.11 * np.exp(1j * (shoulder + elbow))
        return torch.from_numpy(np.abs(fingertip - x - 1j * y).sum(1)) + plans.square().sum((1, 2))


class CartpoleBodies(nn.Module):
    """The cartpole's mass matrix and bias in closed form, which is faster than the general code."""

    def __init__(self, inertial: Tensor) -> None:
        super().__init__()
        self.moment, self.diagonal = (
            float(inertial[1, 2]),
            torch.tensor([inertial[:, 0].sum(), inertial[1, 6]]),
        )

    def forward(self, q: Tensor, qd: Tensor) -> tuple[Tensor, Tensor]:
        mass = self.diagonal.diag().float() - self.moment * q[:, 1, None, None].cos() * (1 - torch.eye(2))
        pull = torch.stack([qd[:, 1].square(), torch.full_like(q[:, 1], -9.81)], 1)
        return mass, self.moment * q[:, 1:].sin() * pull


def true_cartpole(env: gymnasium.Env) -> Problem:
    task, state = env.unwrapped.task.float(), torch.randn(2, 8, 2)
    fast = CartpoleBodies(env.unwrapped.robot.mechanism.inertial)
    torch.testing.assert_close(fast(*state), task.plant.bodies(*state))
    task.plant.bodies = fast
    return ForwardProblem(task.dynamics, task.cost, env.action_space.low, env.action_space.high)
