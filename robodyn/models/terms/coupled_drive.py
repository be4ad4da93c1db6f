"""Friction and rotor inertia of the motors that turn with several joints, as in a differential wrist."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from robodyn.models.rows import Rows
from robodyn.models.scales import Scales
from robodyn.models.spec import Topology
from robodyn.models.terms.base import LinearTerm, PhysicalColumns, VariancePart, below
from robodyn.models.terms.motor import ROTOR, VISCOUS, MotorShapes, MotorSpec


class CoupledDriveSpec(MotorSpec, tag="coupled_drive", frozen=True, kw_only=True):
    def suits(self, topology: Topology) -> bool:
        return bool(topology.coupled_motors)


class CoupledDrive(LinearTerm, spec=CoupledDriveSpec):
    """Every joint that turns a motor feels it, so the joints share its weights."""

    spec: CoupledDriveSpec
    shared = True
    variance_parts = (VariancePart("motor_rest", 0.1, least=0.15), VariancePart("motor_reversal", 0.1))
    static_friction: Tensor  # (motors,), at each one's own joint
    levers: Tensor  # (motors, joints): their rows of the coupling

    def __init__(self, spec: CoupledDriveSpec, topology: Topology) -> None:
        super().__init__(spec, topology)
        self.motors = topology.coupled_motors
        self.shapes = MotorShapes(spec)
        self.size = len(self.motors) * self.shapes.size
        self.non_negative = tuple(range(VISCOUS, self.size, self.shapes.size))
        self.register_buffer("static_friction", torch.ones(len(self.motors)))
        levers = torch.Tensor([topology.coupling[motor] for motor in self.motors])
        self.register_buffer("levers", levers, persistent=False)

    def columns(self, rows: Rows, scales: Scales) -> Tensor:
        speed = self._relative(rows.qd, scales.speed)
        acceleration = self._relative(rows.qdd, scales.acceleration)
        units = self.levers.T * scales.sign[:, None] * self._efforts(scales)
        return (units[..., None, None] * self.shapes(speed, acceleration)).flatten(1, 2)

    def effort_parts(self, weights: Tensor, rows: Rows, scales: Scales) -> dict[str, Tensor]:
        each = (weights[..., None] * self.columns(rows, scales)).unflatten(1, (len(self.motors), -1)).sum(1)
        return self.shapes.parts(each.permute(1, 2, 0))

    def variances(self, rows: Rows, scales: Scales, noise: Tensor) -> dict[str, Tensor]:
        speed = self._relative(rows.qd, scales.speed).T
        felt = self.levers.square()
        return {
            "motor_rest": (below(speed, self.spec.rest_speed) * self.static_friction.square()) @ felt,
            "motor_reversal": (below(speed, self.spec.reversal_speed) @ felt) * noise,
        }

    def mechanics(self, weights: Tensor, scales: Scales) -> dict[str, Any]:
        accelerations = self._typical(scales.acceleration)
        rotors = self._by_motor(weights)[:, ROTOR] * self._efforts(scales) / accelerations
        return {
            "rotor_inertia": scales.sign[:, None] * (self.levers.T * rotors) @ self.levers,
            "static_friction": scales.sign * (self.static_friction @ self.levers.abs()),
        }

    def physical_columns(self, scales: Scales) -> Iterator[PhysicalColumns]:
        units = self._efforts(scales) * scales.sign[self.motors]
        speeds, accelerations = self._typical(scales.speed), self._typical(scales.acceleration)
        for number, motor in enumerate(self.motors):
            first = number * self.shapes.size
            yield from self.shapes.physical(
                motor, first, units[number], speeds[number], accelerations[number]
            )

    def refresh(self, weights: Tensor, scales: Scales) -> None:
        self.static_friction.copy_(self.shapes.breakaway(self._by_motor(weights)) * self._efforts(scales))

    def _by_motor(self, weights: Tensor) -> Tensor:
        return weights[0].view(len(self.motors), -1)

    def _efforts(self, scales: Scales) -> Tensor:
        return torch.stack([scales.effort[motor] for motor in self.motors])

    def _typical(self, of_joints: Tensor) -> Tensor:
        """The motors' speeds or accelerations, if the joints move independently."""
        return (self.levers * of_joints).square().sum(1).sqrt()

    def _relative(self, rates: Tensor, typical: Tensor) -> Tensor:
        """(motors, rows), from the joints' (rows, joints)."""
        return self.levers @ rates.T / self._typical(typical)[:, None]
