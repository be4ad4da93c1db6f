"""Users' arrays and device names, checked and turned into torch's."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from robodyn.errors import InputError


def as_tensor(name: str, values: Any, like: Tensor, largest: float = np.inf) -> Tensor:
    """`values` with the type and device of `like`.

    A tensor's values are not looked at, which would wait for its device. Anything else must be
    finite, and smaller than `largest`.
    """
    if isinstance(values, Tensor):
        return values.to(like)
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from error
    if not (sound := np.abs(array) < largest).all():
        place = tuple(map(int, np.unravel_index(sound.argmin(), array.shape)))
        raise InputError(f"{name}{list(place)} is {array[place]:g}, which cannot be right")
    return torch.from_numpy(array).to(like)


def usable_device(device: str | torch.device) -> torch.device:
    try:
        torch.zeros(1, dtype=torch.float64, device=device).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"cannot use the device {str(device)!r}: {reason}") from error
    return torch.device(device)


def seeded(seed: int) -> torch.Generator:
    """A generator on the CPU, so that every device gets the same draws and the global one is left alone."""
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise InputError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")
    return torch.Generator().manual_seed(int(seed))
