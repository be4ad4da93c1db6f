"""LeRobot data sets, versions 2 and 3: Parquet files under data/, described by meta/info.json.

Version 2 has a file per episode and version 3 several episodes per file, but their columns are the same.
A column, which LeRobot calls a feature, holds a list per row, and info.json names the list's entries.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from robodyn.errors import InputError
from robodyn.logs.formats.lerobot_units import settle_position_unit
from robodyn.logs.formats.parquet import parquet_source
from robodyn.logs.formats.source import Source, warn_about
from robodyn.logs.joints import chosen_joints
from robodyn.logs.layout import Layout, LayoutNeeded
from robodyn.logs.names import (
    is_commanded,
    is_gripper,
    joint_name,
    natural_key,
    signal_of,
    signal_word,
    words,
)
from robodyn.logs.selectors import resolve

INFO = Path("meta", "info.json")
STATE = "observation.state"
_ONE_SIGNAL = re.compile(r"observations?\.(?:state\.)?(?:(?:joints?|motor)[._])?([a-z]+)")
_ACTION = re.compile(r"actions?(\.(joints?[._])?(pos|positions?|qpos))?")


class _Feature(msgspec.Struct):
    names: Any = None


class _Info(msgspec.Struct):
    codebase_version: str
    features: dict[str, _Feature]
    robot_type: str | None = None
    fps: float = 0.0
    total_frames: int = 0


class _Entry(NamedTuple):
    """One joint's signal."""

    feature: str
    selector: str
    word: str  # for the signal, as written: "pos", "torque", "current"


def is_data_set(path: Path) -> bool:
    return (path / INFO).is_file()


def parquet_or_lerobot_source(path: Path, layout: Layout, max_gb: float) -> Source:
    """A data set's folder, one of its files, or any other Parquet file."""
    root = next(filter(is_data_set, [path, *path.absolute().parents[:3]]), None)
    files = [path]
    if path.is_dir():
        files = sorted(path.glob("data/**/*.parquet"), key=lambda file: natural_key(str(file)))
        if not files:
            raise InputError("this LeRobot data set has no Parquet files under data/: download them too")
    source = parquet_source(files)
    if not path.is_dir() and not {"episode_index", "frame_index"} <= source.shapes.keys():
        return source
    info = _read_info(root) if root else _Info(f"without its {INFO.as_posix()}", {})
    source.format = f"LeRobot {info.codebase_version}"
    _restore_even_clock(source, info.fps)
    notes = [*_missing_rows(source, info, path), *_choose_signals(source, info, layout)]
    warn_about(path, *notes, *settle_position_unit(source, info.robot_type or "", layout, max_gb))
    return source


def _read_info(root: Path) -> _Info:
    try:
        info = msgspec.json.decode((root / INFO).read_text(encoding="utf-8-sig"), type=_Info)
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{INFO.as_posix()} does not describe a LeRobot data set: {error}") from error
    if not re.match(r"v?[23]\.", info.codebase_version):
        raise InputError(f"it is a LeRobot data set {info.codebase_version}, and robodyn reads v2 and v3")
    return info


def _missing_rows(source: Source, info: _Info, path: Path) -> Iterator[str]:
    rows = max((shape[0] for shape in source.shapes.values()), default=0)
    if path.is_dir() and info.total_frames not in (0, rows):
        yield f"the files under data/ have {rows:,} rows, but {INFO.as_posix()} counts {info.total_frames:,}"


def _restore_even_clock(source: Source, fps: float) -> None:
    """LeRobot stamps a row with its number ÷ fps in float32, whose rounding would look like jitter."""
    load = source.load

    def load_even(names: Collection[str]) -> dict[str, np.ndarray]:
        arrays = load(names)
        if (stamps := arrays.get("timestamp")) is not None and fps > 0:
            even = np.round(stamps * fps) / fps
            arrays["timestamp"] = np.where(np.isclose(stamps, even, rtol=2e-7, atol=0), even, stamps)
        return arrays

    source.load = load_even


def _choose_signals(source: Source, info: _Info, layout: Layout) -> Iterator[str]:
    """Fill in the source's settings, and yield warnings about what that assumes or leaves out."""
    names = {key: _entry_names(info.features.get(key), shape) for key, shape in source.shapes.items()}
    settings = source.settings
    found = _joint_signals(names)
    settings["q"] = ""  # or a lone observation.gripper_position would be guessed to be the robot
    settings |= {
        key: name for key, name in (("t", "timestamp"), ("episode", "episode_index")) if name in names
    }
    if layout.q:
        if picked := _picked_names(names, layout):
            settings["joint_names"] = picked
            settings |= _targets(names, picked)
    elif found["q"]:
        joints = _wanted_joints(list(found["q"]), layout)
        if not layout.joints and (others := [joint for joint in found["q"] if joint not in joints]):
            yield f"left out {', '.join(others)}; choose other joints with --joints"
        settings["joint_names"] = joints
        settings |= _targets(names, joints)
        for signal, entries in found.items():
            if not (lacking := [joint for joint in joints if joint not in entries]):
                settings[signal] = [entries[joint].selector for joint in joints]
            elif signal == "tau" and entries and layout.tau is None:
                feature = next(iter(entries.values())).feature
                yield f"{feature} names no effort for {lacking[0]}, so it is not read: choose with --tau"
        if "tau" in settings and layout.tau is None:
            yield from _effort_kind(found["tau"][joints[0]].word, settings, layout)
    else:
        listed = ", ".join(filter(None, names.get(STATE, [])[:16])) or "entries without names"
        source.remarks.append(f"{STATE} has {listed}: if some are joints, pass --q '{STATE}[0:6]' or so")


def _entry_names(feature: _Feature | None, shape: tuple[int, ...]) -> list[str]:
    """A name for each entry of a row, or "" for each. They come as [...], [[...]] or {"motors": [...]}."""
    names = feature.names if feature else None
    width = (*shape, 1)[1]
    if isinstance(names, dict):
        numbered = all(isinstance(place, int) for place in names.values())
        names = sorted(names, key=names.__getitem__) if numbered else list(names.values())
    if isinstance(names, list):
        names = [name for part in names for name in (part if isinstance(part, list) else [part])]
        if all(isinstance(name, str) for name in names) and len(set(names)) == len(names) == width:
            return names
    return [""] * width


def _split(name: str) -> tuple[str, str | None]:
    """("elbow", "pos") from elbow.pos. A name such as elbow or wrist_angle has no word for a signal."""
    name = re.sub(r"(?<=[._])eff$", "effort", name)
    if (word := signal_word(name)) in (None, "angle", "t"):
        return name, None
    joint = joint_name(name)
    return f"joint{joint}" if joint.isdecimal() else joint or name, word


def _joint_signals(names: dict[str, list[str]]) -> dict[str, dict[str, _Entry]]:
    """The measured entries by signal and joint. Of two for the same, the first feature's counts."""
    found: dict[str, dict[str, _Entry]] = defaultdict(dict)
    for feature, word in sorted(_measured_features(names), key=lambda each: signal_of(each[1] or "q") != "q"):
        entries = names[feature]
        if not any(entries):  # as wide as the positions, an unnamed feature has their order
            owner = next((entry.feature for entry in found["q"].values()), feature)
            entries = names[owner] if len(names[owner]) == len(entries) else []
        parts = [(index, name, *_split(name)) for index, name in enumerate(entries) if name]
        default = word or ("pos" if _are_positions([name for _, name, *_ in parts]) else None)
        for index, name, joint, own in parts:
            signal = signal_of(meaning := word or own or default or "")
            if signal in ("q", "qd", "qdd", "tau") and not is_commanded(name) and not _is_cartesian(joint):
                found[signal].setdefault(joint, _Entry(feature, _selector(feature, index, entries), meaning))
    return found


def _targets(names: dict[str, list[str]], joints: list[str]) -> dict[str, list[str]]:
    """The action's entries for these joints, unless their names say that they are no positions."""
    for feature in filter(_ACTION.fullmatch, names):
        entries = names[feature]
        if not any(entries) and len(names.get(STATE, [])) == len(entries):
            entries = names[STATE]
        parts = enumerate(map(_split, entries))
        places = {joint: index for index, (joint, word) in parts if signal_of(word or "q") == "q"}
        if set(joints) <= places.keys():
            return {"target": [_selector(feature, places[joint], entries) for joint in joints]}
    return {}


def _selector(feature: str, index: int, entries: list[str]) -> str:
    return f"{feature}[{index}]" if len(entries) > 1 else feature


def _measured_features(features: Collection[str]) -> Iterator[tuple[str, str | None]]:
    """The state, and features such as observation.velocity with the word for their signal."""
    if STATE in features:
        yield STATE, None
    for feature in features:
        if (match := _ONE_SIGNAL.fullmatch(feature)) and signal_of(match[1]):
            yield feature, match[1]


def _is_cartesian(joint: str) -> bool:
    return not {"x", "y", "z", "ee", "eef", "tcp"}.isdisjoint(words(joint))


def _are_positions(names: list[str]) -> bool:
    """Whether the state's entries without a word for their signal are joint positions.

    Beside x, y and z they may be roll, pitch and yaw. Beside elbow.pos they are something else.
    """
    parts = [_split(name) for name in names if not is_gripper(name)]
    return not any(_is_cartesian(joint) or signal_of(word or "") == "q" for joint, word in parts)


def _wanted_joints(joints: list[str], layout: Layout) -> list[str]:
    """Those that `joints` asks for, or else all but the grippers."""
    if not layout.joints or layout.joint_names:
        return [joint for joint in joints if not is_gripper(joint)] or joints
    return sorted(chosen_joints(layout.joints, joints), key=joints.index)


def _picked_names(names: dict[str, list[str]], layout: Layout) -> list[str] | None:
    """The joints of the entries that the user chose as positions, if they all have names."""
    with suppress(LayoutNeeded):  # which is reported when the positions are read
        picks = resolve(layout.q or [], names, table=False)
        joints = [_split(name)[0] for pick in picks for name in names[pick.array][pick.columns]]
        if all(joints) and len(set(joints)) == len(joints):
            return joints
    return None


def _effort_kind(word: str, settings: dict[str, Any], layout: Layout) -> Iterator[str]:
    kind = word.rstrip("s")
    if kind in ("current", "voltage"):
        settings["effort"] = kind
    stated = layout.effort or layout.effort_units or layout.gain is not None or "tau" in (layout.scale or {})
    if kind not in ("torque", "tau") and not stated:
        assumed = {"current": "a current in A", "voltage": "a voltage in V"}.get(kind, "a torque in N m")
        yield (
            f"LeRobot records no units, so the effort is taken to be {assumed}, while ALOHA's, for one, "
            "is a current in mA: say what it is with --effort or --gain"
        )
