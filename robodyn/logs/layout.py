"""Layouts: where a file keeps its signals and what they mean, as TOML, as flags or as keywords."""

import math
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
import numpy as np
import tomli

from robodyn.errors import InputError
from robodyn.logs.rows import PER_JOINT
from robodyn.logs.settings import Preparation
from robodyn.logs.units import POSITION_UNITS, TIME_UNITS
from robodyn.storage.atomic import PathArg
from robodyn.storage.shipped import LAYOUTS

LAYOUT_VERSION = 1
SIGNALS = ("t", *PER_JOINT, "episode")
Selector = str | list[str]
Ratios = float | list[float | list[float]]  # one for all joints, one for each, or the rows of a matrix


class LayoutNeeded(InputError):
    """A signal that is not where the layout says, or that names alone do not pin down."""


class Layout(msgspec.Struct, frozen=True):
    """The keys of a layout; docs/reference/log-sources.md explains each. None means that a key is not set."""

    description: str | None = None
    warning: str | None = None
    detect: list[str] | None = None
    dataset: dict[str, str] | None = None
    # Where the signals are
    t: Selector | None = None
    q: Selector | None = None
    qd: Selector | None = None
    qdd: Selector | None = None
    tau: Selector | None = None
    target: Selector | None = None
    episode: Selector | None = None
    files: dict[str, str] | None = None
    optional: list[str] | None = None
    episodes: str | None = None
    episode_rows: float | None = None
    period: float | None = None
    period_warning: str | None = None
    transposed: bool | None = None
    final_state: bool | None = None
    interleave: dict[str, str] | None = None
    topic: str | None = None
    decimal: str | None = None
    drop_bad_rows: bool | None = None
    # Their units
    time_unit: str | None = None
    position_unit: str | list[str] | None = None
    scale: dict[str, float | list[float]] | None = None
    gain: float | list[float] | None = None
    # From the motors to the joints
    gears: Ratios | None = None
    coupling: list[list[float]] | None = None
    motor_side: list[str] | None = None
    zero_offsets: float | list[float] | None = None
    # The robot
    joint_names: list[str] | None = None
    joint_types: str | list[str] | None = None
    actuated: list[bool] | None = None
    effort: str | None = None
    effort_units: str | list[str] | None = None
    transmission: Ratios | None = None
    joints: list[str] | None = None
    # Its preparation
    cutoff: float | None = None
    hold: bool | None = None
    delay: float | None = None
    gap: float | None = None
    automatic: bool | None = None

    def __post_init__(self) -> None:
        _choose("time_unit", self.time_unit, TIME_UNITS)
        _choose("position_unit", self.position_unit, POSITION_UNITS)
        _choose("decimal", self.decimal, (".", ","))
        _choose("signal in optional", self.optional, SIGNALS)
        _choose("signal in files", list(self.files or ()), SIGNALS)
        _choose("signal in motor_side", self.motor_side, PER_JOINT)
        _choose("signal in scale", list(self.scale or ()), ("t", *PER_JOINT))
        for name, value in (("period", self.period), ("episode_rows", self.episode_rows)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be positive, not {value}")
        scales = [("scale", each) for each in (self.scale or {}).values()]
        for name, factors in [("gain", self.gain or 1), ("zero_offsets", self.zero_offsets or 0), *scales]:
            if not np.isfinite(factors).all():
                raise InputError(f"{name} must be finite, not {factors}")
        if not all((self.files or {}).values()):
            raise InputError("files needs the name of a file for each signal, as in q=angles.txt")
        self.preparation()

    def preparation(self) -> Preparation:
        return Preparation(self.cutoff, self.hold, self.delay, self.gap, automatic=self.automatic)

    def given(self) -> dict[str, Any]:
        return {key: value for key, value in msgspec.structs.asdict(self).items() if value is not None}

    def updated(self, changes: Mapping[str, Any]) -> "Layout":
        """This layout with other values for some keys."""
        plain = {key: _validated(key, value) for key, value in changes.items()}
        plain = {key: value for key, value in plain.items() if value is not None}
        if "period" in plain:
            plain.setdefault("t", "")
        if "cutoff" in plain:
            plain.setdefault("automatic", None)
        return Layout(**self.given() | plain)


_TYPES = get_type_hints(Layout)


def _validated(key: str, value: Any) -> Any:
    """A key's value as TOML would give it, with lists for tuples and arrays."""
    if key not in _TYPES:
        close = get_close_matches(key, _TYPES, 1)
        hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(_TYPES)}"
        raise InputError(f"a layout has no key {key!r}: {hint}")
    if not isinstance(value, set | frozenset):  # which have no order
        with suppress(msgspec.ValidationError, AttributeError):
            plain = msgspec.to_builtins(value, enc_hook=lambda array: array.tolist())
            return msgspec.convert(plain, _TYPES[key])
    expected = str(_TYPES[key]).removesuffix(" | None").replace("|", "or")
    raise InputError(f"{key} must be {expected}, not {value!r}")


def _choose(what: str, value: str | list[str] | None, options: Any) -> None:
    for choice in [value] if isinstance(value, str) else value or []:
        if choice not in options:
            raise InputError(f"unknown {what} {choice!r}: choose from {' '.join(options)}")


@cache
def built_in_layouts() -> dict[str, Layout]:
    """The layouts and data set cards that ship with robodyn, by name."""
    return {path.stem: _from_toml(path) for path in sorted(LAYOUTS.glob("*/*.toml"))}


def load_layout(name: PathArg) -> Layout:
    """A built-in layout by its name, or a TOML file by its path."""
    if name in built_in_layouts():
        return built_in_layouts()[str(name)]
    if not Path(name).is_file():
        raise InputError(f"the layout {name} is no file, and none of these: {', '.join(built_in_layouts())}")
    return _from_toml(Path(name))


def _from_toml(path: Path) -> Layout:
    try:
        keys = tomli.loads(path.read_text(encoding="utf-8-sig"))
        version = keys.pop("version", None)
        if type(version) is not int:
            raise InputError(f"it must begin with the line: version = {LAYOUT_VERSION}")
        if version > LAYOUT_VERSION:
            raise InputError(f"it has version {version}, and this robodyn reads up to {LAYOUT_VERSION}")
        return Layout().updated(keys)
    except (OSError, ValueError) as error:
        raise InputError(f"layout {path}: {error}") from error
