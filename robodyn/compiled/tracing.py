"""Running torch code on CasADi's symbols, so that every back end shares one statement of the model.

A traced tensor holds the numbers of its entries' expressions. Whatever only moves entries around is left to
torch, views and in-place operations included, so only arithmetic needs a rule here. A call that no rule takes
exactly as it is written raises NotImplementedError, because a guess would give wrong C.
"""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import casadi
import numpy as np
import torch
from casadi import SX
from torch import Tensor
from torch.overrides import TorchFunctionMode

# Each rule's parameters are the arguments that it understands, under torch's names.
_ELEMENTWISE: dict[str, Callable] = {
    **{
        name: partial(lambda function, a, /: function(a), getattr(casadi, name))
        for name in ("sin", "cos", "tanh", "exp", "log", "sqrt", "sign")
    },
    "add": lambda a, b, /: a + b,
    "sub": lambda a, b, /: a - b,
    "mul": lambda a, b, /: a * b,
    "div": lambda a, b, /: a / b,
    "pow": lambda a, b, /: a**b,
    "rdiv": lambda a, b, /: b / a,
    "rsub": lambda a, b, /: b - a,
    "neg": lambda a, /: -a,
    "square": lambda a, /: a * a,
    "reciprocal": lambda a, /: 1 / a,
    "addcmul": lambda a, b, c, /: a + b * c,
    "clamp": lambda a, /, min, max: casadi.fmin(casadi.fmax(a, min), max),
}
# Number 0 is the constant zero, so padding with zeros and `zeros_like` are moves too.
_MOVES = {
    *("get", "getitem", "len", "dim", "permute", "transpose", "contiguous", "clone", "detach"),
    *("view", "reshape", "flatten", "unflatten", "unsqueeze", "expand", "expand_as"),
    *("cat", "stack", "unbind", "split", "select", "pad", "zeros_like"),
}


class _Traced(Tensor):
    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Every move ends up here, and so does whatever is called outside `with tracer:`."""
        name, kwargs = func.__name__.strip("_"), kwargs or {}
        options = [*args[1 + (name == "expand_as") :], *kwargs.values()]
        if name not in _MOVES or "out" in kwargs or kwargs.get("value") or not all(map(_is_fixed, options)):
            raise _refusal(func)
        return super().__torch_function__(func, types, args, kwargs)


def _is_fixed(option: Any) -> bool:
    """Whether a move's index or size is known while tracing, and leaves the type alone."""
    if isinstance(option, slice):
        option = option.start, option.stop, option.step
    if isinstance(option, list | tuple):
        return all(map(_is_fixed, option))
    return not isinstance(option, _Traced | torch.dtype)


def _refusal(func: Callable) -> NotImplementedError:
    return NotImplementedError(f"no rule traces {func.__name__} with these arguments")


class Tracer(TorchFunctionMode):
    """Make `symbols`, compute with them inside `with tracer:`, and ask for the results' `expression`."""

    def __init__(self) -> None:
        super().__init__()
        self._columns, self._starts = [SX.zeros(1)], [0, 1]  # the number of each column's first expression

    def symbols(self, name: str, *shape: int) -> Tensor:
        return self._traced(SX.sym(name, math.prod(shape)), shape)

    def expression(self, *tensors: Tensor | float) -> SX:
        """All their entries as one column, in row-major order."""
        numbers = np.concatenate([np.ravel(self._numbers(values).tolist()) for values in tensors]).astype(int)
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
        if name in _MOVES and args:
            first = args[0]
            first = (
                list(map(self._numbered, first)) if isinstance(first, list | tuple) else self._numbered(first)
            )
            return func(first, *args[1:], **kwargs)
        others: dict[str, Callable] = {"matmul": self._product, "sum": self._sum, "mean": self._mean}
        try:
            rule = _ELEMENTWISE.get(name) or others[name]
            operands = inspect.signature(rule).bind(*args, **kwargs).args
        except (KeyError, TypeError):
            raise _refusal(func) from None
        in_place = func.__name__ == f"{name}_"
        if any(operand is None for operand in operands) or (in_place and not isinstance(args[0], _Traced)):
            raise _refusal(func)
        result = rule(*operands) if name in others else self._elementwise(rule, *operands)
        if in_place:
            self._numbers(args[0]).copy_(self._numbers(result))
        return args[0] if in_place else result

    def _elementwise(self, function: Callable, *operands: Tensor | float) -> Tensor:
        spread = torch.broadcast_tensors(*map(self._numbers, operands))
        columns = (self.expression(numbers.as_subclass(_Traced)) for numbers in spread)
        return self._traced(function(*columns), spread[0].shape)

    def _product(self, left: Tensor, right: Tensor, /) -> Tensor:
        left, right = self._numbered(left), self._numbered(right)
        if min(left.ndim, right.ndim) < 2 or left.shape[-1] != right.shape[-2]:
            raise _refusal(torch.matmul)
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

    def _sum(self, values: Tensor, /, dim: int, keepdim: bool = False) -> Tensor:
        if not isinstance(dim, int):
            raise _refusal(torch.sum)
        total = self._elementwise(lambda *terms: sum(terms), *values.unbind(dim))
        return total.unsqueeze(dim) if keepdim else total

    def _mean(self, values: Tensor, /, dim: int, keepdim: bool = False) -> Tensor:
        return self._elementwise(_ELEMENTWISE["div"], self._sum(values, dim, keepdim), values.shape[dim])

    def _numbers(self, values: Tensor | float) -> Tensor:
        return self._numbered(values).as_subclass(Tensor)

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
