"""Angles that wrap around."""

import numpy as np

from robodyn.logs.log import Log


def unwrapped(log: Log) -> np.ndarray:
    """Positions (rows, joints) without the jumps of angles that wrap around."""
    q = log.q.copy()
    for joint, kind in enumerate(log.joint_types):
        # A wrapped angle spans one turn at most; larger jumps in anything else are not turns.
        if kind == "revolute" and np.ptp(q[:, joint]) < 2.1 * np.pi:
            q[:, joint] = np.unwrap(q[:, joint])
    return q
