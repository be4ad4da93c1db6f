"""The limits of a designed motion: as users give them, checked, and completed from the fitted log."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from robodyn.bayes.arrays import as_tensor
from robodyn.checks.joint_limits import Limits, Ranges, effort_limits, is_urdf, position_limits
from robodyn.errors import InputError
from robodyn.logs.joints import Joints
from robodyn.models.rows import LARGEST_SIGNAL
from robodyn.models.scales import Scales


def position_ranges(given: Ranges | None, joints: Joints, scales: Scales) -> np.ndarray:
    """(joints, 2). A joint without a range keeps to its logged one, or to one turn if it turns freely."""
    centre, *ends = (
        values.cpu().double().numpy() for values in (scales.centre, scales.lowest, scales.highest)
    )
    logged = np.stack(ends, 1)
    logged = np.where(np.abs(logged) < LARGEST_SIGNAL, logged, np.add.outer(centre, [-math.pi, math.pi]))
    ranges = logged if given is None else position_limits(given, joints, logged)
    return _numbers("positions", ranges, (len(joints), 2))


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
    if is_urdf(given):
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
