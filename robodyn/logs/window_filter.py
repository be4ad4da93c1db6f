"""Derivatives of a signal that is still arriving, as weights on a window of its latest samples."""

import math
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from robodyn.logs.settings import Preparation


class WindowFilter(NamedTuple):
    """It describes the sample `lag` steps before the latest. The monitor's C applies it sample by sample.

    The weights are (3, size), newest first, for the velocity, the acceleration and the effort that acted.

    Attributes:
        of_positions: the first two rows weigh positions.
        of_velocities: the first two rows weigh measured velocities.
    """

    lag: int
    of_positions: np.ndarray
    of_velocities: np.ndarray

    @property
    def size(self) -> int:
        return self.of_positions.shape[1]

    def __call__(self, motion: np.ndarray, tau: np.ndarray, velocities: bool) -> np.ndarray:
        """From unwrapped positions or `velocities` (rows, joints) to qd, qdd and tau (3, rows, joints).

        Only the rows from `size - 1` on have a full window.
        """
        weights = self.of_velocities if velocities else self.of_positions
        signals = motion, motion, tau
        return np.stack([lfilter(w, [1], x, axis=0) for w, x in zip(weights, signals, strict=True)])


def acting_delay(settings: Preparation, effort: str, period: float) -> float:
    """Seconds from an effort's sample until it acts. A held one acts, on average, half a step later."""
    return (settings.delay or 0.0) + settings.holds(effort) * period / 2


def bell_filter(period: float, width: float, effort_delay: float = 0.0) -> WindowFilter:
    """Differences of neighbouring samples, averaged under a parabola. All three are in seconds.

    The effort is averaged in the same way, so a linear law between the signals holds for the results too.
    """
    count = max(round(width / period), 1)
    across = (np.arange(count) + 0.5) / count
    bell = across * (1 - across) / np.sum(across * (1 - across))
    late = effort_delay / period
    wait = max(math.ceil(-late - 0.5), 0)  # for efforts that are logged after they act
    steps = np.arange(wait + max(math.ceil(late), 0) + 3)

    def weights(velocity: np.ndarray, acceleration: np.ndarray) -> np.ndarray:
        motion = [np.pad(each, (wait, len(steps) - wait - len(each))) for each in (velocity, acceleration)]
        middle = wait + (len(velocity) - 1) / 2
        acting = np.maximum(1 - np.abs(steps - middle - late), 0)
        return np.array([np.convolve(bell, each) for each in (*motion, acting)])

    return WindowFilter(
        lag=wait + count // 2,
        of_positions=weights(np.array([1, 0, -1]) / (2 * period), np.array([1, -2, 1]) / period**2),
        of_velocities=weights(np.array([1, 1]) / 2, np.array([1, -1]) / period),
    )
