"""What every forward model offers."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Protocol

import torch
from torch import Tensor, nn

from robodyn.bayes.arrays import as_tensor, seeded
from robodyn.bayes.prediction import Array, Prediction, on_host
from robodyn.errors import InputError

LARGEST = 1e12  # squares of anything smaller fit float32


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

    def __init__(self, state_size: int, action_size: int, draw_size: int) -> None:
        super().__init__()
        self.state_size, self.action_size, self.draw_size = state_size, action_size, draw_size
        self.register_buffer("anchor", torch.zeros(0), persistent=False)

    def forward(self, state: Array, action: Array) -> Array:
        """The mean next state."""
        states, actions, shape = self._rows(state, action)
        return as_given(self._mean(states, actions).reshape(shape), state, action)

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
        would. With `noise`, every step also adds aleatoric noise. A particle that diverges becomes NaN.
        """
        require_counts(particles=particles)
        plans = as_tensor("actions", actions, self.anchor, LARGEST)
        if plans.ndim < 2 or plans.shape[-2] == 0:
            raise InputError(f"actions must be (..., horizon, {self.action_size}), not {tuple(plans.shape)}")
        start, _, shape = self._rows(state, plans[..., 0, :])
        plans = plans.expand(*shape[:-1], -1, -1).reshape(len(start), *plans.shape[-2:])
        generator, horizon = seeded(seed), plans.shape[1]
        step = self.sample(torch.randn(particles, self.draw_size, generator=generator).to(start))
        shocks = (
            torch.randn(horizon, particles, *start.shape, generator=generator).to(start) if noise else None
        )
        states = unroll(step, start.expand(particles, -1, -1), plans, shocks)
        diverged = (~(states.abs() < LARGEST)).any(-1, keepdim=True).cumsum(-2) > 0
        states = states.masked_fill(diverged, torch.nan).reshape(particles, *shape[:-1], horizon, shape[-1])
        return as_given(states, state, actions)

    def sample(self, draws: Tensor) -> Step:
        """The posterior samples that belong to standard normal draws (particles, draw_size)."""
        raise NotImplementedError

    def _predict(self, state: Tensor, action: Tensor) -> Prediction:
        """For checked tensors (rows, size)."""
        raise NotImplementedError

    def _mean(self, state: Tensor, action: Tensor) -> Tensor:
        return self._predict(state, action).mean

    def _rows(self, state: Array, action: Array) -> tuple[Tensor, Tensor, Sequence[int]]:
        """Both as (rows, size), and the shape of the result."""
        state, action = (
            as_tensor(name, values, self.anchor, LARGEST)
            for name, values in (("state", state), ("action", action))
        )
        leading = list(zip(state.shape[-2::-1], action.shape[-2::-1], strict=False))
        sizes = state.shape[-1:], action.shape[-1:]
        if sizes != ((self.state_size,), (self.action_size,)) or any(
            a != b and 1 not in (a, b) for a, b in leading
        ):
            raise InputError(
                f"state and action must be (..., {self.state_size}) and (..., {self.action_size}) with "
                f"leading axes that broadcast, not {tuple(state.shape)} and {tuple(action.shape)}"
            )
        batch = torch.broadcast_shapes(state.shape[:-1], action.shape[:-1])
        state, action = (a.expand(*batch, -1).reshape(-1, a.shape[-1]) for a in (state, action))
        return state, action, (*batch, self.state_size)


def unroll(step: Callable[..., Tensor], state: Tensor, plans: Tensor, shocks: Tensor | None = None) -> Tensor:
    """States (particles, rows, horizon, size) from (particles, rows, size) and (rows, horizon, actions)."""
    states = []
    for time, action in enumerate(plans.expand(len(state), -1, -1, -1).unbind(2)):
        state = step(state, action) if shocks is None else step(state, action, shocks[time])
        states.append(state)
    return torch.stack(states, 2)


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
