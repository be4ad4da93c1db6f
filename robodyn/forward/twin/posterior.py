"""Other servos that the recording allows."""

import torch
from torch import Tensor, nn

from robodyn.forward.twin.robot import ServoRobot, lag_exchange
from robodyn.robot.parameters import LEAST_SHARE, NO_LIMIT, Values

# A joint has its unreached limits for a draw above the first. From the second on, they are at their lowest.
LIMIT_DRAWS = 1.0, 3.0
# Standard deviations of what the integrator's own error does to an estimate.
STEP_LAG = 0.35  # of a substep, between the delay and the other lags
EFFORT_ERROR = 0.01  # of each effort and gain


class ServoPosterior(nn.Module):
    """A Gaussian in what targets and positions show: efforts over the position gain, and that gain's inverse.

    It is linear in those, so that sums which the recording fixed, such as of lags, stay fixed.

    Attributes:
        names: of the robot's values that vary.
        limits: those of them that are limits.
    """

    spread: Tensor  # (values, draws): the change for each standard normal draw; relative for the inverse gain
    unreached: Tensor  # (limits, joints): the inverse of the lowest that an unreached limit can be, or 0

    def __init__(self, robot: ServoRobot, draws: int) -> None:
        super().__init__()
        self.names = tuple(name for name in robot.values if name != "inertial")
        self.limits = tuple(each.name for each in robot.declared if each.off == NO_LIMIT)
        size = sum(robot.values[name].numel() for name in self.names)
        self.draw_size = draws + robot.joints
        self.register_buffer("spread", torch.zeros(size, draws, dtype=torch.float64))
        self.register_buffer("unreached", torch.zeros(len(self.limits), robot.joints, dtype=torch.float64))

    def sample(self, robot: ServoRobot, draws: Tensor) -> dict[str, Tensor]:
        """The values that vary, for each row of standard normal draws (particles, draw_size)."""
        linear, limits = draws.split([self.spread.shape[1], robot.joints], -1)
        changes = self.named(robot, linear @ self.spread.T)
        own = robot.values
        gain = own["position_gain"] / (1 + changes["position_gain"]).clamp_min(LEAST_SHARE)
        values = {name: own[name] + changes[name] for name in ("zero", "gravity_compensation")}
        values["wave_loads"] = gain[..., None] * (
            own["wave_loads"] / own["position_gain"][:, None] + changes["wave_loads"]
        )
        for parameter in robot.declared:
            name, power = parameter.name, parameter.dimension[0]
            values[name] = gain**power * parameter.possible(
                own[name] / own["position_gain"] ** power, changes[name]
            )
        first, last = LIMIT_DRAWS
        nearness = ((limits[..., None, :] - first) / (last - first)).clamp(0, 1)
        for name, inverse in zip(self.limits, (nearness * self.unreached).unbind(-2), strict=True):
            power = next(each.dimension[0] for each in robot.declared if each.name == name)
            values[name] = 1 / (1 / values[name] + inverse * (own["position_gain"] / gain) ** power)
        return values | {"position_gain": gain}

    def flattened(self, values: Values) -> Tensor:
        """(particles, values)."""
        return torch.cat([values[name].flatten(1) for name in self.names], 1)

    def named(self, robot: ServoRobot, flat: Tensor) -> dict[str, Tensor]:
        """From (..., values)."""
        own = [robot.values[name] for name in self.names]
        pieces = flat.split([value.numel() for value in own], -1)
        return {
            name: piece.reshape(*flat.shape[:-1], *value.shape)
            for name, piece, value in zip(self.names, pieces, own, strict=True)
        }


def integration_errors(
    robot: ServoRobot, values: Values, substep: Tensor, generator: torch.Generator
) -> dict[str, Tensor]:
    """Posterior samples, widened to what the true servos may be. The twin's own rollouts need none of it."""

    def normal() -> Tensor:
        return torch.randn(values["delay"].shape, generator=generator).to(substep)

    changes = lag_exchange(values, STEP_LAG * substep * normal())
    found = {}
    for parameter in robot.declared:
        value = values[parameter.name]
        is_effort = parameter.dimension[0] * (value < NO_LIMIT / 2)
        change = changes.get(parameter.name, 0.0) + EFFORT_ERROR * is_effort * value * normal()
        found[parameter.name] = parameter.possible(value, change)
    return found
