"""What the inverse model knows beyond a physical robot, and how far off the two together may be."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from robodyn.models.model import Model
from robodyn.models.rows import Rows
from robodyn.robot.robot import Robot

LARGEST_HASTE = 9.0
LARGEST_SPREAD = 3.0  # in standard deviations of the logged effort
HASTY_SPREAD = 3.0  # times that, in motion that is faster than the calibration's


class Efforts(NamedTuple):
    """Each (..., joints), in N m or N."""

    mean: Tensor
    lasting: Tensor  # (..., sources, joints): the error for a factor of 1 on each of noise.LASTING
    passing: Tensor


class Residual(nn.Module):
    """The model's effort less that of the robot which was estimated from it.

    Beyond `reach` times the typical speeds and accelerations, it stays as it is there, so it cannot run away.
    """

    explained: Tensor  # that robot's values, flattened. Refinements and samples leave them alone.
    gain: Tensor  # (joints,), the log's effort per N m or N
    calibrated_pace: Tensor  # (), the fastest at which replays have scaled the spreads

    def __init__(self, model: Model, robot: Robot, reach: float) -> None:
        super().__init__()
        self.model = model
        self.reach = reach
        self.register_buffer("explained", robot.flattened(robot.values))
        self.register_buffer("gain", torch.ones(robot.joints, dtype=torch.float64))
        self.register_buffer("calibrated_pace", torch.tensor(reach, dtype=torch.float64))

    def squared_pace(self, qd: Tensor) -> Tensor:
        """(..., 1): the mean square of the joints' speeds, relative to the typical ones."""
        return (qd / self.model.scales.speed).square().mean(-1, keepdim=True)

    def coordinates(self, q: Tensor, qd: Tensor) -> Tensor:
        """The standardised pose and velocities."""
        return torch.cat([self.model.scales.pose(q), qd / self.model.scales.speed], -1)

    def forward(self, robot: Robot, q: Tensor, qd: Tensor, qdd: Tensor) -> Efforts:
        """For motion (..., joints)."""
        scales = self.model.scales
        qd = qd.clamp(-self.reach * scales.speed, self.reach * scales.speed)
        qdd = qdd.clamp(-self.reach * scales.acceleration, self.reach * scales.acceleration)
        rows = Rows(*(signal.reshape(-1, robot.joints) for signal in (q, qd, qdd)))
        mean, *spreads = (part.reshape(q.shape) for part in self.model.learned_parts(rows))
        physical = robot.effort(robot.named(self.explained), *rows[:3]).reshape(q.shape)
        epistemic, holding, noise = (std / self.gain.abs() for std in spreads)
        # On the same path at twice the speed, inertial efforts and their errors are four times as large.
        haste = (self.squared_pace(qd) / self.calibrated_pace**2).clamp(1, LARGEST_HASTE)
        largest = LARGEST_SPREAD * scales.effort / self.gain.abs()
        epistemic, noise = (
            (haste * std.minimum(largest)).minimum(HASTY_SPREAD * largest) for std in (epistemic, noise)
        )
        return Efforts(mean / self.gain - physical, torch.stack([epistemic, holding, qdd], -2), noise)
