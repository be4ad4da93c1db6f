"""The geometry of a robot: where each joint sits on the link before it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from robodyn.rigid.spatial import CROSS, SKEW, SLIDE, TURN, WRENCHES

STANDARD_GRAVITY = 9.81  # m/s²


class Chain(nn.Module):
    """A fixed-base tree of joints, each turning about or sliding along the z axis of its own frame.

    Leading dimensions of `rotation` and `translation` make a batch of chains with one topology.

    Args:
        rotation: (..., joints, 3, 3), each joint's frame at q = 0, in its parent's frame.
        translation: (..., joints, 3), the origin of that frame, in m.
        prismatic: whether each joint slides.
        parents: each joint's parent, -1 for the base. By default the joints form a series.
        gravity: the acceleration of free fall in the base frame, in m/s².
    """

    rotation: Tensor
    translation: Tensor
    gravity: Tensor
    # Constant tables, which are buffers so that they are on the chain's device.
    axes: Tensor  # (joints, 6): the motion that a unit rate of each joint gives its link
    generators: Tensor  # (joints, 6, 6): takes a motion v to v × axis
    turning: Tensor  # (joints, 6): 1 for the entries of a motion that turn with the joint
    skew: Tensor
    wrenches: Tensor

    def __init__(
        self,
        rotation: Tensor,
        translation: Tensor,
        prismatic: Sequence[bool],
        parents: Sequence[int] | None = None,
        gravity: Sequence[float] = (0.0, 0.0, -STANDARD_GRAVITY),
    ) -> None:
        super().__init__()
        self.register_buffer("rotation", rotation)
        self.register_buffer("translation", translation)
        self.register_buffer("gravity", rotation.new_tensor(gravity))
        self.prismatic = tuple(prismatic)
        self.parents = tuple(range(-1, len(prismatic) - 1) if parents is None else parents)
        self.order = tuple(sorted(range(len(self)), key=lambda joint: len(self.path(joint))))
        driven = [SLIDE if slides else TURN for slides in prismatic]
        tables = {
            "axes": np.eye(6)[driven],
            "generators": -CROSS[driven],
            "turning": np.outer(np.logical_not(prismatic), [1.0, 1, 0, 1, 1, 0]),
            "skew": SKEW,
            "wrenches": WRENCHES,
        }
        for name, table in tables.items():
            self.register_buffer(name, rotation.new_tensor(table).contiguous(), persistent=False)

    def __len__(self) -> int:
        return len(self.parents)

    def path(self, joint: int) -> list[int]:
        """The joints from the base up to and including `joint`."""
        return [] if joint < 0 else [*self.path(self.parents[joint]), joint]

    def placements(self) -> Tensor:
        """(..., joints, 6, 6): takes a motion from each parent's frame to the joint's at q = 0."""
        turn = self.rotation.mT
        shift = -turn @ (self.translation @ self.skew.flatten(1)).unflatten(-1, (3, 3))
        return torch.cat([torch.cat([turn, torch.zeros_like(turn)], -1), torch.cat([shift, turn], -1)], -2)

    @classmethod
    def from_dh(cls, table: Tensor, prismatic: Sequence[bool]) -> "Chain":
        """A series from modified Denavit-Hartenberg rows (..., joints, 4): twist, angle, length, offset.

        Each row is a turn about x by the twist and a shift along x by the length, then a turn about z by
        the angle and a shift along z by the offset (rad, m). The first row's two angles tilt the robot
        against gravity, so every mounting has a table.
        """
        twist, angle, length, offset = table.unbind(-1)
        ct, st, ca, sa = twist.cos(), twist.sin(), angle.cos(), angle.sin()
        entries = [ca, -sa, torch.zeros_like(ca), ct * sa, ct * ca, -st, st * sa, st * ca, ct]
        rotation = torch.stack(entries, -1).unflatten(-1, (3, 3))
        return cls(rotation, torch.stack([length, -st * offset, ct * offset], -1), prismatic)
