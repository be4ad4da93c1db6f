"""Whether a log can be fitted at all, and what a user should know about it."""

from itertools import product

import numpy as np

from robodyn.errors import InputError
from robodyn.logs.damage import outliers
from robodyn.logs.diagnose import UNSIGNED, has_unsigned_efforts, misreadings
from robodyn.logs.log import JOINT_SIGNALS, Log
from robodyn.logs.motion_flaws import moving_joints
from robodyn.logs.prepare import Prepared
from robodyn.logs.wrapping import unwrapped
from robodyn.models.rows import LARGEST_SIGNAL
from robodyn.rigid.chain import Mimic

LEAST_ROWS = 50
MIMIC_PLAY = 0.005  # of a mimic joint's own motion: the most that its leader leaves unexplained
ONE_WAY = 0.02  # the share of a joint's travel below which a direction is as good as missing


def refuse_unusable(prepared: Prepared) -> None:
    """Refuse rows that no model may learn from."""
    log = prepared.log
    if log.tau is None:
        raise InputError("the log has no effort (tau), so there is nothing to learn; it can be predicted on")
    for signal in JOINT_SIGNALS:
        values = getattr(log, signal)
        huge = np.abs(values) >= LARGEST_SIGNAL
        if (absurd := huge | outliers(values, huge)).any():
            row, joint = np.argwhere(absurd)[0]
            place = f"in row {prepared.rows[row]} of {log.joint_names[joint]}"
            raise InputError(
                f"{signal} is {values[row, joint]:g} {place}: leave out such rows with log.select"
            )


def screen(log: Log) -> list[str]:
    """Refuse a prepared log that cannot teach a model, and return warnings about one that teaches little."""
    assert log.tau is not None and log.qd is not None
    if len(log) < LEAST_ROWS:
        raise InputError(f"the log has {len(log)} usable rows, and a fit needs at least {LEAST_ROWS}")
    q = unwrapped(log)
    travel = np.ptp(q, axis=0)
    still = ~moving_joints(log, q)
    if still.all():
        raise InputError("nothing moves in this log, so it cannot teach a model the robot's dynamics")
    constant = np.ptp(log.tau, axis=0) == 0
    if constant.all():
        raise InputError("no joint's effort ever changes in this log: was it recorded?")

    forward = np.maximum(log.qd, 0).sum(0) / np.maximum(np.abs(log.qd).sum(0), 1e-300)
    notes = misreadings(log)
    followers = [mimic.link for mimic in mimic_joints(log)]
    if has_unsigned_efforts(log):
        notes.append(UNSIGNED)
    if shuffled(log):
        notes.append(
            "the rows do not look like a motion in the order of time: shuffled rows make the intervals too "
            "narrow. If they really are independent samples, give each its own episode"
        )
    for joint, name in enumerate(log.joint_names):
        if still[joint]:
            unit = "m" if log.joint_types[joint] == "prismatic" else "rad"
            notes.append(
                f"{name} is hardly excited ({travel[joint]:.2g} {unit} of travel): its motion is not learned"
            )
        elif not ONE_WAY < forward[joint] < 1 - ONE_WAY:
            notes.append(f"{name} is excited in one direction only: its friction in the other is not learned")
        if constant[joint] and log.actuated[joint] and joint not in followers:
            notes.append(f"the effort of {name} never changes: if it has no motor, mark it as passive")
    return notes


def mimic_joints(log: Log) -> tuple[Mimic, ...]:
    """The joints without an effort of their own whose position follows that of a joint with one."""
    q = unwrapped(log)
    idle = np.ptp(np.asarray(log.tau), axis=0) == 0
    moving = moving_joints(log, q)
    found = {}
    for follower, leader in product(np.flatnonzero(moving & idle), np.flatnonzero(moving & ~idle)):
        line = np.polyfit(q[:, leader], q[:, follower], 1)
        if np.std(np.polyval(line, q[:, leader]) - q[:, follower]) < MIMIC_PLAY * np.std(q[:, follower]):
            found[follower] = Mimic(int(follower), int(leader), *line.tolist())
    return tuple(found.values())


def shuffled(log: Log) -> bool:
    """Whether each row is about as far from the next as from any other."""
    q = log.q[:, moving_joints(log, log.q)]
    steps = np.diff(q, axis=0)[np.diff(log.episode) == 0]
    return steps.size > 0 and bool(np.all(np.mean(steps**2, axis=0) > 1.5 * q.var(axis=0)))
