"""The columns of the physics block: the chain's regressor, and what each joint's own drive adds."""

import torch
from torch import Tensor

from robodyn.models.scales import FRICTION_WIDTHS, REVERSAL_WIDTHS, RIPPLE_ORDERS, Rows, Scales
from robodyn.models.structure import Structure
from robodyn.rigid.chain import STANDARD_GRAVITY, Chain
from robodyn.rigid.dynamics import regressor
from robodyn.rigid.spatial import MOMENT_ORDERS

TYPICAL_LEVER = 0.2  # m; only sets the width of the priors
VISCOUS, ROTOR = 1, 2  # after the offset
FRICTION = slice(3, 3 + len(FRICTION_WIDTHS))
REVERSAL = slice(FRICTION.stop, FRICTION.stop + len(REVERSAL_WIDTHS))
DRIVE_COLUMNS = REVERSAL.stop + 2 * len(RIPPLE_ORDERS)


def inertial_scale(structure: Structure, scales: Scales) -> Tensor:
    """How large each inertial parameter could be, (10 × joints,): no link outweighs its joint's effort."""
    lever = scales.load.new_tensor([1.0 if slides else TYPICAL_LEVER for slides in structure.prismatic])
    mass = scales.load / (STANDARD_GRAVITY * lever)
    for _ in range(structure.joints):
        for joint, parent in enumerate(structure.parents):
            if parent >= 0:  # a vertical axis carries weight that its effort does not show
                mass[parent] = torch.maximum(mass[parent], mass[joint])
    return torch.outer(mass, TYPICAL_LEVER ** mass.new_tensor(MOMENT_ORDERS)).flatten()


def chain_columns(chain: Chain, gain: Tensor, scale: Tensor, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
    """(..., joints, 10 × joints, rows), for weights that are the inertial parameters over `scale`."""
    return regressor(chain, q, qd, qdd) * (gain[..., None] * scale)[..., None]


def drive_columns(scales: Scales, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
    """(joints, DRIVE_COLUMNS, rows), for weights in units of the joint's typical effort."""
    return drive_shapes(scales, q, qd, qdd) * scales.effort[:, None, None]


def drive_shapes(scales: Scales, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
    """The drive columns before they get the effort's unit."""
    q = q.clamp(scales.lowest, scales.highest)  # waves that fit inside the logged range go astray outside
    angle, speed, acceleration = (
        signal.T.contiguous()[:, None]
        for signal in (q - scales.centre, qd / scales.speed, qdd / scales.acceleration)
    )
    friction, turning = (speed / scales.friction_widths).tanh().split(len(FRICTION_WIDTHS), 1)
    # Friction lags behind a reversal, and the acceleration tells which way the joint came from.
    reversal = (1 - turning.square()) * acceleration.tanh()
    # Cables, springs, gears and torque sensors add effort that depends on the joint's own position.
    phases = angle * scales.ripple_orders
    ripple = torch.stack([phases.sin(), phases.cos()], 2).flatten(1, 2)
    offset = (scales.load / scales.effort)[:, None, None].expand_as(speed)
    return torch.cat([offset, speed, acceleration, friction, reversal, ripple], 1)


def anchors(
    structure: Structure, scales: Scales, rows: int, gain: Tensor | float = 1.0
) -> tuple[Rows, Tensor]:
    """Made-up rows that fix each passive joint's own inertia, and the mask (joints, anchors) of their use.

    A massless link explains zero torque perfectly, so the scale of that equation has to come from outside.
    Each row accelerates one passive joint so hard that it outweighs `rows` real ones and all else in it.
    """
    mask = torch.eye(structure.joints, device=scales.load.device)[structure.passive]
    shove = 10 * rows**0.5 * mask
    state = scales.centre.expand_as(mask), torch.zeros_like(mask), shove * scales.acceleration
    return Rows(*state, shove * scales.load / gain), mask.T
