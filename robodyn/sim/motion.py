"""Smooth joint motions with exact derivatives."""

from collections.abc import Callable

import numpy as np

Motion = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]  # seconds -> q, qd, qdd
WAVES = 4


def random_waves(limits: np.ndarray, reach: float, hertz: float, rng: np.random.Generator) -> Motion:
    """A sum of sines per joint, around the middle of its limits (joints, 2).

    Args:
        reach: the share of each joint's range that the motion may use.
        hertz: the highest frequency; the lowest is a quarter of it.
    """
    shape = WAVES, len(limits)
    omega = 2 * np.pi * hertz * (np.linspace(0.25, 0.85, WAVES)[:, None] + rng.uniform(0, 0.15, shape))
    phase, amplitude = (
        rng.uniform(0, 2 * np.pi, shape),
        reach * np.ptp(limits, axis=1) / 2 / omega / (1 / omega).sum(0),
    )

    def motion(t: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        angle = omega * t[:, None, None] + phase
        sine, cosine = amplitude * np.sin(angle), amplitude * np.cos(angle)
        return limits.mean(1) + sine.sum(1), (omega * cosine).sum(1), -(omega**2 * sine).sum(1)

    return motion
