"""A forward model that steps a physical robot, with what its inverse model has learned beyond that.

In its file, the array `model` holds the bytes of a whole model file, without the description. The others are
the `robot.*` with its stops, and `residual.*`, `posterior.*` and `noise.*`.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from robodyn.bayes.arrays import as_tensor, checked_array
from robodyn.bayes.linalg import identity
from robodyn.bayes.prediction import Array, Prediction
from robodyn.errors import InputError
from robodyn.forward.arguments import as_given
from robodyn.forward.dynamics import ForwardDynamics, familiar_range, mirrored, shock_filter
from robodyn.forward.simulator.noise import EffortNoise, Errors
from robodyn.forward.simulator.posterior import RobotPosterior
from robodyn.forward.simulator.residual import Efforts, Residual
from robodyn.forward.transitions import logged_transitions
from robodyn.logs.log import Log
from robodyn.models.inverse import InverseDynamics, load, screened
from robodyn.rigid.spatial import LINK_PARAMETERS
from robodyn.robot.integrator import State, Step
from robodyn.robot.links import ConstantInertia, RigidLinks
from robodyn.robot.parameters import Values
from robodyn.robot.parts.friction import CoulombFriction, ViscousFriction
from robodyn.robot.parts.loads import Offset
from robodyn.robot.parts.rotor import Rotor
from robodyn.robot.robot import Robot
from robodyn.storage.atomic import PathArg
from robodyn.storage.versioned import FileFormat

PARTS = ViscousFriction(), CoulombFriction(), Rotor(), Offset()
LONGEST_SUBSTEP = 0.02  # s
RESTING_PACE = 0.2  # positions wander at rest as they do at this share of the typical speed
FAMILIAR_PACE = 4.0  # times a joint's typical speed: real logs pass that in at most about 1% of their rows
# With rigid links and without them, where the residual is the dynamics and no small correction.
CORRECTIONS, REACH = {True: 1, False: 4}, {True: 6.0, False: 30.0}


@dataclass(frozen=True)
class SimulatorSpec:
    """The header of a simulator's file. See docs/reference/files.md."""

    dt: float
    substeps: int
    rigid: bool  # whether the robot has rigid links, or a constant mass matrix


SIMULATOR_FILE = FileFormat("simulator", SimulatorSpec)


class Particle(NamedTuple):
    """All in which particles differ."""

    values: Values  # the robot's
    errors: Errors


class Simulator(ForwardDynamics):
    """The state is q and q̇ side by side, and the action the efforts of the actuated joints, held for `dt`.

    Made by `robodyn.forward_model` or `robodyn.load_forward`. The constructor only lays out the arrays.
    """

    driven: Tensor  # (actuated, joints), the joint of each action
    substep: Tensor  # s
    period: Tensor  # s, `dt` for traced code
    learns = False
    constant_tables = ("driven",)
    untraced = ("dt", "substeps", "_described")

    def __init__(self, model: InverseDynamics, dt: float, rigid: bool) -> None:
        """It takes the model's `core` for its own."""
        core, joints = model.core, len(model.joints)
        chain = core.mechanics().chain if rigid else None
        links = 0 if chain is None else len(chain)
        values = {parameter.name: 0.0 for part in PARTS for parameter in part.declared}
        inertial = np.zeros((joints, joints) if chain is None else (links, LINK_PARAMETERS))
        robot = Robot(
            ConstantInertia() if chain is None else RigidLinks(chain),
            PARTS,
            {**values, "inertial": inertial},
            joints,
            core.topology.coupling or None,
        )
        posterior = RobotPosterior(robot, links)
        noise = EffortNoise(core.dof, len(core.scales.pose(core.scales.centre)) + joints)
        super().__init__(2 * joints, sum(model.joints.actuated), posterior.draw_size + noise.draw_size)
        self.robot = robot
        self.residual = Residual(core, robot, REACH[rigid])
        self.posterior = posterior
        self.noise = noise
        self.rigid = rigid
        self._described = model.joints, model.preparation, model.summary
        self.register_buffer("driven", identity(joints, core.anchor)[core.topology.driven], persistent=False)
        for name in ("substep", "period"):
            self.register_buffer(name, torch.ones((), dtype=torch.float64), persistent=False)
        self.set_step(dt)

    def set_step(self, dt: float, substeps: int | None = None) -> None:
        self.dt = dt
        self.substeps = substeps or math.ceil(dt / LONGEST_SUBSTEP - 1e-9)
        self.substep.fill_(dt / self.substeps)
        self.period.fill_(dt)

    def mass_matrix(self, q: Array) -> Array:
        """(..., joints, joints) at q (..., joints): symmetric and positive definite.

        Row j times the model's gain for that joint, which is ±1 for torques, is in the log's unit.
        """
        positions = as_tensor("q", q, self.anchor)
        if positions.shape[-1:] != (self.robot.joints,):
            raise InputError(f"q must be (..., {self.robot.joints}), and is {tuple(positions.shape)}")
        return as_given(self.robot.mass_matrix(positions), q)

    @property
    def state_names(self) -> list[str]:
        return [f"{signal} {name}" for signal in ("q", "qd") for name in self._described[0].names]

    @property
    def model(self) -> InverseDynamics:
        """The inverse model inside, without its description."""
        return InverseDynamics(*self._described, self.residual.model)

    def save(self, path: PathArg, *, overwrite: bool = False) -> None:
        """Write a file for `load_forward`. Only `overwrite` replaces a file that is no earlier one."""
        with TemporaryDirectory() as folder:  # a whole model file inside, so that its migrations serve here
            self.model.save(inner := Path(folder, "model.h5"))
            model = np.fromfile(inner, np.uint8)
        arrays = {name: values.numpy(force=True) for name, values in self.own_arrays().items()}
        arrays["model"] = model
        SIMULATOR_FILE.write(path, SimulatorSpec(self.dt, self.substeps, self.rigid), arrays, overwrite)

    @classmethod
    @torch.inference_mode(False)
    def read(cls, path: PathArg) -> "Simulator":
        with SIMULATOR_FILE.read(path) as (spec, arrays), TemporaryDirectory() as folder:
            arrays["model"].tofile(inner := Path(folder, "model.h5"))
            model = load(inner)
            simulator = cls(model, spec.dt, spec.rigid).to(model.core.anchor)
            simulator.set_step(spec.dt, spec.substeps)
            for name, values in simulator.own_arrays().items():
                values.copy_(torch.from_numpy(checked_array(arrays, name, values.shape)))
        return simulator

    def mean_particles(self, count: int) -> Particle:
        """So many, without any error."""
        values = {name: value.expand(count, *value.shape) for name, value in self.robot.values.items()}
        return Particle(values, Errors(*(self.anchor.new_zeros(count, size) for size in self.noise.sizes)))

    def packed(self, particles: Particle) -> Tensor:
        """(particles, size), as `_step` takes them."""
        return torch.cat([self.robot.flattened(particles.values), *particles.errors], 1)

    def wander_factor(self, qd: Tensor) -> Tensor:
        """A clock's errors, like a gear's, show in motion."""
        return ((qd / self.residual.model.scales.speed).square() + RESTING_PACE**2).sqrt()

    def own_arrays(self) -> dict[str, Tensor]:
        """Those that do not follow from the inverse model."""
        given = "residual.model.", "robot.links."
        return {name: values for name, values in self.state_dict().items() if not name.startswith(given)}

    def _step(
        self, state: Tensor, action: Tensor, sample: Tensor | None = None, noise: Tensor | None = None
    ) -> Tensor:
        return torch.cat(self._substep(state, action, sample, noise)[0].following[:2], -1)

    def _substep(
        self, state: Tensor, action: Tensor, sample: Tensor | None = None, noise: Tensor | None = None
    ) -> tuple[Step, Efforts]:
        """And the residual on the way."""
        robot, joints, found = self.robot, self.robot.joints, []
        values = robot.values
        q, qd = state.chunk(2, -1)
        if sample is not None:
            flat, *drawn = sample[:, None].split([len(self.residual.explained), *self.noise.sizes], -1)
            errors = Errors(*drawn)
            values = robot.named(flat)
            if noise is not None:
                shift = errors.wander * self.wander_factor(qd) * noise[..., joints:]
                q = robot.within_stops(q + shift, q)

        def disturbance(q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
            found.append(residual := self.residual(robot, q, qd, qdd))
            if sample is None:
                return residual.mean
            lasting = errors.lasting_at(self.residual.coordinates(q, qd)) * residual.lasting
            effort = residual.mean + lasting.sum(-2)
            if noise is None:
                return effort
            return effort + errors.passing * residual.passing * noise[..., :joints]

        command = action @ self.driven / self.residual.gain
        step = Step(robot, values, State(q, qd), command, self.substep, disturbance, CORRECTIONS[self.rigid])
        return step, found[-1]

    def _particle_draws(self, particles: int, generator: torch.Generator | None) -> Tensor:
        """A Latin hypercube, so that the band of a few particles depends little on the seed."""
        pairs = (particles + 1) // 2
        order, within = self._normal(generator, 2, pairs, self.draw_size)
        beyond = (order.abs().argsort(0) + torch.special.ndtr(within)) / pairs
        sizes = -torch.special.ndtri(beyond.clamp_min(1e-9) / 2)
        return mirrored(order.sign() * sizes, 0, particles)

    def _posterior_sample(self, draws: Tensor) -> Tensor:
        physical, errors = draws.split([self.posterior.draw_size, self.noise.draw_size], 1)
        drawn = self.noise.sample(errors, self.substep * self.substeps)
        values = self.posterior.sample(self.robot, physical)
        return self.packed(Particle(values, drawn._replace(wander=drawn.wander / self.substeps)))

    def _shocks(self, shape: tuple[int, int, int], generator: torch.Generator | None) -> Tensor:
        horizon, particles, rows = shape
        half = self._normal(generator, horizon, (particles + 1) // 2, rows, self.state_size)
        self.noise.correlate(half[..., : self.robot.joints], self.substep * self.substeps)
        return mirrored(half, 1, particles)

    def _shock_filter(self) -> Tensor:
        kept = (-self.period / self.noise.correlation_time).exp()
        return shock_filter(torch.cat([kept, torch.zeros_like(kept)]))

    def _logged_range(self) -> tuple[Tensor, Tensor]:
        scales = self.residual.model.scales
        return familiar_range(scales.lowest, scales.highest, FAMILIAR_PACE * scales.speed)

    def _transitions(self, *given: Any) -> tuple[Tensor, Tensor, Tensor]:
        if len(given) == 1 and isinstance(given[0], Log):
            log = screened(self.model, given[0]).sound_part()[0].log
            given = tuple(logged_transitions(log, self.dt))
        return super()._transitions(*given)

    def _predict(self, state: Tensor, action: Tensor) -> Prediction:
        """The spread is that of the middle substep's effort, held for the whole step."""
        substeps = []
        for _ in range(self.substeps):
            substeps.append(self._substep(state, action))
            state = torch.cat(substeps[-1][0].following[:2], -1)
        step, residual = substeps[self.substeps // 2]
        dt = self.substep * self.substeps
        response = step.response(dt)

        def variance(of_efforts: Tensor) -> Tensor:
            return (response.square() * of_efforts[:, None]).sum(-1)

        def of_state(of_velocity: Tensor, of_position: Tensor | float = 0.0) -> Tensor:
            return torch.cat([(dt / 2) ** 2 * of_velocity + of_position, of_velocity], -1).sqrt()

        physical = (response @ self.posterior.effort_spread(self.robot, *step.halfway)).square().sum(-1)
        wander = self.noise.wander * self.wander_factor(step.qd)
        epistemic = of_state(physical + variance((self.noise.lasting * residual.lasting).square().sum(-2)))
        aleatoric = of_state(variance((self.noise.held_for(dt) * residual.passing).square()), dt * wander**2)
        return Prediction(state, epistemic, aleatoric, 2 * self.residual.model.dof)
