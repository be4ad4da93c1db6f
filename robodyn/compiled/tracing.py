"""Running torch code on symbols, so that every back end shares one statement of a model.

A traced tensor holds the numbers of its entries' nodes in a graph: as floats, or as integers if the entries
are truth values. Whatever only moves entries around is left to torch, views included, so only arithmetic
needs a rule. A call that no rule takes exactly as it is written raises NotImplementedError: a guess would
give wrong C.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from robodyn.compiled.graph import OPERATIONS, Graph
from robodyn.compiled.rules import RULES

# Node 0 is the constant zero, so whatever fills in zeros is a move too.
_MOVES = {
    *("get", "len", "dim", "size", "numel", "getitem", "select", "narrow", "index_select", "gather"),
    *("permute", "transpose", "movedim", "flip", "roll", "contiguous", "clone", "diagonal"),
    *("view", "view_as", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze"),
    *("expand", "expand_as", "repeat", "repeat_interleave", "cat", "stack", "unbind", "split", "chunk"),
    *("pad", "zeros_like", "new_zeros", "diag", "diag_embed", "triu", "tril"),
}
_COMPARISONS = {"lt", "le", "eq"}
_OPERANDS = {"where": 3} | dict.fromkeys(["add", "sub", "mul", "div", "atan2", "minimum", "maximum"], 2)
_OPERANDS |= dict.fromkeys(_COMPARISONS, 2)
_signature = cache(inspect.signature)


class _Traced(Tensor):
    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Every move ends up here, and so does whatever is called outside `with tracer:`."""
        name, kwargs = func.__name__.strip("_"), kwargs or {}
        options = [*args[1 + name.endswith("_as") :], *kwargs.values()]
        fills = kwargs.get("value") or (name == "pad" and any(args[3:]))
        if name not in _MOVES or "out" in kwargs or fills or _holds(options, _Traced | torch.dtype):
            raise _refusal(func)
        return super().__torch_function__(func, types, args, kwargs)


class Tracer(TorchFunctionMode):
    """Make `symbols`, compute with them inside `with tracer:`, and ask for the results' `nodes`."""

    def __init__(self) -> None:
        super().__init__()
        self.graph = Graph()

    def symbols(self, kind: str, *shape: int) -> Tensor:
        """Of the kind "weight" or "input"."""
        return _traced(self.graph.symbols(kind, int(np.prod(shape))).reshape(shape))

    def nodes(self, values: Tensor | float) -> np.ndarray:
        """The number of each entry's node."""
        if isinstance(values, _Traced):
            return values.as_subclass(Tensor).numpy().astype(np.int64)
        constants = values.detach().cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)
        numbers = [self.graph.constant(value) for value in constants.ravel().tolist()]
        return np.array(numbers, np.int64).reshape(constants.shape)

    def traced(self, values: Tensor | float) -> Tensor:
        """Constants as a traced tensor."""
        return values if isinstance(values, _Traced) else _traced(self.nodes(values), _is_truth(values))

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        name, kwargs = func.__name__.strip("_"), dict(kwargs or {})
        if not _holds([*args, *kwargs.values()], _Traced):
            return func(*args, **kwargs)
        if not args:
            raise _refusal(func)
        first = args[0]
        if name in _MOVES:
            first = list(map(self.traced, first)) if isinstance(first, list | tuple) else self.traced(first)
            return func(first, *args[1:], **kwargs)
        if name in ("to", "type_as") and len(args) == 2 and not kwargs and _is_real(args[1]):
            return first if _is_real(first) else _traced(self.nodes(first))
        if name == "setitem":
            return self._write(func, first, args[1], args[2])
        in_place = kwargs.pop("inplace", False) or func.__name__ == f"{name}_"
        result = self._computed(func, name, args, kwargs)
        return self._write(func, first, ..., result) if in_place else result

    def _computed(self, func: Callable, name: str, args: tuple, kwargs: dict) -> Any:
        if name in RULES:
            kwargs = {key: value for key, value in kwargs.items() if (key, value is None) != ("out", True)}
            try:
                _signature(RULES[name]).bind(*args, **kwargs)
            except TypeError:
                raise _refusal(func) from None
            with self:
                return RULES[name](*args, **kwargs)
        if name == "matmul" and not kwargs:
            return _traced(self._product(*map(self.nodes, args)))
        is_logic = name == "add" and all(map(_is_truth, args))
        if name not in OPERATIONS or kwargs or len(args) != _OPERANDS.get(name, 1) or is_logic:
            raise _refusal(func)
        if func.__qualname__.endswith(("TensorBase.where", "Tensor.where")):  # a.where(condition, b)
            args = args[1], args[0], args[2]
        operands = np.broadcast_arrays(*map(self.nodes, args))
        entries = zip(*(operand.ravel().tolist() for operand in operands), strict=True)
        numbers = np.reshape([self.graph.apply(name, *each) for each in entries], operands[0].shape)
        return _traced(numbers, name in _COMPARISONS or all(map(_is_truth, args[name == "where" :])))

    def _write(self, func: Callable, target: Tensor, index: Any, values: Tensor | float) -> Tensor:
        if not isinstance(target, _Traced) or _holds(index, _Traced) or _is_truth(target) > _is_truth(values):
            raise _refusal(func)
        numbers = target.as_subclass(Tensor)
        numbers[index] = torch.from_numpy(self.nodes(values)).to(numbers)
        return target

    def _product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if right.ndim == 1:
            return self._product(left, right[:, None])[..., 0]
        if left.ndim == 1:
            return self._product(left[None], right)[..., 0, :]
        if left.shape[-1] != right.shape[-2]:
            raise RuntimeError(f"cannot multiply matrices of the shapes {left.shape} and {right.shape}")
        batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        result = np.zeros((*batch, left.shape[-2], right.shape[-1]), np.int64)
        left, right = (np.broadcast_to(m, (*batch, *m.shape[-2:])) for m in (left, right))
        for index in np.ndindex(batch):
            matrix, vectors, columns = left[index], right[index].T, result[index].T
            if any(map(self.graph.varies.__getitem__, matrix.ravel().tolist())):  # then the right may not
                matrix, vectors, columns = vectors, matrix, columns.T
            for vector, column in zip(vectors, columns, strict=True):
                column[:] = self.graph.product(matrix, vector)
        return result


def _traced(numbers: np.ndarray, truth: bool = False) -> Tensor:
    return torch.from_numpy(np.array(numbers, np.int64 if truth else np.float64)).as_subclass(_Traced)


def _is_truth(values: Any) -> bool:
    if isinstance(values, Tensor):
        return values.dtype == (torch.int64 if isinstance(values, _Traced) else torch.bool)
    return isinstance(values, bool)


def _is_real(values: Any) -> bool:
    return isinstance(values, _Traced) and not _is_truth(values)


def _holds(value: Any, kind: Any) -> bool:
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if isinstance(value, list | tuple):
        return any(_holds(each, kind) for each in value)
    return isinstance(value, kind)


def _refusal(func: Callable) -> NotImplementedError:
    return NotImplementedError(f"no rule traces {func.__name__} with these arguments")
