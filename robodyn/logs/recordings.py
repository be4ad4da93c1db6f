"""Which files make up one recording: usually one, and sometimes a file per signal."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from robodyn.errors import InputError
from robodyn.logs.detection import detect_layout, listed
from robodyn.logs.file_names import file_signal, other_words
from robodyn.logs.formats.lerobot import is_data_set
from robodyn.logs.formats.opening import is_bag, open_source, reading_errors
from robodyn.logs.formats.source import Source, warn_about
from robodyn.logs.layout import Layout
from robodyn.logs.names import signal_of
from robodyn.logs.selectors import resolve
from robodyn.logs.signal_files import SignalFile, joined_source
from robodyn.storage.atomic import PathArg

Recording = tuple[PathArg, ...]
Peek = Callable[[PathArg], set[str] | None]  # `_peeked_signals` of a file
MAX_FILES = 7  # one for each signal
_HOW_TO_NAME = "rename it after its signal (q, qd, qdd, tau, current, target or time), or pass --files"

# What the files of one run may have in common, from the most to the least
_RUN_KEYS: tuple[Callable[[Path], object], ...] = (
    lambda path: (path.parent, other_words(path)),
    lambda path: (path.parent, *filter(str.isdecimal, other_words(path))),
    lambda path: None,
)


def recordings(paths: Sequence[PathArg], layout: Layout, max_gb: float) -> list[Recording]:
    """The files, each alone unless several hold the signals of one recording between them."""
    signals_in: Callable = cache(lambda path: _peeked_signals(Path(path), layout, max_gb))
    paths = [file for path in paths for file in _files_in_folder(Path(path), layout, signals_in) or [path]]
    for key in _RUN_KEYS:
        runs = defaultdict(list)
        for path in paths:
            runs[key(Path(path))].append(path)
        if all(_share_one_recording(run, layout, signals_in) for run in runs.values()):
            return [tuple(run) for run in runs.values()]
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
    files = []
    signals = {}
    for path in map(Path, recording):
        with open_source(path, layout, max_gb) as source:
            files.append(SignalFile.load(source, path, layout, max_gb / len(recording)))
            signals[path] = _signals_in(source, path, layout)
    with reading_errors(name_of(recording)):
        if unknown := [path.name for path, found in signals.items() if not found]:
            lacking = [each for each in ("q", "tau", "qd") if each not in set().union(*signals.values())]
            raise InputError(
                f"these look like a file per signal, but nothing says what {unknown[0]} holds: leave it out, "
                f"{_HOW_TO_NAME}, as in --files {[*lacking, 'qdd'][0]}={unknown[0]}. "
                "If each file is a whole log, name its columns with --q"
            )
        yield joined_source(files, layout)


def _files_in_folder(folder: Path, layout: Layout, signals_in: Peek) -> Sequence[PathArg]:
    """Those that are named after signals, if there are several. A plain name goes before an abbreviation."""
    if not folder.is_dir() or is_bag(folder) or is_data_set(folder):
        return []
    every = [file for file in sorted(folder.iterdir()) if file.is_file() and not file.name.startswith(".")]
    plain = {file: signal for file in every if (signal := file_signal(file, layout, loosely=False))}
    loose = {file: file_signal(file, layout) for file in every}
    named = {
        file: signal
        for file, signal in loose.items()
        if signal and (file in plain or signal not in plain.values())
    }
    if not set(named.values()) - {"q"}:
        return []
    suffixes = {file.suffix for file in named}
    if set(named.values()) == {"target"}:  # beside a file of commands, the robot's state may have any name
        others_alike = [file for file in every if file not in named and file.suffix in suffixes]
        named |= {file: "q" for file in others_alike if "q" in (signals_in(file) or ())}
    others = listed([file.name for file in every if file not in named and file.suffix in suffixes])
    advice = f"If one of {others} has them, {_HOW_TO_NAME}"
    if others and "q" not in named.values():
        raise InputError(f"{folder}: no file is named after the positions. {advice} q=NAME")
    if others and not {"tau", "target"} & set(named.values()):
        warn_about(folder, f"no file is named after the efforts. {advice} tau=NAME")
    return list(named)


def _share_one_recording(paths: Sequence[PathArg], layout: Layout, signals_in: Peek) -> bool:
    """Whether one file has the positions, and each of the others adds a signal.

    Beside a file that is named after its signal, one that says nothing counts too, to be asked about.
    """
    if not 2 <= len(paths) <= MAX_FILES:
        return False
    seen: set[str] = set()
    for path in paths:
        if (signals := signals_in(path)) is None or signals & seen:
            return False
        seen |= signals
    if all(map(signals_in, paths)):
        return "q" in seen
    return any(signals_in(path) == {file_signal(Path(path), layout)} for path in paths)


def _peeked_signals(path: Path, layout: Layout, max_gb: float) -> set[str] | None:
    """None for a whole log in a known format, or for a file whose fault is reported when it is read."""
    if is_bag(path):
        return None
    with suppress(InputError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with open_source(path, layout, max_gb, peek=True) as source:
            if "q" not in source.settings and not detect_layout(source):
                return _signals_in(source, path, layout)
    return None


def _signals_in(source: Source, path: Path, layout: Layout) -> set[str]:
    """By the file's columns, or else by its name."""
    found = {signal for signal in map(signal_of, source.shapes) if signal and signal not in ("t", "episode")}
    stated = "target" in (layout.files or {})
    if file_signal(path, layout) == "target" and (stated or found <= {"q"}):
        return {"target"}
    for signal in ("q", "qd", "qdd", "tau"):
        with suppress(InputError):
            if resolve(getattr(layout, signal) or [], source.shapes, table=source.is_table):
                found.add(signal)
    only_column = signal_of(*source.shapes) if len(source.shapes) == 1 else None
    return found or set(filter(None, [file_signal(path, layout) or only_column]))
