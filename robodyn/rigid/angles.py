"""Angles that wrap around, and differences of states that hold some."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import torch

Values = TypeVar("Values", np.ndarray, torch.Tensor)


def wrapped(angle: Values) -> Values:
    """Within ±π."""
    return (angle + math.pi) % (2 * math.pi) - math.pi


def short_way(difference: Values, wrapping: Sequence[int]) -> Values:
    """(..., size), with the `wrapping` entries within ±π."""
    if not wrapping:
        return difference
    entries = [difference[..., entry] for entry in range(difference.shape[-1])]
    for entry in wrapping:
        entries[entry] = wrapped(entries[entry])
    stack: Any = np.stack if isinstance(difference, np.ndarray) else torch.stack
    return stack(entries, -1)
