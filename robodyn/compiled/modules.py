"""A function of a torch module, traced and compiled once for all modules of the same structure.

Every floating-point tensor in the module is a weight, which the compiled code is given when it runs.
Everything else is structure: sizes, Python numbers, tuples, integer and boolean tensors, and the tensors that
a class names in its attribute `constant_tables`, whose zeros and ones then cost nothing. A module that
changes its structure is traced again. So a class names in `untraced` those of its attributes that change, and
that no traced code reads.

Each call looks whether anything in the module has been replaced. A class saves most of that time if it has an
untraced attribute `revision`, and raises it whenever one of its parts changes.
"""

import dataclasses
import os
import warnings
from collections.abc import Container, Hashable, Iterable, Sequence
from copy import deepcopy
from functools import cached_property, lru_cache
from itertools import chain
from operator import attrgetter, is_
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from robodyn.compiled.compiler import LANES
from robodyn.compiled.derivatives import tangents
from robodyn.compiled.function import Function as Function
from robodyn.compiled.graph import Trace
from robodyn.compiled.kernel import CpuKernel, CudaKernel, Kernel
from robodyn.compiled.table import joined
from robodyn.compiled.tracing import Tracer
from robodyn.compiled.verify import verified
from robodyn.errors import InputError, RobodynWarning

SWITCH = "ROBODYN_COMPILE"  # set this environment variable to 0 to compute with torch alone
_REQUIRES_GRAD = attrgetter("requires_grad")
_BOOKKEEPING = set(vars(nn.Module())) - {"_parameters", "_buffers", "_modules"}


def trace(module: nn.Module, function: Function, *, frozen: bool = False) -> Trace:
    """With `frozen`, the present weights become constants, as an export needs them."""
    tracer, contents = Tracer(), _Contents(module)
    weights = [tracer.traced(w) if frozen else tracer.symbols("weight", *w.shape) for w in contents.weights]
    replaced = {id(tensor): tensor.detach().cpu() for tensor in contents.tables}
    replaced |= {id(t): t.detach().cpu().double() for t in contents.tables if t.is_floating_point()}
    shadow = deepcopy(module, replaced | dict(zip(map(id, contents.weights), weights, strict=True)))
    for part in () if frozen else shadow.modules():  # an export is traced anew, so it may read anything
        vars(part).update(dict.fromkeys(getattr(part, "untraced", ())))
    given = [tracer.symbols("input", *shape) for shape in function.shapes]
    inputs = list(map(tracer.nodes, given))
    with torch.no_grad(), tracer:
        results = function.call(shadow, *given)
    graph, outputs, hint = tracer.graph, list(map(tracer.nodes, results)), []
    if function.differentiated:
        moved = joined(inputs)
        inputs.append(graph.symbols("input", len(moved)))
        seeds = dict(zip(moved, inputs[-1].tolist(), strict=True))
        found = tangents(graph, joined(outputs), seeds)
        outputs = [each for y in outputs for each in (y, np.vectorize(found.get)(y))]
        hint = list(chain.from_iterable(found.items()))
    return Trace(graph, [] if frozen else list(map(tracer.nodes, weights)), inputs, outputs, hint)


def compiled(
    module: nn.Module, function: Function, device: torch.device, lanes: int = LANES
) -> tuple[Kernel, Tensor]:
    """The kernel, and its table for the present weights. An InputError says why there is none."""
    return _contents_of(module).compiled(module, function, device, lanes)


def compiled_for_one_row(module: nn.Module, function: Function) -> tuple[CpuKernel, Tensor]:
    """`compiled` for the host, wherever the module is, and without vector lanes."""
    kernel, table = compiled(module, function, torch.device("cpu"), lanes=1)
    assert isinstance(kernel, CpuKernel)
    return kernel, table


def compiled_if_possible(
    module: nn.Module,
    function: Function,
    inputs: Sequence[Tensor | float],
    *,
    warn: bool = True,
    lanes: int = LANES,
) -> tuple[Kernel, Tensor] | None:
    """`compiled`, where it gives what torch would for these inputs. Where compiling fails, it warns once.

    On a GPU, `inputs` must be all of the function's, each a number or (..., size): a new kernel is used only
    once it has agreed with torch on some of their rows.
    """
    tensors = [values for values in inputs if isinstance(values, Tensor)]
    if not runs_compiled(tensors) or not getattr(module, "traceable", True):
        return None
    contents = _contents_of(module)
    if not contents.plain or _needs_gradient(contents.weights):
        return None
    try:
        if _on_gpu(tensors[0].device):
            return contents.verified(module, function, inputs, tensors[0].device)
        return contents.compiled(module, function, tensors[0].device, lanes)
    except InputError as error:
        if warn:
            _warn_once(f"robodyn falls back to torch, which is slower: {error}")
        return None


def runs_compiled(inputs: Sequence[Tensor]) -> bool:
    """Compiled code has no gradients, and whatever traces or transforms torch code would miss it."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or os.environ.get(SWITCH) == "0":
        return False
    device = inputs[0].device
    return (
        device.type in ("cpu", "cuda")
        and all(tensor.dtype == torch.float32 and tensor.device == device for tensor in inputs)
        and _plain(inputs)
        and not _needs_gradient(inputs)
    )


def is_readable(tensors: Sequence[Tensor]) -> bool:
    """Whether Python may look at the values: that neither waits for a device nor upsets a transform."""
    return not torch.compiler.is_compiling() and all(tensor.is_cpu for tensor in tensors) and _plain(tensors)


def _plain(tensors: Sequence[Tensor]) -> bool:
    return not torch.overrides.has_torch_function(tensors) and all(
        type(tensor) in (Tensor, nn.Parameter)
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)  # debug_unwrap needs torch 2.7
        and forward_ad.unpack_dual(tensor).tangent is None
        for tensor in tensors
    )


def _needs_gradient(tensors: Sequence[Tensor]) -> bool:
    return torch.is_grad_enabled() and any(map(_REQUIRES_GRAD, tensors))


@lru_cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RobodynWarning, stacklevel=3)


class _Contents:
    """A module's weights and structure. Finding them is slow, and seeing that they still hold is quick."""

    def __init__(self, module: nn.Module) -> None:
        self.weights: list[Tensor] = []
        self.tables: list[Tensor] = []
        self._numbers: dict[int, int] = {}  # of the tensors and modules that were met, by their id
        self._containers: list[Iterable] = []
        self._structure = self._described(module)
        self._members, self._versions = list(chain.from_iterable(self._containers)), self._table_versions()
        self.plain = _plain(self.weights)
        self._kept_tables: dict[Hashable, tuple[list[Tensor], list[int], Tensor]] = {}

    def is_current(self) -> bool:
        members = list(chain.from_iterable(self._containers))
        same = len(members) == len(self._members) and all(map(is_, members, self._members))
        return same and self._versions == self._table_versions()

    def compiled(
        self, module: nn.Module, function: Function, device: torch.device, lanes: int
    ) -> tuple[Kernel, Tensor]:
        if (key := _key(function, device, lanes)) not in self._kernels:
            self._kernels[key] = _built(module, function, device, lanes)
        if isinstance(kernel := self._kernels[key], str):
            raise InputError(kernel)
        return kernel, self._table(kernel, device)

    def verified(
        self, module: nn.Module, function: Function, inputs: Sequence[Tensor | float], device: torch.device
    ) -> tuple[Kernel, Tensor] | None:
        """`compiled`, for a GPU. None while no inputs have shown whether the kernel is right."""
        known = self._kernels.get(key := _key(function, device, 1))
        if isinstance(known, str) or (known is not None and known in _VERIFIED):
            return self.compiled(module, function, device, 1)
        if _is_recording(device):
            raise InputError("a CUDA graph can only record a kernel that has run: make the same call before")
        if any(isinstance(values, Tensor) and 0 in values.shape[:-1] for values in inputs):
            return None
        kernel, table = self.compiled(module, function, device, 1)
        try:
            if not verified(kernel, table, module, function, inputs):
                return None
        except InputError as error:
            self._kernels[key] = str(error)
            raise
        _VERIFIED.add(kernel)
        return kernel, table

    @cached_property
    def _kernels(self) -> dict[Hashable, Kernel | str]:
        return _kernels_for(self._structure)

    def _table(self, kernel: Kernel, device: torch.device) -> Tensor:
        """Made again only when a weight has changed, or is one that may change unnoticed."""
        # Another stream might read it before it is written.
        key = kernel, torch.cuda.current_stream(device).cuda_stream if _on_gpu(device) else None
        recording = _is_recording(device)  # a graph must make its own, to follow the weights
        if key in self._kept_tables:
            used, stamps, table = self._kept_tables[key]
        else:
            used, stamps, table = [self.weights[i] for i in kernel.used], None, None
        trained = any(map(_REQUIRES_GRAD, used))  # a fused optimiser leaves no stamp
        if table is None or recording or trained or stamps != _stamps(used):
            table = kernel.table([tensor.to(device) for tensor in used])
            self._kept_tables.pop(key, None)
            if not (recording or trained or any(tensor.is_inference() for tensor in used)):
                self._kept_tables[key] = used, _stamps(used), table
        return table

    def _table_versions(self) -> list[int]:
        return _stamps([tensor for tensor in self.tables if not tensor.is_inference()])

    def _described(self, value: Any, table: bool = False) -> Any:
        if isinstance(value, Tensor | nn.Module):
            if id(value) in self._numbers:
                return "the same as", self._numbers[id(value)]
            self._numbers[id(value)] = len(self._numbers)
        if isinstance(value, Tensor):
            if value.is_floating_point() and not table:
                self.weights.append(value)
                return value.shape
            self.tables.append(value)
            return value.dtype, self._described(value.detach().cpu().numpy())
        if isinstance(value, np.ndarray):
            return value.shape, value.tobytes()
        if isinstance(value, list | tuple):
            self._containers += [value] if isinstance(value, list) else []
            return tuple(map(self._described, value))
        if isinstance(value, dict):
            return self._items(value)
        if isinstance(value, nn.Module) or (dataclasses.is_dataclass(value) and hasattr(value, "__dict__")):
            tables, untraced = (getattr(value, name, ()) for name in ("constant_tables", "untraced"))
            watched = len(self._containers) + 1
            description = type(value), self._items(vars(value), tables, {*untraced, *_BOOKKEEPING})
            if "revision" in untraced:
                del self._containers[watched:]
            return description
        return value if isinstance(value, Hashable) else repr(value)

    def _items(self, items: dict, tables: Sequence[str] = (), skipped: Container[str] = ()) -> Hashable:
        self._containers.append(items.values())
        described = {
            name: self._items(value, tables) if name == "_buffers" else self._described(value, name in tables)
            for name, value in items.items()
            if name not in skipped
        }
        return tuple(described.items())


def _stamps(tensors: list[Tensor]) -> list[int]:
    """They change with any in-place operation."""
    return [tensor._version for tensor in tensors]


_CONTENTS: WeakKeyDictionary[nn.Module, _Contents] = WeakKeyDictionary()
_VERIFIED: WeakSet[Kernel] = WeakSet()


def _key(function: Function, device: torch.device, lanes: int) -> Hashable:
    return function, device, lanes, os.environ.get("CC")


def _on_gpu(device: torch.device) -> bool:
    return device.type == "cuda"


def _is_recording(device: torch.device) -> bool:
    return _on_gpu(device) and torch.cuda.is_current_stream_capturing()


def _contents_of(module: nn.Module) -> _Contents:
    contents = _CONTENTS.get(module)
    if contents is None or not contents.is_current():
        contents = _CONTENTS[module] = _Contents(module)
    return contents


@lru_cache(64)
def _kernels_for(structure: Hashable) -> dict[Hashable, Kernel | str]:
    return {}


def _built(module: nn.Module, function: Function, device: torch.device, lanes: int) -> Kernel | str:
    """The kernel, or the reason why there is none."""
    try:
        traced = trace(module, function)
        if _on_gpu(device):
            return CudaKernel(traced, function.recurrent, device)
        return CpuKernel(traced, function.recurrent, lanes)
    except NotImplementedError as error:
        return f"a {type(module).__name__} cannot be compiled, because {error}"
    except InputError as error:
        return str(error)
