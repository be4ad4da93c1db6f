"""What the simulated robots are asked to do. Each task is the batched torch version of an environment."""

import math
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from robodyn.rigid.chain import STANDARD_GRAVITY
from robodyn.sim.robot import SimulatedRobot


class Task(nn.Module):
    """Dynamics and cost over observations (..., size), without sensor errors. Moves to a device with `.to`.

    An observation holds the previous command, because that still acts during the delay.
    """

    def __init__(self, robot: SimulatedRobot) -> None:
        super().__init__()
        self.plant = deepcopy(robot.plant)

    def dynamics(self, observation: Tensor, action: Tensor) -> Tensor:
        """The observation a control period later. Actions (..., actuated) are clipped to their limits."""
        limit = self.plant.command_limit
        q, qd, previous, goal = self.unpack(observation.to(limit))
        action = action.to(limit).clamp(-limit, limit)
        q, qd = self.plant(q, qd, previous, action)
        return self.observe(q, qd, action, self.advance_goal(goal)).to(observation.dtype)

    def cost(self, observation: Tensor, action: Tensor) -> Tensor:
        """Minus the reward (...) for reaching this observation by this action."""
        raise NotImplementedError

    def start(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The positions at which an episode starts at rest, and its goal."""
        raise NotImplementedError

    def observe(self, q: Tensor, qd: Tensor, previous: Tensor, goal: Tensor) -> Tensor:
        raise NotImplementedError

    def unpack(self, observation: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The arguments of `observe`."""
        raise NotImplementedError

    def advance_goal(self, goal: Tensor) -> Tensor:
        return goal

    def failed(self, observation: Tensor) -> Tensor:
        """Whether the episode ends here, (...)."""
        return torch.zeros_like(observation[..., 0], dtype=torch.bool)


class SwingUp(Task):
    """Observes x, cos θ, sin θ, ẋ, θ̇ and the previous volts. θ is zero upright."""

    MAX_TRAVEL = 0.4  # m from the middle: a watchdog ends the episode just before the end stop
    FREE_TRAVEL = 0.25  # m, beyond which the cart is pushed back

    def __init__(self, robot: SimulatedRobot) -> None:
        super().__init__(robot)
        pole = robot.mechanism.inertial[1]
        self.rate_squared = float(STANDARD_GRAVITY * pole[2] / pole[6])  # of small swings, 1/s²

    def cost(self, observation: Tensor, action: Tensor) -> Tensor:
        x, cos, sin, _, spin, _ = observation.unbind(-1)
        # A learned model may leave the unit circle, and must gain nothing by it.
        drop = (1 - cos * (cos.square() + sin.square() + 1e-9).rsqrt()) / 2
        # The pole's energy against that of standing upright shows the way beyond a planner's horizon.
        energy_error = spin.square() / (4 * self.rate_squared) - drop
        near_end = ((x.abs() - self.FREE_TRAVEL).relu() / (self.MAX_TRAVEL - self.FREE_TRAVEL)).square()
        pole = ((drop + 1e-4).sqrt() + energy_error.abs()) / 2
        return pole + x.square() + 3 * near_end + 2e-4 * action[..., 0].square() - 1

    def start(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return np.array([0, math.pi]) + rng.uniform(-0.05, 0.05, 2), np.zeros(0)

    def observe(self, q: Tensor, qd: Tensor, previous: Tensor, goal: Tensor) -> Tensor:
        return torch.cat([q[..., :1], q[..., 1:].cos(), q[..., 1:].sin(), qd, previous], -1)

    def unpack(self, observation: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        x, cos, sin, qd, previous, goal = observation.split([1, 1, 1, 2, 1, 0], -1)
        return torch.cat([x, torch.atan2(sin, cos)], -1), qd, previous, goal

    def failed(self, observation: Tensor) -> Tensor:
        return observation[..., 0].abs() > self.MAX_TRAVEL


class Reach(Task):
    """Observes q, q̇, the previous torques and the goal's q."""

    REACH = 0.5  # the share of each joint's range, around its middle, in which starts and goals lie

    def cost(self, observation: Tensor, action: Tensor) -> Tensor:
        q, _, _, goal = self.unpack(observation)
        distance = ((q - goal[..., : q.shape[-1]]).square().sum(-1) + 1e-4).sqrt()
        return distance + 0.01 * (action / self.plant.command_limit.to(action)).square().sum(-1)

    def start(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        lowest, highest = self.plant.robot.lowest.numpy(), self.plant.robot.highest.numpy()
        shares = 0.5 + self.REACH * rng.uniform(-0.5, 0.5, (2, len(lowest)))
        q, goal = lowest + shares * (highest - lowest)
        return q, goal

    def observe(self, q: Tensor, qd: Tensor, previous: Tensor, goal: Tensor) -> Tensor:
        return torch.cat([q, qd, previous, goal], -1)

    def unpack(self, observation: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        joints = len(self.plant.robot.lowest)
        q, qd, previous, goal = observation.split([joints] * 3 + [observation.shape[-1] - 3 * joints], -1)
        return q, qd, previous, goal


class Track(Reach):
    """Observes q, q̇, the previous torques, and the q and q̇ of a goal that swings in each joint."""

    HERTZ = (0.2, 0.45)  # of the first and the last joint

    frequency: Tensor  # rad/s

    def __init__(self, robot: SimulatedRobot) -> None:
        super().__init__(robot)
        hertz = torch.linspace(*self.HERTZ, len(robot.joints), dtype=torch.float64)
        self.register_buffer("frequency", 2 * math.pi * hertz)

    def start(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        q, _ = super().start(rng)
        return q, np.r_[q, np.zeros_like(q)]

    def advance_goal(self, goal: Tensor) -> Tensor:
        q, qd = goal.chunk(2, -1)
        middle = (self.plant.robot.lowest + self.plant.robot.highest) / 2
        offset, angle = q - middle, self.frequency * self.plant.period
        next_q = middle + angle.cos() * offset + angle.sin() * qd / self.frequency
        next_qd = angle.cos() * qd - angle.sin() * offset * self.frequency
        return torch.cat([next_q, next_qd], -1)
