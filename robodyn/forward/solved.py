"""Forward dynamics from a fitted inverse model, by solving it for the acceleration."""

import warnings
from copy import deepcopy
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import torch
from torch import Tensor

from robodyn.bayes.arrays import as_tensor
from robodyn.bayes.linalg import identity
from robodyn.bayes.prediction import Array, Prediction
from robodyn.errors import InputError, RobodynWarning
from robodyn.forward.dynamics import ForwardDynamics, as_given
from robodyn.forward.effort_error import EffortError
from robodyn.forward.transitions import logged_transitions
from robodyn.logs.log import Log
from robodyn.logs.prepare import prepare
from robodyn.models.adapt.tracker import Tracker, drifted_model
from robodyn.models.inverse import InverseDynamics
from robodyn.models.rows import Rows
from robodyn.rigid.bodies import Bodies
from robodyn.rigid.definite import missing_diagonal, solve_definite

CORRECTIONS = 6
PARTICLE_REUSE = 3  # a particle evaluates the whole model in one of so many corrections
LEAST_INERTIA = 0.01  # of a joint's own, in the middle of the logged poses
VISCOUS_SPEED = 0.03  # relative to the typical speed: below it, friction counts as viscous
LARGEST_ERROR = 10  # of a sampled effort beyond the applied one, in standard deviations of the logged effort


class _Solution(NamedTuple):
    motion: Rows  # the q, q̇ and q̈ at which the model gives the effort
    slope: Tensor  # of the effort by q̈, in N m or N, (rows, joints, joints); positive definite
    evaluated: Rows  # where the whole model was last evaluated


class SolvedDynamics(ForwardDynamics):
    """The state is q and q̇ side by side, and the action the efforts of the actuated joints, held for `dt`.

    A step finds the constant q̈ for which the model predicts that effort during the step. Being implicit, it
    lets friction stop a joint. The model's error is carried to q̈ through the slope of that equation.
    """

    driven: Tensor  # (actuated, joints), the joint of each action
    gain: Tensor
    rotor_inertia: Tensor
    static_friction: Tensor
    least_inertia: Tensor
    persistence: Tensor  # (joints,), the correlation of the noise of one step with that of the next
    constant_tables = ("driven",)
    untraced = ("_joints", "_preparation", "_dof")

    def __init__(self, model: InverseDynamics, dt: float) -> None:
        core = deepcopy(model.core)
        error, joints = EffortError(core), len(model.joints)
        super().__init__(2 * joints, sum(model.joints.actuated), error.draw_size)
        self.dt, self._model, self._error = dt, core, error
        self._joints, self._preparation, self._dof = model.joints, model.preparation, 2 * core.dof
        mechanics, scales, self.anchor = core.mechanics(), core.scales, self.anchor.to(core.anchor)
        chain, inertial = mechanics.chain, mechanics.inertial
        self._bodies = None if chain is None or inertial is None else Bodies(chain, inertial)
        unit = scales.effort / scales.acceleration / mechanics.gain
        self.register_buffer("driven", identity(joints, unit)[core.topology.driven])
        self.register_buffer("gain", mechanics.gain.clone())
        rotors = mechanics.rotor_inertia / mechanics.gain[:, None]
        self.register_buffer("rotor_inertia", (rotors + rotors.T) / 2)
        self.register_buffer("static_friction", mechanics.static_friction / mechanics.gain)
        self.register_buffer(
            "persistence", unit.new_tensor(core.baseline.correlation_at(dt)).expand(joints).clone()
        )
        typical = self._learned_mass(scales.centre).diagonal().abs()
        self.register_buffer("least_inertia", LEAST_INERTIA * typical.maximum(LEAST_INERTIA * unit))

    def mass_matrix(self, q: Array) -> Array:
        """(..., joints, joints) at q (..., joints): symmetric and positive definite, whatever was learned.

        Row j times the model's gain for that joint, which is near 1 for torques, is in the log's unit.
        """
        positions = as_tensor("q", q, self.anchor)
        if positions.shape[-1:] != self.gain.shape:
            raise InputError(f"q must be (..., {len(self.gain)}), and is {tuple(positions.shape)}")
        mass = self._learned_mass(positions)
        return as_given(mass + torch.diag_embed(missing_diagonal(mass, self.least_inertia)), q)

    @property
    def state_names(self) -> list[str]:
        return [f"{signal} {name}" for signal in ("q", "qd") for name in self._joints.names]

    def _step(
        self, state: Tensor, action: Tensor, sample: Tensor | None = None, noise: Tensor | None = None
    ) -> Tensor:
        rows, efforts = state.flatten(0, 1), action.flatten(0, 1)
        # Without a chain, the whole robot's residual is the dynamics, and must follow every correction.
        solution = self._solve(rows, efforts, 1 if sample is None or self._bodies is None else PARTICLE_REUSE)
        qdd = solution.motion.qdd
        if sample is not None:
            shocks = None if noise is None else noise[..., : len(self.gain)]
            error = self._error(self._model, solution.evaluated, sample, shocks).flatten(0, 1)
            # The spread grows with the speed, so an unbounded error would feed itself until it overflows.
            most = (efforts @ self.driven).abs() + LARGEST_ERROR * self._model.scales.effort
            qdd = qdd - self._acceleration(solution.slope, error.minimum(most).maximum(-most) / self.gain)
        return self._advance(rows, qdd).view_as(state)

    def _posterior_sample(self, draws: Tensor) -> Tensor:
        return self._error.posterior_sample(self._model, draws)

    def _shocks(self, shape: tuple[int, int, int], generator: torch.Generator) -> Tensor:
        """Each step keeps as much of the last one's noise as the fitted log's errors did."""
        shocks, joints = super()._shocks(shape, generator), len(self.gain)
        noise, kept = shocks[..., :joints], self.persistence
        noise[1:] *= (1 - kept.square()).sqrt()
        for last, following in pairwise(noise):
            following.addcmul_(last, kept)
        return shocks

    def _transitions(self, *given: Any) -> tuple[Tensor, Tensor, Tensor]:
        if len(given) == 1 and isinstance(given[0], Log):
            given = tuple(logged_transitions(prepare(given[0], self._preparation, self._joints).log, self.dt))
        return super()._transitions(*given)

    def _predict(self, state: Tensor, action: Tensor) -> Prediction:
        motion, slope, _ = self._solve(state, action)
        shared, own, noise = self._model.error_sources(motion)
        response = self._followed(solve_definite(slope, self.gain.reciprocal().diag().expand_as(slope)).mT).mT
        epistemic = (response @ shared).square().sum(-1) + (response.square() @ own.square()).sum(-1)
        aleatoric = (response * noise[:, None]).square().sum(-1)
        epistemic, aleatoric = (
            self._advance(torch.zeros_like(state), v.sqrt()) for v in (epistemic, aleatoric)
        )
        return Prediction(self._advance(state, motion.qdd), epistemic, aleatoric, self._dof)

    def _solve(self, state: Tensor, action: Tensor, reuse: int = 1) -> _Solution:
        """One in `reuse` corrections evaluates the whole model, the others a cheaper mean near there."""
        scales = self._model.scales
        (q, qd), effort = state.chunk(2, -1), action @ self.driven
        q = q + self.dt / 2 * qd
        mass = self._learned_mass(q)
        added = missing_diagonal(mass, self.least_inertia)
        mass = mass + torch.diag_embed(added)

        def damping(velocity: Tensor) -> Tensor:
            """Dry friction over speed. Its true slope is smaller, so steps with this one do not overshoot."""
            return self.static_friction / (velocity.abs() + VISCOUS_SPEED * scales.speed)

        # Velocities count halfway through the step, which is accurate, or at its end where friction could
        # stop the joint within it, which does not chatter.
        stopping = self.dt * damping(qd) / mass.diagonal(dim1=-2, dim2=-1)
        when = self.dt * (1 + stopping) / (2 + stopping)
        qdd = step = before = torch.zeros_like(q)
        for correction in range(CORRECTIONS):
            motion = Rows(q, velocity := qd + when * qdd, qdd)
            if correction % reuse == 0:
                evaluated, mean = motion, self._model.mean_near(motion)
            lacking = (effort - mean(motion)) / self.gain - added * qdd
            # The networks and the reversal terms may be steeper still, which the last step has shown.
            surprise = before - lacking - (mass @ step[..., None])[..., 0]
            steepness = (surprise * step / (step.square() + 1e-4 * scales.acceleration.square())).relu()
            slope = mass + torch.diag_embed(steepness.maximum(when * damping(velocity)))
            step, before = self._acceleration(slope, lacking), lacking
            qdd = qdd + step
        velocity = qd + when * qdd
        return _Solution(Rows(q, velocity, qdd), mass + torch.diag_embed(when * damping(velocity)), evaluated)

    def _acceleration(self, slope: Tensor, effort: Tensor) -> Tensor:
        return self._followed(solve_definite(slope, effort[..., None])[..., 0])

    def _followed(self, rates: Tensor) -> Tensor:
        """The same (..., joints), with each mimic joint's taken from its leader."""
        return rates if self._bodies is None else self._bodies.chain.link_rates(rates)[..., : len(self.gain)]

    def _learned_mass(self, q: Tensor) -> Tensor:
        rotors = self.rotor_inertia.expand(*q.shape, -1)
        return rotors if self._bodies is None else rotors + self._bodies.mass_matrix(q)

    def _advance(self, state: Tensor, qdd: Tensor) -> Tensor:
        q, qd = state.chunk(2, -1)
        return torch.cat([q + self.dt * qd + self.dt**2 / 2 * qdd, qd + self.dt * qdd], -1)


def forward_model(model: InverseDynamics | Tracker, dt: float) -> SolvedDynamics:
    """A simulator of the robot, with steps of `dt` seconds, from a copy of its inverse model.

    Of a `Tracker`, it takes the model with the present `drift`.
    """
    model = drifted_model(model) if isinstance(model, Tracker) else model
    if not isinstance(model, InverseDynamics):
        raise InputError(f"forward_model needs a model from robodyn.fit, not a {type(model).__name__}")
    if not isinstance(dt, Real) or not 0 < dt <= 1:
        raise InputError(f"dt must be the seconds per step, above 0 and at most 1, not {dt!r}")
    dynamics = SolvedDynamics(model, float(dt))
    added = missing_diagonal(dynamics._learned_mass(model.core.scales.centre), dynamics.least_inertia)
    added[[mimic.link for mimic in model.core.topology.mimics if mimic.link < len(added)]] = 0
    if names := [name for name, amount in zip(model.joints.names, added.tolist(), strict=True) if amount > 0]:
        message = (
            f"the learned inertia of {', '.join(names)} is too small, and was raised: record faster motion"
        )
        warnings.warn(message, RobodynWarning, stacklevel=2)
    return dynamics
