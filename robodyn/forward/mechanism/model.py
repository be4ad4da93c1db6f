"""A mechanism's whole step: its physics, plus an LDGBLL of what that misses, written back into the state."""

import math
from dataclasses import dataclass
from typing import Annotated

import torch
from msgspec import Meta
from msgspec.structs import replace
from torch import Tensor, nn

from robodyn.bayes.arrays import load_module_arrays
from robodyn.bayes.prediction import Prediction
from robodyn.forward.mechanism.functions import Waves
from robodyn.forward.mechanism.hidden import Hidden
from robodyn.forward.mechanism.linkage import Topology
from robodyn.forward.mechanism.observation import UNBOUNDED, Observation, Transitions
from robodyn.forward.mechanism.observer import Observer
from robodyn.forward.mechanism.physics import Advance, Physics, blank_linkage
from robodyn.forward.mechanism.rows import Rows
from robodyn.forward.mechanism.structure import MOST_SUBSTEPS, Joint, Structure
from robodyn.forward.regression import Regression, RegressionSpec
from robodyn.storage.versioned import Arrays

ROUNDING = 1e-6  # the least standard deviation of an entry, relative to its size or to 1
SETTLED = 2  # rows of a run, after which an observer's innovations are about their usual size


@dataclass(frozen=True)
class MechanismSpec:
    """What a file must say for the arrays of a `MechanismModel` to have their meaning."""

    structure: Structure
    waves: Annotated[int, Meta(ge=0, le=100_000)]
    residual: RegressionSpec
    substeps: Annotated[int, Meta(ge=1, le=MOST_SUBSTEPS)]


class MechanismModel(nn.Module):
    """Its states are whole ones: (particles, rows, size) in `forward`, and (rows, size) elsewhere.

    The residual's outputs are those of an `Observation`'s change that a sensor shows. Where a velocity is
    hidden, the residual of its position is the observer's innovation.
    """

    share: Tensor  # (outputs,), how much of the residual has proved itself on held-out rows
    correlation: Tensor  # (outputs,), of the errors from one step to the next
    input_range: Tensor  # (2, inputs), beyond which the residual stays as it is
    largest: Tensor  # (outputs,), where its targets are cut off, so that an impact teaches it little

    def __init__(
        self, structure: Structure, observation: Observation, physics: Physics, spec: RegressionSpec
    ) -> None:
        super().__init__()
        self.observation = observation
        self.physics = physics
        self.layout = observation.layout(physics.gains.shape[1], math.ceil(structure.delay or 0))
        # Only what decides the compiled code. All numbers are in buffers, so that a refit compiles nothing.
        self.entries = Structure(
            tuple(
                Joint(j.position, j.velocity, j.name, wraps=j.wraps, measured_from=j.measured_from)
                for j in structure.joints or ()
            ),
            constants=structure.constants,
            functions=structure.functions,
            previous_actions=structure.previous_actions,
        )
        self.knows_time = structure.dt is not None
        # With few episodes a goal would only tell them apart. Unexplained entries may depend on anything.
        self.inputs = sorted([*sum(observation.positions, ()), *observation.measured, *observation.others])
        if observation.others:
            self.inputs += observation.functions
        joints = len(self.layout.unseen)
        unseen = [joints + joint for joint in physics.observer.unseen]
        self.outputs = [entry for entry in range(observation.change_size) if entry not in unseen]
        inputs = len(self.inputs) + len(unseen) + self.layout.actions * (2 if self.layout.pending else 1)
        self.residual = Regression(inputs, len(self.outputs), spec)
        self.draw_size = sum(self._draw_sizes)
        for name in ("share", "correlation", "largest"):
            self.register_buffer(name, torch.zeros(len(self.outputs)))
        self.register_buffer("input_range", torch.zeros(2, inputs))

    @classmethod
    def restored(
        cls, spec: MechanismSpec, state_size: int, action_size: int, arrays: Arrays, prefix: str
    ) -> "MechanismModel":
        """From a file's arrays, in float32."""
        structure = spec.structure
        structure.check(state_size, action_size)
        joints = structure.joints or ()
        topology = Topology(
            parents=tuple(-1 if joint.parent is None else joint.parent for joint in joints),
            prismatic=tuple(joint.type == "prismatic" for joint in joints),
        )
        observer = Observer([joint.velocity is None for joint in joints])
        physics = Physics(blank_linkage(topology, action_size), observer, spec.substeps)
        waves = Waves(len(joints), spec.waves, len(structure.functions or ()))
        model = cls(structure, Observation(structure, state_size, waves), physics, spec.residual)
        load_module_arrays(model, arrays, prefix)
        model.float().residual.restore(arrays, f"{prefix}residual.")
        physics.assemble()
        return model

    @property
    def spec(self) -> MechanismSpec:
        waves = len(self.observation.waves.phase)
        return MechanismSpec(self.structure, waves, self.residual.spec, self.physics.substeps)

    @property
    def structure(self) -> Structure:
        """With nothing left to find."""
        seen = self.observation
        physics = self.physics
        joints = tuple(
            replace(
                joint,
                type="prismatic" if physics.topology.prismatic[number] else "revolute",
                parent=physics.topology.parents[number],
                actions=tuple(physics.gains[number].nonzero()[:, 0].tolist()),
                stops=(_bound(physics.robot.lowest[number]), _bound(physics.robot.highest[number])),
                centre=float(seen.centre[number]),
                velocity_scale=float(seen.velocity_scale[number]),
                velocity_clip=_bound(seen.velocity_clip[number]),
            )
            for number, joint in enumerate(self.entries.joints or ())
        )
        return replace(
            self.entries,
            joints=joints,
            dt=float(physics.dt) if self.knows_time else None,
            delay=float(physics.delay),
            velocity_lag=float(physics.lag),
        )

    def forward(
        self, whole: Tensor, action: Tensor, sample: Tensor | None = None, noise: Tensor | None = None
    ) -> Tensor:
        """The next state. `sample` is from `posterior_sample`, and `noise` is standard normal."""
        state, hidden = self.layout.split(whole, action)
        if sample is None:
            weights = self.physics.correction[None]
            residual = self.share * self.residual(self._features(state, hidden))
        else:
            weights, last_layer, draws = sample.split(self._draw_sizes, 1)
            if self._velocity_draws:  # a particle starts from one possible velocity, and then knows it
                velocity = hidden.velocity + draws[:, None] * self._velocity_std(hidden)
                hidden = hidden._replace(
                    velocity=velocity, measurements=torch.zeros_like(hidden.measurements)
                )
            residual = self.residual(self._features(state, hidden), last_layer)
        if noise is not None:
            residual = residual + self.residual.noise() * noise[..., : residual.shape[-1]]
        step = self.physics.advance(*(each.flatten(0, 1) for each in self._start(state, hidden)))
        deviation = self.physics.deviation(step, weights).reshape(hidden.velocity.shape)
        return self._next_state(state, hidden, step, deviation, residual)

    def observe(self, expected: Tensor, measured: Tensor) -> Tensor:
        """The whole state (..., size), from the predicted whole one and the measured visible one."""
        any_action = expected[..., :1].expand(*expected.shape[:-1], self.layout.actions)  # dropped below
        state, hidden = self.layout.split(expected, any_action)
        innovation = self.observation.change(state, measured)[..., : len(self.layout.unseen)]
        hidden = self._corrected(hidden, innovation)
        measurements = hidden.measurements + (hidden.measurements > 0.5)
        return self.layout.joined(
            measured, hidden._replace(measurements=measurements, actions=hidden.actions[..., 1:, :])
        )

    def posterior_sample(self, draws: Tensor) -> Tensor:
        physics, residual, velocity = draws.split(self._draw_sizes, 1)
        last_layer = self.share * self.residual.sampled_weights(residual).unflatten(1, (-1, len(self.share)))
        weights = self.physics.correction + physics @ self.physics.spread.T
        return torch.cat([weights, last_layer.flatten(1), velocity], 1)

    def effective_draws(self) -> Tensor:
        """(draw_size,), which of them change a sample's physics or residual."""
        of_residual = (self.share > 0).repeat(self.residual.size)
        of_velocities = of_residual.new_zeros(self._velocity_draws)
        return torch.cat([self.physics.spread.any(0), of_residual, of_velocities])

    def move_mean(self, draws: Tensor) -> None:
        """To the posterior sample of these draws (draw_size,)."""
        physics, residual, _ = draws.split(self._draw_sizes)
        self.physics.correction += self.physics.spread @ physics
        self.residual.move_mean(residual)

    def shocks(self, independent: Tensor) -> Tensor:
        """Standard normal noise (steps, ..., size), from one step more: correlated in time as the errors are.

        A sensor's error is taken back by the next step, and must not add up as a push would.
        """
        correlation = nn.functional.pad(self.correlation, (0, independent.shape[-1] - len(self.correlation)))
        angle = (2 * correlation).clamp(-1, 1).asin() / 2
        return angle.cos() * independent[1:] + angle.sin() * independent[:-1]

    def predict(self, whole: Tensor, action: Tensor) -> Prediction:
        """Each source of spread is followed into the state's entries, a standard deviation each way."""
        state, hidden = self.layout.split(whole, action)
        step = self.physics.advance(*self._start(state, hidden))
        slopes = self.physics.sensitivity(step)
        residual = self.residual.predict(self._features(state, hidden))
        deviation = slopes @ self.physics.correction
        mean = self.share * residual.mean
        following = self._next_state(state, hidden, step, deviation, mean)

        def moved(
            velocity: Tensor | float = 0.0, output: Tensor | float = 0.0, start: Tensor | float = 0.0
        ) -> Tensor:
            """The squared change, for one to the velocities' gain, the residual or the first velocities."""
            other = hidden._replace(velocity=hidden.velocity + start)
            further = step._replace(dq=step.dq + self.physics.dt * start)
            reached = self._next_state(state, other, further, deviation + velocity, mean + output)
            return self.observation.difference(reached, following).square()

        def std(**sources: Tensor) -> Tensor:
            squares = sum(moved(**{kind: each}) for kind, many in sources.items() for each in (*many, *-many))
            return ((squares + (ROUNDING * following.abs().clamp_min(1)).square()) / 2).sqrt()

        epistemic = std(
            velocity=_square_root(slopes @ self.physics.spread),
            output=_one_at_a_time(self.share * residual.epistemic_std),
            start=_one_at_a_time(self._velocity_std(hidden))[: self._velocity_draws],
        )
        aleatoric = std(output=_one_at_a_time(residual.aleatoric_std))
        return Prediction(following, epistemic, aleatoric, (torch.inf,) * whole.shape[1])

    def rows(self, transitions: Transitions) -> Rows:
        """With the observer's estimates. Only rows whose hidden state is known are scored."""
        rows = self.physics.tracked(self.observation.rows(transitions, self.layout))
        known = rows.knows(float(self.physics.delay))
        if self.physics.observer.unseen:
            known &= rows.place >= SETTLED
        return rows._replace(scored=known)

    def whole_states(self, states: Tensor, rows: Rows) -> Tensor:
        """At the start of each row."""
        hidden = self._hidden(rows)
        return self.layout.joined(states, hidden._replace(actions=hidden.actions[:, 1:]))

    @torch.no_grad()
    def update(self, transitions: Transitions, rows: Rows) -> None:
        """Add the scored rows: the physics takes what it can explain, and the residual the rest."""
        self.physics.condition(rows._replace(scored=rows.scored & ~self.observation.clipped_in(transitions)))
        self.update_residual(transitions, rows)

    def update_residual(self, transitions: Transitions, rows: Rows) -> None:
        x, y = self.examples(transitions, rows)
        if rows.scored.any():
            self.residual.update(x[rows.scored], y[rows.scored].clamp(-self.largest, self.largest))

    def examples(self, transitions: Transitions, rows: Rows) -> tuple[Tensor, Tensor]:
        """The residual's inputs and targets: the change that the physics misses."""
        step = self.physics.advance_rows(rows)
        deviation = self.physics.deviation(step, self.physics.correction[None])[0]
        shown = ~(
            self.observation.clipped(transitions.next_states)[:, None] | self.physics.observer.is_unseen
        )
        dqd = (rows.dqd - step.dqd - deviation) * shown
        dq = rows.dq + rows.sensor_error - step.dq - self.physics.travel(deviation + dqd)
        rest = self.observation.change(transitions.states, transitions.next_states)[:, 2 * dq.shape[1] :]
        missed = torch.cat([dq, dqd, rest], 1)[:, self.outputs]
        return self._features(transitions.states, self._hidden(rows)), missed.nan_to_num(0, 0, 0)

    @property
    def _draw_sizes(self) -> list[int]:
        return [len(self.physics.correction), self.residual.draw_size, self._velocity_draws]

    @property
    def _velocity_draws(self) -> int:
        return len(self.layout.unseen) * any(self.layout.unseen)

    def _velocity_std(self, hidden: Hidden) -> Tensor:
        return self.physics.observer.velocity_std(hidden.measurements, self.physics.dt * self.physics.noise)

    def _hidden(self, rows: Rows) -> Hidden:
        velocity = rows.qd * self.physics.observer.is_unseen
        return Hidden(velocity, rows.sensor_error, (rows.place + 1)[:, None].to(velocity), rows.actions)

    def _start(self, state: Tensor, hidden: Hidden) -> tuple[Tensor, Tensor, Tensor]:
        """What the physics advances from."""
        q, qd = self.observation.read(state)
        return q - hidden.sensor_error, qd + hidden.velocity, hidden.actions

    def _features(self, state: Tensor, hidden: Hidden) -> Tensor:
        entries = [state[..., entry, None] for entry in self.inputs]
        velocities = [hidden.velocity[..., joint, None] for joint in self.physics.observer.unseen]
        in_force = hidden.actions[..., -2:, :].flatten(-2)
        return torch.cat([*entries, *velocities, in_force], -1).clamp(*self.input_range.unbind())

    def _corrected(self, hidden: Hidden, innovation: Tensor) -> Hidden:
        """The observer's update, for positions' entries that are so much further than predicted."""
        alpha, beta = self.physics.observer.gains(hidden.measurements)
        return hidden._replace(
            velocity=hidden.velocity + beta / self.physics.dt * innovation,
            sensor_error=hidden.sensor_error + (1 - alpha) * innovation,
        )

    def _next_state(
        self, state: Tensor, hidden: Hidden, step: Advance, deviation: Tensor, residual: Tensor
    ) -> Tensor:
        joints = deviation.shape[-1]
        outputs = dict(zip(self.outputs, residual.unbind(-1), strict=True))
        zero = torch.zeros_like(residual[..., 0])
        missed = torch.stack([outputs.get(entry, zero) for entry in range(self.observation.change_size)], -1)
        further, faster, rest = missed.split([joints, joints, missed.shape[-1] - 2 * joints], -1)
        faster = faster + deviation
        dq = step.dq.view_as(further) + self.physics.travel(faster) + further - hidden.sensor_error
        dqd = step.dqd.view_as(faster) + faster
        following = self.observation.write(state, hidden.actions[..., 0, :], torch.cat([dq, dqd, rest], -1))
        hidden = hidden._replace(velocity=hidden.velocity + dqd, sensor_error=torch.zeros_like(dq))
        return self.layout.joined(following, self._corrected(hidden, further))


def _one_at_a_time(std: Tensor) -> Tensor:
    """(size, rows, size), from (rows, size)."""
    return std.diag_embed().movedim(2, 0)


def _square_root(spread: Tensor) -> Tensor:
    """For S (rows, joints, weights), the columns (joints, rows, joints) of the Cholesky factor of S Sᵀ.

    Gram-Schmidt never forms that product, so float32 is enough, which an export to C needs.
    """
    columns = []
    for joint in range(spread.shape[1]):
        unit = nn.functional.normalize(spread[:, joint, None], dim=-1, eps=1e-18)
        columns.append((spread * unit).sum(-1))
        spread = spread - columns[-1][..., None] * unit
    return torch.stack(columns)


def _bound(value: Tensor) -> float | None:
    return float(value) if abs(value) < UNBOUNDED / 2 else None
