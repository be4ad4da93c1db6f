"""Which files make up one recording: usually one, and sometimes a file per signal."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from robodyn.errors import InputError
from robodyn.logs.detection import detect_layout
from robodyn.logs.formats.lerobot import is_data_set
from robodyn.logs.formats.opening import is_bag, open_source, reading_errors
from robodyn.logs.formats.source import Source, check_size, in_memory
from robodyn.logs.layout import Layout
from robodyn.logs.names import signal_of, signal_word, words
from robodyn.logs.selectors import resolve
from robodyn.logs.units import split_unit
from robodyn.storage.atomic import PathArg

Recording = tuple[PathArg, ...]
MAX_FILES = 6  # one for each signal


def recordings(paths: Sequence[PathArg], layout: Layout, max_gb: float) -> list[Recording]:
    """The files, each alone unless several hold the signals of one recording between them."""
    paths = [file for path in paths for file in _signal_files(Path(path)) or [path]]
    runs = defaultdict(list)  # run1_q.csv belongs with run1_tau.csv, and run1/q with run1/tau
    for path in paths:
        stem = _stem(path)
        runs[Path(path).parent, tuple(word for word in words(stem) if word != signal_word(stem))].append(path)
    for groups in (list(runs.values()), [paths]):
        if all(_share_one_recording(group, layout, max_gb) for group in groups):
            return [tuple(group) for group in groups]
    return [(path,) for path in paths]


def name_of(recording: Recording) -> str:
    return " + ".join(map(str, recording))


@contextmanager
def open_recording(recording: Recording, layout: Layout, max_gb: float) -> Iterator[Source]:
    """Whatever goes wrong while it is open becomes an InputError with the files' names."""
    if len(recording) == 1:
        with open_source(Path(recording[0]), layout, max_gb) as source:
            yield source
        return
    tables = {}
    for path in map(Path, recording):
        with open_source(path, layout, max_gb) as source:
            tables[path] = _loaded(
                source, max_gb / len(recording), by_number=_needs_names(source, path, layout)
            )
    with reading_errors(name_of(recording)):
        yield _merged(tables, layout)


def _stem(path: PathArg) -> str:
    return split_unit(Path(path).name.partition(".")[0])[0]


def _signal_files(folder: Path) -> Sequence[PathArg]:
    """The files of a folder that are named after signals, if there are several."""
    if not folder.is_dir() or is_bag(folder) or is_data_set(folder):
        return []
    files = [file for file in sorted(folder.iterdir()) if file.is_file() and signal_of(_stem(file))]
    return files if len({signal_of(_stem(file)) for file in files} | {"q"}) > 1 else []


def _share_one_recording(paths: Sequence[PathArg], layout: Layout, max_gb: float) -> bool:
    """Whether one file has the positions, and each of the others adds a signal."""
    if not 2 <= len(paths) <= MAX_FILES or any(is_bag(Path(path)) for path in paths):
        return False
    seen: set[str] = set()
    for path in paths:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                with open_source(Path(path), layout, max_gb, peek=True) as source:
                    if "q" in source.settings or detect_layout(source):
                        return False
                    signals = _signals_in(source, layout) - {"t"} or {signal_of(_stem(path)) or ""}
        except InputError:  # which is reported when the file is read
            return False
        if "" in signals or signals & seen:
            return False
        seen |= signals
    return "q" in seen


def _signals_in(source: Source, layout: Layout) -> set[str]:
    found = {signal for signal in map(signal_of, source.shapes) if signal and signal != "episode"}
    for signal in ("q", "qd", "qdd", "tau"):
        try:
            if (selector := getattr(layout, signal)) and resolve(
                selector, source.shapes, table=source.lines is not None
            ):
                found.add(signal)
        except InputError:
            continue
    return found


def _needs_names(source: Source, path: Path, layout: Layout) -> bool:
    """Whether only the file's name says what its columns hold."""
    signal = signal_of(_stem(path))
    own = set(map(signal_of, source.shapes)) - {None} - ({"t"} if signal != "t" else set())
    return bool(signal and not own and not getattr(layout, signal))


def _loaded(source: Source, max_gb: float, *, by_number: bool) -> Source:
    """The file in memory. `by_number` splits its only array into columns, with time along the longer axis."""
    shapes = {name: shape for name, shape in source.shapes.items() if len(shape) in (1, 2)}
    check_size(8 * sum(map(math.prod, shapes.values())), max_gb)
    arrays = source.load(shapes)
    if by_number and len(arrays) == 1:
        table = np.atleast_2d(*arrays.values())
        arrays = {
            f"[{k}]": column for k, column in enumerate(table.T if len(table) >= table.shape[1] else table)
        }
    loaded = in_memory(source.format, arrays, **source.settings)
    loaded.noted_units = source.noted_units | source.units
    return loaded


def _merged(sources: dict[Path, Source], layout: Layout) -> Source:
    tables = {path: source.load(source.shapes) for path, source in sources.items()}
    unnamed = [path for path, source in sources.items() if _needs_names(source, path, layout)]
    # Without a header, a first column that rises in every file is the clock of each.
    timed = [len(tables[path]) > 1 and _rises(tables[path].get("[0]", np.zeros(2))) for path in unnamed]
    arrays, units, settings, clocks = {}, {}, {}, dict[Path, np.ndarray]()
    for path, source in sources.items():
        settings.update(source.settings)
        units.update(source.noted_units)
        for old, values in tables[path].items():
            name = _renamed(old, path, timed=len(timed) > 1 and all(timed)) if path in unnamed else old
            if signal_of(name) == "t" and clocks.setdefault(path, values) is values and len(clocks) > 1:
                continue
            arrays[name] = values
            if unit := source.noted_units.get(old) or _unit_in_name(path, name):
                units[name] = unit
    _require_one_clock(
        clocks, {path: max(map(max, source.shapes.values())) for path, source in sources.items()}
    )
    merged = in_memory(f"{len(sources)} files, with a signal each", arrays, **settings)
    merged.noted_units = units
    return merged


def _renamed(column: str, path: Path, *, timed: bool) -> str:
    """A column's name with the signal that its file is named after: elbow in torques.csv is elbow_torques."""
    joint, unit = split_unit(column)
    if signal_of(column) == "t":
        return column
    if signal_of(_stem(path)) == "t" or (timed and column == "[0]"):
        name = "time"
    else:
        name = f"{joint.strip('[]')}_{signal_word(_stem(path))}"
    return f"{name} [{unit}]" if unit else name


def _unit_in_name(path: Path, column: str) -> str | None:
    """The unit in a name such as q_deg.csv, if it is about this column."""
    stem, unit = split_unit(path.name.partition(".")[0])
    return unit if signal_of(stem) == signal_of(column) else None


def _rises(values: np.ndarray) -> bool:
    return bool(np.mean(np.diff(values) > 0) > 0.95)


def _require_one_clock(clocks: dict[Path, np.ndarray], lengths: dict[Path, int]) -> None:
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{path.name} has {rows:,}" for path, rows in lengths.items())
        raise InputError(f"the signals need the same rows, but {counts}: resample them to one clock")
    for path, clock in list(clocks.items())[1:]:
        first = next(iter(clocks.values())).ravel()
        if (apart := np.nanmax(np.abs(clock.ravel() - first))) > np.nanmedian(np.abs(np.diff(first))) / 2:
            raise InputError(
                f"the clock of {path.name} is up to {apart:.3g} away from that of "
                f"{next(iter(clocks)).name}: resample the signals to one clock"
            )
