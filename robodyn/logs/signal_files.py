"""Joining files that hold a signal each into one source, with columns that are named after the signals."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from robodyn.errors import InputError
from robodyn.logs.clock import latest_rows, looks_like_clock
from robodyn.logs.file_names import file_signal, file_unit, file_word, is_signal_word
from robodyn.logs.formats.source import Source, check_size, in_memory
from robodyn.logs.layout import Layout
from robodyn.logs.names import chain_order, is_clock, joint_name, names_a_position, signal_of, words
from robodyn.logs.units import split_unit

MAX_JOINTS = 32  # in a file with one value a line


@dataclass
class SignalFile:
    """A file in memory.

    Attributes:
        word: what the columns hold, such as "q" or "current", if only the file's name says so.
        clock: the name of the array with the times.
    """

    path: Path
    arrays: dict[str, np.ndarray]
    units: dict[str, str]
    settings: dict
    word: str | None
    clock: str | None

    @classmethod
    def load(cls, source: Source, path: Path, layout: Layout, max_gb: float) -> "SignalFile":
        shapes = {name: shape for name, shape in source.shapes.items() if len(shape) in (1, 2)}
        check_size(8 * sum(map(math.prod, shapes.values())), max_gb)
        arrays = source.load(shapes)
        if (last := f"[{len(arrays) - 1}]") in arrays and last != "[0]" and np.isnan(arrays[last]).all():
            del arrays[last]  # the lines end in a separator
        settings = dict(source.settings)
        signal = file_signal(path, layout)
        clock = settings.pop("t", None) or next((name for name in arrays if signal_of(name) == "t"), None)
        if signal == "t" and len(arrays) == 1:
            (clock,) = arrays
        named = any(signal_of(name) for name in arrays if name != clock)
        word = None if not signal or named or getattr(layout, signal) else file_word(path, layout)
        if signal == "target" and ("target" in (layout.files or {}) or _only_positions(arrays, clock)):
            word = "target"
            arrays = {name: arrays[name] for name in (clock, *_target_columns(arrays, clock)) if name}
        return cls(path, arrays, source.noted_units | source.units, settings, word, clock)

    @property
    def columns(self) -> list[str]:
        return [name for name in self.arrays if name != self.clock]

    @property
    def is_flat(self) -> bool:
        """Whether it has one value a line, besides any clock."""
        return len(self.columns) == 1 and self.arrays[self.columns[0]].squeeze().ndim == 1


def _only_positions(arrays: dict[str, np.ndarray], clock: str | None) -> bool:
    return all(signal_of(name) in (None, "q", "episode") for name in arrays if name != clock)


def _target_columns(arrays: dict[str, np.ndarray], clock: str | None) -> list[str]:
    """Those that are named like positions, or else all that hold numbers."""
    filled = [name for name in arrays if name != clock and not np.isnan(arrays[name]).all()]
    positions = [name for name in filled if signal_of(name) == "q" or names_a_position(name)]
    return positions or [name for name in filled if not signal_of(name)]


def _hold_targets(targets: SignalFile, measured: SignalFile) -> None:
    """Commands may come at their own times: give each measured row the latest."""
    if not targets.clock or not measured.clock:
        return
    stamps, times = (file.arrays[file.clock or ""].ravel() for file in (targets, measured))
    if len(stamps) == len(times) and np.nanmax(np.abs(stamps - times)) <= np.nanmedian(np.diff(times)) / 2:
        return
    first = max(np.nanmin(stamps), np.nanmin(times))
    last = min(np.nanmax(stamps), np.nanmax(times))
    spans = [np.nanmax(clock) - np.nanmin(clock) for clock in (stamps, times)]
    if last - first < max(min(spans) / 2, max(spans) / 100) or (np.diff(stamps) < 0).any():
        raise InputError(
            f"the clock of {targets.path.name} runs from {stamps[0]:.6g} to {stamps[-1]:.6g}, and that of "
            f"{measured.path.name} from {times[0]:.6g} to {times[-1]:.6g}: they must be one rising clock"
        )
    rows = latest_rows(stamps, times)
    for name in targets.columns:
        targets.arrays[name] = np.where(rows < 0, np.nan, targets.arrays[name][rows].T).T
    targets.arrays[targets.clock] = times


def joined_source(files: list[SignalFile], layout: Layout) -> Source:
    _unflatten(files, layout)
    unnamed = [file for file in files if file.word and file.columns]
    for file in unnamed:
        _split_into_columns(file)
    # Without a header, a first column that rises in every file is the clock of each.
    firsts = [file.arrays["[0]"] for file in unnamed if len(file.columns) > 1 and "[0]" in file.arrays]
    if len(firsts) == len(unnamed) > 1 and all(map(looks_like_clock, firsts)):
        for file in unnamed:
            file.clock = file.clock or "[0]"
    measured = [file for file in files if file.word != "target"]
    first_clock = next((file for file in measured + files if file.clock), None)
    targets = next((file for file in files if file.word == "target"), None)
    if targets and first_clock:
        _hold_targets(targets, first_clock)
    _require_one_clock(files)
    joints = _joints_of(measured)
    arrays, units, settings = {}, {}, {}
    for file in files:
        settings.update(file.settings)
        units.update(file.units)
        names = dict(zip(file.columns, _column_names(file, joints), strict=True))
        if file is targets and layout.q:  # then nothing is looked for by name
            settings["target"] = list(names.values())
        if file is first_clock and (clock := file.clock):
            names[clock] = clock if is_clock(clock) or layout.t else _with_unit("time", clock)
        for old, name in names.items():
            arrays[name] = file.arrays[old]
            signal = "target" if file is targets and old != file.clock else signal_of(name)
            in_name = file_unit(file.path) if file_signal(file.path, layout) == signal else None
            if unit := file.units.get(old) or in_name:
                units[name] = unit
    source = in_memory(f"{len(files)} files, with a signal each", arrays, **settings)
    source.noted_units = units
    return source


def _unflatten(files: list[SignalFile], layout: Layout) -> None:
    """Give their rows back to files with one value a line, in which the joints take turns."""
    flat = [(file, file.columns[0]) for file in files if file.is_flat]
    signals = [signal_of(name) or file_signal(file.path, layout) for file, name in flat]
    if "q" not in signals:
        return
    positions, name = flat[signals.index("q")]
    if (count := _interleaved_joints(positions.arrays[name].ravel())) == 1:
        return
    for file, name in flat:
        if (size := file.arrays[name].size) % count:
            raise InputError(
                f"{count} joints take turns in the lines of these files, but the {size:,} values of "
                f"{file.path.name} do not make whole rows: was it cut off?"
            )
        file.arrays[name] = file.arrays[name].reshape(-1, count)
    for file in files:
        if file.clock and file.arrays[file.clock].size == size:  # a time for every value
            file.arrays[file.clock] = file.arrays[file.clock].ravel()[::count]


def _interleaved_joints(positions: np.ndarray) -> int:
    """The shortest step through the values along which they are far smoother than from one to the next."""
    q = positions[:200_000].astype(float)
    steps = range(1, min(MAX_JOINTS, len(q) // 4) + 1)
    roughness = np.array([np.nanmean(np.abs(q[step:] - q[:-step])) for step in steps])
    if not steps or np.nanmean(np.abs(np.diff(q, 2))) <= roughness[0] / 2:  # one joint, however it repeats
        return 1
    smooth = (roughness < roughness[0] / 4) & (roughness <= 1.5 * roughness.min())
    return int(smooth.argmax()) + 1


def _split_into_columns(file: SignalFile) -> None:
    """Number the columns of a file's only array. Time runs along the longer axis."""
    if len(file.columns) == 1 and file.arrays[name := file.columns[0]].ndim == 2:
        table = file.arrays.pop(name)
        if file.clock and file.clock.startswith("["):  # its number is needed for a joint
            file.arrays["time"] = file.arrays.pop(file.clock)
            file.clock = "time"
        for number, column in enumerate(table.T if len(table) >= table.shape[1] else table):
            file.arrays[f"[{number}]"] = column
            if unit := file.units.get(name) or split_unit(name)[1]:
                file.units[f"[{number}]"] = unit


def _labels(file: SignalFile) -> list[str]:
    """What the file calls its joints, without a word for the signal: ang1 is 1, and so is q1."""
    if not file.word:
        first = next((each for each in map(signal_of, file.columns) if each not in (None, "episode")), None)
        return [joint_name(name) for name in file.columns if first and signal_of(name) == first]
    labels = [split_unit(name)[0].strip("[]") for name in file.columns]
    bare = ["_".join(word for word in words(label) if not is_signal_word(word)) for label in labels]
    return bare if all(not label or label.isdecimal() for label in bare) else labels


def _only_counted(labels: list[str]) -> bool:
    """Whether they differ by rising numbers alone, so that their order says as much as they do."""
    alike = len({re.sub(r"\d+", "", label) for label in labels}) == 1
    return alike and chain_order(labels) == list(range(len(labels)))


def _joints_of(files: list[SignalFile]) -> list[str]:
    """The labels that say most about the joints. Those of columns that keep their names go first."""
    labelled = [(file, labels) for file in files if any(labels := _labels(file))]
    fixed = [labels for file, labels in labelled if not file.word or not _only_counted(labels)]
    named = [labels for _, labels in labelled if not all(map(str.isdecimal, labels))]
    agreed = named if len({tuple(map(tuple, map(words, labels))) for labels in named}) == 1 else []
    return next(iter(fixed + agreed), [])


def _column_names(file: SignalFile, joints: list[str]) -> list[str]:
    """With the signal that the file is named after: elbow in torques.csv is elbow_torque."""
    if not file.word:
        return file.columns
    labels = _labels(file)
    if _only_counted(labels) and sorted(labels) != sorted(joints):
        labels = joints if len(joints) == len(labels) else [str(k) for k in range(1, len(labels) + 1)]
    return [
        _with_unit(f"{label}_{file.word}", name) for label, name in zip(labels, file.columns, strict=True)
    ]


def _with_unit(name: str, old: str) -> str:
    return f"{name} [{unit}]" if (unit := split_unit(old)[1]) else name


def _require_one_clock(files: list[SignalFile]) -> None:
    lengths = {file.path.name: max(max(values.shape) for values in file.arrays.values()) for file in files}
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name} has {rows:,}" for name, rows in lengths.items())
        advice = "resample them to one clock"
        if max(lengths.values()) % min(lengths.values()) == 0:
            advice += ", or if a file lists one joint after another in one column, give each joint a column"
        raise InputError(f"the signals need the same rows, but {counts}: {advice}")
    clocks = [(file.path.name, file.arrays[file.clock].ravel()) for file in files if file.clock]
    for name, clock in clocks[1:]:
        first_name, first = clocks[0]
        if (apart := np.nanmax(np.abs(clock - first))) > np.nanmedian(np.abs(np.diff(first))) / 2:
            raise InputError(
                f"the clock of {name} is up to {apart:.3g} away from that of {first_name}: "
                "resample the signals to one clock"
            )
