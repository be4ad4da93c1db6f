"""Smooth joint motions with exact derivatives, and random commands."""

from collections.abc import Callable, Iterator

import numpy as np

Motion = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]  # seconds -> q, qd, qdd
WAVES = 4
RAMP_SECONDS = 1.0  # over which a motion from rest gathers speed
COMMAND_CORRELATION = 0.7  # of one random command with the next


def random_waves(limits: np.ndarray, reach: float, hertz: float, rng: np.random.Generator) -> Motion:
    """A sum of sines per joint, around the middle of its limits (joints, 2).

    Args:
        reach: the share of each joint's range that the motion may use.
        hertz: the highest frequency; the lowest is a quarter of it.
    """
    shape = WAVES, len(limits)
    omega = 2 * np.pi * hertz * (np.linspace(0.25, 0.85, WAVES)[:, None] + rng.uniform(0, 0.15, shape))
    phase = rng.uniform(0, 2 * np.pi, shape)
    amplitude = reach * np.ptp(limits, axis=1) / 2 / omega / (1 / omega).sum(0)

    def motion(t: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        angle = omega * t[:, None, None] + phase
        sine, cosine = amplitude * np.sin(angle), amplitude * np.cos(angle)
        return limits.mean(1) + sine.sum(1), (omega * cosine).sum(1), -(omega**2 * sine).sum(1)

    return motion


def from_rest(motion: Motion) -> Motion:
    """The motion on a clock that starts at rest, so that its start asks for no jump in velocity."""

    def ramped(t: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        fading = np.exp(-t / RAMP_SECONDS)[:, None]
        q, qd, qdd = motion(t - RAMP_SECONDS * (1 - fading[:, 0]))
        return q, qd * (1 - fading), qdd * (1 - fading) ** 2 + qd * fading / RAMP_SECONDS

    return ramped


def correlated_commands(low: np.ndarray, high: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Endless random commands within the bounds. They move a robot further than white noise would."""
    level = np.zeros(np.shape(low))
    while True:
        fresh = (1 - COMMAND_CORRELATION**2) ** 0.5 * rng.standard_normal(level.shape)
        level = COMMAND_CORRELATION * level + fresh
        yield np.clip((high + low) / 2 + (high - low) / 4 * level, low, high)
