"""What the inverse model knows beyond a physical robot, and how far off the two together may be."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from robodyn.models.model import Model
from robodyn.models.rows import Rows
from robodyn.robot.robot import Robot

# In typical speeds and accelerations. Beyond it the residual stays as it is there, so it cannot run away.
REACH = 6.0
LARGEST_SPREAD = 3.0  # in standard deviations of the logged effort


class Efforts(NamedTuple):
    """Each (..., joints), in N m or N."""

    mean: Tensor
    epistemic_std: Tensor
    aleatoric_std: Tensor


class Residual(nn.Module):
    """The model's effort less that of the robot which was estimated from it."""

    explained: (
        Tensor  # that robot's values, flattened. A refinement or a sample changes only the one that moves.
    )
    gain: Tensor  # (joints,), the log's effort per N m or N

    def __init__(self, model: Model, robot: Robot) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("explained", robot.flattened(robot.values))
        self.register_buffer("gain", torch.ones(robot.joints, dtype=torch.float64))

    def forward(self, robot: Robot, q: Tensor, qd: Tensor, qdd: Tensor) -> Efforts:
        """For motion (..., joints)."""
        scales = self.model.scales
        qd = qd.clamp(-REACH * scales.speed, REACH * scales.speed)
        qdd = qdd.clamp(-REACH * scales.acceleration, REACH * scales.acceleration)
        rows = Rows(*(signal.reshape(-1, robot.joints) for signal in (q, qd, qdd)))
        mean, *spreads = (part.reshape(q.shape) for part in self.model.learned_parts(rows))
        physical = robot.effort(robot.named(self.explained), *rows[:3]).reshape(q.shape)
        epistemic, aleatoric = (
            std.minimum(LARGEST_SPREAD * scales.effort) / self.gain.abs() for std in spreads
        )
        return Efforts(mean / self.gain - physical, epistemic, aleatoric)
