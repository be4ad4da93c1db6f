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
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from copy import deepcopy
from functools import lru_cache
from itertools import chain
from operator import attrgetter, is_
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from robodyn.compiled.c_source import Trace
from robodyn.compiled.compiler import LANES
from robodyn.compiled.derivatives import tangents
from robodyn.compiled.kernel import CpuKernel, CudaKernel, Kernel
from robodyn.compiled.tracing import Tracer
from robodyn.errors import InputError, RobodynWarning

SWITCH = "ROBODYN_COMPILE"  # set this environment variable to 0 to compute with torch alone
_REQUIRES_GRAD = attrgetter("requires_grad")
_BOOKKEEPING = set(vars(nn.Module())) - {"_parameters", "_buffers", "_modules"}


class Function(NamedTuple):
    """`call(module, *inputs)` returns a sequence of tensors, and is traced for inputs of these shapes.

    Attributes:
        recurrent: whether the first output is the first input of the next step.
        differentiated: with it, there is one more input, a direction for all inputs side by side, and each
            output is followed by its derivative in that direction.
    """

    call: Callable[..., Sequence[Tensor]]
    shapes: tuple[tuple[int, ...], ...]
    recurrent: bool = False
    differentiated: bool = False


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
        moved = np.concatenate(inputs, None).tolist()
        inputs.append(graph.symbols("input", len(moved)))
        seeds = dict(zip(moved, inputs[-1].tolist(), strict=True))
        found = tangents(graph, np.concatenate(outputs, None).tolist(), seeds)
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
    module: nn.Module, function: Function, inputs: Sequence[Tensor], *, warn: bool = True, lanes: int = LANES
) -> tuple[Kernel, Tensor] | None:
    """`compiled`, where it gives what torch would for these inputs. Where compiling fails, it warns once."""
    if not runs_compiled(inputs) or not getattr(module, "traceable", True):
        return None
    contents = _contents_of(module)
    if not contents.plain or _needs_gradient(contents.weights):
        return None
    try:
        return contents.compiled(module, function, inputs[0].device, lanes)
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
        self._kept_tables: dict[Kernel, tuple[list[Tensor], list[int], Tensor]] = {}

    def is_current(self) -> bool:
        members = list(chain.from_iterable(self._containers))
        same = len(members) == len(self._members) and all(map(is_, members, self._members))
        return same and self._versions == self._table_versions()

    def compiled(
        self, module: nn.Module, function: Function, device: torch.device, lanes: int
    ) -> tuple[Kernel, Tensor]:
        if not hasattr(self, "_kernels"):
            self._kernels = _kernels_for(self._structure)
        if (key := (function, device, lanes, os.environ.get("CC"))) not in self._kernels:
            self._kernels[key] = _built(module, function, device, lanes)
        if isinstance(kernel := self._kernels[key], str):
            raise InputError(kernel)
        used, stamps, table = self._kept_tables.get(kernel) or (
            [self.weights[i] for i in kernel.used],
            None,
            None,
        )
        if table is None or stamps != _stamps(used):
            table = kernel.table([tensor.to(device) for tensor in used])
            # Optimisers may change a parameter unnoticed, and a CUDA graph must record `table`.
            if table.is_cpu and not any(type(t) is nn.Parameter or t.is_inference() for t in used):
                self._kept_tables[kernel] = used, _stamps(used), table
        return kernel, table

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
        return tuple(
            (
                name,
                self._items(value, tables) if name == "_buffers" else self._described(value, name in tables),
            )
            for name, value in items.items()
            if name not in skipped
        )


def _stamps(tensors: list[Tensor]) -> list[int]:
    """They change with any in-place operation."""
    return [tensor._version for tensor in tensors]


_CONTENTS: WeakKeyDictionary[nn.Module, _Contents] = WeakKeyDictionary()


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
        if device.type == "cuda":
            return CudaKernel(traced, function.recurrent, device)
        return CpuKernel(traced, function.recurrent, lanes)
    except NotImplementedError as error:
        return f"a {type(module).__name__} cannot be compiled, because {error}"
    except InputError as error:
        return str(error)
