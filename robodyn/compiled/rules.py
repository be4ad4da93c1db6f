"""Torch's functions in terms of the few that the tracer knows by itself.

Each rule has torch's name for its function, and its parameters are exactly the arguments that it understands.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor

Axes = int | tuple[int, ...] | list[int] | None


class Factor(NamedTuple):
    L: Tensor
    info: None = None  # a traced factorisation that fails gives NaN


def _clamp(x: Tensor, /, min: Any = None, max: Any = None) -> Tensor:
    x = x if min is None else torch.where(x < min, min, x)
    return x if max is None else torch.where(x > max, max, x)


def _pow(x: Tensor, exponent: float, /) -> Tensor:
    if isinstance(exponent, Tensor):
        raise NotImplementedError("no rule traces a power whose exponent is a tensor")
    if exponent < 0:
        return 1 / x**-exponent
    if exponent % 1 == 0:
        return math.prod([x] * int(exponent), start=torch.ones_like(x))
    return x.sqrt() if exponent == 0.5 else (exponent * x.log()).exp()


def _softplus(x: Tensor, /, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    return torch.where(beta * x > threshold, x, (1 + (beta * x).exp()).log() / beta)


def _nan_to_num(
    x: Tensor, /, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    most = torch.finfo(torch.float32).max
    x = torch.where(x == math.inf, most if posinf is None else posinf, x)
    x = torch.where(x == -math.inf, -most if neginf is None else neginf, x)
    return torch.where(x.isnan(), nan, x)


def _reduction(combine: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    """For a function that reduces the last axis."""

    def rule(x: Tensor, /, dim: Axes = None, keepdim: bool = False) -> Tensor:
        axes = [axis % x.ndim for axis in ([dim] if isinstance(dim, int) else dim or range(x.ndim))]
        kept = [axis for axis in range(x.ndim) if axis not in axes]
        result = combine(x.permute([*kept, *axes])[..., None].flatten(len(kept)))
        return result.reshape([1 if i in axes else n for i, n in enumerate(x.shape)]) if keepdim else result

    return rule


def _norm(x: Tensor, /, p: Any = 2, dim: Axes = None, keepdim: bool = False, dtype: None = None) -> Tensor:
    if p not in (2, "fro") or dtype is not None:
        raise NotImplementedError("no rule traces a norm but the Euclidean one")
    return x.square().sum(dim, keepdim).sqrt()


def _normalize(x: Tensor, /, p: float = 2, dim: int = 1, eps: float = 1e-12, out: None = None) -> Tensor:
    return x * _norm(x, p, dim, True, out).clamp_min(eps).reciprocal()


def _cumsum(x: Tensor, /, dim: int) -> Tensor:
    sums: list[Tensor] = []
    for entry in x.unbind(dim):
        sums.append(sums[-1] + entry if sums else entry)
    return torch.stack(sums, dim)


def _cross(a: Tensor, b: Tensor, /, dim: int) -> Tensor:
    return a.roll(-1, dim) * b.roll(1, dim) - a.roll(1, dim) * b.roll(-1, dim)


def _cholesky(matrix: Tensor, /) -> Tensor:
    root = torch.zeros_like(matrix)
    for j in range(matrix.shape[-1]):
        column = matrix[..., j:, j] - (root[..., j:, :j] * root[..., j, None, :j]).sum(-1)
        root[..., j:, j] = column * column[..., :1].rsqrt()
    return root


def _solve_triangular(matrix: Tensor, columns: Tensor, /, *, upper: bool) -> Tensor:
    if upper:
        return _solve_triangular(matrix.flip(-2, -1), columns.flip(-2), upper=False).flip(-2)
    rows = []
    for j in range(matrix.shape[-1]):
        rows.append(columns[..., :1, :] * matrix[..., j, j, None, None].reciprocal())
        columns = columns[..., 1:, :] - matrix[..., j + 1 :, j, None] * rows[-1]
    return torch.cat(rows, -2)


def _cholesky_solve(columns: Tensor, root: Tensor, /) -> Tensor:
    return _solve_triangular(root.mT, _solve_triangular(root, columns, upper=False), upper=True)


def _constant(values: Any, like: Tensor) -> Tensor:
    """As a traced tensor, so that traced values can be written into it."""
    values = values if isinstance(values, Tensor) else torch.tensor(values, dtype=torch.float64)
    return like.new_zeros(values.shape) + values


RULES: dict[str, Callable[..., Any]] = {
    "rsub": lambda a, b, /: torch.sub(_constant(b, a), a),
    "rdiv": lambda a, b, /: torch.div(_constant(b, a), a),
    "rpow": lambda a, b, /: (a * math.log(b)).exp(),
    "gt": lambda a, b, /: torch.lt(_constant(b, a), a),
    "ge": lambda a, b, /: torch.le(_constant(b, a), a),
    "ne": lambda a, b, /: ~(a == b),
    "and": lambda a, b, /: torch.where(a, b, False) > 0,
    "or": lambda a, b, /: torch.where(a, True, b) > 0,
    "invert": lambda a, /: a == 0,
    "isnan": lambda a, /: a != a,
    "isfinite": lambda a, /: a.abs() < math.inf,
    "square": lambda a, /: a * a,
    "reciprocal": lambda a, /: 1 / a,
    "rsqrt": lambda a, /: 1 / a.sqrt(),
    "tan": lambda a, /: a.sin() / a.cos(),
    "atan": lambda a, /: torch.atan2(a, torch.ones_like(a)),
    "hypot": lambda a, b, /: (a * a + b * b).sqrt(),
    "remainder": lambda a, b, /: a - b * (a / b).floor(),
    "addcmul": lambda a, b, c, /: a + b * c,
    "lerp": lambda a, b, weight, /: a + weight * (b - a),
    "relu": lambda a, /: torch.where(a <= 0, 0.0, a),
    "masked_fill": lambda a, mask, value, /: torch.where(mask, value, a),
    "pow": _pow,
    "clamp": _clamp,
    "clip": _clamp,
    "clamp_min": lambda a, /, min: _clamp(a, min),
    "clamp_max": lambda a, /, max: _clamp(a, None, max),
    "softplus": _softplus,
    "nan_to_num": _nan_to_num,
    "sum": _reduction(lambda x: x @ torch.ones(x.shape[-1])),
    "mean": _reduction(lambda x: x.sum(-1) / x.shape[-1]),
    "amax": _reduction(lambda x: reduce(torch.maximum, x.unbind(-1))),
    "amin": _reduction(lambda x: reduce(torch.minimum, x.unbind(-1))),
    "any": _reduction(lambda x: (x != 0).sum(-1) > 0),
    "all": _reduction(lambda x: (x == 0).sum(-1) == 0),
    "norm": _norm,
    "linalg_vector_norm": lambda x, /, ord=2, dim=None, keepdim=False: _norm(x, ord, dim, keepdim),
    "normalize": _normalize,
    "cumsum": _cumsum,
    "bmm": lambda a, b, /: a @ b,
    "baddbmm": lambda offset, a, b, /: a @ b + offset,
    "linear": lambda x, weight, bias=None, /: x @ weight.mT + (0 if bias is None else bias),
    "outer": lambda a, b, /: a[:, None] * b,
    "cross": _cross,
    "linalg_cross": lambda a, b, /, dim=-1: _cross(a, b, dim),
    "linalg_cholesky": _cholesky,
    "linalg_cholesky_ex": lambda matrix, /: Factor(_cholesky(matrix)),
    "linalg_solve_triangular": _solve_triangular,
    "cholesky_solve": _cholesky_solve,
    "ones_like": lambda a, /: a.new_zeros(a.shape) + 1,
    "full_like": lambda a, value, /: a.new_zeros(a.shape) + value,
    "new_ones": lambda a, /, *shape: a.new_zeros(*shape) + 1,
    "new_tensor": lambda a, values, /: _constant(values, a),
}
