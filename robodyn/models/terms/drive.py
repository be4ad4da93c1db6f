"""What each joint's own drive adds: offset, friction, rotor inertia and ripple."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from robodyn.models.rows import Rows
from robodyn.models.scales import Scales
from robodyn.models.spec import TermSpec, Topology
from robodyn.models.terms.base import LinearTerm, VariancePart, below

OFFSET, VISCOUS, ROTOR = range(3)  # the first columns


class DriveSpec(TermSpec, tag="drive", frozen=True, kw_only=True):
    """Speeds are relative to the joint's typical one."""

    friction_speeds: tuple[float, ...] = (0.01, 0.05, 0.25, 1.0)  # at which friction saturates
    lag_speeds: tuple[float, ...] = (0.1, 0.5)  # below which friction lags behind a reversal
    ripple_orders: tuple[int, ...] = (1, 2, 4)  # per turn
    breakaway_speed: float = 0.3  # friction at this speed stands for static friction
    rest_speed: float = 0.01
    reversal_speed: float = 0.1


class Drive(LinearTerm, spec=DriveSpec):
    spec: DriveSpec
    # Friction may fall with speed for a while, but a falling line would soon drive the joint.
    non_negative = (VISCOUS,)
    variance_parts = (
        # A resting joint holds any effort within its static friction. Held-out rows seldom show this,
        # because a log has few independent rests.
        VariancePart("rest", 0.1, least=0.15),
        VariancePart("reversal", 0.1),
        VariancePart("acceleration", 0.03),
        VariancePart("shaking", 0.05),
    )
    static_friction: Tensor  # (joints,)
    speeds: Tensor  # these two are the spec's, kept here to be on the device
    ripple_orders: Tensor

    def __init__(self, spec: DriveSpec, topology: Topology) -> None:
        super().__init__(spec, topology)
        self.dry = slice(ROTOR + 1, ROTOR + 1 + len(spec.friction_speeds))
        self.lag = slice(self.dry.stop, self.dry.stop + len(spec.lag_speeds))
        self.size = self.lag.stop + 2 * len(spec.ripple_orders)
        self.register_buffer("static_friction", torch.ones(topology.joints))
        constants = {"speeds": spec.friction_speeds + spec.lag_speeds, "ripple_orders": spec.ripple_orders}
        for name, values in constants.items():
            self.register_buffer(name, torch.Tensor(values)[:, None], persistent=False)

    def columns(self, rows: Rows, scales: Scales) -> Tensor:
        q = rows.q.clamp(scales.lowest, scales.highest)  # waves that fit the logged range go astray outside
        angle, speed, acceleration = (
            signal.T.contiguous()[:, None]
            for signal in (q - scales.centre, rows.qd / scales.speed, rows.qdd / scales.acceleration)
        )
        counts = [len(self.spec.friction_speeds), len(self.spec.lag_speeds)]
        dry, turning = (speed / self.speeds).tanh().split(counts, 1)
        # The acceleration tells which way the joint came from.
        lag = (1 - turning.square()) * acceleration.tanh()
        # Cables, springs, gears and torque sensors add effort that depends on the joint's own position.
        phases = angle * self.ripple_orders
        ripple = torch.stack([phases.sin(), phases.cos()], 2).flatten(1, 2)
        offset = (scales.load / scales.effort)[:, None, None].expand_as(speed)
        unit = (scales.sign * scales.effort)[:, None, None]
        return torch.cat([offset, speed, acceleration, dry, lag, ripple], 1) * unit

    def effort_parts(self, weights: Tensor, rows: Rows, scales: Scales) -> dict[str, Tensor]:
        each = (weights[..., None] * self.columns(rows, scales)).permute(1, 2, 0)
        return {
            "inertia": each[ROTOR],
            "friction": each[VISCOUS] + each[self.dry.start : self.lag.stop].sum(0),
            "offset and ripple": each[OFFSET] + each[self.lag.stop :].sum(0),
        }

    def variances(self, rows: Rows, scales: Scales, noise: Tensor) -> dict[str, Tensor]:
        speed, squared_acceleration = rows.qd / scales.speed, (rows.qdd / scales.acceleration).square()
        return {
            "rest": below(speed, self.spec.rest_speed) * self.static_friction.square(),
            "reversal": below(speed, self.spec.reversal_speed) * noise,
            "acceleration": squared_acceleration * noise,
            "shaking": (squared_acceleration.T.mean(0) * noise.T).T,
        }

    def mechanics(self, weights: Tensor, scales: Scales) -> dict[str, Any]:
        return {
            "rotor_inertia": weights[:, ROTOR] * scales.sign * scales.effort / scales.acceleration,
            "static_friction": scales.sign * self.static_friction,
            "rest_speed": self.spec.rest_speed * scales.speed,
        }

    def physical_columns(self, scales: Scales) -> dict[str, tuple[Sequence[int], Tensor]]:
        unit = scales.sign * scales.effort
        return {
            "viscous_friction": ([VISCOUS], unit / scales.speed),
            "coulomb_friction": (range(self.dry.start, self.dry.stop), unit),
            "rotor_inertia": ([ROTOR], unit / scales.acceleration),
        }

    def shift(self, weights: Tensor, scales: Scales, sliding_speed: float, *changes: Tensor) -> None:
        """Add an offset, Coulomb and viscous friction and inertia, each (joints,) in the log's units."""
        offset, coulomb, viscous, inertia = (change / (scales.sign * scales.effort) for change in changes)
        nearest = min(self.spec.friction_speeds, key=lambda speed: abs(speed - sliding_speed))
        weights[:, OFFSET] += offset * scales.effort / scales.load
        weights[:, self.dry.start + self.spec.friction_speeds.index(nearest)] += coulomb
        weights[:, VISCOUS] = (weights[:, VISCOUS] + viscous * scales.speed).relu()
        weights[:, ROTOR] += inertia * scales.acceleration

    def refresh(self, weights: Tensor, scales: Scales) -> None:
        steps = (self.spec.breakaway_speed / weights.new_tensor(self.spec.friction_speeds)).tanh()
        self.static_friction.copy_((weights[:, self.dry] @ steps).abs() * scales.effort)
