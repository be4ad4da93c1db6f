"""`robodyn.realtime` for a tracker: the model and the filter's row in one compiled call."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from robodyn.errors import InputError
from robodyn.models.adapt.tracker import Tracker
from robodyn.models.rows import LARGEST_SIGNAL


class TrackedStep:
    """`mean, std = step(q, qd, qdd)`, all (joints,), with the tracker as it is at each call.

    Any thread may predict, and one may `observe`.
    """

    def __init__(self, tracker: Tracker) -> None:
        self.tracker, self._core, self._clock = tracker, tracker.core, tracker.clock
        self._kernel, self._table = tracker.core.step_kernel()
        self._joints, self._size = len(tracker.joints), tracker.core.state.numel()
        self._viewed: tuple[object, np.ndarray] = None, np.empty(0)  # a state on the CPU, and its memory

    def __reduce__(self) -> tuple:
        """A copy needs a view of its own tracker's state."""
        return type(self), (self.tracker,)

    def __call__(
        self, q: ArrayLike, qd: ArrayLike, qdd: ArrayLike, t: float | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For the time `t`, or for just after the last observed row."""
        return self._row((q, qd, qdd, qd), self._clock.since(t), learn=False)  # any effort will do

    def observe(
        self, q: ArrayLike, qd: ArrayLike, qdd: ArrayLike, tau: ArrayLike, t: float | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Learn from one row, as `Tracker.observe` does. Returns the mean and std predicted before that."""
        elapsed, time = self._clock.next(t)
        moments = self._row((q, qd, qdd, tau), elapsed, learn=True)
        self._clock.time = time
        return moments

    def _row(self, signals: tuple, elapsed: float, learn: bool) -> tuple[np.ndarray, np.ndarray]:
        joints, size = self._joints, self._size
        try:
            if (row := np.array(signals, np.float64)).shape != (4, joints):
                raise ValueError(f"they have the shape {row.shape[1:]}")
        except (TypeError, ValueError) as error:
            names = "q, qd, qdd and tau" if learn else "q, qd and qdd"
            raise InputError(f"{names} must each hold {joints} numbers: {error}") from error
        state, inputs = self._core._buffers["state"], np.empty(size + 4 * joints + 1)  # quicker than `.state`
        assert state is not None
        viewed, host = self._viewed
        if viewed is not state:
            self._viewed = viewed, host = state if state.is_cpu else None, state.cpu().numpy().ravel()
        inputs[:size], inputs[size:-1], inputs[-1] = host, row.ravel(), elapsed
        outputs, _ = self._kernel.row(self._table, inputs)
        if not outputs[-1] < LARGEST_SIGNAL:
            raise InputError(f"{row[: 3 + learn].tolist()} cannot be right, or has no finite prediction")
        if learn:
            host[:] = outputs[:size]
            if viewed is state:  # NumPy writes quicker than torch, which must still learn of the change
                torch.autograd.graph.increment_version(state)
            else:
                state.copy_(torch.from_numpy(host).view_as(state))
        moments = outputs[size:-1].copy()
        return moments[:joints], moments[joints:]
