"""Limits as users give them: numbers, a mapping by name, or a TOML or JSON file of either."""

import json
from collections.abc import Mapping, Sequence
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import tomli
from numpy.typing import ArrayLike

from robodyn.errors import InputError
from robodyn.joint_names import spelled_like
from robodyn.logs.joints import Joints
from robodyn.storage.atomic import PathArg

Limits = float | Sequence[float] | np.ndarray | Mapping[str, float | Sequence[float]] | PathArg
Ranges = ArrayLike | Mapping[str, Sequence[float]] | PathArg

LARGEST_FILE = 1_000_000  # bytes


def is_urdf(given: Any) -> bool:
    return isinstance(given, str | PathLike) and Path(given).suffix.lower() in (".urdf", ".xml", ".mjcf")


def probability(name: str, value: float) -> float:
    if not (isinstance(value, float | np.floating) and 0 < value < 1):
        raise InputError(f"{name} is a probability, so it must lie between 0 and 1, not {value!r}")
    return float(value)


def effort_ranges(limits: Limits | None, joints: Joints) -> np.ndarray:
    """(joints, 2). A joint's limit is its largest magnitude, or its lower and its upper end."""
    ranges = np.tile([-np.inf, np.inf], (len(joints), 1))
    for name, limit in ({} if limits is None else _per_joint(limits, joints, joints.actuated)).items():
        if not isinstance(limit, list | tuple | np.ndarray):
            limit = -_positive(name, limit), limit
        elif len(limit) != 2 or not all(isinstance(end, Real) for end in limit) or not limit[0] < limit[1]:
            raise InputError(
                f"the limit of {name} must be a positive number or a lower and an upper end, not {limit!r}"
            )
        ranges[joints.names.index(name)] = limit
    return ranges


def position_ranges(given: Any, joints: Joints, default: np.ndarray) -> np.ndarray:
    """(joints, 2). What is not given is taken from `default`."""
    given = _loaded(given)
    if hasattr(given, "keys"):
        by_name = _by_name("range", given, joints)
        given = [by_name.get(name, ends) for name, ends in zip(joints.names, default, strict=True)]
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


def largest_magnitudes(name: str, given: Limits | None, joints: Joints) -> np.ndarray:
    """(joints,) for the argument of this name, from numbers or a file of them. Infinite if there is none."""
    found = np.full(len(joints), np.inf)
    if given is None:
        return found
    if is_urdf(given):
        raise InputError(f"{name} are not read from a URDF: give numbers")
    found = magnitudes(name, given, joints, joints.actuated, found)
    if np.isinf(found).all():
        raise InputError(f"{name}: the limits do not limit any joint")
    return found


def magnitudes(
    argument: str, given: Any, joints: Joints, limited: Sequence[bool], default: np.ndarray
) -> np.ndarray:
    """(joints,). What is not given is taken from `default`."""
    try:
        by_name = {name: _positive(name, limit) for name, limit in _per_joint(given, joints, limited).items()}
    except InputError as error:
        raise InputError(f"{argument}: {error}") from error
    return np.array([by_name.get(*each) for each in zip(joints.names, default, strict=True)], dtype=float)


def named_once(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """As a dictionary, in which a later limit would otherwise hide an earlier one."""
    names = [name for name, _ in pairs]
    if len(set(names)) < len(names):
        raise InputError(f"{max(names, key=names.count)!r} has more than one limit")
    return dict(pairs)


def _per_joint(given: Any, joints: Joints, limited: Sequence[bool]) -> dict[str, Any]:
    """By name. One number stands for each of the `limited` joints."""
    given = _loaded(given)
    if hasattr(given, "keys"):
        return _by_name("limit", given, joints)
    values = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(values, Sequence):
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


def _loaded(given: Any) -> Any:
    """The contents of a TOML or JSON file, if that is what was given."""
    if not isinstance(given, str | PathLike):
        return given
    path = Path(given)
    suffix = path.suffix.lower()
    if suffix not in (".toml", ".json"):
        raise InputError(f"a file of limits must end in .toml, .json or .urdf, and {path} does not")
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ValueError("it is larger than 1 MB")
        text = path.read_text(encoding="utf-8-sig")
        return tomli.loads(text) if suffix == ".toml" else json.loads(text, object_pairs_hook=named_once)
    except (OSError, ValueError, RecursionError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read limits from {path}: {reason}") from error
