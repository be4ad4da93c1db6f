"""A motor that is commanded in volts."""

from torch import Tensor

from robodyn.robot.parameters import Parameter, Values
from robodyn.robot.parts.base import Motors, Part


class DcMotor(Part):
    """Behind an amplifier with a current limit. Inductance is left out. A constant of zero means no motor."""

    declared = (
        Parameter("motor_constant", ("N m/A", "N/A"), (0, 0, 0)),  # also in V s/rad or V s/m
        Parameter("resistance", ("Ω", "Ω"), (0, 0, 0)),
        Parameter("current_limit", ("A", "A"), (0, 0, 0)),
    )

    def drive(self, values: Values, motors: Motors, command: Tensor) -> Tensor:
        current = (command - values["motor_constant"] * motors.speed) / values["resistance"]
        return values["motor_constant"] * current.clamp(-values["current_limit"], values["current_limit"])
