"""The limits of a designed motion: as users give them, checked, and completed from the fitted log."""

import math
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from robodyn.bayes.arrays import as_tensor
from robodyn.checks.joint_limits import Limits, effort_limits, mechanism_for
from robodyn.errors import InputError
from robodyn.joint_names import spelled_like
from robodyn.logs.joints import Joints
from robodyn.models.rows import LARGEST_SIGNAL
from robodyn.models.scales import Scales
from robodyn.storage.atomic import PathArg

Ranges = ArrayLike | Mapping[str, Sequence[float]] | PathArg


def position_ranges(given: Ranges | None, joints: Joints, scales: Scales) -> np.ndarray:
    """(joints, 2). A joint without a range keeps to its logged one, or to one turn if it turns freely."""
    centre, *ends = (
        values.cpu().double().numpy() for values in (scales.centre, scales.lowest, scales.highest)
    )
    logged = np.stack(ends, 1)
    logged = np.where(np.abs(logged) < LARGEST_SIGNAL, logged, np.add.outer(centre, [-math.pi, math.pi]))
    if given is None:
        return logged
    if isinstance(given, str | PathLike):
        found = mechanism_for(joints, given).position_limits
        given = np.where(np.isfinite(found), found, logged)
    elif isinstance(given, Mapping):
        given = dict(zip(spelled_like(given, joints.names), given.values(), strict=True))
        if unknown := [name for name in given if name not in joints.names]:
            raise InputError(
                f"there is a range for {unknown[0]!r}, and the joints are {', '.join(joints.names)}"
            )
        given = [given.get(name, ends) for name, ends in zip(joints.names, logged, strict=True)]
    ranges = _numbers("positions", given, (len(joints), 2))
    if (backwards := ranges[:, 0] > ranges[:, 1]).any():
        raise InputError(f"the range of {joints.names[backwards.argmax()]} must give its lower end first")
    return ranges


def start_pose(given: ArrayLike | None, ranges: np.ndarray, joints: Joints, scales: Scales) -> np.ndarray:
    """(joints,). By default the log's mean pose, where the model is surest, or the nearest one in range."""
    if given is None:
        return scales.centre.cpu().double().numpy().clip(*ranges.T)
    pose = _numbers("start", given, (len(joints),))
    for name, position, (low, high) in zip(joints.names, pose, ranges, strict=True):
        if not low <= position <= high:
            raise InputError(f"{name} would start at {position:g}, outside its range of {low:g} to {high:g}")
    return pose


def magnitudes(name: str, given: Limits | None, joints: Joints, default: np.ndarray | float) -> np.ndarray:
    """Limits of speed or acceleration (joints,), which are given like those of effort."""
    if isinstance(given, str | PathLike) and Path(given).suffix.lower() in (".urdf", ".xml"):
        raise InputError(f"{name} are not read from a URDF: give numbers")
    try:
        found = effort_limits(given, joints)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    return np.where(np.isfinite(found), found, default)


def _numbers(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    values = values.tolist() if isinstance(values, torch.Tensor) else values  # or it would go unchecked
    array = as_tensor(name, values, torch.zeros((), dtype=torch.float64), LARGEST_SIGNAL).numpy()
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape} for the model's joints, and has {array.shape}")
    return array
