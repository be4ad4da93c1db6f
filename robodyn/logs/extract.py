"""Loading the columns that a complete layout names, a row per sample."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robodyn.errors import InputError
from robodyn.logs.detection import episode_groups
from robodyn.logs.formats.source import Source, check_size
from robodyn.logs.layout import SIGNALS, Layout, LayoutNeeded
from robodyn.logs.names import Shapes, effort_kind
from robodyn.logs.selectors import Pick, resolve
from robodyn.logs.units import EFFORT_MEASURES, parse_unit, split_unit

MAX_COLUMNS = 64  # an array that is wider than this, and wider than long, has time along its columns


@dataclass
class Columns:
    values: dict[str, np.ndarray]  # float64 (rows, columns) by signal, in the file's units
    labels: dict[str, list[str]]  # what the file calls each of those columns
    group: np.ndarray  # the number of the episode group that each row comes from
    place: Callable[[int], str]  # where a row stands in the file
    unread: Shapes  # the file's other arrays, or those of its first episode


def extract(source: Source, layout: Layout, max_gb: float) -> Columns:
    groups = episode_groups(source.shapes, layout.episodes)
    picks = {prefix: _picks(prefix, shapes, layout, source) for prefix, shapes in groups.items()}
    needed = {
        prefix: {pick.array for signal in signals.values() for pick in signal}
        for prefix, signals in picks.items()
    }
    size = sum(math.prod(groups[prefix][name]) for prefix, names in needed.items() for name in names)
    check_size(8 * size, max_gb)
    longest = max(groups, key=lambda prefix: math.prod(groups[prefix][picks[prefix]["q"][0].array]))
    transposed = _is_transposed(groups[longest], picks[longest], layout)

    parts = []
    labels: dict[str, list[str]] = {}
    for prefix, names in needed.items():
        loaded = source.load([prefix + name for name in names])
        arrays = {name: loaded.pop(prefix + name) for name in names}
        for name, other in (layout.interleave or {}).items():
            if name in arrays:
                arrays[name] = _interleaved(arrays[name], source.load([other])[other])
        first = arrays[picks[prefix]["q"][0].array]
        rows = first.shape[-1] if transposed else len(first)
        signals = {}
        for signal, chosen in picks[prefix].items():
            labels[signal], blocks = [], []
            for pick in chosen:
                name = prefix + pick.array
                table = _by_rows(name, arrays[pick.array], rows, transposed, layout)
                labels[signal] += _labels(pick, table.shape[1], _stated_unit(source, name, signal, layout))
                blocks.append(table[:, pick.columns])
            signals[signal] = _joined(blocks, axis=1)
        parts.append(signals)
    widths = [{signal: values.shape[1] for signal, values in part.items()} for part in parts]
    for prefix, width in zip(groups, widths, strict=True):
        if width != widths[0]:
            raise InputError(f"episodes differ in their columns: {prefix} has {width}, the first {widths[0]}")

    lengths = [len(part["q"]) for part in parts]
    if not sum(lengths):
        raise InputError("it has no rows")
    group = np.repeat(np.arange(len(parts)), lengths)
    starts = np.cumsum([0, *lengths])

    def place(row: int) -> str:
        if source.lines is not None:
            return f"line {source.lines[row]}"
        within = source.first_row + row - starts[group[row]]
        return f"{list(groups)[group[row]].rstrip('/')} row {within}".lstrip()

    values = {signal: _joined([part.pop(signal) for part in parts], axis=0) for signal in widths[0]}
    prefix = next(iter(groups))
    read = {*needed[prefix], *(layout.interleave or {}).values()}
    unread = {name: shape for name, shape in groups[prefix].items() if name not in read}
    return Columns(values, labels, group, place, unread)


def sliceable_rows(source: Source, layout: Layout) -> int | None:
    """The number of rows, if each array has one per sample, so that any slice can be read alone."""
    groups = episode_groups(source.shapes, layout.episodes)
    if len(groups) > 1 or layout.interleave or layout.final_state or layout.episode_rows:
        return None
    ((prefix, shapes),) = groups.items()
    picks = _picks(prefix, shapes, layout, source)
    lengths = {shapes[pick.array][0] for signal in picks.values() for pick in signal}
    return lengths.pop() if len(lengths) == 1 and not _is_transposed(shapes, picks, layout) else None


def _picks(prefix: str, shapes: Shapes, layout: Layout, source: Source) -> dict[str, list[Pick]]:
    picks = {}
    for signal in SIGNALS:
        try:
            if selector := getattr(layout, signal):
                picks[signal] = resolve(selector, shapes, table=source.is_table)
        except LayoutNeeded as error:
            if signal == "q" or signal not in (layout.optional or ()):
                where = f" in {prefix}" if prefix else ""
                raise LayoutNeeded(f"{error}{where} to read {signal} from") from error
    for signal in set(layout.optional or ()) & set(picks) - {"q"}:
        if 0 in shapes[picks[signal][0].array] and 0 not in shapes[picks["q"][0].array]:
            del picks[signal]
    for name in (pick.array for chosen in picks.values() for pick in chosen):
        if len(shapes[name]) not in (1, 2):
            raise InputError(f"{prefix}{name} has shape {shapes[name]}, and a signal has one or two axes")
    return picks


def _is_transposed(shapes: Shapes, picks: dict[str, list[Pick]], layout: Layout) -> bool:
    """Does time run along the columns of the array with the positions?"""
    if layout.transposed is not None:
        return layout.transposed
    name = picks["q"][0].array
    rows, columns = (*shapes[name], 1)[:2]
    clock = shapes[picks["t"][0].array] if "t" in picks else ()
    if clock and math.prod(clock) == max(clock) and max(clock) in (rows, columns):
        return max(clock) != rows
    if rows < columns <= MAX_COLUMNS:
        raise InputError(
            f"{name} has shape {shapes[name]}, so time may run along either axis: "
            "set transposed = false in a layout if each row is a sample, and true if each column is"
        )
    return rows < columns


def _by_rows(name: str, array: np.ndarray, rows: int, transposed: bool, layout: Layout) -> np.ndarray:
    """The array as (rows, columns), less the final state of an episode if the layout says so."""
    kept = max(rows - 1, 0) if layout.final_state else rows
    for view in [array[:, None]] if array.ndim == 1 else [array.T, array] if transposed else [array, array.T]:
        if len(view) in (rows, kept):
            return view[:kept]
    raise InputError(f"{name} has shape {array.shape}, and the positions have {rows} rows")


def _stated_unit(source: Source, array: str, signal: str, layout: Layout) -> str | None:
    """The unit of an array that has none in its name. A note gives way to a layout that converts it."""
    noted = source.noted_units.get(array) or source.noted_units.get(_subject(source, array, signal))
    if array in source.units or not noted or split_unit(array)[1] or signal in (layout.scale or {}):
        return source.units.get(array)
    unit = parse_unit(noted)
    by_gain = signal == "tau" and layout.gain is not None and (not unit or unit.measures == "torque")
    return None if by_gain else noted


def _subject(source: Source, array: str, signal: str) -> str:
    """What a note would call this signal. A note on currents is not about a torque beside them."""
    if signal != "tau":
        return signal
    present = set(map(effort_kind, source.shapes)) - {effort_kind(array)} if source.noted_units else set()
    return next((kind for kind in EFFORT_MEASURES if kind in source.noted_units and kind not in present), "")


def _labels(pick: Pick, width: int, unit: str | None) -> list[str]:
    name = f"{pick.array} [{unit}]" if unit else pick.array
    return [name if width == 1 else f"{name}[{index}]" for index in pick.indices(width)]


def _joined(blocks: list[np.ndarray], axis: int) -> np.ndarray:
    return np.ascontiguousarray(blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis), np.float64)


def _interleaved(rest: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """Undo a split that took every n-th row, from the first on."""
    if not len(taken) or len(rest) % len(taken) or rest.shape[1:] != taken.shape[1:]:
        raise InputError(f"arrays of shapes {rest.shape} and {taken.shape} cannot be interleaved")
    return np.insert(rest, np.arange(0, len(rest), len(rest) // len(taken)), taken, axis=0)
