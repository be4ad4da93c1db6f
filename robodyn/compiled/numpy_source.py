"""From NumPy code to C in double precision, by running it on arrays of C expressions.

This is for logic that must also run without torch or a compiler. Whatever only moves entries around is left
to NumPy. Every number that the code meets goes into the table `k`, so other settings need no other source.
"""

import re
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "equal": "==", "not_equal": "!="}
_SIGNS |= {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
# A truth value is 0 or 1. Unlike NumPy's, the minimum and maximum may lose a NaN.
_UFUNCS = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _SIGNS.items()},
    **{name: f"{name}({{0}})" for name in ("sqrt", "log", "log1p", "tanh", "sin", "cos", "rint")},
    **dict.fromkeys(["bitwise_and", "logical_and"], "({0} != 0) & ({1} != 0)"),
    **dict.fromkeys(["bitwise_or", "logical_or"], "({0} != 0) | ({1} != 0)"),
    "negative": "-{0}",
    "square": "{0} * {0}",
    "absolute": "fabs({0})",
    "copysign": "copysign({0}, {1})",
    "sign": "({0} > 0) - ({0} < 0)",
    "minimum": "{0} < {1} ? {0} : {1}",
    "maximum": "{0} > {1} ? {0} : {1}",
    "ndtr": "erfc({0} * -0.7071067811865476) / 2",
}
_LEFT_TO_NUMPY = {np.stack, np.concatenate, np.diff, np.cumsum}

PREAMBLE = """#include <math.h>

#ifndef INTERPOLATED /* one file may hold the functions of several tracers */
#define INTERPOLATED
static inline double interpolated(double x, const double *xs, const double *ys, int count)
{
    if (x <= xs[0]) return ys[0];
    if (x >= xs[count - 1]) return ys[count - 1];
    int at = 0;
    for (int width = count - 1; width > 1; width -= width / 2) at += xs[at + width / 2] <= x ? width / 2 : 0;
    return ys[at] + (ys[at + 1] - ys[at]) * (x - xs[at]) / (xs[at + 1] - xs[at]);
}
#endif
"""


class NumpyTracer:
    """Collects C functions, which share the table `k` and the state `s`.

    Args:
        stateful: objects whose class names, in `state`, the float arrays that its methods change.

    Attributes:
        first_state: those arrays as they are now, side by side.
    """

    def __init__(self, stateful: Sequence[Any] = ()) -> None:
        self._places = [(owner, name) for owner in stateful for name in owner.state]
        self.first_state = np.concatenate([[], *(getattr(*place) for place in self._places)], None)
        self._sources, self._table = [PREAMBLE], list[float]()
        self._statements: list[str] = []
        self._symbols = type("Symbols", (_Symbols,), {"tracer": self})

    @property
    def source(self) -> str:
        return "\n".join(self._sources)

    @property
    def table(self) -> np.ndarray:
        return np.array(self._table, np.float64)

    def constant(self, name: str, values: ArrayLike) -> None:
        """A macro for use beside `k`: a number, or a pointer to an array's entries."""
        at = self._stored(values)
        self._sources.append(f"#define {name} " + (f"(k + {at})" if np.ndim(values) else f"k[{at}]"))

    def function(
        self, name: str, call: Callable[..., Sequence[Any] | None], *shapes: tuple[int, ...]
    ) -> None:
        """`void name(k, s, inputs..., outputs...)` does what `call` does to inputs of these shapes."""
        self._statements, kept = [], [getattr(*place) for place in self._places]
        old = self._named("s", self.first_state.shape)
        try:
            pieces = np.split(np.array(old), np.cumsum([values.size for values in kept]))
            for (owner, attribute), values, piece in zip(self._places, kept, pieces, strict=False):
                setattr(owner, attribute, piece.reshape(values.shape).view(self._symbols))
            results = call(*(self._named(f"in{i}", shape) for i, shape in enumerate(shapes))) or ()
            new = [text for place in self._places for text in self._texts(getattr(*place)).flat]
        finally:
            for (owner, attribute), values in zip(self._places, kept, strict=True):
                setattr(owner, attribute, values)
        writes = [(target, text) for target, text in zip(old, new, strict=True) if target != text]
        for i, result in enumerate(results):
            writes += [(f"out{i}[{at}]", text) for at, text in enumerate(self._texts(result).flat)]
        # All is read before anything is written.
        lines = [f"{target} = {self._computed(text)};" for target, text in writes]
        parameters = ["const double *k", "double *s", *(f"const double *in{i}" for i in range(len(shapes)))]
        parameters += [f"double *out{i}" for i in range(len(results))]
        body = "".join(f"    {line}\n" for line in ["(void)k, (void)s;", *self._needed_by(lines), *lines])
        self._sources.append(f"static void {name}({', '.join(parameters)})\n{{\n{body}}}\n")

    def _needed_by(self, lines: list[str]) -> list[str]:
        """The definitions of the values that these lines depend on."""
        needed = set(re.findall(r"\br\d+", " ".join(lines)))
        statements = {f"r{number}": text for number, text in enumerate(self._statements)}
        for name, text in reversed(statements.items()):
            if name in needed:
                needed.update(re.findall(r"\br\d+", text))
        return [f"const double {name} = {text};" for name, text in statements.items() if name in needed]

    def _applied(self, template: str, *operands: Any) -> np.ndarray:
        texts = np.broadcast_arrays(*map(self._texts, operands))
        entries = zip(*(each.flat for each in texts), strict=True)
        names = [self._computed(template.format(*entry)) for entry in entries]
        return np.array(names, object).reshape(texts[0].shape).view(self._symbols)

    def _computed(self, expression: str) -> str:
        self._statements.append(expression)
        return f"r{len(self._statements) - 1}"

    def _texts(self, values: Any) -> np.ndarray:
        entries = np.asarray(values, object)
        texts = [each if isinstance(each, str) else f"k[{self._stored(each)}]" for each in entries.flat]
        return np.array(texts, object).reshape(entries.shape)

    def _stored(self, values: ArrayLike) -> int:
        at = len(self._table)
        self._table += np.ravel(values).tolist()
        return at

    def _named(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        texts = [f"{name}[{at}]" for at in range(int(np.prod(shape)))]
        return np.array(texts, object).reshape(shape).view(self._symbols)


class _Symbols(np.ndarray):
    """Each entry is a C expression or a number. What has no rule raises NotImplementedError."""

    tracer: NumpyTracer

    def __bool__(self) -> bool:
        raise NotImplementedError("traced code cannot branch on a value")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name, out = ufunc.__name__, options.pop("out", None)
        if name == "power" and np.isscalar(inputs[1]) and inputs[1] == 2:
            name, inputs = "square", inputs[:1]
        axis = options.pop("axis", 0)
        options = {key: value for key, value in options.items() if key != "dtype" and value is not False}
        if options.get("where") is True:
            del options["where"]
        if name not in _UFUNCS or options or not isinstance(axis, int):
            raise NotImplementedError(f"no rule traces {name} with these arguments")

        def apply(*operands: Any) -> np.ndarray:
            return self.tracer._applied(_UFUNCS[name], *operands)

        if method == "__call__":
            result = apply(*inputs)
        elif method == "reduce":
            result = reduce(apply, np.moveaxis(np.asarray(inputs[0]), axis, 0))
        elif method == "accumulate":
            result = np.stack(list(accumulate(np.moveaxis(np.asarray(inputs[0]), axis, 0), apply)), axis)
        else:
            raise NotImplementedError(f"no rule traces {name}.{method}")
        if out is None:
            return np.asarray(result, object).view(type(self))
        out[0][...] = result
        return out[0]

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        tracer = self.tracer
        if func is np.where and len(args) == 3:
            return tracer._applied("{0} != 0 ? {1} : {2}", *args)
        if func is np.interp and len(args) == 3 and not kwargs:
            tables = f"k + {tracer._stored(args[1])}, k + {tracer._stored(args[2])}, {len(args[1])}"
            return tracer._applied(f"interpolated({{0}}, {tables})", args[0])
        if func not in _LEFT_TO_NUMPY:
            raise NotImplementedError(f"no rule traces {func.__name__} with these arguments")
        return super().__array_function__(func, types, args, kwargs).view(type(self))
