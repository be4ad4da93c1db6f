"""The physics block and both residuals together, before calibration."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from robodyn.models.joint_regression import moments_of, squared_error
from robodyn.models.physics import PhysicsBlock
from robodyn.models.residual import JointResidual, Residual, RobotResidual
from robodyn.models.scales import Rows, Scales
from robodyn.models.structure import Structure


class Parts(NamedTuple):
    """What the blocks say about some rows. Each is (rows, joints), or (rows, joints, 2) for the residuals."""

    physics: Tensor  # mean effort
    physics_variance: Tensor
    noise: Tensor  # the physics block's variance on its training rows
    static_friction: Tensor
    residual: Tensor  # mean effort
    strangeness: Tensor  # epistemic variance, relative to that of the training rows
    speed: Tensor  # relative to the typical one
    acceleration: Tensor
    overreach: Tensor  # the distance outside the logged positions, as a share of their range


class Blocks(nn.Module):
    """Every posterior follows from `moments`, which is all that is kept of the log.

    Attributes:
        moments: per joint, Z Zᵀ summed over rows, where Z stacks the physics columns, the joint's
            features, the robot's features and the effort. The cross terms let the residuals follow when
            new rows move the physics. It is no buffer, so that casting the model leaves it in float64.
        rows: the number of rows in that sum.
    """

    def __init__(self, structure: Structure) -> None:
        super().__init__()
        self.structure = structure
        self.scales, self.physics = Scales(structure.joints), PhysicsBlock(structure)
        self.joint, self.robot = JointResidual(structure), RobotResidual(structure)
        size = self.physics.size + sum(residual.layer.network.size for residual in self.residuals) + 1
        self.moments, self.rows = torch.zeros(structure.joints, size, size, dtype=torch.float64), 0

    @property
    def residuals(self) -> tuple[Residual, Residual]:
        return self.joint, self.robot

    def forward(self, q: Tensor, qd: Tensor, qdd: Tensor) -> Parts:
        scales, columns = self.scales, self.physics.columns(self.scales, q, qd, qdd)
        outputs = zip(*(residual(scales, q, qd, qdd) for residual in self.residuals), strict=True)
        mean, strangeness = (self._all_joints(torch.stack(pair, -1), 1) for pair in outputs)
        return Parts(
            self.physics.mean(columns),
            self.physics.variance(columns),
            self.physics.noise.expand_as(q),
            self.physics.static_friction.expand_as(q),
            mean * self.physics.noise.sqrt()[:, None],
            strangeness,
            qd / scales.speed,
            qdd / scales.acceleration,
            scales.overreach(q),
        )

    def moments_of(self, rows: Rows) -> Tensor:
        """The moments of any number of rows, in one pass."""
        total = torch.zeros_like(self.moments, device=rows.q.device)
        for part in rows.chunks():
            features = (r.layer.network(r.inputs(self.scales, *part.state)).mT for r in self.residuals)
            per_joint = (self._all_joints(f.expand(len(self.structure.driven), -1, -1), 0) for f in features)
            total += moments_of(
                self.physics.columns(self.scales, *part.state), *per_joint, part.tau.T[:, None]
            )
        return total

    def physics_moments(self) -> Tensor:
        """The part of `moments` for the physics columns and the effort."""
        own = [*range(self.physics.size), -1]
        return self.moments[:, own][:, :, own].to(self.physics.noise.device)

    def absorb(self, rows: Rows) -> None:
        """Add rows, and set every posterior: the physics first, then each residual on what it leaves."""
        self.moments, self.rows = self.moments + self.moments_of(rows).cpu(), self.rows + rows.size
        moments, physics_moments = self.moments.to(rows.q.device), self.physics_moments()
        self.physics.condition(self.scales, physics_moments)
        driven, weights, noise = (
            self.structure.driven,
            self.physics.weights.double(),
            self.physics.noise.double(),
        )
        squares = squared_error(physics_moments, weights) / noise
        cross = moments[..., -1] - (moments[..., : self.physics.size] @ weights[..., None])[..., 0]
        cross = cross / noise.sqrt()[:, None]
        start = self.physics.size
        for residual in self.residuals:
            block = slice(start, start := start + residual.layer.network.size)
            sums = moments[driven, block, block], cross[driven, block], squares[driven]
            residual.condition(residual.statistics(*sums, self.rows))

    def _all_joints(self, values: Tensor, dim: int) -> Tensor:
        """Values for the actuated joints along `dim`, with zeros put in for the passive ones."""
        if not self.structure.passive:
            return values
        given, zero = iter(values.unbind(dim)), torch.zeros_like(values.select(dim, 0))
        return torch.stack([next(given) if driven else zero for driven in self.structure.actuated], dim)
