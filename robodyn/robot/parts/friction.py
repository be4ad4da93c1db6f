"""Viscous and dry friction."""

from typing import ClassVar

from torch import Tensor

from robodyn.robot.parameters import Parameter, Values
from robodyn.robot.parts.base import Part


class ViscousFriction(Part):
    declared = (Parameter("viscous_friction", ("N m s/rad", "N s/m"), (1, -1, 0), prior=0.5),)

    def viscosity(self, values: Values) -> Tensor:
        return values["viscous_friction"]


class CoulombFriction(Part):
    """It changes sign over the presliding speed, so a joint that it holds creeps more slowly than that."""

    declared: ClassVar[tuple[Parameter, ...]] = (
        Parameter("coulomb_friction", ("N m", "N"), (1, 0, 0), prior=0.3),
        Parameter("presliding_speed", ("rad/s", "m/s"), (0, 1, 0)),
    )

    def dry_friction(self, values: Values, speed: Tensor) -> Tensor:
        return values["coulomb_friction"]

    def dry_damping(self, values: Values, speed: Tensor) -> Tensor:
        return self.dry_friction(values, speed) * (speed / values["presliding_speed"]).tanh() / speed


class StribeckFriction(CoulombFriction):
    """Coulomb friction that starts at a higher level, and falls with speed."""

    declared = (
        *CoulombFriction.declared,
        Parameter("breakaway_friction", ("N m", "N"), (1, 0, 0), prior=0.3),
        Parameter("stribeck_speed", ("rad/s", "m/s"), (0, 1, 0), prior=0.5),
    )

    def dry_friction(self, values: Values, speed: Tensor) -> Tensor:
        sticking = (-(speed / values["stribeck_speed"]).square()).exp()
        return values["coulomb_friction"].lerp(values["breakaway_friction"], sticking)
