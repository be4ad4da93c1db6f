"""Derivatives of a signal that is still arriving: the offline filter on a window around a past sample."""

import math

import numpy as np

from robodyn.errors import InputError
from robodyn.logs.filtering import MIN_ROWS, low_pass
from robodyn.logs.prepare import EDGE_CYCLES

MOST_LAG = 1000  # samples


class OnlineFilter:
    """Weights on the last `size` samples, for the one `lag` steps back. monitor.c applies them.

    Args:
        period, delay: seconds between samples, and back to the one described. By default the delay is one
            cycle of the `cutoff` (Hz), where the result is nearly that of the offline filter.
        effort_delay: seconds from an effort's sample until it acts.

    Attributes:
        slope, curvature: (size,), oldest first: they give a signal's first and second derivative.
        acting: likewise, the effort that acted then.
    """

    def __init__(self, period: float, cutoff: float, delay: float | None, effort_delay: float) -> None:
        settled = max(math.ceil(EDGE_CYCLES / cutoff / period - 1e-9), MIN_ROWS // 2)
        self.lag = settled if delay is None else round(delay / period)
        self.lag = max(self.lag, math.ceil(-effort_delay / period))
        size = (
            self.lag + max(settled, self.lag, math.ceil(effort_delay / period), MIN_ROWS - 1 - self.lag) + 1
        )
        if size > 2 * MOST_LAG + 1:
            raise InputError(f"the filter would span {size:,} samples: raise the cutoff, or skip samples")
        self.size, t = size, np.arange(size) * period
        smooth, then = low_pass(t, np.eye(size), cutoff), t[size - 1 - self.lag]
        self.slope, self.curvature = (smooth(then, order) for order in (1, 2))
        self.acting = np.maximum(1 - np.abs(t + effort_delay - then) / period, 0)
