"""The shapes of a motor's friction and rotor inertia, whether it turns with one joint or with several."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from robodyn.models.spec import TermSpec
from robodyn.models.terms.base import PhysicalColumns

VISCOUS, ROTOR = range(2)  # the first shapes


class MotorSpec(TermSpec, frozen=True, kw_only=True):
    """Speeds are relative to the typical one."""

    friction_speeds: tuple[float, ...] = (0.01, 0.05, 0.25, 1.0)  # at which friction saturates
    lag_speeds: tuple[float, ...] = (0.1, 0.5)  # below which friction lags behind a reversal
    breakaway_speed: float = 0.3  # friction at this speed stands for static friction
    rest_speed: float = 0.01
    reversal_speed: float = 0.1


class MotorShapes(nn.Module):
    """Viscous friction, rotor inertia, dry friction and its lag: `size` columns for each motor."""

    speeds: Tensor  # the spec's, kept here to be on the device

    def __init__(self, spec: MotorSpec) -> None:
        super().__init__()
        self.spec = spec
        self.dry = slice(ROTOR + 1, ROTOR + 1 + len(spec.friction_speeds))
        self.size = self.dry.stop + len(spec.lag_speeds)
        speeds = torch.Tensor(spec.friction_speeds + spec.lag_speeds)[:, None]
        self.register_buffer("speeds", speeds, persistent=False)

    def forward(self, speed: Tensor, acceleration: Tensor) -> Tensor:
        """(motors, size, rows), from signals (motors, rows) that are relative to the typical ones."""
        speed, acceleration = speed.contiguous()[:, None], acceleration.contiguous()[:, None]
        counts = [len(self.spec.friction_speeds), len(self.spec.lag_speeds)]
        dry, turning = (speed / self.speeds).tanh().split(counts, 1)
        # The acceleration tells which way the motor came from.
        lag = (1 - turning.square()) * acceleration.tanh()
        return torch.cat([speed, acceleration, dry, lag], 1)

    def parts(self, efforts: Tensor) -> dict[str, Tensor]:
        """From each shape's effort (size, ...) to those that a user knows."""
        return {"inertia": efforts[ROTOR], "friction": efforts[VISCOUS] + efforts[self.dry.start :].sum(0)}

    def breakaway(self, weights: Tensor) -> Tensor:
        """The static friction (motors,) for weights (motors, size)."""
        steps = (self.spec.breakaway_speed / weights.new_tensor(self.spec.friction_speeds)).tanh()
        return (weights[:, self.dry] @ steps).abs()

    def physical(
        self, motor: int, first: int, effort: Tensor, speed: Tensor, acceleration: Tensor
    ) -> Iterator[PhysicalColumns]:
        """Of a motor whose shapes start at column `first`, given the units of its signals."""
        dry = range(first + self.dry.start, first + self.dry.stop)
        yield PhysicalColumns(motor, "viscous_friction", [first + VISCOUS], float(effort / speed))
        yield PhysicalColumns(motor, "coulomb_friction", dry, float(effort))
        yield PhysicalColumns(motor, "rotor_inertia", [first + ROTOR], float(effort / acceleration))
