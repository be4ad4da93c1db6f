"""What every forward model offers.

A subclass states its step once, in `_step`, as plain torch. Rollouts, feedback and derivatives follow from
that, and are compiled where no gradient is asked for. For that, `_step` must be traceable:

- It does not branch on a tensor's values, or index by them. Use `torch.where`, `maximum` and `clamp`. Python
  loops, such as an integrator's substeps, are unrolled.
- It calls what compiled/tracing.py and compiled/rules.py know: arithmetic, comparisons, the usual functions,
  `@`, sums, Cholesky factors and triangular solves, and whatever only moves entries. Anything else is refused
  with a warning that names it, and torch runs the step.
- Numbers that change with learning are floating-point buffers or parameters, of any submodule. They are read
  at every call, so they never cause a new compilation. All other attributes are structure: see
  compiled/modules.py.
- Whatever depends on those weights alone is computed once a call. A large product of weights with a varying
  vector, such as a network's layer, becomes a fast loop by itself.
- Whatever is drawn once per particle comes from `_posterior_sample`, which may use any torch function.
"""

import math
import operator
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from numbers import Integral
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from robodyn.bayes.arrays import as_tensor, seeded
from robodyn.bayes.prediction import Array, Prediction, on_host
from robodyn.compiled.modules import is_readable
from robodyn.errors import InputError
from robodyn.evaluation.forecast import HORIZONS, ForecastMetrics, score_forecasts
from robodyn.forward.stepping import LARGEST, Feedback, linearised_step, require_memory, run_steps
from robodyn.forward.transitions import checked_transitions


class Step(Protocol):
    """Next states (particles, rows, state size), each particle under its own posterior sample.

    `noise` is standard normal and shaped like the state. With it, the aleatoric spread is added.
    """

    def __call__(self, state: Tensor, action: Tensor, noise: Tensor | None = None) -> Tensor: ...


class ForwardDynamics(nn.Module):
    """The next state from a state and an action. Made by `robodyn.fit_forward` or `robodyn.forward_model`.

    States are (..., state_size) and actions (..., action_size); their leading axes broadcast. NumPy arrays
    give NumPy arrays. Tensors give differentiable tensors on the model's device, and are not checked for NaN.

    Attributes:
        draw_size: how many standard normal numbers make one posterior sample.
    """

    anchor: Tensor  # empty, with the model's type and device
    learns = True  # whether its posterior may change, so that a sample cannot be kept
    substeps = 1  # how often a step runs `_step`, with the action and the noise held

    def __init__(self, state_size: int, action_size: int, draw_size: int) -> None:
        super().__init__()
        self.state_size, self.action_size, self.draw_size = state_size, action_size, draw_size
        self.register_buffer("anchor", torch.zeros(0), persistent=False)

    def forward(self, state: Array, action: Array) -> Array:
        """The mean next state."""
        states, actions, shape = self._rows(state, action)
        (following,) = run_steps(self, states[None, :, None], actions[None, :, None])
        return as_given(following.reshape(shape), state, action)

    def predict(self, state: Array, action: Array) -> Prediction:
        """The distribution of the next state."""
        states, actions, shape = self._rows(state, action)
        flat = self._predict(states, actions)
        arrays = flat.mean, flat.epistemic_std, flat.aleatoric_std
        mean, epistemic, aleatoric = (as_given(array.reshape(shape), state, action) for array in arrays)
        prediction = Prediction(mean, epistemic, aleatoric, flat.dof)
        return prediction if isinstance(mean, Tensor) else on_host(prediction)

    def rollout(
        self, state: Array, actions: Array, particles: int = 20, *, noise: bool = True, seed: int = 0
    ) -> Array:
        """Sampled futures (particles, ..., horizon, state_size) under actions (..., horizon, action_size).

        Each particle keeps one posterior sample throughout, so that its errors add up as a wrong model's
        would. With `noise`, every step also adds aleatoric noise, which a model may correlate in time.
        A particle that diverges becomes NaN.
        """
        require_counts(particles=particles)
        start, plans, _, batch = self._plans(state, actions, particles, noise)
        generator, (rows, horizon) = seeded(seed), plans.shape[1:3]
        draws, shocks = self._particle_draws(particles, generator).to(start), None
        if noise:
            shocks = self._shocks((horizon, particles, rows), generator).permute(1, 2, 0, 3)
        (states,) = run_steps(self, start, plans, self._posterior_sample(draws), shocks)
        return as_given(states.reshape(particles, *batch, horizon, self.state_size), state, actions)

    def simulate(
        self,
        state: Array,
        actions: Array,
        *,
        draws: Array | None = None,
        reference: Array | None = None,
        gains: Array | None = None,
        low: Array | None = None,
        high: Array | None = None,
    ) -> tuple[Array, Array]:
        """The next states and the applied actions, (..., horizon, size), without aleatoric noise.

        The applied action is clip(actions + gains @ (state − reference), low, high). All leading axes
        broadcast, so a line search is one call.

        Args:
            state, actions: (..., state_size) and (..., horizon, action_size).
            draws: standard normal, (particles, draw_size). With them, both results have the particles in
                front, each under its own posterior sample. Without them, the mean model runs.
            reference: (..., horizon, state_size), the planned state *before* each action.
            gains: (..., horizon, action_size, state_size).
            low, high: (action_size,).
        """
        if (reference is None) != (gains is None):
            raise InputError("feedback needs both a reference and gains")
        law = {} if gains is None else {"reference": reference, "gains": gains}
        sample = None if draws is None else self._posterior_sample(self._draws(draws))
        particles = 1 if sample is None else len(sample)
        start, plans, tracked, batch = self._plans(state, actions, particles, noise=False, **law)
        feedback = None
        if law or low is not None or high is not None:
            n, m = self.state_size, self.action_size
            targets, matrices = tracked or [start.new_zeros(1, 1, 1, size) for size in (n, m * n)]
            bounds = self._bound("low", low, -torch.inf), self._bound("high", high, torch.inf)
            _require_order(low, high)
            feedback = Feedback(targets, matrices, *bounds)
        states, *applied = run_steps(self, start, plans, sample, None, feedback)
        shape = *([] if sample is None else [len(sample)]), *batch, plans.shape[2]
        states, taken = (
            as_given(values.reshape(*shape, values.shape[3]), state, actions)
            for values in (states, *(applied or [plans.expand(len(states), -1, -1, -1).clone()]))
        )
        return states, taken

    def linearise(self, state: Array, action: Array) -> tuple[Array, Array, Array]:
        """The mean next state, and its derivatives A and B by the state and by the action.

        They are (..., state_size), (..., state_size, state_size) and (..., state_size, action_size).
        """
        states, actions, shape = self._rows(state, action)
        following, slopes = linearised_step(self, states, actions)
        slopes = as_given(slopes.reshape(*shape, slopes.shape[2]), state, action)
        by_state, by_action = slopes[..., : self.state_size], slopes[..., self.state_size :]
        return as_given(following.reshape(shape), state, action), by_state, by_action

    def evaluate(
        self, *transitions: Any, horizons: Sequence[int] = HORIZONS, seed: int = 0
    ) -> ForecastMetrics:
        """The error and coverage of rollouts that replay recorded actions, so many steps ahead.

        Give states, actions and next states (rows, size) in the order of time, which the model was not fitted
        on. A model from `forward_model` also takes a log. Horizons longer than every run are left out.
        """
        arrays = [values.numpy() for values in self._transitions(*transitions)]
        return score_forecasts(self.rollout, arrays, self.state_names, horizons, seeded(seed).initial_seed())

    @property
    def circles(self) -> list[tuple[int, int]]:
        """The pairs of entries that every step keeps on the unit circle."""
        return []

    def with_previous_action(self) -> "ForwardDynamics":
        """If a step depends on the previous action, a model whose state ends with it; else this one."""
        return self

    @property
    def state_names(self) -> list[str]:
        return [f"state[{entry}]" for entry in range(self.state_size)]

    def sample(self, draws: Tensor) -> Step:
        """The posterior samples that belong to standard normal draws (particles, draw_size)."""
        sample = self._posterior_sample(self._draws(draws))

        def step(state: Tensor, action: Tensor, noise: Tensor | None = None) -> Tensor:
            given = {"state": state, "action": action} | ({} if noise is None else {"noise": noise})
            tails = [(self.state_size,), (self.action_size,), (self.state_size,)]
            batch = self._broadcast_shape(given, *tails[: len(given)])
            if any(values.ndim != 3 for values in given.values()) or batch[0] not in (1, len(sample)):
                raise InputError(f"{' and '.join(given)} must be ({len(sample)} particles, rows, size)")
            self._require_memory(len(sample), batch[1], 1, False, state)
            shocks = None if noise is None else noise[:, :, None]
            return run_steps(self, state[:, :, None], action[:, :, None], sample, shocks)[0][:, :, 0]

        return step

    def _step(
        self, state: Tensor, action: Tensor, sample: Tensor | None = None, noise: Tensor | None = None
    ) -> Tensor:
        """The next state, for a state and an action (particles, rows, size).

        Args:
            sample: (particles, size), from `_posterior_sample`. Without it, the step is the mean one.
            noise: standard normal and shaped like the state, for the aleatoric spread. It only comes with a
                sample.
        """
        raise NotImplementedError

    def _particle_draws(self, particles: int, generator: torch.Generator) -> Tensor:
        """Standard normal, (particles, draw_size)."""
        return torch.randn(particles, self.draw_size, generator=generator)

    def _posterior_sample(self, draws: Tensor) -> Tensor:
        """What `_step` needs of each particle, (particles, size), from draws (particles, draw_size)."""
        return draws

    def _shocks(self, shape: tuple[int, int, int], generator: torch.Generator) -> Tensor:
        """Standard normal noise (horizon, particles, rows, state_size). A model may correlate it in time."""
        return torch.randn(*shape, self.state_size, generator=generator).to(self.anchor)

    def _predict(self, state: Tensor, action: Tensor) -> Prediction:
        """For checked tensors (rows, size)."""
        raise NotImplementedError

    def _transitions(self, *given: Any) -> tuple[Tensor, Tensor, Tensor]:
        """States, actions and next states of this model's sizes, in float64 on the host."""
        if len(given) != 3:
            raise InputError("give the transitions as three arrays: states, actions and next_states")
        states, actions, next_states = checked_transitions(*given)
        if (states.shape[1], actions.shape[1]) != (self.state_size, self.action_size):
            raise InputError(
                f"the model has states of {self.state_size} and actions of {self.action_size} entries, "
                f"not {states.shape[1]} and {actions.shape[1]}"
            )
        return states, actions, next_states

    def _rows(self, state: Array, action: Array) -> tuple[Tensor, Tensor, Sequence[int]]:
        """Both as (rows, size), and the shape of the result."""
        given = self._tensors(state=state, action=action)
        batch = self._broadcast_shape(given, (self.state_size,), (self.action_size,))
        self._require_memory(1, math.prod(batch), 1, False, state, action)
        state, action = (_as_rows(values, batch, 1) for values in given.values())
        return state, action, (*batch, self.state_size)

    def _plans(
        self, state: Array, actions: Array, particles: int = 1, noise: bool = False, **law: Array
    ) -> tuple[Tensor, Tensor, list[Tensor], Sequence[int]]:
        """The state, the actions and the law as (1, rows, horizon or 1, size), and their leading axes."""
        given, n, m = self._tensors(state=state, actions=actions, **law), self.state_size, self.action_size
        if given["actions"].ndim < 2 or (horizon := given["actions"].shape[-2]) == 0:
            raise InputError(f"actions must be (..., horizon, {m}), not {tuple(given['actions'].shape)}")
        tails = [(n,), (horizon, m), (horizon, n), (horizon, m, n)][: len(given)]
        batch = self._broadcast_shape(given, *tails)
        self._require_memory(int(particles), math.prod(batch), horizon, noise, state, actions)
        start, *timed = (
            _as_rows(values, batch, len(tail)) for values, tail in zip(given.values(), tails, strict=True)
        )
        plans, *tracked = (values.flatten(2)[None] for values in timed)
        return start[None, :, None], plans, tracked, batch

    def _require_memory(self, particles: int, rows: int, horizon: int, noise: bool, *given: Array) -> None:
        """For the draws, the states, their noise, and the copy in float64 that NumPy arguments get."""
        in_numpy = not any(isinstance(values, Tensor) for values in given)
        per_entry = self.anchor.element_size() * (2 if noise else 1) + 8 * in_numpy
        per_particle = rows * horizon * self.state_size * per_entry + 4 * self.draw_size
        require_memory(particles * per_particle, "the rollouts' particles, rows and steps")

    def _draws(self, draws: Array) -> Tensor:
        draws = as_tensor("draws", draws, self.anchor)
        if draws.shape[1:] != (self.draw_size,):
            raise InputError(f"draws must be (particles, {self.draw_size}), not {tuple(draws.shape)}")
        return draws

    def _bound(self, name: str, values: Array | None, default: float) -> Tensor:
        if values is None:
            return self.anchor.new_full((1, 1, 1, self.action_size), default)
        if not isinstance(values, Tensor):  # a bound may be infinite
            with suppress(TypeError, ValueError):  # `as_tensor` says what is wrong
                values = np.clip(values, -LARGEST, LARGEST)
        if (bound := as_tensor(name, values, self.anchor)).shape != (self.action_size,):
            raise InputError(f"{name} must be ({self.action_size},), not {tuple(bound.shape)}")
        return bound[None, None, None]

    def _tensors(self, **given: Array) -> dict[str, Tensor]:
        anchor = self.anchor
        return {name: as_tensor(name, values, anchor, LARGEST) for name, values in given.items()}

    @staticmethod
    def _broadcast_shape(given: dict[str, Tensor], *tails: tuple[int, ...]) -> tuple[int, ...]:
        """Of the axes before each tensor's last ones, which must have these sizes."""
        pairs = [(values.shape, tail) for values, tail in zip(given.values(), tails, strict=True)]
        leading = zip_longest(*(shape[: -len(tail)][::-1] for shape, tail in pairs), fillvalue=1)
        sizes = [set(axis) - {1} or {1} for axis in leading]
        if any(shape[-len(tail) :] != tail for shape, tail in pairs) or any(len(axis) > 1 for axis in sizes):
            wanted = " and ".join(f"(..., {', '.join(map(str, tail))})" for tail in tails)
            found = " and ".join(str(tuple(shape)) for shape, _ in pairs)
            raise InputError(
                f"{' and '.join(given)} must be {wanted} with leading axes that broadcast, not {found}"
            )
        return tuple(axis.pop() for axis in reversed(sizes))


def _as_rows(values: Tensor, batch: Sequence[int], kept: int) -> Tensor:
    """(rows, ...), with the last so many axes kept."""
    tail = values.shape[-kept:]
    return values.expand(*batch, *tail).reshape(-1, *tail)


def _require_order(low: Array | None, high: Array | None) -> None:
    """Bounds on a GPU are not looked at, which would wait for it. Nor can those that torch is tracing be."""
    tensors = [bound for bound in (low, high) if isinstance(bound, Tensor)]
    if low is None or high is None or not is_readable(tensors):
        return
    lower, upper = (
        bound.tolist() if isinstance(bound, Tensor) else np.ravel(bound).tolist() for bound in (low, high)
    )
    if not all(map(operator.le, lower, upper)):
        raise InputError(f"low must not be above high, and they are {lower} and {upper}")


def require_counts(**counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"{name} must be a whole number of at least 1, not {count!r}")


def as_given(result: Tensor, *given: Array) -> Array:
    """Of the first tensor's type, because a planner goes on computing with it. Without one, in NumPy."""
    for values in given:
        if isinstance(values, Tensor):
            return result.to(values.dtype) if values.is_floating_point() else result
    return result.detach().cpu().double().numpy()
