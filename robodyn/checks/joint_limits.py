"""A robot's limits of effort, speed and position, put together from numbers and descriptions."""

import warnings
from typing import Any

import numpy as np

from robodyn.checks.described_limits import LimitFile
from robodyn.checks.given_limits import Limits, Ranges, effort_ranges, is_urdf, magnitudes, position_ranges
from robodyn.errors import InputError, RobodynWarning
from robodyn.forward.twin.dynamics import Twin
from robodyn.logs.joints import Joints
from robodyn.models.inverse import InverseDynamics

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
        model: InverseDynamics | Twin,
        limits: Limits | None,
        positions: Ranges | None,
        speeds: Limits | None,
        partial: bool = False,
    ) -> None:
        joints = model.joints
        given: tuple[Any, ...] = limits, positions, speeds
        files = {path: LimitFile(path, model) for path in dict.fromkeys(filter(is_urdf, given))}
        efforts, ranges, fastest = (files[each] if is_urdf(each) else each for each in given)
        urdf = efforts if isinstance(efforts, LimitFile) else None
        self.unknown = _unknown_limits(model, urdf, ranges)
        if self.unknown and not partial:
            raise InputError(self.unknown[0])
        self.efforts = urdf.efforts() if urdf else effort_ranges(limits, joints)
        if isinstance(model, Twin) and model.spec.scale is None and np.isfinite(self.efforts).any():
            raise InputError(
                "a twin that was fitted without a description or torques has no unit of effort: "
                "give only --positions and --speeds"
            )
        if urdf and not isinstance(model, Twin):
            _warn_of_unseen_weight(model)
        if limits is not None and np.isinf(self.efforts).all() and not self.unknown:
            raise InputError("the limits do not limit any joint")
        self.positions = np.tile([-np.inf, np.inf], (len(joints), 1))
        self.speeds = np.full(len(joints), np.inf)
        for source in (urdf, ranges):
            if source is not None:
                self.positions = position_limits(source, model, self.positions)
        for source in (urdf, fastest):
            if source is not None:
                self.speeds = _speed_limits(source, joints, self.speeds)
        if isinstance(urdf if ranges is None else ranges, LimitFile):
            unset = (self.positions == 0).all(axis=1)
            self.positions[unset] = -np.inf, np.inf
            _warn_of_zeros(joints, unset, 'lower="0" upper="0"')
        low, high = self.positions.T
        self._lowest = np.array([low - ROUNDING, -self.speeds - ROUNDING, self.efforts[:, 0]])
        self._highest = np.array([high + ROUNDING, self.speeds + ROUNDING, self.efforts[:, 1]])
        self.any = bool(np.isfinite([self._lowest, self._highest]).any() or self.unknown)
        if not self.any and (positions is not None or speeds is not None):
            raise InputError("the limits do not limit any joint")

    def exceeded(self, samples: np.ndarray) -> np.ndarray:
        """Which of q, qd and tau (..., 3, joints) are beyond their limits."""
        return (samples < self._lowest) | (samples > self._highest)


def _warn_of_unseen_weight(model: InverseDynamics) -> None:
    chain = model.core.mechanics().chain
    names = model.joints.names
    if chain is not None and (joints := chain.weightless if chain.gravity.any() else range(len(names))):
        message = (
            f"the logged effort of {', '.join(names[joint] for joint in joints)} leaves gravity out, and so "
            "does this check: if the motors carry the weight, give as limits what they have left"
        )
        warnings.warn(message, RobodynWarning, stacklevel=4)


def effort_shares(low: np.ndarray, high: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """(2, ..., joints): how much of the way to its upper and to its lower limit an interval of efforts goes.

    The way starts in the middle of the `limits` (joints, 2). It is 1 at the limit, and 0 where there is none.
    """
    ends = np.array([limits[:, 1], -limits[:, 0]])
    half = (limits[:, 1] - limits[:, 0]) / 2
    ways = np.where(np.isfinite(half), half, np.maximum(np.abs(ends), 1))
    starts = np.nan_to_num(ends, posinf=0) - np.nan_to_num(ways, posinf=0)
    return np.array([(high - starts[0]) / ways[0], (-low - starts[1]) / ways[1]])


def effort_text(ends: np.ndarray, unit: str) -> str:
    """Such as "15 N m", or "0 to 15 N m" for uneven limits."""
    return f"{ends[1]:g} {unit}" if ends[0] == -ends[1] else f"{ends[0]:g} to {ends[1]:g} {unit}"


def _unknown_limits(model: InverseDynamics | Twin, urdf: LimitFile | None, positions: Any) -> list[str]:
    """Those of the descriptions given as limits and as positions. Numbers for a joint's range settle it."""
    unranged = np.ones(len(model.joints), bool)
    if positions is not None and not isinstance(positions, LimitFile):
        widest = np.finfo(float).max * np.tile([-1, 1], (len(unranged), 1))
        unranged = (position_limits(positions, model, widest) == widest).all(axis=1)
    files = dict.fromkeys(each for each in (urdf, positions) if isinstance(each, LimitFile))
    efforts = urdf.unknown("effort", model.joints.actuated) if urdf else []
    return efforts + [sentence for file in files for sentence in file.unknown("position", unranged)]


def position_limits(given: Any, model: InverseDynamics | Twin, default: np.ndarray) -> np.ndarray:
    """The lower and the upper end of each joint, (joints, 2). What is not given is taken from `default`."""
    given = LimitFile(given, model) if is_urdf(given) else given
    if isinstance(given, LimitFile):
        found = given.robot.position_limits
        given = np.where(np.isinf(found), default, found)
    return position_ranges(given, model.joints, default)


def _speed_limits(given: Any, joints: Joints, default: np.ndarray) -> np.ndarray:
    if isinstance(given, LimitFile):
        speeds = given.robot.speed_limits
        _warn_of_zeros(joints, speeds == 0, 'velocity="0"')
        given = np.where(speeds == 0, default, speeds)
    return magnitudes("speeds", given, joints, [True] * len(joints), default)


def _warn_of_zeros(joints: Joints, unset: np.ndarray, written: str) -> None:
    if names := joints.listed(unset):
        message = f"the URDF has {written} for {names}, as exporters write for a limit that was not entered"
        warnings.warn(f"{message}: it is not checked", RobodynWarning, stacklevel=4)
