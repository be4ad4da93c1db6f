"""Whether a log can be fitted at all, and what a user should know about it."""

import numpy as np

from robodyn.errors import InputError
from robodyn.logs.diagnose import LEAST_TRAVEL
from robodyn.logs.log import Log, signals_of, unwrapped
from robodyn.models.scales import LARGEST

LEAST_ROWS = 50
ONE_WAY = 0.02  # the share of a joint's travel below which a direction is as good as missing


def screen(log: Log) -> list[str]:
    """Refuse a prepared log that cannot teach a model, and return warnings about one that teaches little."""
    if log.tau is None or log.qd is None:
        raise InputError("the log has no effort (tau), so there is nothing to learn; it can be predicted on")
    if len(log) < LEAST_ROWS:
        raise InputError(f"the log has {len(log)} usable rows, and a fit needs at least {LEAST_ROWS}")
    for signal, values in signals_of(log).items():
        if signal != "t" and np.abs(values).max() >= LARGEST:
            row, joint = np.unravel_index(np.abs(values).argmax(), values.shape)
            raise InputError(f"{signal} is {values[row, joint]:g} in row {row} of {log.joint_names[joint]}")
    travel = np.ptp(unwrapped(log), axis=0)
    still = travel < [LEAST_TRAVEL[kind] for kind in log.joint_types]
    if still.all():
        raise InputError("nothing moves in this log, so it cannot teach a model the robot's dynamics")
    constant = np.ptp(log.tau, axis=0) == 0
    if constant.all():
        raise InputError("no joint's effort ever changes in this log: was it recorded?")

    forward = np.maximum(log.qd, 0).sum(0) / np.maximum(np.abs(log.qd).sum(0), 1e-300)
    notes = []
    for joint, name in enumerate(log.joint_names):
        if still[joint]:
            unit = "m" if log.joint_types[joint] == "prismatic" else "rad"
            notes.append(
                f"{name} is hardly excited ({travel[joint]:.2g} {unit} of travel): its motion is not learned"
            )
        elif not ONE_WAY < forward[joint] < 1 - ONE_WAY:
            notes.append(f"{name} is excited in one direction only: its friction in the other is not learned")
        if constant[joint] and log.actuated[joint]:
            notes.append(f"the effort of {name} never changes: if it has no motor, mark it as passive")
    return notes
