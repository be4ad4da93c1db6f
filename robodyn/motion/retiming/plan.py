"""Which positions a plan asks for, and whether a robot may take them."""

import warnings

import numpy as np

from robodyn.checks.fitted_angles import logs_from_zero
from robodyn.checks.joint_limits import ROUNDING, JointLimits
from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.joints import matching_columns
from robodyn.logs.log import Log, require_log, take_joints
from robodyn.logs.wrapping import angles_for_ranges, jumps_in, turn_hint, unwrapped
from robodyn.models.inverse import InverseDynamics
from robodyn.models.rows import LARGEST_SIGNAL


def one_path(model: InverseDynamics, plan: Log) -> Log:
    """The plan with the model's joints, unless it cannot be timed."""
    require_log(plan)
    if passive := [model.joints.names[joint] for joint in model.core.topology.passive]:
        raise InputError(f"{passive[0]} has no motor, so it would not keep to the path at another speed")
    if plan.dropped_rows or np.diff(plan.episode).any():
        raise InputError(
            "the plan has several episodes or damaged rows, so it is not one path: time each part"
        )
    columns = matching_columns(plan.joints, model.joints, compare_effort=False, other="the model")
    if (largest := np.abs(plan.q[:, columns]).max()) >= LARGEST_SIGNAL:
        raise InputError(f"the plan has a position of {largest:g}, which cannot be right")
    return take_joints(plan, columns, model.joints)


def positions_and_ranges(
    model: InverseDynamics, plan: Log, bounds: JointLimits
) -> tuple[np.ndarray, np.ndarray]:
    """The plan without its wraps (rows, joints), and the joints' ranges (joints, 2) in the same turn."""
    jumps = jumps_in(plan)
    names = plan.joint_names
    for row, joint in np.argwhere(jumps.doubtful)[:1]:
        message = (
            f"after row {row}, {names[joint]} goes the long way from {plan.q[row, joint]:.4g} to "
            f"{plan.q[row + 1, joint]:.4g}, as it is written. If the angle wraps there, unwrap the plan"
        )
        warnings.warn(message, RobodynWarning, stacklevel=3)
    from_zero = logs_from_zero(model.core)
    angles = angles_for_ranges(plan, bounds.positions, from_zero)
    low, high = bounds.positions.T
    for row, joint in np.argwhere((angles < low - ROUNDING) | (angles > high + ROUNDING))[:1]:
        hint = turn_hint(plan, joint, low[joint], high[joint])
        raise InputError(
            f"{names[joint]} leaves its range of {low[joint]:g} to {high[joint]:g}: it reaches "
            f"{angles[row, joint]:.4g} in row {row} of the plan.{hint}"
        )
    # A robot that logs from 0 to 2π is also commanded that way.
    q = unwrapped(plan, jumps.wraps) if from_zero else angles
    return q, bounds.positions + (q - angles)[0, :, None]
