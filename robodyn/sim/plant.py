"""How a simulated robot moves under its commands, batched in torch."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from robodyn.rigid.urdf import DescribedRobot
from robodyn.robot.integrator import State, Step
from robodyn.robot.links import RigidLinks
from robodyn.robot.parts.base import Part
from robodyn.robot.parts.dc_motor import DcMotor
from robodyn.robot.parts.friction import StribeckFriction, ViscousFriction
from robodyn.robot.parts.loads import Cogging
from robodyn.robot.parts.rotor import Rotor
from robodyn.robot.robot import Robot

SUBSTEP = 0.005  # s; control periods and delays are multiples of it


class Plant(nn.Module):
    """A `Robot` behind a controller. Commands are efforts of the actuated joints, or volts of a motor.

    Args:
        drive, motor: the tables of a `robot.toml`, which gives their units. The motor drives a rack.
        period, delay: the seconds for which a command holds, and until it acts.
    """

    command_limit: Tensor  # (actuated,), the largest command
    driven: Tensor  # (actuated, joints), the joint of each command

    def __init__(
        self,
        mechanism: DescribedRobot,
        drive: dict[str, np.ndarray],
        motor: dict[str, float] | None,
        period: float,
        delay: float,
    ) -> None:
        super().__init__()
        self.period = period
        self.delay = delay
        efforts = torch.tensor(mechanism.effort_limits)
        actuated = efforts > 0
        limit = efforts[actuated]
        self.register_buffer("command_limit", limit.fill_(motor["voltage_limit"]) if motor else limit)
        self.register_buffer("driven", torch.eye(len(efforts), dtype=torch.float64)[actuated])

        parts: list[Part] = [Rotor(), ViscousFriction(), StribeckFriction(), Cogging()]
        values: dict[str, Any] = {"inertial": mechanism.inertial, **drive}
        values |= {f"{kind}_friction": drive[kind] for kind in ("viscous", "coulomb", "breakaway")}
        if motor:
            constant = motor["torque_constant"] * motor["gear_ratio"] / motor["pinion_radius"]
            parts.append(DcMotor())
            values |= motor | {"motor_constant": constant * actuated.double()}
        links = RigidLinks(mechanism.chain)
        self.bodies = links.bodies  # for their poses
        self.robot = Robot(links, parts, values, len(efforts), stops=mechanism.position_limits)

    def forward(self, q: Tensor, qd: Tensor, previous: Tensor, command: Tensor) -> tuple[Tensor, Tensor]:
        """q and qd (..., joints) a period later. Until the delay is over, the previous command still acts."""
        state, values = State(q, qd), self.robot.values
        for substep in range(round(self.period / SUBSTEP)):
            acting = previous if substep < round(self.delay / SUBSTEP) else command
            state = Step(self.robot, values, state, acting @ self.driven, SUBSTEP).following
        return state.q, state.qd
