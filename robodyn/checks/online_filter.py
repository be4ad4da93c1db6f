"""The offline filter, on a window around a past sample of a signal that is still arriving."""

import math

import numpy as np

from robodyn.errors import InputError
from robodyn.logs.filtering import MIN_ROWS, low_pass
from robodyn.logs.prepare import EDGE_CYCLES
from robodyn.logs.window_filter import WindowFilter

MOST_LAG = 1000  # samples


def online_filter(period: float, cutoff: float, delay: float | None, effort_delay: float) -> WindowFilter:
    """Like `prepare`, it smooths neither measured velocities nor efforts.

    Args:
        period, delay: seconds between samples, and back to the one described. By default the delay is one
            cycle of the `cutoff` (Hz), where the result is nearly that of the offline filter.
        effort_delay: seconds from an effort's sample until it acts.
    """
    settled = max(math.ceil(EDGE_CYCLES / cutoff / period - 1e-9), MIN_ROWS // 2)
    lag = settled if delay is None else round(delay / period)
    lag = max(lag, math.ceil(-effort_delay / period))
    size = lag + max(settled, lag, math.ceil(effort_delay / period), MIN_ROWS - 1 - lag) + 1
    if size > 2 * MOST_LAG + 1:
        raise InputError(f"the filter would span {size:,} samples: raise the cutoff, or skip samples")
    t = np.arange(size) * period
    smooth = low_pass(t, np.eye(size)[::-1], cutoff)
    slope, curvature = (smooth(t[size - 1 - lag], order) for order in (1, 2))
    since = np.arange(size) - lag
    acting = np.maximum(1 - np.abs(since - effort_delay / period), 0)
    return WindowFilter(lag, np.array([slope, curvature, acting]), np.array([since == 0, slope, acting]))
