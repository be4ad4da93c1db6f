"""What each joint's own drive adds: offset, friction, rotor inertia and ripple.

Friction is tanh(q̇/v) for several speeds v, and sech²(q̇/v) tanh q̈ for its lag behind a reversal. A negative
viscous weight is held at zero, because it would drive the joint at high speed.

Waves over the position stand for cables, springs and ripple, and are constant beyond the logged range. They
can imitate gravity within the log, so their priors are bounded. Where no earlier joint changes how gravity
acts, the first wave has exactly its shape, so it counts as weight and goes on beyond that range.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from robodyn.models.rows import Rows
from robodyn.models.scales import Scales
from robodyn.models.spec import Topology
from robodyn.models.terms.base import LinearTerm, PhysicalColumns, VariancePart, below
from robodyn.models.terms.motor import ROTOR, VISCOUS, MotorShapes, MotorSpec

OFFSET, FIRST_SHAPE = range(2)  # columns; the ripple follows the motor's shapes


class DriveSpec(MotorSpec, tag="drive", frozen=True, kw_only=True):
    ripple_orders: tuple[int, ...] = (1, 2, 4)  # per turn


class Drive(LinearTerm, spec=DriveSpec):
    spec: DriveSpec
    # Friction may fall with speed for a while, but a falling line would soon drive the joint.
    non_negative = (FIRST_SHAPE + VISCOUS,)
    variance_parts = (
        # A resting joint holds any effort within its static friction. Held-out rows seldom show this,
        # because a log has few independent rests.
        VariancePart("rest", 0.1, least=0.15),
        VariancePart("reversal", 0.1),
        VariancePart("acceleration", 0.03),
        VariancePart("shaking", 0.05),
    )
    static_friction: Tensor  # (joints,)
    ripple_orders: Tensor  # the spec's, kept here to be on the device
    weight_waves: Tensor  # (joints, orders, 1): 1 for the waves that have the shape of gravity's effort
    constant_tables = ("weight_waves",)

    def __init__(self, spec: DriveSpec, topology: Topology) -> None:
        super().__init__(spec, topology)
        self.shapes = MotorShapes(spec)
        self.motor = slice(FIRST_SHAPE, FIRST_SHAPE + self.shapes.size)
        self.size = self.motor.stop + 2 * len(spec.ripple_orders)
        self.corrective = tuple(range(self.motor.stop, self.size))
        self.register_buffer("static_friction", torch.ones(topology.joints))
        self.register_buffer("ripple_orders", torch.Tensor(spec.ripple_orders)[:, None], persistent=False)
        swings = torch.Tensor([joint in topology.swinging for joint in range(topology.joints)])
        weight_waves = swings[:, None, None] * (self.ripple_orders == 1)
        self.register_buffer("weight_waves", weight_waves, persistent=False)

    def columns(self, rows: Rows, scales: Scales) -> Tensor:
        # Waves that fit the logged range go astray outside it, unless they are the links' weight.
        q = rows.q.clamp(scales.lowest, scales.highest)
        angle, beyond = (each.T.contiguous()[:, None] for each in (q - scales.centre, rows.q - q))
        motor = self.shapes((rows.qd / scales.speed).T, (rows.qdd / scales.acceleration).T)
        # Cables, springs, gears and torque sensors add effort that depends on the joint's own position.
        phases = torch.addcmul(angle * self.ripple_orders, beyond, self.weight_waves)
        ripple = torch.stack([phases.sin(), phases.cos()], 2).flatten(1, 2)
        offset = (scales.load / scales.effort)[:, None, None].expand_as(angle)
        unit = (scales.sign * scales.effort)[:, None, None]
        return torch.cat([offset, motor, ripple], 1) * unit

    def effort_parts(self, weights: Tensor, rows: Rows, scales: Scales) -> dict[str, Tensor]:
        each = (weights[..., None] * self.columns(rows, scales)).permute(1, 2, 0)
        waves = each[self.motor.stop :].unflatten(0, (-1, 2)).sum(1)
        weight = (waves * self.weight_waves.permute(1, 2, 0)).sum(0)
        pose = {"gravity": weight, "offset and ripple": each[OFFSET] + waves.sum(0) - weight}
        return self.shapes.parts(each[self.motor]) | pose

    def variances(self, rows: Rows, scales: Scales, noise: Tensor) -> dict[str, Tensor]:
        speed = rows.qd / scales.speed
        squared_acceleration = (rows.qdd / scales.acceleration).square()
        return {
            "rest": below(speed, self.spec.rest_speed) * self.static_friction.square(),
            "reversal": below(speed, self.spec.reversal_speed) * noise,
            "acceleration": squared_acceleration * noise,
            "shaking": (squared_acceleration.T.mean(0) * noise.T).T,
        }

    def mechanics(self, weights: Tensor, scales: Scales) -> dict[str, Any]:
        rotors = weights[:, FIRST_SHAPE + ROTOR] * scales.sign * scales.effort / scales.acceleration
        return {
            "rotor_inertia": rotors.diag(),
            "static_friction": scales.sign * self.static_friction,
            "rest_speed": self.spec.rest_speed * scales.speed,
        }

    def physical_columns(self, scales: Scales) -> Iterator[PhysicalColumns]:
        units = zip(scales.sign * scales.effort, scales.speed, scales.acceleration, strict=True)
        for joint, own in enumerate(units):
            if joint not in self.topology.coupled_motors:
                yield from self.shapes.physical(joint, FIRST_SHAPE, *own)

    def shift(self, weights: Tensor, scales: Scales, sliding_speed: float, *changes: Tensor) -> None:
        """Add an offset, Coulomb and viscous friction and inertia, each (joints,) in the log's units."""
        offset, coulomb, viscous, inertia = (change / (scales.sign * scales.effort) for change in changes)
        nearest = min(self.spec.friction_speeds, key=lambda speed: abs(speed - sliding_speed))
        weights[:, OFFSET] += offset * scales.effort / scales.load
        motor = weights[:, self.motor]
        motor[:, self.shapes.dry.start + self.spec.friction_speeds.index(nearest)] += coulomb
        motor[:, VISCOUS] = (motor[:, VISCOUS] + viscous * scales.speed).relu()
        motor[:, ROTOR] += inertia * scales.acceleration

    def refresh(self, weights: Tensor, scales: Scales) -> None:
        self.static_friction.copy_(self.shapes.breakaway(weights[:, self.motor]) * scales.effort)
