"""The forward model of a robot that takes position targets."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robodyn.bayes.arrays import checked_array, seeded
from robodyn.bayes.prediction import Prediction
from robodyn.forward.arguments import require_counts
from robodyn.forward.dynamics import ForwardDynamics, familiar_range, mirrored
from robodyn.forward.stepping import run_steps
from robodyn.forward.twin.discrepancy import Discrepancy, Motion
from robodyn.forward.twin.posterior import ServoPosterior, integration_errors
from robodyn.forward.twin.recording import transitions_of
from robodyn.forward.twin.residual import Residual
from robodyn.forward.twin.robot import ServoRobot, substeps_in
from robodyn.forward.twin.spec import TWIN_FILE, TwinSpec
from robodyn.forward.twin.summary import describe
from robodyn.logs.joints import Joints
from robodyn.logs.log import Log
from robodyn.rigid.description import Description
from robodyn.rigid.urdf import read_urdf
from robodyn.robot.integrator import State, Step
from robodyn.robot.links import ConstantInertia, Links, RigidLinks
from robodyn.storage.atomic import PathArg

SETTLING = 0.02  # s, in which the residual sets in, since a rollout starts where the robot was measured
PREDICTION_PARTICLES = 32
FAMILIAR_PACE = 1.5  # times its highest logged speed


class Twin(ForwardDynamics):
    """The state is q and q̇ side by side, and the action the position targets, held for `dt` seconds.

    Made by `robodyn.fit_forward` or `robodyn.load_forward`. The constructor only lays out the arrays.

    The hidden state is that of the servos' parts, and then what the visible state adds to the robot's own:
    the residual (joints) and the drift (2 × joints).

    Attributes:
        robot: its `values` are the estimate, in the log's conventions.
        spec: the joints, the description, what the log showed, and the errors on held-out motion.
    """

    substep: Tensor  # s
    familiar_speed: Tensor  # (joints,)
    learns = False
    untraced = ("spec", "dt")

    def __init__(self, spec: TwinSpec) -> None:
        joints, parts = len(spec.joint_names), spec.built_parts()
        values: dict[str, Any] = {parameter.name: 0.0 for part in parts for parameter in part.declared}
        links: Links = ConstantInertia()
        values["inertial"] = np.zeros((joints, joints))
        if spec.description is not None:
            described = read_urdf(spec.description, spec.joint_names)
            links = RigidLinks(described.chain)
            values["inertial"] = described.inertial
        robot = ServoRobot(links, parts, values, joints, spec.waves, spec.compensated)
        posterior = ServoPosterior(robot, spec.draws)
        super().__init__(2 * joints, joints, posterior.draw_size + joints, (robot.state_size + 3) * joints)
        self.spec = spec
        self.dt = spec.dt
        self.substeps = substeps_in(spec.dt)
        self.robot = robot
        self.posterior = posterior
        self.residual = Residual(spec.corrected, joints)
        self.discrepancy = Discrepancy(joints)
        speed = FAMILIAR_PACE * torch.tensor(spec.shown.speed, dtype=torch.float64)
        self.register_buffer("familiar_speed", speed.maximum(speed.median() / 2), persistent=False)
        self.register_buffer("substep", torch.tensor(spec.dt / self.substeps, dtype=torch.float64), False)

    @property
    def joints(self) -> Joints:
        return self.spec.joints

    @property
    def description(self) -> Description | None:
        return self.spec.description

    @property
    def state_names(self) -> list[str]:
        return [f"{signal} {name}" for signal in ("q", "qd") for name in self.spec.joint_names]

    @property
    def values(self) -> dict[str, np.ndarray]:
        """The estimate of each of the servos' parameters, (joints,) in SI units. A limit of 1e9 is none."""
        return {
            name: self.robot.values[name].numpy(force=True).astype(float) for name in self.posterior.names
        }

    def sample_values(self, count: int, seed: int = 0) -> dict[str, np.ndarray]:
        """Likewise (count, joints), from the posterior. Some have a limit that the log never reached."""
        require_counts(count=count)
        generator = seeded(seed)
        draws = torch.randn(count, self.posterior.draw_size, generator=generator).to(self.anchor)
        values = self.posterior.sample(self.robot, draws)
        values |= integration_errors(self.robot, values, self.substep, generator)
        return {name: values[name].numpy(force=True).astype(float) for name in self.posterior.names}

    def summary(self) -> str:
        """Each servo's parameters with 95% intervals, what was not identified, and what to record next."""
        return describe(self.spec, self.robot.declared, self.values, self.sample_values(4000))

    def save(self, path: PathArg, *, overwrite: bool = False) -> None:
        """Write a file for `load_forward`. Only `overwrite` replaces a file that is no earlier twin."""
        arrays = {name: values.numpy(force=True) for name, values in self._own_arrays().items()}
        TWIN_FILE.write(path, self.spec, arrays, overwrite)

    @classmethod
    @torch.inference_mode(False)
    def read(cls, path: PathArg) -> "Twin":
        with TWIN_FILE.read(path) as (spec, arrays):
            twin = cls(spec).float()
            for name, values in twin._own_arrays().items():
                values.copy_(torch.from_numpy(checked_array(arrays, name, values.shape)))
        return twin

    def _own_arrays(self) -> dict[str, Tensor]:
        """Those that do not follow from the description."""
        return {
            name: values for name, values in self.state_dict().items() if not name.startswith("robot.links.")
        }

    def physical_state(self, whole: Tensor) -> State:
        """The robot's own, from a whole state (..., whole_size)."""
        visible, parts, correction, drift = self._split(whole)
        q, qd = (visible - drift).chunk(2, -1)
        return State(q - correction, qd, parts.unflatten(-1, (-1, self.action_size)))

    def motion(self, whole: Tensor, action: Tensor) -> Motion:
        """That of the estimated robot, in whole states."""
        state, values = self.physical_state(whole), self.robot.values
        drive = self.robot.drive(values, state, action, self.substep)
        return Motion(state.q, state.qd, drive / values["position_gain"])

    def values_of(self, sample: Tensor) -> dict[str, Tensor]:
        """The robot's, for posterior samples (..., size)."""
        return self.robot.values | self.posterior.named(self.robot, sample[..., : len(self.posterior.spread)])

    def _split(self, whole: Tensor) -> tuple[Tensor, ...]:
        joints = self.action_size
        return whole.split([2 * joints, self.robot.state_size * joints, joints, 2 * joints], -1)

    def _starting_hidden(self, state: Tensor, action: Tensor) -> Tensor:
        q, qd = state.chunk(2, -1)
        parts = self.robot.state_before(self.robot.values, q, qd, action, self.substep)
        return torch.cat([parts.flatten(-2), torch.zeros_like(q), torch.zeros_like(state)], -1)

    def _step(
        self, state: Tensor, action: Tensor, sample: Tensor | None = None, noise: Tensor | None = None
    ) -> Tensor:
        *_, correction, drift = self._split(state)
        values = self.robot.values if sample is None else self.values_of(sample[:, None])
        step = Step(self.robot, values, self.physical_state(state), action, self.substep)
        q, qd, parts = step.following
        assert parts is not None
        goal = self.residual(q, qd, action)
        if sample is not None:
            goal = goal + sample[:, None, -self.action_size :] * qd  # its earliness
        correction = goal + (correction - goal) * (-self.substep / SETTLING).exp()
        kept, dt = self.discrepancy.kept, self.substep * self.substeps
        drift = drift * kept(self.substep)
        if noise is not None:  # it is held through the substeps, which add up to one push
            push = self.discrepancy.push(Motion(q, qd, step.drive / values["position_gain"]), dt)
            drift = drift + push * noise * (1 - kept(self.substep)) / (1 - kept(dt))
        visible = torch.cat([q + correction, qd], -1) + drift
        return torch.cat([visible, parts.flatten(-2), correction, drift], -1)

    def _particle_draws(self, particles: int, generator: torch.Generator | None) -> Tensor:
        return mirrored(self._normal(generator, (particles + 1) // 2, self.draw_size), 0, particles)

    def _posterior_sample(self, draws: Tensor) -> Tensor:
        physical, earliness = draws.split([self.posterior.draw_size, self.action_size], 1)
        values = self.posterior.flattened(self.posterior.sample(self.robot, physical))
        return torch.cat([values, earliness * self.discrepancy.timing], 1)

    def _shocks(self, shape: tuple[int, int, int], generator: torch.Generator | None) -> Tensor:
        horizon, particles, rows = shape
        half = self._normal(generator, horizon, (particles + 1) // 2, rows, self.state_size)
        return mirrored(half, 1, particles)

    def _logged_range(self) -> tuple[Tensor, Tensor]:
        return familiar_range(self.discrepancy.lowest, self.discrepancy.highest, self.familiar_speed)

    def _transitions(self, *given: Any) -> tuple[Tensor, Tensor, Tensor]:
        if len(given) == 1 and isinstance(given[0], Log):
            given = transitions_of(given[0], self.spec.columns_in(given[0]), self.dt)
        return super()._transitions(*given)

    def _predict(self, state: Tensor, action: Tensor) -> Prediction:
        """The epistemic spread is that of a fixed set of posterior samples."""
        given = state[None, :, None], action[None, :, None]
        draws = torch.randn(PREDICTION_PARTICLES // 2, self.draw_size, generator=seeded(0)).to(self.anchor)
        sample = self._posterior_sample(torch.cat([draws, -draws]))
        mean = run_steps(self, *given)[0][0, :, 0]
        epistemic = ((run_steps(self, *given, sample)[0][:, :, 0] - mean).square().mean(0) + 1e-20).sqrt()
        push = self.discrepancy.push(self.motion(mean, action), self.substep * self.substeps)
        aleatoric = torch.cat([push, torch.zeros_like(mean[:, 2 * self.state_size :]), push], -1)
        return Prediction(mean, epistemic, aleatoric, (math.inf,) * self.whole_size)
