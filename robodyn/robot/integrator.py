"""One step of a robot: leapfrog in the positions, and implicit in friction and stops.

Positions drift for half a step, velocities change at that pose, and positions drift again. Friction and stops
are far too stiff to be explicit. Each becomes a damper, sized for the velocity that the last solve found, so
a step is a few linear solves with the mass matrix plus those dampers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from robodyn.rigid.definite import solve_definite
from robodyn.robot.parameters import Values
from robodyn.robot.robot import Robot

STOP_INERTIA = 1e4  # a stop is a damper that outweighs its joint so many times
LARGEST_TURN = 0.5  # rad a step. Beyond it, Coriolis efforts stop growing, or they would feed on the error.

Disturbance = Callable[[Tensor, Tensor, Tensor], Tensor]  # a further load on the joints, from q, q̇ and q̈


class State(NamedTuple):
    q: Tensor  # (..., joints)
    qd: Tensor
    hidden: Tensor | None = None  # (..., state_size, motors), if the parts have any


class Step:
    """`dt` seconds under a constant command (..., joints). `following` is the state after them.

    Args:
        values: the robot's own, or those of a batch of such robots.
        disturbance: evaluated `corrections` times, halfway through the step. Each correction also takes the
            Coriolis efforts there, which makes them second-order accurate.
    """

    def __init__(
        self,
        robot: Robot,
        values: Values,
        state: State,
        command: Tensor,
        dt: Tensor | float,
        disturbance: Disturbance | None = None,
        corrections: int = 1,
    ) -> None:
        self.robot = robot
        self.values = values
        self.dt = dt
        self.qd = state.qd
        self.q = state.q + dt / 2 * state.qd
        self._links = robot.posed(values, self.q)
        self.mass = self._links.mass + robot.matrix_at_joints(robot.rotor_inertia(values))
        self._inertia = self.mass.diagonal(dim1=-2, dim2=-1)
        self._mobility = dt / self._inertia  # the speed that a unit effort gives a motor, at least
        self._viscosity = robot.viscosity(values)
        self._slowest = -(self.q - robot.lowest).relu() * (2 / dt)  # the velocities that reach the stops
        self._fastest = (robot.highest - self.q).relu() * (2 / dt)
        self.drive, effort, hidden = self._actuate(state, command)
        bias = self._bias(state.qd)
        self.values = robot.under_load(values, self.drive, bias)

        # The dampers start as they are now.
        self.velocity = state.qd
        self._dry_damping = robot.dry_damping(self.values, robot.at_motors(state.qd))
        self._stopped = (self.q <= robot.lowest) | (self.q >= robot.highest)
        self._stop_velocity = torch.zeros_like(state.qd)
        self._solve(effort - bias)
        for _ in range(0 if disturbance is None else corrections):
            assert disturbance is not None
            q, qd, qdd = self.halfway
            self._resize_dampers()
            self._solve(effort - self._bias(qd) - disturbance(q, qd, qdd))

        velocity = robot.links.followed(self.velocity.clamp(self._slowest, self._fastest))
        self.following = State(robot.within_stops(self.q + dt / 2 * velocity, state.q), velocity, hidden)

    @property
    def halfway(self) -> tuple[Tensor, Tensor, Tensor]:
        """q, q̇ and q̈."""
        return self.q, (self.qd + self.velocity) / 2, (self.velocity - self.qd) / self.dt

    def response(self, seconds: Tensor | float) -> Tensor:
        """(..., joints, joints): the velocity that a unit effort adds in so long, to first order."""
        holding = torch.where(self._stuck, self._dry_damping, 0.0)
        damping = self._implicit_share(seconds) * self._viscosity + holding
        matrix = self.mass + seconds * self.robot.matrix_at_joints(damping) + torch.diag_embed(self._stops())
        impulses = torch.diag_embed(seconds * torch.ones_like(self.qd))
        return self.robot.links.followed(solve_definite(matrix, impulses).mT).mT

    def _actuate(self, state: State, command: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """The joints' efforts, the same less the actuators' loads, and the parts' next state."""
        robot, states = self.robot, []
        seen = robot.seen_by_parts(self.q, self.qd, state.hidden, self.dt)
        for part, motors in seen:
            if part.state_size:
                states.append(part.advance(self.values, motors, command, self.dt))
            command = part.drive(self.values, motors, command)
        effort = command - robot.at_joints(robot.load(self.values, seen))
        return command, effort, torch.cat(states, -2) if states else None

    def _bias(self, qd: Tensor) -> Tensor:
        fastest: Any = LARGEST_TURN / self.dt
        return self._links.bias(qd.clamp(-fastest, fastest))

    def _solve(self, effort: Tensor) -> None:
        """Twice, because the first solve shows which motors stick and which joints meet a stop."""
        self._solve_with_dampers(effort)
        self._resize_dampers()
        self._solve_with_dampers(effort)

    def _solve_with_dampers(self, effort: Tensor) -> None:
        robot, stops = self.robot, self._stops()
        friction = robot.at_joints((self._viscosity + self._dry_damping) * robot.at_motors(self.qd))
        damping = self._implicit_share(self.dt) * self._viscosity + self._dry_damping
        # Solving for the velocity beyond a stop's keeps its sign, which tells if the stop pushes or pulls.
        change = torch.where(self._stopped, self._stop_velocity - self.qd, 0.0)
        matrix = self.mass + self.dt * robot.matrix_at_joints(damping)
        impulse = self.dt * (effort - friction) - (matrix * change[..., None, :]).sum(-1)
        beyond = solve_definite(matrix + torch.diag_embed(stops), impulse[..., None])[..., 0]
        start = torch.where(self._stopped, self._stop_velocity, self.qd)
        self.velocity = robot.links.followed(start + beyond)

    def _resize_dampers(self) -> None:
        """For each motor's speed without dry friction, less what that can take away within the step."""
        speed = self.robot.at_motors(self.velocity).abs()
        surplus = self._dry_damping * speed - self.robot.dry_friction(self.values, speed)
        expected = speed + surplus * self._mobility / (1 + self._mobility * self._viscosity)
        self._stuck = expected <= 0
        self._dry_damping = self.robot.dry_damping(self.values, expected.relu())
        self._stop_velocity = self.velocity.clamp(self._slowest, self._fastest)
        self._stopped = (self.velocity < self._slowest) | (self.velocity > self._fastest)

    def _stops(self) -> Tensor:
        return torch.where(self._stopped, STOP_INERTIA * self._inertia, 0.0)

    def _implicit_share(self, seconds: Tensor | float) -> Tensor:
        """Viscous friction acts halfway through a step, which is accurate, or if it is stiff at the end."""
        stiffness = seconds * self._viscosity / self._inertia
        return (1 + stiffness) / (2 + stiffness)
