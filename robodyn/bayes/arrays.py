"""Users' and files' arrays, and device names, checked and turned into torch's."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from robodyn.errors import InputError
from robodyn.storage.versioned import Arrays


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


def module_arrays(module: nn.Module, prefix: str = "") -> Arrays:
    """The module's state for a file. `prefix` starts every name as it is, so it ends in a dot."""
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict(prefix=prefix).items()}


def load_module_arrays(module: nn.Module, arrays: Arrays, prefix: str = "") -> None:
    """Make the arrays whose names start with `prefix` the module's state, in their own float type.

    They must be exactly the module's, or a ValueError says how they differ.
    """
    blanks = module.state_dict(prefix=prefix)
    if unknown := [name for name in arrays if name.startswith(prefix) and name not in blanks]:
        raise ValueError(f"it has an unknown array {unknown[0]}")
    state = {}
    for name, blank in blanks.items():
        values = torch.tensor(checked_array(arrays, name, blank.shape), device=blank.device)
        if values.dtype != blank.dtype and not (values.is_floating_point() and blank.is_floating_point()):
            raise ValueError(f"{name} should hold {blank.dtype}, not {values.dtype}")
        state[name.removeprefix(prefix)] = values
    module.load_state_dict(state, assign=True)


def checked_array(arrays: Arrays, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """One of a file's arrays, or a ValueError unless it is finite and has this shape."""
    if name not in arrays:
        raise ValueError(f"it lacks {name}")
    if arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
        raise ValueError(f"{name} should hold finite numbers of shape {tuple(shape)}")
    return arrays[name]


def usable_device(device: str | torch.device) -> torch.device:
    """With its index: a bare "cuda" would mean GPU 0 in a worker thread, whatever this thread has chosen."""
    try:
        (probe := torch.zeros(1, dtype=torch.float64, device=device)).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"cannot use the device {str(device)!r}: {reason}") from error
    return probe.device


def seeded(seed: int) -> torch.Generator:
    """A generator on the CPU, so that every device gets the same draws and the global one is left alone."""
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise InputError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")
    return torch.Generator().manual_seed(int(seed))


def generator_on(device: torch.device, seed: int | None) -> torch.Generator | None:
    """One that draws on this device. Without a seed, None stands for torch's global one."""
    if seed is None:
        return None
    on_host = seeded(seed)
    if device.type == "cpu" or device == torch.device("meta"):
        return on_host
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        raise InputError("a CUDA graph cannot restart from a seed: pass seed=None, and use torch.manual_seed")
    return torch.Generator(device).manual_seed(on_host.initial_seed())
