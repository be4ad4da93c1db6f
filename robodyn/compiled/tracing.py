"""Running torch code on CasADi's symbols, so that every back end shares one statement of the model.

A traced tensor holds the numbers of its entries' expressions. Whatever only moves entries around is left to
torch, views and in-place operations included, so only arithmetic needs a rule here.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import casadi
import numpy as np
import torch
from casadi import SX
from torch import Tensor
from torch.overrides import TorchFunctionMode

_ELEMENTWISE: dict[str, Callable] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")},
    **{name: getattr(casadi, name) for name in ("sin", "cos", "tanh", "exp", "log", "sqrt", "sign")},
    "div": operator.truediv,
    "rdiv": lambda a, b: b / a,
    "rsub": lambda a, b: b - a,
    "pow": operator.pow,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "addcmul": lambda a, b, c: a + b * c,
    "clamp": lambda a, low, high: casadi.fmin(casadi.fmax(a, low), high),
}
# Number 0 is the constant zero, so padding and `zeros_like` are moves too.
_MOVES = {
    *("get", "getitem", "len", "dim", "T", "mT", "permute", "transpose", "contiguous", "clone", "detach"),
    *("view", "reshape", "flatten", "unflatten", "unsqueeze", "expand", "expand_as"),
    *("cat", "stack", "unbind", "split", "select", "pad", "zeros_like"),
}


class _Traced(Tensor):
    pass


class Tracer(TorchFunctionMode):
    """Make `symbols`, compute with them inside `with tracer:`, and ask for the results' `expression`."""

    def __init__(self) -> None:
        super().__init__()
        self._columns, self._starts = [SX.zeros(1)], [0, 1]  # the number of each column's first expression

    def symbols(self, name: str, *shape: int) -> Tensor:
        return self._traced(SX.sym(name, math.prod(shape)), shape)

    def expression(self, *tensors: Tensor | float) -> SX:
        """All their entries as one column, in row-major order."""
        numbers = np.concatenate([np.ravel(self._numbered(values).tolist()) for values in tensors]).astype(
            int
        )
        used, place = np.unique(np.searchsorted(self._starts, numbers, "right") - 1, return_inverse=True)
        starts = np.array(self._starts)
        shifts = starts[used + 1] - np.cumsum(starts[used + 1] - starts[used])
        return casadi.vertcat(*(self._columns[i] for i in used))[(numbers - shifts[place]).tolist(), 0]

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        name, kwargs = func.__name__.strip("_"), kwargs or {}
        if _Traced not in types:
            return func(*args, **kwargs)
        if name in _MOVES:
            first = args[0]
            first = (
                list(map(self._numbered, first)) if isinstance(first, list | tuple) else self._numbered(first)
            )
            return func(first, *args[1:], **kwargs)
        if name in _ELEMENTWISE:
            result = self._elementwise(_ELEMENTWISE[name], *args)
            return args[0].copy_(result) if func.__name__ == f"{name}_" else result
        if name == "matmul":
            return self._product(*map(self._numbered, args))
        if name in ("sum", "mean"):
            return self._sum(*args, **kwargs, average=name == "mean")
        raise NotImplementedError(f"no rule traces {func.__name__}")

    def _elementwise(self, function: Callable, *operands: Tensor | float) -> Tensor:
        spread = torch.broadcast_tensors(*map(self._numbered, operands))
        return self._traced(function(*map(self.expression, spread)), spread[0].shape)

    def _product(self, left: Tensor, right: Tensor) -> Tensor:
        batch, inner = np.broadcast_shapes(left.shape[:-2], right.shape[:-2]), left.shape[-1]
        pairs = zip(
            *(m.expand(*batch, -1, -1).reshape(-1, *m.shape[-2:]) for m in (left, right)), strict=True
        )
        # CasADi's matrices are column-major, so each of these is the transpose.
        products = [
            casadi.vec(self.expression(b).reshape((-1, inner)) @ self.expression(a).reshape((inner, -1)))
            for a, b in pairs
        ]
        return self._traced(casadi.vertcat(*products), (*batch, left.shape[-2], right.shape[-1]))

    def _sum(self, values: Tensor, dim: int, keepdim: bool = False, *, average: bool) -> Tensor:
        count = values.shape[dim]
        total = self._elementwise(lambda *terms: sum(terms) / (count if average else 1), *values.unbind(dim))
        return total.unsqueeze(dim) if keepdim else total

    def _numbered(self, values: Tensor | float) -> Tensor:
        if isinstance(values, _Traced):
            return values
        constants = torch.as_tensor(values, dtype=torch.float64)
        return self._traced(SX(casadi.DM(constants.flatten().tolist())), constants.shape)

    def _traced(self, column: SX, shape: tuple[int, ...]) -> Tensor:
        self._columns.append(casadi.densify(column))
        self._starts.append(self._starts[-1] + column.numel())
        numbers = torch.arange(self._starts[-2], self._starts[-1], dtype=torch.float64)
        return numbers.view(shape).as_subclass(_Traced)
