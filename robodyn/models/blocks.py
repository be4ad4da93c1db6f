"""The physics block and both residuals together, before calibration."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from robodyn.models.heads import Head
from robodyn.models.joint_regression import moments_of, squared_error
from robodyn.models.physics import PhysicsBlock
from robodyn.models.residual import JointResidual, Residual, RobotResidual
from robodyn.models.scales import CHUNK_ROWS, Rows, Scales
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
        rows: the number of rows in that sum, less what has been forgotten.
        folds: how often the heads have changed, so that copies of them can tell when they are stale.
    """

    def __init__(self, structure: Structure) -> None:
        super().__init__()
        self.structure = structure
        self.scales, self.physics = Scales(structure.joints), PhysicsBlock(structure)
        self.joint, self.robot = JointResidual(structure), RobotResidual(structure)
        size = self.physics.size + sum(residual.layer.network.size for residual in self.residuals) + 1
        self.moments, self.rows = torch.zeros(structure.joints, size, size, dtype=torch.float64), 0.0
        self.folds = 0
        self.register_load_state_dict_post_hook(_fold_loaded)

    @property
    def residuals(self) -> tuple[Residual, Residual]:
        return self.joint, self.robot

    @property
    def heads(self) -> list[Head]:
        """Each joint's for the physics, and then the residuals'."""
        return [*cast(Iterator[Head], self.physics.heads), self.joint.head, self.robot.head]

    def forward(self, q: Tensor, qd: Tensor, qdd: Tensor) -> Parts:
        """In three steps, so that exported code can put its own loops in place of the heads."""
        q, qd, qdd = map(rows_contiguous, (q, qd, qdd))
        outputs = [head(x) for head, x in zip(self.heads, self.head_inputs(q, qd, qdd), strict=True)]
        return self.parts(outputs, q, qd, qdd)

    def head_inputs(self, q: Tensor, qd: Tensor, qdd: Tensor) -> Iterator[Tensor]:
        """One at a time, so that each can reuse the memory of the one before."""
        yield from self.physics.head_inputs(self.scales, q, qd, qdd)
        yield self.joint.inputs(self.scales, q, qd, qdd)
        yield self.robot.inputs(self.scales, q, qd, qdd)[None]

    def parts(self, head_outputs: Sequence[Tensor], q: Tensor, qd: Tensor, qdd: Tensor) -> Parts:
        scales, (*physics, joint, robot) = self.scales, head_outputs
        mean, variance = torch.cat(physics).unbind(1)
        return Parts(
            mean.T,
            variance.T,
            self.physics.noise.expand_as(q),
            self.physics.static_friction.expand_as(q),
            *self._residual_parts(joint, robot),
            qd / scales.speed,
            qdd / scales.acceleration,
            scales.overreach(q),
        )

    def means(self, q: Tensor, qd: Tensor, qdd: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Only `physics`, `residual` and `strangeness` of the parts, which is all that the mean needs."""
        q, qd, qdd = map(rows_contiguous, (q, qd, qdd))
        joint = self.joint.head(self.joint.inputs(self.scales, q, qd, qdd))
        robot = self.robot.head(self.robot.inputs(self.scales, q, qd, qdd)[None])
        return self.physics.mean(self.scales, q, qd, qdd), *self._residual_parts(joint, robot)

    def strangeness(self, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
        """That of the robot's residual, (rows,): how unlike the training rows the whole state is."""
        return self.robot.head(self.robot.inputs(self.scales, q, qd, qdd)[None])[0, -1]

    def _residual_parts(self, joint: Tensor, robot: Tensor) -> tuple[Tensor, Tensor]:
        pairs = (joint[:, 0], robot[0, :-1]), (joint[:, 1], robot[0, -1].expand_as(joint[:, 1]))
        mean, strangeness = (self._all_joints(torch.stack(pair), 1).permute(2, 1, 0) for pair in pairs)
        return mean * self.physics.noise.sqrt()[:, None], strangeness

    @torch.no_grad()
    def fold(self) -> None:
        """Bring the heads, which predict, up to date with the posteriors."""
        self.physics.fold(self.scales)
        for residual in self.residuals:
            residual.fold()
        self.folds += 1

    def stacked_columns(self, rows: Rows) -> list[Tensor]:
        """The blocks (joints, columns, rows) that make up Z."""
        features = (r.layer.network(r.inputs(self.scales, *rows.state).mT).mT for r in self.residuals)
        per_joint = (self._all_joints(f.expand(len(self.structure.driven), -1, -1), 0) for f in features)
        return [self.physics.columns(self.scales, *rows.state), *per_joint, rows.tau.T[:, None]]

    def moments_of(self, rows: Rows, weights: Tensor | None = None) -> Tensor:
        """The moments of any number of rows, in one pass. Each row counts once, or as its weight says."""
        total = torch.zeros_like(self.moments, device=rows.q.device)
        for first in range(0, rows.size, CHUNK_ROWS):
            chunk = slice(first, first + CHUNK_ROWS)
            columns = self.stacked_columns(rows.take(chunk))
            total += moments_of(*columns, weights=None if weights is None else weights[chunk])
        return total

    def physics_moments(self) -> Tensor:
        """The part of `moments` for the physics columns and the effort."""
        own = [*range(self.physics.size), -1]
        return self.moments[:, own][:, :, own].to(self.physics.noise.device)

    def anchor_moments(self) -> Tensor:
        """The part of `moments` from the anchors of passive joints, which are their only nonzero efforts."""
        anchors = torch.zeros_like(self.moments)
        for joint in self.structure.passive if self.structure.rigid else []:
            with_effort = self.moments[joint, -1]
            anchors[joint] = torch.outer(with_effort, with_effort) / with_effort[-1]
        return anchors

    def absorb(self, rows: Rows) -> None:
        self.condition(self.moments + self.moments_of(rows).cpu(), self.rows + rows.size)

    def condition(self, moments: Tensor, rows: float) -> None:
        """Set every posterior from new moments: the physics first, then each residual on what it leaves."""
        self.moments, self.rows = moments, rows
        moments, physics_moments = moments.to(self.physics.noise.device), self.physics_moments()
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
        self.fold()

    def _all_joints(self, values: Tensor, dim: int) -> Tensor:
        """Values for the actuated joints along `dim`, with zeros put in for the passive ones."""
        if not self.structure.passive:
            return values
        given, zero = iter(values.unbind(dim)), torch.zeros_like(values.select(dim, 0))
        return torch.stack([next(given) if driven else zero for driven in self.structure.actuated], dim)


def rows_contiguous(values: Tensor) -> Tensor:
    """The same (rows, ...), with the rows last in memory. Results inherit that, and vectorise over them."""
    return values.transpose(0, -1).contiguous().transpose(0, -1)


def _fold_loaded(blocks: Blocks, _missing: object) -> None:
    blocks.to(blocks.physics.weights).fold()  # `assign=True` may have changed the type
