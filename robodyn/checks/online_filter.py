"""Derivatives of a signal that is still arriving: the offline filter on a window around a past sample."""

import math

import numpy as np

from robodyn.errors import InputError
from robodyn.logs.consistency import nearest_turn
from robodyn.logs.filtering import MIN_ROWS, low_pass
from robodyn.logs.prepare import EDGE_CYCLES

MOST_LAG = 1000  # samples


class OnlineFilter:
    """Gives the state and the effort of the sample `lag` steps back.

    Args:
        period, delay: seconds between samples, and back to the one described. By default the delay is one
            cycle of the `cutoff` (Hz), where the result is nearly that of the offline filter.
        effort_delay: seconds from an effort's sample until it acts.
        revolute: per joint; those angles may wrap around.
    """

    def __init__(
        self, period: float, cutoff: float, delay: float | None, effort_delay: float, revolute: np.ndarray
    ) -> None:
        settled = max(math.ceil(EDGE_CYCLES / cutoff / period - 1e-9), MIN_ROWS // 2)
        self.lag = settled if delay is None else round(delay / period)
        self.lag = max(self.lag, math.ceil(-effort_delay / period))
        size = (
            self.lag + max(settled, self.lag, math.ceil(effort_delay / period), MIN_ROWS - 1 - self.lag) + 1
        )
        if size > 2 * MOST_LAG + 1:
            raise InputError(f"the filter would span {size:,} samples: raise the cutoff, or skip samples")
        t, self._now = np.arange(size) * period, size - 1 - self.lag
        smooth = low_pass(t, np.eye(size), cutoff)
        self._slope, self._curvature = (smooth(t[self._now], order) for order in (1, 2))
        self._acting = np.maximum(1 - np.abs(t + effort_delay - t[self._now]) / period, 0)
        self._turn = np.where(revolute, 2 * np.pi, 0)
        self.size, self._history = (
            size,
            np.zeros((size, 4, len(revolute))),
        )  # q, q without its wraps, qd and tau
        self.reset()

    def reset(self) -> None:
        self._missing, self._without_velocity = len(self._history), 0

    def __call__(
        self, q: np.ndarray, qd: np.ndarray | None, tau: np.ndarray
    ) -> tuple[np.ndarray, ...] | None:
        """q, qd, qdd and tau, or None until the window is full."""
        history, step = self._history, q - self._history[-1, 0]
        unwrapped = history[-1, 1] + step - nearest_turn(step, self._turn)
        history[:-1] = history[1:]
        history[-1] = q, q if self._missing == len(history) else unwrapped, 0 * q if qd is None else qd, tau
        self._missing = max(self._missing - 1, 0)
        # Logged velocities are used only while the whole window has them.
        self._without_velocity = len(history) if qd is None else max(self._without_velocity - 1, 0)
        if self._missing:
            return None
        then, effort = history[self._now].copy(), self._acting @ history[:, 3]
        if not self._without_velocity:
            return then[0], then[2], self._slope @ history[:, 2], effort
        path = history[:, 1] - then[1]
        return then[0], self._slope @ path, self._curvature @ path, effort
