"""How a simulated robot moves under its commands, batched in torch."""

import numpy as np
import torch
from torch import Tensor, nn

from robodyn.rigid.bodies import Bodies
from robodyn.rigid.definite import solve_definite
from robodyn.rigid.urdf import DescribedRobot

SUBSTEP = 0.005  # s; control periods and delays are multiples of it
STOP_DEPTH = 0.005  # rad or m by which a drive's full effort presses a joint into its end stop
STOP_DAMPING = 0.02  # s, relative to the stop's stiffness


class Drives(nn.Module):
    """What the joints add to the rigid bodies. The `[drive]` table of a `robot.toml` gives the units."""

    rotor_inertia: Tensor
    viscous: Tensor
    coulomb: Tensor
    breakaway: Tensor
    stribeck_speed: Tensor
    presliding_speed: Tensor
    cogging: Tensor
    cogging_order: Tensor

    def __init__(self, settings: dict[str, np.ndarray]) -> None:
        super().__init__()
        for name, values in settings.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float64))

    def dry_friction(self, qd: Tensor) -> Tensor:
        """Its size while sliding, which falls with speed (the Stribeck effect)."""
        return self.coulomb.lerp(self.breakaway, (-(qd / self.stribeck_speed).square()).exp())

    def damping(self, qd: Tensor) -> Tensor:
        """All friction over velocity, which is positive."""
        speed = qd.abs().clamp_min(1e-9)
        return self.dry_friction(qd) * (speed / self.presliding_speed).tanh() / speed + self.viscous

    def cogging_effort(self, q: Tensor) -> Tensor:
        return self.cogging * (self.cogging_order * q).sin()


class Motor:
    """A DC motor that drives a rack, behind an amplifier with a current limit. Inductance is left out."""

    def __init__(self, settings: dict[str, float]) -> None:
        # In N/A, and also in V s/m.
        self.constant = settings["torque_constant"] * settings["gear_ratio"] / settings["pinion_radius"]
        self.resistance, self.current_limit = settings["resistance"], settings["current_limit"]
        self.voltage_limit = settings["voltage_limit"]

    def force(self, volts: Tensor, speed: Tensor) -> Tensor:
        current = (volts - self.constant * speed) / self.resistance
        return self.constant * current.clamp(-self.current_limit, self.current_limit)


class Plant(nn.Module):
    """Rigid bodies, drives and end stops. Commands are efforts of the actuated joints, or volts of a motor.

    Attributes:
        period, delay: the seconds for which a command holds, and until it acts.
        command_limit: (actuated,), the largest command.
        lowest, highest: (joints,), where the end stops are.
    """

    command_limit: Tensor
    lowest: Tensor
    highest: Tensor
    stop_stiffness: Tensor
    driven: Tensor  # (actuated, joints), the joint of each command

    def __init__(
        self, mechanism: DescribedRobot, drives: Drives, motor: Motor | None, period: float, delay: float
    ) -> None:
        super().__init__()
        self.bodies, self.drives, self.motor = Bodies(mechanism.chain, mechanism.inertial), drives, motor
        self.period, self.delay = period, delay
        efforts, (lowest, highest) = torch.tensor(mechanism.effort_limits), mechanism.position_limits.T
        limit = efforts[efforts > 0]
        self.register_buffer("command_limit", limit.fill_(motor.voltage_limit) if motor else limit)
        self.register_buffer("lowest", torch.tensor(lowest))
        self.register_buffer("highest", torch.tensor(highest))
        self.register_buffer("stop_stiffness", efforts / STOP_DEPTH)
        self.register_buffer("driven", torch.eye(len(efforts), dtype=torch.float64)[efforts > 0])

    def forward(self, q: Tensor, qd: Tensor, previous: Tensor, command: Tensor) -> tuple[Tensor, Tensor]:
        """q and qd (..., joints) a period later. Until the delay is over, the previous command still acts."""
        for substep in range(round(self.period / SUBSTEP)):
            q, qd = self._advance(q, qd, previous if substep < round(self.delay / SUBSTEP) else command)
        return q, qd

    def _advance(self, q: Tensor, qd: Tensor, command: Tensor) -> tuple[Tensor, Tensor]:
        """A leapfrog step. Friction and stops are far too stiff for it, so they act on the new velocity."""
        effort = self.motor.force(command, qd @ self.driven.T) if self.motor else command
        drives, q = self.drives, q + SUBSTEP / 2 * qd
        mass, bias = self.bodies(q, qd)
        depth = q - q.clamp(self.lowest, self.highest)
        net = effort @ self.driven - bias - drives.cogging_effort(q) - self.stop_stiffness * depth
        mass = mass + torch.diag_embed(drives.rotor_inertia)

        # Friction becomes a damper, sized for the velocity that each joint is about to have: its forecast
        # without its own friction, less what dry friction can take away in this step.
        friction, mobility = drives.damping(qd) * qd, SUBSTEP / mass.diagonal(dim1=-2, dim2=-1)
        free = qd + SUBSTEP * solve_definite(mass, (net - friction)[..., None])[..., 0] + mobility * friction
        expected = (free.abs() - mobility * drives.dry_friction(qd)).relu() / (1 + mobility * drives.viscous)
        damping = drives.damping(expected) + STOP_DAMPING * self.stop_stiffness * (depth != 0)

        mass = mass + torch.diag_embed(SUBSTEP * damping)
        qd = qd + SUBSTEP * solve_definite(mass, (net - damping * qd)[..., None])[..., 0]
        return q + SUBSTEP / 2 * qd, qd
