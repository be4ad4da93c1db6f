"""What every forward model offers. step_model.py says how to write one."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from robodyn.bayes.arrays import as_tensor, generator_on, seeded
from robodyn.bayes.prediction import Array, Prediction, arrays_of, on_host
from robodyn.errors import InputError
from robodyn.evaluation.forecast import HORIZONS, ForecastMetrics, score_forecasts
from robodyn.forward.arguments import as_given, as_rows, broadcast_shape, require_counts, require_order
from robodyn.forward.step_model import StepModel
from robodyn.forward.stepping import LARGEST, Feedback, linearised_step, require_memory, run_steps
from robodyn.forward.transitions import checked_transitions

FAMILIAR_MARGIN = 0.05  # of a joint's logged range


class Step(Protocol):
    """Next states (particles, rows, state size), each particle under its own posterior sample.

    `noise` is standard normal, (particles, rows, state size). With it, the aleatoric spread is added.
    """

    def __call__(self, state: Tensor, action: Tensor, noise: Tensor | None = None) -> Tensor: ...


class ForwardDynamics(StepModel):
    """The next state from a state and an action. Made by `robodyn.fit_forward` or `robodyn.forward_model`.

    States are (..., state_size) and actions (..., action_size); their leading axes broadcast. NumPy arrays
    give NumPy arrays. Tensors give differentiable tensors on the model's device, and are not checked for NaN.

    Every call also takes whole states (..., whole_size), and then returns whole ones. That carries the hidden
    state from call to call. Otherwise it starts anew, as if the first action had been held for long.
    """

    learns = True  # whether its posterior may change, so that a sample cannot be kept

    def whole_state(self, state: Array, action: Array) -> Array:
        """The state with its hidden part, (..., whole_size), as it is if `action` has been held for long."""
        states, _, shape = self._rows(state, action)
        return as_given(states.reshape(*shape[:-1], self.whole_size), state, action)

    def observe(self, expected: Array, measured: Array) -> Array:
        """The whole state, from the one that the last step predicted and the measured visible one."""
        given = self._tensors(expected=expected, measured=measured)
        batch = broadcast_shape(given, (self.whole_size,), (self.state_size,))
        whole = self._observe(*(values.expand(*batch, -1) for values in given.values()))
        return as_given(whole, expected, measured)

    def forward(self, state: Array, action: Array) -> Array:
        """The mean next state."""
        states, actions, shape = self._rows(state, action)
        (following,) = run_steps(self, states[None, :, None], actions[None, :, None])
        return as_given(following[..., : shape[-1]].reshape(shape), state, action)

    def predict(self, state: Array, action: Array) -> Prediction:
        """The distribution of the next state."""
        states, actions, shape = self._rows(state, action)
        flat = self._predict(states, actions)
        mean, epistemic, aleatoric = (
            as_given(array[:, : shape[-1]].reshape(shape), state, action) for array in arrays_of(flat)
        )
        prediction = Prediction(mean, epistemic, aleatoric, flat.dof[: shape[-1]])
        return prediction if isinstance(mean, Tensor) else on_host(prediction)

    def rollout(
        self,
        state: Array,
        actions: Array,
        particles: int = 20,
        *,
        noise: bool = True,
        seed: int | None = 0,
        previous_actions: Array | None = None,
    ) -> Array:
        """Sampled futures (particles, ..., horizon, state_size) under actions (..., horizon, action_size).

        Each particle keeps one posterior sample throughout, so that its errors add up as a wrong model's
        would. With `noise`, every step also adds aleatoric noise, which a model may correlate in time.
        A particle that diverges becomes NaN.

        Args:
            seed: of numbers that are drawn on the model's device, so each kind of device has its own. None
                draws from torch's global generator, which is what a CUDA graph can record.
            previous_actions: (..., action_size), held before the start. By default the first actions.
        """
        require_counts(particles=particles)
        start, plans, _, shape = self._plans(state, actions, previous_actions, particles, noise)
        generator = generator_on(self.anchor.device, seed)
        rows, horizon = plans.shape[1:3]
        sample = self._posterior_sample(self._particle_draws(particles, generator))
        shocks = self._shocks((horizon, particles, rows), generator).permute(1, 2, 0, 3) if noise else None
        (states,) = run_steps(self, start, plans, sample, shocks)
        return as_given(states[..., : shape[-1]].reshape(particles, *shape), state, actions)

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
        previous_actions: Array | None = None,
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
            previous_actions: as for `rollout`.
        """
        if (reference is None) != (gains is None):
            raise InputError("feedback needs both a reference and gains")
        law = {} if gains is None else {"reference": reference, "gains": gains}
        sample = None if draws is None else self._posterior_sample(self._draws(draws))
        particles = 1 if sample is None else len(sample)
        start, plans, tracked, shape = self._plans(state, actions, previous_actions, particles, **law)
        feedback = None
        if law or low is not None or high is not None:
            n, m = self.whole_size, self.action_size
            targets, matrices = tracked or [start.new_zeros(1, 1, 1, size) for size in (n, m * n)]
            bounds = self._bound("low", low, -torch.inf), self._bound("high", high, torch.inf)
            require_order(low, high)
            feedback = Feedback(targets, matrices, *bounds)
        states, *applied = run_steps(self, start, plans, sample, None, feedback)
        taken = applied[0] if applied else plans.expand(len(states), -1, -1, -1).clone()
        leading = shape[:-1] if sample is None else (particles, *shape[:-1])
        return (
            as_given(states[..., : shape[-1]].reshape(*leading, shape[-1]), state, actions),
            as_given(taken.reshape(*leading, self.action_size), state, actions),
        )

    def linearise(self, state: Array, action: Array) -> tuple[Array, Array, Array]:
        """The mean next state, and its derivatives A and B by the state and by the action.

        They are (..., state_size), (..., state_size, state_size) and (..., state_size, action_size).
        """
        states, actions, shape = self._rows(state, action)
        size = shape[-1]
        following, slopes = linearised_step(self, states[:, :size], actions)
        slopes = as_given(slopes.reshape(*shape, slopes.shape[2]), state, action)
        return as_given(following.reshape(shape), state, action), slopes[..., :size], slopes[..., size:]

    def evaluate(
        self, *transitions: Any, horizons: Sequence[int] = HORIZONS, seed: int = 0
    ) -> ForecastMetrics:
        """The error and coverage of rollouts that replay recorded actions, so many steps ahead.

        Give states, actions and next states (rows, size) in the order of time, which the model was not fitted
        on. A model from `forward_model` also takes a log. Horizons longer than every run are left out.
        """
        states, actions, next_states = (values.numpy() for values in self._transitions(*transitions))
        arrays = self._forecast_starts(states, actions, next_states), actions, next_states
        seed = seeded(seed).initial_seed()
        return score_forecasts(self.rollout, arrays, self.state_names, horizons, seed, self.wrapping)

    @property
    def circles(self) -> list[tuple[int, int]]:
        """The pairs of entries that every step keeps on the unit circle."""
        return []

    def with_previous_action(self) -> "ForwardDynamics":
        """This model with its whole state visible. A delay of up to a step adds the last action to it."""
        return _WholeState(self) if self.hidden_size else self

    @property
    def state_names(self) -> list[str]:
        return [f"state[{entry}]" for entry in range(self.state_size)]

    def sample(self, draws: Tensor) -> Step:
        """The posterior samples that belong to standard normal draws (particles, draw_size)."""
        sample = self._posterior_sample(self._draws(draws))

        def step(state: Tensor, action: Tensor, noise: Tensor | None = None) -> Tensor:
            given = {"state": state, "action": action} | ({} if noise is None else {"noise": noise})
            size = self._size_of(state)
            tails = [(size,), (self.action_size,), (self.state_size,)]
            batch = broadcast_shape(given, *tails[: len(given)])
            if any(values.ndim != 3 for values in given.values()) or batch[0] not in (1, len(sample)):
                raise InputError(f"{' and '.join(given)} must be ({len(sample)} particles, rows, size)")
            self._require_memory(len(sample), batch[1], 1, False, state)
            shocks = None if noise is None else noise[:, :, None]
            start = self._whole(state, action)[:, :, None]
            return run_steps(self, start, action[:, :, None], sample, shocks)[0][:, :, 0, :size]

        return step

    def _forecast_starts(
        self, states: np.ndarray, actions: np.ndarray, next_states: np.ndarray
    ) -> np.ndarray:
        """The states of recorded transitions, with their hidden part if the rows before tell it."""
        return states

    def _observe(self, expected: Tensor, measured: Tensor) -> Tensor:
        """`observe`, for the same leading axes. An observer would correct the hidden entries too."""
        return torch.cat([measured, expected[..., self.state_size :]], -1)

    def _normal(self, generator: torch.Generator | None, *shape: int) -> Tensor:
        """Drawn in float32, so that a seed means the same in either precision."""
        drawn = torch.randn(shape, generator=generator, device=self.anchor.device, dtype=torch.float32)
        return drawn.to(self.anchor)

    def _particle_draws(self, particles: int, generator: torch.Generator | None) -> Tensor:
        """Standard normal, (particles, draw_size)."""
        return self._normal(generator, particles, self.draw_size)

    def _posterior_sample(self, draws: Tensor) -> Tensor:
        """What `_step` needs of each particle, (particles, size), from draws (particles, draw_size)."""
        return draws

    def _shocks(self, shape: tuple[int, int, int], generator: torch.Generator | None) -> Tensor:
        """Standard normal noise (horizon, particles, rows, state_size). A model may correlate it in time."""
        return self._normal(generator, *shape, self.state_size)

    def _shock_filter(self) -> Tensor:
        """`_shocks` a step at a time, for an environment. It is traced. See `shock_filter`."""
        return shock_filter(self.anchor.new_zeros(self.state_size))

    def _logged_range(self) -> tuple[Tensor, Tensor] | None:
        """The lowest and the highest states (state_size,) like the fitted ones, if known. It is traced."""
        return None

    def _predict(self, state: Tensor, action: Tensor) -> Prediction:
        """Of the next whole state, for checked tensors (rows, size)."""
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

    def _size_of(self, state: Tensor) -> int:
        """That of a whole state if this is one, and else the size that it must have."""
        return self.whole_size if state.shape[-1:] == (self.whole_size,) else self.state_size

    def _rows(self, state: Array, action: Array) -> tuple[Tensor, Tensor, Sequence[int]]:
        """The whole state and the action as (rows, size), and the shape of the result."""
        given = self._tensors(state=state, action=action)
        size = self._size_of(given["state"])
        batch = broadcast_shape(given, (size,), (self.action_size,))
        self._require_memory(1, math.prod(batch), 1, False, state, action)
        state, action = (as_rows(values, batch, 1) for values in given.values())
        return self._whole(state, action), action, (*batch, size)

    def _plans(
        self,
        state: Array,
        actions: Array,
        previous: Array | None,
        particles: int,
        noise: bool = False,
        **law: Array,
    ) -> tuple[Tensor, Tensor, list[Tensor], Sequence[int]]:
        """The whole state, the actions and the law as (1, rows, horizon or 1, size), and a result's shape."""
        before = {} if previous is None else {"previous_actions": previous}
        given = self._tensors(state=state, actions=actions, **law, **before)
        n = self._size_of(given["state"])
        m = self.action_size
        if given["actions"].ndim < 2 or (horizon := given["actions"].shape[-2]) == 0:
            raise InputError(f"actions must be (..., horizon, {m}), not {tuple(given['actions'].shape)}")
        tails = {
            "state": (n,),
            "actions": (horizon, m),
            "reference": (horizon, n),
            "gains": (horizon, m, n),
            "previous_actions": (m,),
        }
        batch = broadcast_shape(given, *(tails[name] for name in given))
        self._require_memory(int(particles), math.prod(batch), horizon, noise, state, actions)
        rows = {name: as_rows(values, batch, len(tails[name])) for name, values in given.items()}
        start = self._whole(rows["state"], rows.get("previous_actions", rows["actions"][:, 0]))
        unseen = self.whole_size - n  # a law for the visible state ignores the rest
        tracked = [nn.functional.pad(rows[name], (0, unseen)) if unseen else rows[name] for name in law]
        tracked = [values.flatten(2)[None] for values in tracked]
        return start[None, :, None], rows["actions"][None], tracked, (*batch, horizon, n)

    def _require_memory(self, particles: int, rows: int, horizon: int, noise: bool, *given: Array) -> None:
        """For the draws, the states, their noise, and the copy in float64 that NumPy arguments get."""
        in_numpy = not any(isinstance(values, Tensor) for values in given)
        per_entry = self.anchor.element_size() * (2 if noise else 1) + 8 * in_numpy
        per_particle = rows * horizon * self.whole_size * per_entry + 4 * self.draw_size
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


class _WholeState(ForwardDynamics):
    """Shares the model's weights."""

    def __init__(self, model: ForwardDynamics) -> None:
        super().__init__(model.whole_size, model.action_size, model.draw_size)
        self.model = model
        self.anchor = model.anchor
        self.substeps = model.substeps

    @property
    def circles(self) -> list[tuple[int, int]]:
        return self.model.circles

    @property
    def wrapping(self) -> list[int]:
        return self.model.wrapping

    def _step(
        self, state: Tensor, action: Tensor, sample: Tensor | None = None, noise: Tensor | None = None
    ) -> Tensor:
        visible_noise = None if noise is None else noise[..., : self.model.state_size]
        return self.model._step(state, action, sample, visible_noise)

    def _predict(self, state: Tensor, action: Tensor) -> Prediction:
        return self.model._predict(state, action)

    def _posterior_sample(self, draws: Tensor) -> Tensor:
        return self.model._posterior_sample(draws)

    def _shocks(self, shape: tuple[int, int, int], generator: torch.Generator | None) -> Tensor:
        return nn.functional.pad(self.model._shocks(shape, generator), (0, self.model.hidden_size))

    def _shock_filter(self) -> Tensor:
        return nn.functional.pad(self.model._shock_filter(), (0, self.model.hidden_size))


def shock_filter(correlation: Tensor, *, lasting: bool = True) -> Tensor:
    """(2, 2, size): the factors on white noise and on a memory that give a shock and the next memory.

    All of those are standard normal, and successive shocks have this correlation (size,). If it is `lasting`,
    it decays as an Ornstein-Uhlenbeck process's does. Otherwise it ends after one step, and is at most 1/2.
    """
    if lasting:
        return torch.stack([(1 - correlation.square()).sqrt(), correlation])[:, None].expand(-1, 2, -1)
    up, down = ((1 + sign * (2 * correlation).clamp(-1, 1)).sqrt() / 2 for sign in (1, -1))
    factors = up + down, torch.ones_like(up), up - down, torch.zeros_like(up)
    return torch.stack(factors).unflatten(0, (2, 2))


def familiar_range(lowest: Tensor, highest: Tensor, speed: Tensor) -> tuple[Tensor, Tensor]:
    """The bounds on q and q̇ side by side, from the logged positions and the top speed, each (joints,)."""
    margin = FAMILIAR_MARGIN * (highest - lowest)
    return torch.cat([lowest - margin, -speed]), torch.cat([highest + margin, speed])


def mirrored(half: Tensor, axis: int, count: int) -> Tensor:
    """Antithetic pairs, so that the median of a few particles is not off by their luck."""
    return torch.stack([half, -half], axis + 1).flatten(axis, axis + 1).narrow(axis, 0, count)
