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

from robodyn.errors import InputError, RobodynWarning
from robodyn.joint_names import spelled_like
from robodyn.logs.joints import Joints
from robodyn.rigid.urdf import DescribedRobot, read_urdf
from robodyn.storage.atomic import PathArg

Limits = float | Sequence[float] | np.ndarray | Mapping[str, float] | PathArg
Ranges = ArrayLike | Mapping[str, Sequence[float]] | PathArg

LARGEST_FILE = 1_000_000  # bytes
ROUNDING = 1e-6  # rad or m, and seconds: a plan may go right up to a limit


class JointLimits:
    """All limits of a check. They are infinite where there is none.

    A URDF as `limits` also gives the ranges and speeds, of those joints that `positions` and `speeds` omit.

    Attributes:
        efforts, speeds: the largest magnitudes, (joints,).
        positions: the lower and the upper end, (joints, 2).
    """

    def __init__(
        self, joints: Joints, limits: Limits | None, positions: Ranges | None, speeds: Limits | None
    ) -> None:
        self.efforts, urdf = effort_limits(limits, joints), limits if is_urdf(limits) else None
        self.positions = np.tile([-np.inf, np.inf], (len(joints), 1))
        self.speeds = np.full(len(joints), np.inf)
        for ranges in (each for each in (urdf, positions) if each is not None):
            self.positions = position_limits(ranges, joints, self.positions)
        for fastest in (each for each in (urdf, speeds) if each is not None):
            self.speeds = _speed_limits(fastest, joints, self.speeds)
        if is_urdf(positions if positions is not None else urdf):
            unset = (self.positions == 0).all(axis=1)
            self.positions[unset] = -np.inf, np.inf
            _warn_of_zeros(joints, unset, 'lower="0" upper="0"')
        self._lowest = np.array([self.positions[:, 0] - ROUNDING, -self.speeds - ROUNDING, -self.efforts])
        self._highest = np.array([self.positions[:, 1] + ROUNDING, self.speeds + ROUNDING, self.efforts])
        self.any = bool(np.isfinite([self._lowest, self._highest]).any())
        if not self.any and (positions is not None or speeds is not None):
            raise InputError("the limits do not limit any joint")

    def exceeded(self, samples: np.ndarray) -> np.ndarray:
        """Which of q, qd and tau (..., 3, joints) are beyond their limits."""
        return (samples < self._lowest) | (samples > self._highest)


def effort_limits(limits: Limits | None, joints: Joints) -> np.ndarray:
    """The largest allowed |effort| of each joint, in its unit. It is infinite where there is no limit."""
    found = np.full(len(joints), np.inf)
    if limits is None:
        return found
    given = _urdf_efforts(limits, joints) if is_urdf(limits) else limits
    if np.isinf(found := _magnitudes(given, joints, joints.actuated, found)).all():
        raise InputError("the limits do not limit any joint")
    return found


def position_limits(given: Any, joints: Joints, default: np.ndarray) -> np.ndarray:
    """The lower and the upper end of each joint, (joints, 2). What is not given is taken from `default`."""
    if is_urdf(given):
        found = mechanism_for(joints, given).position_limits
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
    return isinstance(given, str | PathLike) and Path(given).suffix.lower() in (".urdf", ".xml")


def probability(name: str, value: float) -> float:
    if not (isinstance(value, float | np.floating) and 0 < value < 1):
        raise InputError(f"{name} is a probability, so it must lie between 0 and 1, not {value!r}")
    return float(value)


def _speed_limits(given: Any, joints: Joints, default: np.ndarray) -> np.ndarray:
    if is_urdf(given):
        speeds = mechanism_for(joints, given).speed_limits
        _warn_of_zeros(joints, speeds == 0, 'velocity="0"')
        given = np.where(speeds == 0, default, speeds)
    try:
        return _magnitudes(given, joints, [True] * len(joints), default)
    except InputError as error:
        raise InputError(f"speeds: {error}") from error


def _magnitudes(given: Any, joints: Joints, limited: Sequence[bool], default: np.ndarray) -> np.ndarray:
    """(joints,). One number stands for each of the `limited` joints."""
    if hasattr(given := _loaded(given), "keys"):
        by_name = _by_name("limit", given, joints)
    elif not isinstance(values := given.tolist() if hasattr(given, "tolist") else given, Sequence):
        by_name = {name: values for name, chosen in zip(joints.names, limited, strict=True) if chosen}
    elif len(values) == len(joints):
        by_name = dict(zip(joints.names, values, strict=True))
    else:
        raise InputError(
            f"{len(joints)} joints ({', '.join(joints.names)}) need as many limits, not {len(values)}"
        )
    for name, limit in by_name.items():
        if isinstance(limit, bool) or not isinstance(limit, Real) or not float(limit) > 0:
            raise InputError(f"the limit of {name} must be a positive number, not {limit!r}")
    return np.array([by_name.get(*each) for each in zip(joints.names, default, strict=True)], dtype=float)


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


def _urdf_efforts(path: Any, joints: Joints) -> dict[str, float]:
    if joints.effort != "torque":
        raise InputError(f"a URDF limits torques, and the model's effort is a {joints.effort}: give numbers")
    each = zip(joints.names, mechanism_for(joints, path).effort_limits.tolist(), joints.actuated, strict=True)
    efforts = {name: limit for name, limit, driven in each if driven}
    if unset := ", ".join(name for name, limit in efforts.items() if limit == 0):
        raise InputError(
            f'{path} has effort="0" for {unset}, as exporters write for a limit that was not entered: '
            "fill it in, or give numbers as the limits and the URDF as the positions and speeds"
        )
    return efforts


def mechanism_for(joints: Joints, urdf: PathArg) -> DescribedRobot:
    """The URDF's joints in a model's order: by name, or all from base to tip if the model has no names."""
    mechanism = read_urdf(urdf)
    if joints.named or set(spelled_like(joints.names, mechanism.names)) <= set(mechanism.names):
        return read_urdf(urdf, joints.names)
    if len(mechanism.names) != len(joints):
        raise InputError(
            f"the model has {len(joints)} unnamed joints, and {urdf} has {len(mechanism.names)}: give numbers"
        )
    return mechanism
