"""Reading log files of any supported format."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from robodyn.defaults import MAX_GB
from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.clock import sample_period
from robodyn.logs.damage import find_damage
from robodyn.logs.detection import complete_layout, detect_layout, listed
from robodyn.logs.diagnose import misreadings
from robodyn.logs.extract import Columns, extract
from robodyn.logs.flaws import Flaw, damage_flaws
from robodyn.logs.formats.source import Source, warn_about
from robodyn.logs.joints import Joints, matching_columns
from robodyn.logs.layout import Layout, LayoutNeeded, built_in_layouts, load_layout
from robodyn.logs.log import Log, build_log, episodes_after, signals_of, take_joints
from robodyn.logs.names import unread_joint_signal
from robodyn.logs.overruled_clock import contradiction
from robodyn.logs.recordings import name_of, open_recording, recordings
from robodyn.logs.si_units import convert_to_si
from robodyn.logs.targets import hold_between_commands, why_no_target
from robodyn.storage.atomic import PathArg

_KEYS_FOR_CONVERTED = ("joints", "transmission", "period", "drop_bad_rows", "cutoff", "hold", "delay", "gap")
Split = Callable[[Source, Layout], Iterable[Source]]  # into pieces that are read one by one


class Reading(NamedTuple):
    log: Log
    layout: str | None  # the name of the one that was given or recognised
    labels: dict[str, list[str]]  # the file's columns that each signal came from
    unread: list[str]  # its other columns and arrays


def read_log(*paths: PathArg, layout: PathArg | None = None, max_gb: float = MAX_GB, **keys: Any) -> Log:
    """Read HDF5, delimited text, MAT, NPZ, Parquet, ROS bags or LeRobot data sets.

    Several files become episodes of one log. Files that hold a signal each, such as q.csv and tau.csv,
    are read as one. Rows with missing or absurd values are left out with a RobodynWarning that says
    where they are.

    Args:
        layout: the name of a built-in layout or the path of a TOML file. Not needed for robodyn's own
            logs, for well-known formats, or where the signals have obvious names.
        max_gb: a file with more data than this is refused.
        keys: any keys of a layout, such as `q="[1:7]"` or `position_unit="deg"`. They go before its own.
    """
    check_arguments("read_log", paths, max_gb)
    names, logs = zip(*read_each(paths, layout, keys, max_gb), strict=True)
    return logs[0] if len(logs) == 1 else _joined(logs, names)


def read_each(
    paths: Sequence[PathArg],
    layout: PathArg | None,
    keys: dict[str, Any],
    max_gb: float,
    split: Split | None = None,
) -> Iterator[tuple[str, Log]]:
    """The name and the log of each recording, or of each piece of one."""
    asked = asked_layout(layout, keys)
    for recording in recordings(paths, asked, max_gb):
        name = name_of(recording)
        with open_recording(recording, asked, max_gb) as source:
            for reading in read_source(source, name, layout, keys, max_gb, split):
                yield name, reading.log


def check_arguments(function: str, paths: tuple[PathArg, ...], max_gb: float) -> None:
    if not paths:
        raise InputError(f"{function} needs at least one file")
    if not all(isinstance(path, str | PathLike) for path in paths):
        raise InputError(f"{function} takes each path as an argument of its own: write {function}(*paths)")
    if not max_gb > 0:
        raise InputError(f"max_gb must be positive, not {max_gb}")


def asked_layout(layout: PathArg | None, keys: dict[str, Any]) -> Layout:
    return (Layout() if layout is None else load_layout(layout)).updated(keys)


def read_source(
    source: Source,
    path: PathArg,
    layout: PathArg | None,
    keys: dict[str, Any],
    max_gb: float,
    split: Split | None = None,
) -> Iterator[Reading]:
    """Read an open file, in one piece unless `split` makes more."""
    if source.converted:
        layout, keys = None, _keys_for_converted(path, layout, keys)
    elif layout is None:
        layout = detect_layout(source)
    elif layout in built_in_layouts():
        layout = detect_layout(source, f"{layout}-") or layout  # such as aloha-one-arm for aloha
    asked = asked_layout(layout, keys)
    given = (Layout().updated(keys) if layout in built_in_layouts() else asked).given()
    # A period empties the layout's t, so only the caller's empty t says that the clock is known to be wrong.
    clock = keys["t"] if keys.get("t") is not None else asked_layout(layout, {}).t or None
    targets_named = source.converted or "target" in given or "target" in (asked.files or {})
    try:
        complete = complete_layout(source, asked, given)
        for piece in split(source, complete) if split else [source]:
            columns, joints = _in_si_units(piece, complete, max_gb, path, targets_named)
            log = _to_log(columns, joints, complete, path, piece)
            if (doubt := contradiction(piece, complete, clock, max_gb)) is not None:
                warn_about(path, doubt)
                log.flaws += (Flaw(doubt, 0, int(log.source_rows.max())),)
            if not source.converted:
                notes = [] if piece.first_row else _notes(log, columns, complete, keys)
                warn_about(path, *notes, *misreadings(log))
            unread = [] if source.converted else list(columns.unread)
            yield Reading(log, None if layout is None else str(layout), columns.labels, unread)
    except LayoutNeeded as error:
        advice = built_in_layouts()[str(layout)].description if layout in built_in_layouts() else None
        hints = [*source.remarks[:3], *[f"read as {advice}"] * bool(advice)]
        hints.append("`robodyn inspect` lists its signals and a layout to start from")
        raise LayoutNeeded("; ".join([str(error), *hints])) from error


def _in_si_units(
    source: Source, layout: Layout, max_gb: float, path: PathArg, targets_named: bool
) -> tuple[Columns, Joints]:
    """Targets that the user did not name are left out if they cannot be read, or are something else."""
    try:
        columns = extract(source, layout, max_gb)
        joints = convert_to_si(columns, layout)
    except InputError as error:
        if targets_named or not layout.target:
            raise
        columns, joints = _in_si_units(source, layout.updated({"target": ""}), max_gb, path, True)
        doubt: str | None = str(error)
    else:
        if "target" not in columns.values:
            return columns, joints
        hold_between_commands(columns)
        if doubt := None if targets_named else why_no_target(columns):
            del columns.values["target"], columns.labels["target"]
    if doubt and "tau" not in columns.values and not source.first_row:
        message = f"{np.ravel(layout.target or '')[0]} is not read as the position target: {doubt}"
        warn_about(path, f"{message}. If it is one, name it with --target")
    return columns, joints


def _notes(log: Log, columns: Columns, layout: Layout, keys: dict[str, Any]) -> Iterator[str]:
    """Warnings about what the reading assumed, or passed over."""
    if layout.warning:
        yield layout.warning
    if layout.period_warning and "t" not in columns.labels and keys.get("period") is None:
        yield f"{layout.period_warning}: give the seconds between rows with --period"
    if log.t is not None and log.t[0] > 36_526 and sample_period(log) < 2e-5:
        yield "the clock seems to count days, as spreadsheets do: if so, set scale.t = 86400 in a layout"
    guessed = layout.tau is None and layout.description is None and keys.get("q") is None
    lacks_effort = guessed and log.target is None
    if lacks_effort and (unread := listed(unread_joint_signal(columns.unread, log.joint_names))):
        yield f"no effort was found. Not read: {unread}. If that is the effort, name it with --tau"


def _keys_for_converted(path: PathArg, layout: PathArg | None, keys: dict[str, Any]) -> dict[str, Any]:
    """Leave out what describes a raw file, so that no unit or gain is applied a second time."""
    given = Layout().updated(keys).given()
    kept = {key: value for key, value in given.items() if key in _KEYS_FOR_CONVERTED or value in ("", [])}
    if ignored := ["the layout"] * (layout is not None) + [key for key in given if key not in kept]:
        message = f"{path} is a converted log, and is read without {', '.join(ignored)}"
        warnings.warn(message, RobodynWarning, stacklevel=4)
    return kept


def _to_log(columns: Columns, joints: Joints, layout: Layout, path: PathArg, source: Source) -> Log:
    damage = find_damage(columns, tolerate=bool(layout.drop_bad_rows))
    signals, episode = columns.values, columns.group
    rows = np.arange(len(episode))
    flaws = source.flaws
    source_rows = _source_rows(source, len(rows))
    if "episode" in signals:
        ids = signals.pop("episode")[:, 0]
        episode = _runs(episode, ids) if episode.any() else ids
    elif layout.episode_rows:
        within = rows - np.searchsorted(episode, episode)
        episode = _runs(episode, np.floor(within / layout.episode_rows + 1e-9))
    if "t" in signals:
        signals["t"] = signals["t"][:, 0]
    elif layout.period:
        signals["t"] = rows * layout.period
    if damage:
        warn_about(path, damage.report)
        rows = rows[~damage.bad]
        flaws = flaws + damage_flaws(source_rows[damage.bad])
        episode = episodes_after(rows, episode)
        for name in signals:
            signals[name] = signals[name][rows]
    return build_log(signals, episode, joints, layout.preparation(), source_rows[rows], flaws)


def _source_rows(source: Source, count: int) -> np.ndarray:
    """A converted log keeps those of the file that it was made from."""
    if source.converted and source.shapes.get("source_rows") == (count,):
        return source.load(["source_rows"])["source_rows"].astype(np.int64)
    return source.first_row + np.arange(count)


def _runs(group: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Numbers from 0 that rise wherever the group or the id changes."""
    return np.r_[0, np.cumsum((np.diff(group) != 0) | (np.diff(ids) != 0))]


def _joined(logs: Sequence[Log], paths: Sequence[str]) -> Log:
    if all(log.tau is not None for log in logs) and any(log.target is None for log in logs):
        for log in logs:  # the efforts make them one log all the same
            log.target = None
    first = logs[0]
    parts = []
    joints = first.joints
    for log, path in zip(logs, paths, strict=True):
        try:
            if (here := list(signals_of(log))) != (there := list(signals_of(first))):
                raise InputError(f"the log has {', '.join(here)}, and {paths[0]} has {', '.join(there)}")
            if log.preparation != first.preparation:
                raise InputError(f"the log is to be prepared with other settings than {paths[0]}")
            # Types that no file has stated yet cannot differ.
            found = log.joints if joints.types_stated else replace(log.joints, types_stated=False)
            order = matching_columns(found, joints, compare_effort=True, other=paths[0])
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        joints = joints.completed_by(log.joints.take(order))
        parts.append(signals_of(take_joints(log, order, joints)))
    files = np.repeat(np.arange(len(logs)), [len(log) for log in logs])
    episode = _runs(files, np.concatenate([log.episode for log in logs]))
    signals = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    source_rows = np.concatenate([log.source_rows for log in logs])
    flaws = [flaw for log in logs for flaw in log.flaws]
    return build_log(signals, episode, joints, first.preparation, source_rows, flaws)
