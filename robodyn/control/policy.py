"""A plan with its feedback gains, for a loop that is much faster than the planner."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from robodyn.errors import InputError
from robodyn.rigid.angles import short_way


@dataclass(frozen=True)
class Policy:
    """`policy(state, steps)` is the action so many steps after the plan's start. It computes in NumPy.

    Attributes:
        actions: (horizon, actions), each held for a step.
        states: (horizon + 1, whole size), which the mean model passes, from the start on.
        gains: (horizon, actions, state size), on the visible state's difference from those.
        low, high: (actions,).
        wrapping: the entries that are angles which jump by a turn.
    """

    actions: np.ndarray
    states: np.ndarray
    gains: np.ndarray
    low: np.ndarray
    high: np.ndarray
    wrapping: tuple[int, ...] = ()

    def __call__(self, state: ArrayLike, steps: float) -> np.ndarray:
        """`steps` may be a fraction. After the plan's end, the last gains hold its last state."""
        horizon, _, size = self.gains.shape
        measured = np.asarray(state, float)
        if measured.shape != (size,) or not np.isfinite(measured).all():
            raise InputError(f"the state must be {size} finite numbers, not {measured}")
        if not steps >= 0:
            raise InputError(f"steps must count from the plan's start, and is {steps}")
        step = int(min(steps, horizon - 1))
        before, after = self.states[step : step + 2, :size]
        travelled = min(steps - step, 1) * short_way(after - before, self.wrapping)
        error = short_way(measured - before - travelled, self.wrapping)
        return (self.actions[step] + self.gains[step] @ error).clip(self.low, self.high)
