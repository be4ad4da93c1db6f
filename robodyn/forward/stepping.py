"""Running a forward model's step: through time, under feedback, or differentiated. Compiled where possible.

Tensors here are (particles, rows, horizon, size), and may have a 1 in place of any of the first three.
"""

import math
import os
from typing import NamedTuple

import torch
from torch import Tensor

from robodyn.bayes.linalg import identity
from robodyn.compiled.compiler import LANES
from robodyn.compiled.modules import Function, compiled_if_possible
from robodyn.errors import InputError
from robodyn.forward.step_model import StepModel
from robodyn.rigid.angles import short_way

LARGEST = 1e12  # squares of anything smaller fit float32
LONG_ROLLOUT = 100  # steps: in fewer, Python takes more time than a second kernel would save
# In bytes. Windows does not tell it this way.
MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 2**40

Tensors = tuple[Tensor, ...]


class Feedback(NamedTuple):
    """The action becomes clip(planned + gains (state − reference), low, high). The gains are flattened."""

    reference: Tensor
    gains: Tensor
    low: Tensor
    high: Tensor


_OPEN_LOOP = 0.0, 0.0, -math.inf, math.inf


def require_memory(size: int, what: str) -> None:
    """Refuse so many bytes at once, where torch's allocator would fail or the system end the process."""
    if size > MEMORY:
        raise InputError(
            f"{what} need {size / 1e9:,.0f} GB, and the memory has {MEMORY / 1e9:,.0f} GB: "
            "ask for fewer at a time"
        )


def run_steps(
    dynamics: StepModel,
    state: Tensor,
    actions: Tensor,
    sample: Tensor | None = None,
    noise: Tensor | None = None,
    feedback: Feedback | None = None,
) -> Tensors:
    """The next whole states and, with feedback, the applied actions. `sample` is (particles, size)."""
    sampled = [] if sample is None else [sample[:, None, None], 0.0 if noise is None else noise]
    inputs = [state, actions, *(feedback or _OPEN_LOOP), *sampled]
    tensors = [values for values in inputs if isinstance(values, Tensor)]
    particles, rows, horizon = (_broadcast([tensor.shape[axis] for tensor in tensors]) for axis in range(3))
    function = _controlled_function(dynamics, sample)
    if feedback and dynamics.substeps > 1:  # a kernel would apply the law anew in each substep
        state = state.expand(particles, rows, -1, -1)
        return _with_held_feedback(dynamics, state, actions, sample, feedback, horizon)
    # A long rollout of one member would leave the other lanes idle, so the layers' outputs fill them.
    lanes = 1 if particles * rows == 1 and horizon * dynamics.substeps >= LONG_ROLLOUT else LANES
    if found := compiled_if_possible(dynamics, function, inputs, lanes=lanes):
        kernel, table = found
        batch = particles, rows, horizon
        return tuple(kernel(table, batch, inputs, outputs=2 if feedback else 1, substeps=dynamics.substeps))
    state, actions = state[:, :, 0].expand(particles, rows, -1), actions.expand(particles, rows, -1, -1)
    laws = [values.expand(-1, -1, horizon, -1).unbind(2) for values in feedback or ()]
    steps = []
    for time, action in enumerate(actions.unbind(2)):
        if feedback:
            action = _corrected(dynamics, state, action, *(law[time] for law in laws))
        for _ in range(dynamics.substeps):
            state = guarded_step(
                dynamics, state, action, sample, None if noise is None else noise[:, :, time]
            )
        steps.append((state, action))
    return tuple(torch.stack(values, 2) for values in zip(*steps, strict=True))[: 2 if feedback else 1]


def linearised_step(dynamics: StepModel, state: Tensor, action: Tensor) -> Tensors:
    """The mean next state (rows, n) and its derivative (rows, n, n + m), for actions (rows, m).

    The state may be the visible one. The hidden one then starts from it and the action, and follows them.
    """
    (rows, n), m = state.shape, action.shape[1]
    function = Function(mean_step, ((1, 1, n), (1, 1, m)), differentiated=True)
    if n == dynamics.whole_size and (found := compiled_if_possible(dynamics, function, [state, action])):
        kernel, table = found
        # Each direction takes the place of a particle, so the vector lanes are full even for one row.
        following, directions = state[None, :, None], identity(n + m, state)[:, None, None]
        for substep in range(dynamics.substeps, 0, -1):
            following, slopes = kernel(
                table, (n + m, rows, 1), [following, action[None, :, None], directions]
            )
            if substep > 1:
                directions = torch.cat([slopes, directions[..., n:].expand(-1, rows, -1, -1)], -1)
        return following[0, :, 0], slopes[:, :, 0].permute(1, 2, 0)

    def whole_step(joined: Tensor) -> Tensor:
        following, held = joined.split([n, m], -1)
        following = dynamics._whole(following, held)
        for _ in range(dynamics.substeps):
            following = dynamics._step(following, held)
        return following[..., :n]

    joined = torch.cat([state, action], 1).expand(n, -1, -1)
    following, pull_back, *_ = torch.func.vjp(whole_step, joined)
    return following[0], pull_back(identity(n, state)[:, None].expand_as(following))[0].transpose(0, 1)


def mean_step(dynamics: StepModel, state: Tensor, action: Tensor) -> Tensors:
    return (dynamics._step(state, action),)


def _with_held_feedback(
    dynamics: StepModel,
    state: Tensor,
    actions: Tensor,
    sample: Tensor | None,
    feedback: Feedback,
    horizon: int,
) -> Tensors:
    """`run_steps` a step at a time, with the law outside of the step."""
    timed = (values.expand(-1, -1, horizon, -1).split(1, 2) for values in (actions, *feedback))
    steps = []
    for planned, *law in zip(*timed, strict=True):
        action = _corrected(dynamics, state, planned, *law)
        (state,) = run_steps(dynamics, state, action, sample)
        steps.append((state, action))
    return tuple(torch.cat(values, 2) for values in zip(*steps, strict=True))


def _corrected(dynamics: StepModel, state: Tensor, action: Tensor, *feedback: Tensor) -> Tensor:
    reference, gains, low, high = feedback
    error = short_way(state - reference, dynamics.wrapping)
    correction = gains.unflatten(-1, (-1, state.shape[-1])) * error[..., None, :]
    return (action + correction.sum(-1)).clamp(low, high)


def guarded_step(
    dynamics: StepModel,
    state: Tensor,
    action: Tensor,
    sample: Tensor | None = None,
    noise: Tensor | None = None,
) -> Tensor:
    """One substep, in which a member that has diverged becomes NaN."""
    following = dynamics._step(state, action, sample, noise)
    sound = (torch.cat([state, following], -1).abs() < LARGEST).all(-1, keepdim=True)
    return torch.where(sound, following, torch.nan)


def _controlled_function(dynamics: StepModel, sample: Tensor | None) -> Function:
    """Feedback and noise cost little, so one kernel serves with and without them."""
    n, m = dynamics.whole_size, dynamics.action_size
    shapes = [(1, 1, size) for size in (n, m, n, m * n, m, m)]
    sampled = [] if sample is None else [(1, sample.shape[1]), (1, 1, dynamics.state_size)]
    return Function(_traced_step, (*shapes, *sampled), recurrent=True)


def _traced_step(dynamics: StepModel, *inputs: Tensor) -> Tensors:
    sample, noise = inputs[6:] or (None, None)
    action = _corrected(dynamics, *inputs[:6])
    return guarded_step(dynamics, inputs[0], action, sample, noise), action


def _broadcast(sizes: list[int]) -> int:
    return max(sizes) if all(sizes) else 0
