"""The faults of a recording that its other signals settle: empty derivatives, and the clock's unit."""

import warnings

import numpy as np

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.clock import sample_period
from robodyn.logs.log import Log, episode_slices, require_log, signals_of, with_signals
from robodyn.logs.motion_flaws import SHORTEST_MISREAD, implied_period, moving_joints
from robodyn.logs.units import CLOCK_UNITS
from robodyn.logs.wrapping import unwrapped

DERIVATIVES = {"qd": "velocities", "qdd": "accelerations"}


def repaired(log: Log, usual_period: float = np.nan) -> Log:
    """With a warning for each change. A plan, which has no efforts or targets, is left as it is.

    Args:
        usual_period: seconds between the robot's rows, which tell the clock's unit if no velocities do.
    """
    require_log(log)
    if log.tau is None and log.target is None:
        return log
    signals = signals_of(log)
    changes = []
    for name, source in (("qd", unwrapped(log)), ("qdd", log.qd)):
        if name in signals and source is not None and (empty := _empty(log, signals[name], source)).any():
            joints = log.joints.listed(empty)
            fault = f"the {DERIVATIVES[name]} of {joints} are zero in every row, though the motion is not"
            if log.t is None:
                raise InputError(f"{fault}, and there is no clock to compute them from: give t")
            changes.append(f"{fault}, so they are computed")
            del signals[name]
    if "qd" not in signals and changes:  # accelerations that came from empty velocities are empty too
        signals.pop("qdd", None)

    if log.t is not None and (period := sample_period(log)) > SHORTEST_MISREAD:
        unit = clock_unit((implied_period(with_signals(log, signals)) or usual_period) / period)
        if unit is not None:
            changes.append(f"the clock counts {CLOCK_UNITS[unit]}, so its times are converted to seconds")
            signals["t"] = log.t * unit
    for message in changes:
        warnings.warn(message, RobodynWarning, stacklevel=4)
    return with_signals(log, signals) if changes else log


def clock_unit(factor: float) -> float | None:
    """The one of CLOCK_UNITS that is near this ratio of real to stated time, if any is."""
    return next((unit for unit in CLOCK_UNITS if 0.7 < factor / unit < 1.4), None)


def _empty(log: Log, derivative: np.ndarray, source: np.ndarray) -> np.ndarray:
    """(joints,). A source that only jumps is a series of rests or steady speeds, which has no derivative."""
    zero = ~derivative.any(axis=0)
    glides = np.zeros(len(log.joints), bool)
    for rows in episode_slices(log.episode) if zero.any() else ():
        largest_step = np.abs(np.diff(source[rows], axis=0)).max(axis=0, initial=0)
        glides |= moving_joints(log, source[rows]) & (largest_step < np.ptp(source[rows], axis=0) / 2)
    return zero & glides
