"""Effort limits, from numbers, names, a file or a URDF."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from robodyn.errors import InputError
from robodyn.joint_names import spelled_like
from robodyn.logs.joints import Joints
from robodyn.rigid.urdf import Mechanism, read_urdf
from robodyn.storage.atomic import PathArg

Limits = float | Sequence[float] | np.ndarray | Mapping[str, float] | PathArg

LARGEST_FILE = 1_000_000  # bytes


def effort_limits(limits: Limits | None, joints: Joints) -> np.ndarray:
    """The largest allowed |effort| of each joint, in its unit. It is infinite where there is no limit."""
    if limits is None:
        return np.full(len(joints), np.inf)
    given = _from_file(Path(limits), joints) if isinstance(limits, str | PathLike) else limits
    by_name = _by_name(given, joints)
    if unknown := [name for name in by_name if name not in joints.names]:
        raise InputError(f"there is a limit for {unknown[0]!r}, and the joints are {', '.join(joints.names)}")
    for name, limit in by_name.items():
        if isinstance(limit, bool) or not isinstance(limit, Real) or not float(limit) > 0:
            raise InputError(f"the limit of {name} must be a positive number, not {limit!r}")
    found = np.array([by_name.get(name, np.inf) for name in joints.names], dtype=float)
    if np.isinf(found).all():
        raise InputError("the limits do not limit any joint")
    return found


def probability(name: str, value: float) -> float:
    if not (isinstance(value, float | np.floating) and 0 < value < 1):
        raise InputError(f"{name} is a probability, so it must lie between 0 and 1, not {value!r}")
    return float(value)


def _by_name(limits: Any, joints: Joints) -> Mapping[str, Any]:
    if hasattr(limits, "keys"):
        return dict(zip(spelled_like(dict(limits), joints.names), dict(limits).values(), strict=True))
    values = limits.tolist() if hasattr(limits, "tolist") else limits
    if not isinstance(values, Sequence):
        return {name: values for name, driven in zip(joints.names, joints.actuated, strict=True) if driven}
    if len(values) != len(joints):
        raise InputError(
            f"{len(joints)} joints ({', '.join(joints.names)}) need as many limits, not {len(values)}"
        )
    return dict(zip(joints.names, values, strict=True))


def _from_file(path: Path, joints: Joints) -> Any:
    suffix = path.suffix.lower()
    if suffix in (".urdf", ".xml"):
        return _from_urdf(path, joints)
    if suffix not in (".toml", ".json"):
        raise InputError(f"a file of limits must end in .toml, .json or .urdf, and {path} does not")
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ValueError("it is larger than 1 MB")
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text) if suffix == ".toml" else json.loads(text, object_pairs_hook=named_once)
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


def _from_urdf(path: Path, joints: Joints) -> dict[str, float]:
    if joints.effort != "torque":
        raise InputError(f"a URDF limits torques, and the model's effort is a {joints.effort}: give numbers")
    each = zip(joints.names, mechanism_for(joints, path).effort_limits.tolist(), joints.actuated, strict=True)
    return {name: limit for name, limit, driven in each if driven}


def mechanism_for(joints: Joints, urdf: PathArg) -> Mechanism:
    """The URDF's joints in a model's order: by name, or all from base to tip if the model has no names."""
    mechanism = read_urdf(urdf)
    if joints.named or set(spelled_like(joints.names, mechanism.names)) <= set(mechanism.names):
        return read_urdf(urdf, joints.names)
    if len(mechanism.names) != len(joints):
        raise InputError(
            f"the model has {len(joints)} unnamed joints, and {urdf} has {len(mechanism.names)}: give numbers"
        )
    return mechanism
