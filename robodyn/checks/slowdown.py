"""The smallest slow-down that brings a trajectory under a given risk."""

import math
from collections.abc import Callable

import numpy as np

SLOWEST = 20.0
_TRIED = np.geomspace(1, SLOWEST, 25)


def smallest_slowdown(passes: Callable[[float], bool]) -> float | None:
    """A factor on the duration, to two decimals, for a trajectory that fails at 1. None if none passes.

    Slower is not always safer: momentum may carry a joint through a pose that it cannot hold, and friction
    is least certain near rest. So factors are tried from the smallest up before the first gap is halved.
    """
    low = 100
    for high in (math.ceil(100 * factor) for factor in _TRIED[1:]):
        if passes(high / 100):
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (low, middle) if passes(middle / 100) else (middle, high)
            return high / 100
        low = high
    return None
