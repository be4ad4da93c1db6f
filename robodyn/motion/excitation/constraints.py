"""The limits of a designed motion: as users give them, checked, and completed from the fitted log."""

import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from robodyn.bayes.arrays import as_tensor
from robodyn.checks.fitted_angles import logs_from_zero
from robodyn.checks.given_limits import Ranges
from robodyn.checks.joint_limits import position_limits
from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.wrapping import TURN, nearest_turn, turn_of, turns_from_range
from robodyn.models.inverse import InverseDynamics
from robodyn.models.model import Model
from robodyn.models.rows import LARGEST_SIGNAL


def _logged_ranges(
    model: Model, wraps: np.ndarray, start: np.ndarray | None, stops: np.ndarray
) -> np.ndarray:
    """(joints, 2). The range of an angle that wraps is moved by whole turns to where the motion starts."""
    ranges = np.array(model.baseline.position_ranges)
    middle = ranges.mean(1)
    if start is None:
        outside = middle != middle.clip(*stops.T)
        return ranges - turns_from_range(middle, stops, TURN * (outside & wraps))[:, None]
    outside = start != start.clip(*ranges.T)
    return ranges - nearest_turn(middle - start, TURN * (outside & wraps))[:, None]


def ranges_and_start(
    positions: Ranges | None, start: ArrayLike | None, stops: np.ndarray, fitted: InverseDynamics
) -> tuple[np.ndarray, np.ndarray]:
    """(joints, 2) and (joints,). By default it starts in the log's mean pose, or the nearest one in range.

    Default ranges keep within the `stops` (joints, 2) of a URDF, or `check` would refuse the motion.
    """
    joints, model = fitted.joints, fitted.core
    pose = None if start is None else _numbers("start", start, (len(joints),))
    wraps = model.topology.continuous | (logs_from_zero(model) & (turn_of(joints) > 0))
    logged = _logged_ranges(model, wraps, pose, stops)
    ranges = logged.clip(*stops.T[..., None])
    if positions is not None:
        ranges = position_limits(positions, fitted, ranges)
    ranges = _numbers("positions", ranges, (len(joints), 2))
    guessed = [joint for joint in model.baseline.guessed_ranges if (ranges[joint] == logged[joint]).any()]
    if guessed:
        names = ", ".join(joints.names[joint] for joint in guessed)
        message = (
            f"this model does not know the logged range of {names}, "
            "so the motion may use a whole turn: pass --positions, or fit the model again"
        )
        warnings.warn(message, RobodynWarning, stacklevel=5)
    if pose is None:
        mean = model.scales.centre.cpu().double().numpy()
        # The mean of an angle that wraps can lie opposite to all that was logged.
        outside = (mean != mean.clip(*logged.T)) & wraps
        pose = np.where(outside, logged.mean(1), mean).clip(*ranges.T)
    for name, position, (low, high) in zip(joints.names, pose, ranges, strict=True):
        if not low <= position <= high:
            raise InputError(f"{name} would start at {position:g}, outside its range of {low:g} to {high:g}")
    return ranges, pose


def _numbers(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    values = values.tolist() if isinstance(values, torch.Tensor) else values  # or it would go unchecked
    array = as_tensor(name, values, torch.zeros((), dtype=torch.float64), LARGEST_SIGNAL).numpy()
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape} for the model's joints, and has {array.shape}")
    return array
