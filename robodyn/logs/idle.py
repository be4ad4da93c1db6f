"""Thinning of the stretches in which a robot stands still."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from robodyn.errors import InputError
from robodyn.logs.log import Log, episode_slices
from robodyn.logs.motion_flaws import moving_joints

IDLE_SPEED = 0.02  # as a share of the log's top speed
MOVING_SPEED = 0.05  # rad/s or m/s: never idle, whatever a glitch or one fast joint makes of the top speed
IDLE_SHARE = 0.25  # of the rows kept: rest is where static friction shows
KEPT_PER_STRETCH = 25  # at least, so that every pose stays


def informative_rows(log: Log) -> np.ndarray:
    """Sorted indices of all moving rows of a prepared log, and of evenly spaced rows of each idle stretch.

    The longest stretches are thinned first, until rest makes up a quarter of the result.
    """
    if log.qd is None:
        raise InputError("idle rows are found by their velocities: prepare the log first")
    # Averaged, or noise would look like motion.
    speed = np.abs(uniform_filter1d(log.qd, 9, axis=0)).max(axis=1)
    idle = speed < min(IDLE_SPEED * speed.max(), MOVING_SPEED)
    idle |= not moving_joints(log, log.q).any()  # then the top speed is noise too
    rests = [run for run in episode_slices(2 * log.episode + idle) if idle[run.start]]
    lengths = np.array([run.stop - run.start for run in rests])
    budget = np.count_nonzero(~idle) * IDLE_SHARE / (1 - IDLE_SHARE)
    if lengths.sum() <= budget:
        return np.arange(len(log))

    # With the k shortest stretches kept whole, the others share what is left of the budget.
    ordered = np.sort(lengths)
    shares = (budget - np.cumsum(ordered) + ordered) / np.arange(len(ordered), 0, -1)
    most = max(int(shares.max()), KEPT_PER_STRETCH)
    keep = ~idle
    for run, length in zip(rests, lengths, strict=True):
        keep[np.linspace(run.start, run.stop - 1, min(length, most)).round().astype(int)] = True
    return np.flatnonzero(keep)
