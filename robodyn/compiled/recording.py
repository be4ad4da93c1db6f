"""A user's function as code that can be traced, with all the numbers that it closes over left open.

Tracing it once would miss a goal that changes, and tracing it at every call would be slow. So each call runs
it on one row, and notes what it does to that row: a `Tape`. Every other number that enters, from a tensor or
from Python, becomes an input of the tape. Equal tapes can then share one compiled kernel.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

MOST_NUMBERS = 1024  # more are a network's weights, which torch's matrix products handle better
# In other functions, such as a power, a Python number is part of the formula.
_ARITHMETIC = {
    *("add", "sub", "mul", "div", "truediv", "radd", "rsub", "rmul", "rdiv", "rtruediv"),
    *("lt", "le", "gt", "ge", "where", "clamp", "clip", "clamp_min", "clamp_max"),
}
_CASTS = {"to", "type_as", "float", "double", "cpu", "cuda"}
_IN_PLACE = {"setitem", "iadd", "isub", "imul", "idiv", "itruediv"}
_ABOUT_SHAPE = {"get", "len", "dim", "size", "numel", "is_floating_point"}


class _Value(NamedTuple):
    """An argument of the function, or one of the results so far."""

    at: int


class _Numbers(NamedTuple):
    """Some of the open numbers: those from the host, or those that are on a GPU already."""

    on_host: bool
    start: int
    shape: tuple[int, ...]


class _Fixed(NamedTuple):
    """Whatever else is not hashable as it is: a list, a slice, or a tensor of indices or truth values."""

    make: Callable[..., Any]
    arguments: tuple


class _Call(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple
    options: tuple[tuple[str, Any], ...]


class Tape(NamedTuple):
    """`tape(arguments, from_host, from_device)` repeats the calls, on one row and with other numbers."""

    calls: tuple[_Call, ...]
    result: _Value

    def __call__(self, arguments: Sequence[Tensor], from_host: Tensor, from_device: Tensor) -> Tensor:
        values = [argument.clone() for argument in arguments]

        def filled(part: Any) -> Any:
            match part:
                case _Value(at):
                    return values[at]
                case _Numbers(on_host, start, shape):
                    numbers = from_host if on_host else from_device
                    return numbers[start : start + math.prod(shape)].reshape(shape).clone()
                case _Fixed(make, inner):
                    return make(*map(filled, inner))
            return tuple(map(filled, part)) if isinstance(part, tuple) else part

        for function, given, options in self.calls:
            given = filled(given)
            try:
                result = function(*given, **{name: filled(value) for name, value in options})
            except (TypeError, ValueError, IndexError, RuntimeError) as error:
                raise NotImplementedError(f"{function.__name__} cannot be repeated: {error}") from error
            values += _tensors_in(given[0] if result is None else result)
        return values[self.result.at]


class Recorded(NamedTuple):
    """The numbers are (count + 1,), in the type and on the device of the arguments."""

    tape: Tape
    from_host: Tensor
    from_device: Tensor


class Recorder:
    """Records one function again and again. While it does the same as last time, nothing is computed."""

    def __init__(self) -> None:
        self._last: list[tuple[_Call, Any]] = []
        self._rows: list[Tensor] = []
        self._from_host = torch.zeros(0), torch.zeros(0)  # and its copy on the device
        self._rowwise: dict[Tape, bool] = {}

    def __reduce__(self) -> tuple:
        return Recorder, ()  # torch's functions cannot be copied

    @torch.no_grad()
    def __call__(
        self, function: Callable[..., Tensor], sizes: Sequence[int], like: Tensor
    ) -> Recorded | None:
        """For arguments (rows, size). None unless it treats each row alike, without looking at its values."""
        if [(row.shape[1], row.device) for row in self._rows] != [(size, like.device) for size in sizes]:
            self._rows = [like.new_ones(1, size) for size in sizes]
            self._last = []
        recording = _Recording(self._rows, self._last)
        self._last = recording.calls
        if (tape := recording.of(function)) is None:
            return None
        if (rowwise := self._rowwise.get(tape)) is None:
            rowwise = self._rowwise[tape] = _is_rowwise(function, recording)
        if not rowwise:
            return None
        from_host = _joined(recording.numbers[True], torch.zeros(1, dtype=like.dtype))
        if not from_host.equal(self._from_host[0]) or self._from_host[1].device != like.device:
            self._from_host = from_host, from_host.to(like.device)  # which a CUDA graph could not record
        return Recorded(tape, self._from_host[1], _joined(recording.numbers[False], like.new_zeros(1)))


def _is_rowwise(function: Callable[..., Tensor], single: "_Recording") -> bool:
    """One that mixes rows, takes a row's number for its time, or draws random numbers needs all rows."""
    generator = torch.Generator().manual_seed(0)
    rows = [(0.5 + torch.rand(3, row.shape[1], generator=generator)).to(row) for row in single.arguments]
    several = _Recording([values.clone() for values in rows], [])
    if several.of(function) is None or several.counts != single.counts:
        return False
    together = several.result.flatten()
    apart = torch.cat([function(*(values[at, None].clone() for values in rows)).flatten() for at in range(3)])
    return torch.allclose(together, apart, rtol=1e-4, atol=1e-6, equal_nan=True)


class _Recording(TorchFunctionMode):
    def __init__(self, arguments: Sequence[Tensor], last: list[tuple[_Call, Any]]) -> None:
        super().__init__()
        self.calls: list[tuple[_Call, Any]] = []  # with their results, which keeps the ids theirs
        self.places = {id(argument): _Value(at) for at, argument in enumerate(arguments)}
        self.numbers: dict[bool, list[Tensor]] = {True: [], False: []}  # by whether they are on the host
        self.counts = {True: 0, False: 0}
        self.arguments = arguments
        self._refused = False  # as well as an exception, which the function might catch
        self._values = len(arguments)
        self._last = last

    def of(self, function: Callable[..., Tensor]) -> Tape | None:
        try:
            with self:
                self.result = function(*self.arguments)
        except Exception:  # whatever is wrong with the function shows when torch runs it
            return None
        rows = len(self.arguments[0])
        if self._refused or id(self.result) not in self.places:
            return None
        if self.result.shape not in ((rows,), (rows, 1)):
            return None
        return Tape(tuple(call for call, _ in self.calls), self.places[id(self.result)])

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if not any(id(tensor) in self.places for tensor in _tensors_in([args, list(kwargs.values())])):
            return func(*args, **kwargs)
        name = func.__name__.strip("_")
        if name in _ABOUT_SHAPE and not isinstance(about := func(*args, **kwargs), Tensor):
            return about
        if name in _CASTS and id(args[0]) not in self.places:
            return func(*args, **kwargs)
        if name in _CASTS:  # in a kernel all numbers are alike, and truth values become numbers
            call = _Call(_as_real, (self.places[id(args[0])], _Value(0)), ())
        else:
            numbers = name in _ARITHMETIC
            options = tuple((key, self._part(value, numbers)) for key, value in kwargs.items())
            call = _Call(func, self._part(args, numbers), options)
        if (name in _IN_PLACE or func.__name__ == f"{name}_") and id(args[0]) not in self.places:
            self._require(args[0]._base is None)  # or its base would change unseen
            self._last = []
        at = len(self.calls)
        if at < len(self._last) and self._last[at][0] == call:
            result = self._last[at][1]
        else:
            self._last = []
            result = func(*args, **kwargs)
        made = _tensors_in(args[0] if result is None else result)
        self._require(bool(made) and (name not in _CASTS or made[0].is_floating_point()))
        for tensor in made:
            self.places[id(tensor)] = _Value(self._values)
            self._values += 1
        self.calls.append((call, result if result is not None else args[0]))
        return result

    def _part(self, value: Any, with_numbers: bool) -> Any:
        if isinstance(value, Tensor):
            if id(value) in self.places:
                return self.places[id(value)]
            if value.is_floating_point():
                return self._opened(value)
            self._require(value.is_cpu)
            return _Fixed(_table, (tuple(value.flatten().tolist()), tuple(value.shape), value.dtype))
        if with_numbers and isinstance(value, int | float) and not isinstance(value, bool):
            return self._opened(torch.scalar_tensor(value, dtype=torch.float64))
        if isinstance(value, slice):
            return _Fixed(slice, self._part((value.start, value.stop, value.step), False))
        if isinstance(value, list):
            return _Fixed(list, (self._part(tuple(value), False),))
        if isinstance(value, tuple):
            return tuple(self._part(each, with_numbers) for each in value)
        hash(value)
        return value

    def _opened(self, value: Tensor) -> _Numbers:
        start = self.counts[value.is_cpu]
        self.counts[value.is_cpu] += value.numel()
        self._require(start + value.numel() <= MOST_NUMBERS)
        self.numbers[value.is_cpu].append(value.flatten().clone())  # the function may yet change it
        return _Numbers(value.is_cpu, start, tuple(value.shape))

    def _require(self, condition: bool) -> None:
        if not condition:
            self._refused = True
            raise NotImplementedError


def _as_real(values: Tensor, like: Tensor) -> Tensor:
    return values.to(like)


def _table(entries: tuple, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    return torch.tensor(entries, dtype=dtype).reshape(shape)


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in _tensors_in(each)]
    return [value] if isinstance(value, Tensor) else []


def _joined(pieces: list[Tensor], last: Tensor) -> Tensor:
    return torch.cat([*pieces, last]).to(last.dtype)
