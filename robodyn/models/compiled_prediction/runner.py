"""The compiled prediction, called from Python."""

import ctypes
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from robodyn.compiled.compiler import LANES, load_library
from robodyn.errors import InputError
from robodyn.models.compiled_prediction.source import c_source
from robodyn.models.compiled_prediction.trace import MOMENTS, RESULTS
from robodyn.models.spec import ModelSpec

MOST_COMPILED_JOINTS = 12  # compiling for more takes too long to do unasked
THREAD_ROWS = 1024  # fewer do not pay for starting a thread


@cache
def compiled(spec: ModelSpec, lanes: int) -> Callable[..., int]:
    """`predict_rows` of predict.c, which takes addresses."""
    function = load_library(c_source(spec, lanes)).predict_rows
    function.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_void_p] * 4, ctypes.c_size_t]
    return function


def can_predict(spec: ModelSpec, state: Sequence[Tensor]) -> bool:
    """Whether the C gives what torch would. It has no gradients, and whatever traces torch misses it."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.overrides.has_torch_function(state):
        return False
    return all(map(_plain, state)) and spec.topology.joints <= MOST_COMPILED_JOINTS and _compiles(spec)


def _plain(signal: Tensor) -> bool:
    return (
        signal.is_cpu
        and signal.dtype == torch.float32
        and not (signal.requires_grad and torch.is_grad_enabled())
        and torch.func.debug_unwrap(signal) is signal
        and unpack_dual(signal).tangent is None
    )


@cache
def _compiles(spec: ModelSpec) -> bool:
    try:
        compiled(spec, LANES)
    except InputError:
        return False
    return True


def predict_rows(spec: ModelSpec, weights: np.ndarray, q: Tensor, qd: Tensor, qdd: Tensor) -> list[Tensor]:
    """Mean, std, epistemic std and aleatoric std (rows, joints), for float32 tensors on the CPU."""
    function, (rows, joints) = compiled(spec, LANES), q.shape
    arrays = [
        *(signal.detach().contiguous().numpy() for signal in (q, qd, qdd)),
        np.empty((RESULTS, rows, joints), "f4"),
    ]

    def run(first: int, count: int) -> None:
        addresses = (array.ctypes.data + first * joints * array.itemsize for array in arrays)
        function(weights.ctypes.data, min(count, rows - first), *addresses, rows * joints)

    if (threads := min(torch.get_num_threads(), rows // THREAD_ROWS)) < 2:
        run(0, rows)
    else:
        # Small pieces, so that a thread on a busy core holds nobody up.
        piece = LANES * -(-rows // (4 * threads * LANES))
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda first: run(first, piece), range(0, rows, piece)))
    return [torch.from_numpy(result) for result in arrays[-1][: len(MOMENTS)]]
