"""`robodyn.realtime` for a tracker: the model and the filter's row in one compiled call."""

import warnings

import numpy as np
import torch
from numpy.typing import ArrayLike

from robodyn.deploy.stream_screen import StreamScreen
from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.repair import clock_unit
from robodyn.logs.units import CLOCK_UNITS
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
        self._screen, self._told = StreamScreen(tracker.model), set[str]()

    def __reduce__(self) -> tuple:
        """A copy needs a view of its own tracker's state."""
        return type(self), (self.tracker,)

    def __call__(
        self, q: ArrayLike, qd: ArrayLike, qdd: ArrayLike, t: float | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For the time `t`, or for just after the last observed row."""
        elapsed = self._clock.since(self._clock.seconds(t))
        return self._moments(self._row((q, qd, qdd, qd), elapsed, learn=False)[1])  # any effort will do

    def observe(
        self, q: ArrayLike, qd: ArrayLike, qdd: ArrayLike, tau: ArrayLike, t: float | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Learn from one row, as `Tracker.observe` does. Returns the mean and std predicted before that."""
        clock, screen, size = self._clock, self._screen, self._size
        elapsed, time = clock.next(clock.seconds(t))
        row, outputs = self._row((q, qd, qdd, tau), elapsed, learn=True)
        if clock.time is None:
            screen.restart()
        clock.time = time
        sample = screen.sample
        sample[: row.size], sample[row.size : -1], sample[-1] = row, outputs[size:-1], elapsed
        if screen.is_sound():
            self._store(outputs[:size])
        else:
            self._answer_faults(stamped=t is not None)
        return self._moments(outputs)

    def _answer_faults(self, stamped: bool) -> None:
        """Correct the clock if the motion tells how. Each fault gets one warning, and the loop goes on."""
        clock, factor = self._clock, self._screen.clock_factor
        messages = [f"{fault}: the tracker learns nothing meanwhile" for fault in self._screen.faults()]
        if factor and not stamped:
            clock.period *= factor
            self._screen.restart()
            return
        if (unit := clock_unit(factor * clock.unit)) and unit != clock.unit:
            clock.time, clock.unit = (clock.time or 0.0) * unit / clock.unit, unit
            self._screen.restart()
            messages = [f"the clock counts {CLOCK_UNITS[unit]}, so its times are converted to seconds"]
        for message in messages:
            if message not in self._told:
                self._told.add(message)
                warnings.warn(message, RobodynWarning, stacklevel=3)

    def _row(self, signals: tuple, elapsed: float, learn: bool) -> tuple[np.ndarray, np.ndarray]:
        """The signals side by side, and the outputs of `TrackedModel.step`."""
        joints, size = self._joints, self._size
        try:
            if (row := np.array(signals, np.float64)).shape != (4, joints):
                raise ValueError(f"they have the shape {row.shape[1:]}")
        except (TypeError, ValueError) as error:
            names = "q, qd, qdd and tau" if learn else "q, qd and qdd"
            raise InputError(f"{names} must each hold {joints} numbers: {error}") from error
        inputs, flat = np.empty(size + 4 * joints + 1), row.ravel()
        inputs[:size], inputs[size:-1], inputs[-1] = self._state()[1], flat, elapsed
        outputs, _ = self._kernel.row(self._table, inputs)
        if not outputs[-1] < LARGEST_SIGNAL:
            raise InputError(f"{row[: 3 + learn].tolist()} cannot be right, or has no finite prediction")
        return flat, outputs

    def _moments(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moments = outputs[self._size : -1].copy()
        return moments[: self._joints], moments[self._joints :]

    def _state(self) -> tuple[torch.Tensor, np.ndarray]:
        """The tracker's, and its values on the host. On the CPU, they share their memory."""
        state, (viewed, host) = self._core._buffers["state"], self._viewed  # quicker than `.state`
        assert state is not None
        if viewed is not state:
            host = state.cpu().numpy().ravel()
            self._viewed = state if state.is_cpu else None, host
        return state, host

    def _store(self, values: np.ndarray) -> None:
        state, host = self._state()
        host[:] = values
        if self._viewed[0] is state:  # NumPy writes quicker than torch, which must still learn of the change
            torch.autograd.graph.increment_version(state)
        else:
            state.copy_(torch.from_numpy(host).view_as(state))
