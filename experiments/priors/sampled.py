"""Simulated problems of one input, each with a prior that is known only through its samples."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from paper.problems import Problem
from scipy.integrate import solve_ivp

from priors.functional import Sampler

SWING_TIMES, SWINGS = np.linspace(0, 4, 201), 2000


class Family(NamedTuple):
    prior: Sampler
    truth: Callable[[np.ndarray], np.ndarray]
    noise: float
    seen: tuple[
        float, float
    ]  # the training inputs' range; the test's is twice as wide, about the same centre

    def problem(self, seed: int) -> Problem:
        rng, (low, high) = np.random.default_rng(seed), self.seen
        x = np.r_[np.sort(rng.uniform(low, high, 20)), low + (high - low) * np.linspace(-0.5, 1.5, 200)]
        return Problem.without(np.arange(len(x)) >= 20, x[:, None], rng.normal(self.truth(x), self.noise))


def cubics(x: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(size=(count, 4)) @ np.vander(x[:, 0], 4).T


def waves(x: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Sines of any phase, with amplitudes from 1 to 3 and periods from 1.8 to 2.2."""
    amplitude, period, phase = rng.uniform([1, 1.8, 0], [3, 2.2, 2 * np.pi], (count, 3)).T[..., None]
    return amplitude * np.sin(2 * np.pi * x[:, 0] / period + phase)


def swings(length: np.ndarray, damping: np.ndarray, release: np.ndarray) -> np.ndarray:
    """The angles (pendulums, SWING_TIMES) of pendulums let go from rest, in m, 1/s and rad."""

    def rates(_: float, state: np.ndarray) -> np.ndarray:
        angle, speed = state.reshape(2, -1)
        return np.r_[speed, -9.81 / length * np.sin(angle) - damping * speed]

    return solve_ivp(rates, (0, 4), np.r_[release, 0 * release], t_eval=SWING_TIMES, rtol=1e-6).y[
        : len(length)
    ]


@cache
def _random_swings() -> np.ndarray:
    return swings(*np.random.default_rng(0).uniform([0.5, 0.1, 0.8], [1.2, 0.8, 1.8], (SWINGS, 3)).T)


def pendulums(t: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Runs of the simulator with a random length, damping and angle of release."""
    return np.array(
        [np.interp(t[:, 0], SWING_TIMES, run) for run in _random_swings()[rng.choice(SWINGS, count)]]
    )


def true_pendulum(t: np.ndarray) -> np.ndarray:
    return np.interp(t, SWING_TIMES, swings(np.array([0.8]), np.array([0.4]), np.array([1.3]))[0])


FAMILIES = {
    "x³": Family(cubics, lambda x: x**3, noise=0.5, seen=(-2, 2)),
    "Periodic": Family(waves, lambda x: 2 * np.sin(np.pi * x), noise=0.2, seen=(-2, 2)),
    "Pendulum": Family(pendulums, true_pendulum, noise=0.1, seen=(1, 3)),
}
