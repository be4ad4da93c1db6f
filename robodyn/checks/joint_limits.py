"""Limits of effort, speed and position, from numbers, names, a file or a URDF."""

import json
import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import tomli
from numpy.typing import ArrayLike

from robodyn.checks.described_limits import described_efforts, described_robot
from robodyn.errors import InputError, RobodynWarning
from robodyn.joint_names import spelled_like
from robodyn.logs.joints import Joints
from robodyn.models.inverse import InverseDynamics
from robodyn.storage.atomic import PathArg

Limits = float | Sequence[float] | np.ndarray | Mapping[str, float | Sequence[float]] | PathArg
Ranges = ArrayLike | Mapping[str, Sequence[float]] | PathArg

LARGEST_FILE = 1_000_000  # bytes
ROUNDING = 1e-6  # rad or m, and seconds: a plan may go right up to a limit


class JointLimits:
    """All limits of a check. They are infinite where there is none.

    A URDF as `limits` also gives the ranges and speeds, of those joints that `positions` and `speeds` omit.

    It refuses a description with a limit that cannot be worked out, unless the check may be `partial`.

    Attributes:
        efforts, positions: the lower and the upper end, (joints, 2).
        speeds: the largest magnitudes, (joints,).
        unknown: a sentence for each limit that a description has, and that these do not hold.
    """

    def __init__(
        self,
        model: InverseDynamics,
        limits: Limits | None,
        positions: Ranges | None,
        speeds: Limits | None,
        partial: bool = False,
    ) -> None:
        joints, urdf = model.joints, limits if is_urdf(limits) else None
        self.unknown = _unknown_limits(model, urdf, positions)
        if self.unknown and not partial:
            raise InputError(self.unknown[0])
        self.efforts = _effort_ranges(limits, model)
        if limits is not None and np.isinf(self.efforts).all() and not self.unknown:
            raise InputError("the limits do not limit any joint")
        self.positions = np.tile([-np.inf, np.inf], (len(joints), 1))
        self.speeds = np.full(len(joints), np.inf)
        for ranges in (each for each in (urdf, positions) if each is not None):
            self.positions = position_limits(ranges, model, self.positions)
        for fastest in (each for each in (urdf, speeds) if each is not None):
            self.speeds = _speed_limits(fastest, model, self.speeds)
        if is_urdf(positions if positions is not None else urdf):
            unset = (self.positions == 0).all(axis=1)
            self.positions[unset] = -np.inf, np.inf
            _warn_of_zeros(joints, unset, 'lower="0" upper="0"')
        self._lowest = np.array(
            [self.positions[:, 0] - ROUNDING, -self.speeds - ROUNDING, self.efforts[:, 0]]
        )
        self._highest = np.array(
            [self.positions[:, 1] + ROUNDING, self.speeds + ROUNDING, self.efforts[:, 1]]
        )
        self.any = bool(np.isfinite([self._lowest, self._highest]).any() or self.unknown)
        if not self.any and (positions is not None or speeds is not None):
            raise InputError("the limits do not limit any joint")

    def exceeded(self, samples: np.ndarray) -> np.ndarray:
        """Which of q, qd and tau (..., 3, joints) are beyond their limits."""
        return (samples < self._lowest) | (samples > self._highest)


def effort_shares(low: np.ndarray, high: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """(2, ..., joints): how much of the way to its upper and to its lower limit an interval of efforts goes.

    The way starts in the middle of the `limits` (joints, 2). It is 1 at the limit, and 0 where there is none.
    """
    ends, half = np.array([limits[:, 1], -limits[:, 0]]), (limits[:, 1] - limits[:, 0]) / 2
    ways = np.where(np.isfinite(half), half, np.maximum(np.abs(ends), 1))
    starts = np.nan_to_num(ends, posinf=0) - np.nan_to_num(ways, posinf=0)
    return np.array([(high - starts[0]) / ways[0], (-low - starts[1]) / ways[1]])


def effort_text(ends: np.ndarray, unit: str) -> str:
    """Such as "15 N m", or "0 to 15 N m" for uneven limits."""
    return f"{ends[1]:g} {unit}" if ends[0] == -ends[1] else f"{ends[0]:g} to {ends[1]:g} {unit}"


def largest_magnitudes(given: Limits | None, joints: Joints) -> np.ndarray:
    """(joints,), from numbers or a file of numbers. It is infinite where there is no limit."""
    found = np.full(len(joints), np.inf)
    if given is not None and np.isinf(found := _magnitudes(given, joints, joints.actuated, found)).all():
        raise InputError("the limits do not limit any joint")
    return found


def _effort_ranges(limits: Limits | None, model: InverseDynamics) -> np.ndarray:
    """(joints, 2). A joint's limit is its largest magnitude, or its lower and its upper end."""
    if is_urdf(limits):
        return described_efforts(limits, model)
    joints, ranges = model.joints, np.tile([-np.inf, np.inf], (len(model.joints), 1))
    for name, limit in ({} if limits is None else _per_joint(limits, joints, joints.actuated)).items():
        if not isinstance(limit, list | tuple | np.ndarray):
            limit = -_positive(name, limit), limit
        elif len(limit) != 2 or not all(isinstance(end, Real) for end in limit) or not limit[0] < limit[1]:
            raise InputError(
                f"the limit of {name} must be a positive number or a lower and an upper end, not {limit!r}"
            )
        ranges[joints.names.index(name)] = limit
    return ranges


def _unknown_limits(model: InverseDynamics, urdf: Any, positions: Any) -> list[str]:
    """Those of the descriptions given as limits and as positions. Numbers for a joint's range settle it."""
    names, sentences = model.joints.names, []
    ranged = np.zeros(len(names), bool)
    if positions is not None and not is_urdf(positions):
        open_ends = np.tile([-np.finfo(float).max, np.finfo(float).max], (len(names), 1))
        ranged = (position_limits(positions, model, open_ends) != open_ends).any(axis=1)
    for kind, path, asked, remedy in (
        (
            "effort",
            urdf,
            model.joints.actuated,
            "give numbers as the limits, and the file as the positions and speeds",
        ),
        ("position", positions if is_urdf(positions) else urdf, ~ranged, "give its range as numbers"),
    ):
        if path is not None:
            for name, unknown, wanted in zip(
                names, described_robot(path, model).unknown_limits, asked, strict=True
            ):
                if wanted and kind in unknown:
                    sentences.append(
                        f"The {kind} limit of {name} cannot be worked out from {Path(path).name}, "
                        f"because {unknown[kind]}: {remedy}."
                    )
    return sentences


def position_limits(given: Any, model: InverseDynamics, default: np.ndarray) -> np.ndarray:
    """The lower and the upper end of each joint, (joints, 2). What is not given is taken from `default`."""
    joints = model.joints
    if is_urdf(given):
        found = described_robot(given, model).position_limits
        given = np.where(np.isinf(found), default, found)
    elif hasattr(given := _loaded(given), "keys"):
        given = _by_name("range", given, joints)
        given = [given.get(name, ends) for name, ends in zip(joints.names, default, strict=True)]
    try:
        ranges = np.array(given.tolist() if hasattr(given, "tolist") else given, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"positions must be two real numbers per joint: {error}") from error
    if ranges.shape != default.shape:
        raise InputError(f"positions must have shape {default.shape}, two per joint, and has {ranges.shape}")
    for name, (low, high) in zip(joints.names, ranges, strict=True):
        if not low <= high:
            raise InputError(f"the range of {name} must give its lower end first, not {low:g} to {high:g}")
    return ranges


def is_urdf(given: Any) -> bool:
    return isinstance(given, str | PathLike) and Path(given).suffix.lower() in (".urdf", ".xml", ".mjcf")


def probability(name: str, value: float) -> float:
    if not (isinstance(value, float | np.floating) and 0 < value < 1):
        raise InputError(f"{name} is a probability, so it must lie between 0 and 1, not {value!r}")
    return float(value)


def _speed_limits(given: Any, model: InverseDynamics, default: np.ndarray) -> np.ndarray:
    joints = model.joints
    if is_urdf(given):
        speeds = described_robot(given, model).speed_limits
        _warn_of_zeros(joints, speeds == 0, 'velocity="0"')
        given = np.where(speeds == 0, default, speeds)
    try:
        return _magnitudes(given, joints, [True] * len(joints), default)
    except InputError as error:
        raise InputError(f"speeds: {error}") from error


def _magnitudes(given: Any, joints: Joints, limited: Sequence[bool], default: np.ndarray) -> np.ndarray:
    """(joints,). What is not given is taken from `default`."""
    by_name = {name: _positive(name, limit) for name, limit in _per_joint(given, joints, limited).items()}
    return np.array([by_name.get(*each) for each in zip(joints.names, default, strict=True)], dtype=float)


def _per_joint(given: Any, joints: Joints, limited: Sequence[bool]) -> dict[str, Any]:
    """By name. One number stands for each of the `limited` joints."""
    if hasattr(given := _loaded(given), "keys"):
        return _by_name("limit", given, joints)
    if not isinstance(values := given.tolist() if hasattr(given, "tolist") else given, Sequence):
        return {name: values for name, chosen in zip(joints.names, limited, strict=True) if chosen}
    if len(values) != len(joints):
        raise InputError(
            f"{len(joints)} joints ({', '.join(joints.names)}) need as many limits, not {len(values)}"
        )
    return dict(zip(joints.names, values, strict=True))


def _positive(name: str, limit: Any) -> float:
    if isinstance(limit, bool) or not isinstance(limit, Real) or not float(limit) > 0:
        raise InputError(f"the limit of {name} must be a positive number, not {limit!r}")
    return float(limit)


def _by_name(what: str, given: Any, joints: Joints) -> dict[str, Any]:
    by_name = dict(zip(spelled_like(dict(given), joints.names), dict(given).values(), strict=True))
    if unknown := [name for name in by_name if name not in joints.names]:
        raise InputError(
            f"there is a {what} for {unknown[0]!r}, and the joints are {', '.join(joints.names)}"
        )
    return by_name


def _warn_of_zeros(joints: Joints, unset: np.ndarray, written: str) -> None:
    if names := ", ".join(np.array(joints.names)[unset]):
        message = f"the URDF has {written} for {names}, as exporters write for a limit that was not entered"
        warnings.warn(f"{message}: it is not checked", RobodynWarning, stacklevel=4)


def _loaded(given: Any) -> Any:
    """The contents of a TOML or JSON file, if that is what was given."""
    if not isinstance(given, str | PathLike):
        return given
    if (suffix := (path := Path(given)).suffix.lower()) not in (".toml", ".json"):
        raise InputError(f"a file of limits must end in .toml, .json or .urdf, and {path} does not")
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ValueError("it is larger than 1 MB")
        text = path.read_text(encoding="utf-8-sig")
        return tomli.loads(text) if suffix == ".toml" else json.loads(text, object_pairs_hook=named_once)
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(
            f"cannot read limits from {path}: {getattr(error, 'strerror', None) or error}"
        ) from error


def named_once(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """As a dictionary, in which a later limit would otherwise hide an earlier one."""
    names = [name for name, _ in pairs]
    if len(set(names)) < len(names):
        raise InputError(f"{max(names, key=names.count)!r} has more than one limit")
    return dict(pairs)
