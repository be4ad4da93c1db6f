"""From signals that were logged at the motors to those of the joints."""

import warnings

import numpy as np

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.extract import Columns
from robodyn.logs.joints import Joints
from robodyn.logs.layout import Layout
from robodyn.logs.transmission import checked_transmission, square_matrix


def gear_matrix(layout: Layout, count: int) -> np.ndarray | None:
    """(motors, joints): the layout's gears behind its coupling, if it has either."""
    matrix = None
    for key in ("gears", "coupling"):
        if (given := getattr(layout, key)) not in (None, []):
            factor = square_matrix(key, given, count)
            matrix = factor if matrix is None else matrix @ factor
    if matrix is None and layout.motor_side:
        raise InputError(
            "motor_side says which signals pass through the gears, so it needs gears or a coupling"
        )
    return matrix


def to_joint_side(columns: Columns, joints: Joints, gears: np.ndarray, signals: set[str]) -> None:
    """Convert these signals in place. They are in SI units, with a column per motor."""
    # A passive joint's encoder may be geared too. Only a ratio of 0 gives way to the transmission's 1.
    gears = np.where(gears == 0, checked_transmission(gears, joints.names, joints.actuated), gears)
    inverse = np.linalg.inv(gears)
    if "q" in signals:
        _refuse_wrapped(columns, inverse)
    for signal in signals & columns.values.keys():
        matrix = _effort_matrix(gears, joints.effort) if signal == "tau" else inverse
        motors = columns.values[signal]
        values = np.empty(motors.shape)
        for joint, row in enumerate(matrix):
            used = np.flatnonzero(row)  # one motor's missing value must not spoil the other joints
            with np.errstate(over="ignore", invalid="ignore"):  # damaged rows are dealt with later
                values[:, joint] = motors[:, used] @ row[used]
        columns.values[signal] = values


def add_zero_offsets(columns: Columns, joints: Joints, offsets: list[float]) -> None:
    for name, kind, offset in zip(joints.names, joints.types, offsets, strict=True):
        if kind == "revolute" and abs(offset) > 4 * np.pi:
            message = f"the zero offset of {name} is {offset:g}, which is taken as radians of the joint"
            warnings.warn(f"{message}, whatever the file's unit", RobodynWarning, stacklevel=5)
    for signal in columns.values.keys() & {"q", "target"}:
        columns.values[signal] = columns.values[signal] + offsets


def _effort_matrix(gears: np.ndarray, effort: str) -> np.ndarray:
    """(joints, motors). A current, a voltage or a command keeps its unit, and takes its joint's direction."""
    if effort == "torque":
        return gears.T
    if np.count_nonzero(gears) > len(gears):
        raise InputError(
            f"coupled motors add their torques, which a {effort} does not tell: "
            "give each motor's torque per unit with --gain"
        )
    return np.sign(gears.T)


def _refuse_wrapped(columns: Columns, inverse: np.ndarray) -> None:
    """A motor's lost turn moves its joints by part of a turn, and the log cannot say how many were lost."""
    for angles, label, shares in zip(columns.values["q"].T, columns.labels["q"], inverse.T, strict=True):
        angles = angles[np.isfinite(angles)]
        jumps = np.abs(np.diff(angles)) > 1.9 * np.pi
        if jumps.any() and np.ptp(angles) < 2.01 * np.pi and not np.allclose(shares, shares.round()):
            raise InputError(
                f"the motor angle {label} wraps around after one turn, so it does not say where the joint "
                "is: log the motor's whole turns too"
            )
