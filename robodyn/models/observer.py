"""A momentum observer: the effort's error through causal filters, against thresholds from the fitted log.

The fit runs this code on its log, and the monitor traces it to C.

Positions, velocities, their differences and the effort go through the same short average, and the model is
evaluated there. So the error holds a contact whether the efforts or the accelerations answer it. Each joint
has two matched filters: the generalised least-squares estimates of a recent step, under the error's
autocovariance in the fitted log. They reject that robot's ripple and the model's slow error.

The threshold is twice the largest filtered error of the log. It widens with the filtered error's own recent
RMS, with the model's standard deviation, and with a change in dry friction, whose timing no model gets right.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robodyn.logs.filtering import running_means
from robodyn.logs.window_filter import WindowFilter, bell_filter

QUICK_WIDTH, CALM_WIDTH = 0.004, 0.04  # s
# In horizons, how long each level is remembered. A push must cross the threshold before it raises the noise.
STD_MEMORY, REVERSAL_MEMORY, NOISE_MEMORY = 1, 2, 4
STD_GROWTH = 3.0  # times the part of the model's std that is beyond the usual one
LEAST_STDS = 1.5  # no threshold is lower, however smooth the fitted log was


@dataclass(frozen=True)
class Detector:
    """For steps in the effort that are `horizon` seconds old. The tuples have an entry per joint.

    Attributes:
        step_response: of its filter, at the end of each of the observer's ticks. It is 1 at the horizon.
        threshold: in the effort's unit, for familiar motion.
        noise_factor: the threshold is at least this times the filtered error's recent RMS.
    """

    horizon: float
    step_response: tuple[tuple[float, ...], ...]
    threshold: tuple[float, ...]
    noise_factor: tuple[float, ...]


@dataclass(frozen=True)
class Observer:
    """What the fit measured.

    Attributes:
        velocities: whether it differentiated measured velocities, or else positions.
        tick: seconds between the entries of a step response.
        usual_std: the model's. It and the next two have an entry per joint.
        friction, reversal_speed: dry friction, and the speed within which it changes its sign.
    """

    velocities: bool
    tick: float
    usual_std: tuple[float, ...]
    friction: tuple[float, ...]
    reversal_speed: tuple[float, ...]
    detectors: tuple[Detector, ...]

    def weights(self, period: float) -> np.ndarray:
        """(detectors, taps, joints) on errors that are `period` seconds apart, newest first."""
        responses = np.pad([each.step_response for each in self.detectors], ((0, 0), (0, 0), (1, 0)))
        ticks = self.tick * np.arange(responses.shape[2])
        times = period * np.arange(math.ceil(ticks[-1] / period - 1e-6) + 1)
        resampled = np.apply_along_axis(lambda response: np.interp(times, ticks, response), 2, responses)
        return np.diff(resampled).swapaxes(1, 2)


class StateFilters(NamedTuple):
    quick: WindowFilter  # for the model's mean, and for the measured effort
    calm: WindowFilter  # for the accelerations that its std is taken at: it would take their noise for motion

    @classmethod
    def of(cls, period: float, effort_delay: float) -> "StateFilters":
        return cls(bell_filter(period, QUICK_WIDTH, effort_delay), bell_filter(period, CALM_WIDTH))


class Levels(NamedTuple):
    """Arrays (rows, detectors, joints), or with one column for all joints."""

    noise: np.ndarray  # the RMS of the filtered errors before each row
    std: np.ndarray  # the model's
    reversal: np.ndarray  # by how much dry friction has just changed
    settled: np.ndarray  # whether there were enough rows to tell


class RecentLevels:
    """Causal, with constant memory. Rows may come in blocks of any size, with the same result."""

    state = ("_once", "_twice", "_variance", "_friction")

    def __init__(self, observer: Observer, period: float) -> None:
        self._observer = observer
        horizons = np.array([[max(each.horizon, period)] for each in observer.detectors])
        self._std_gain, self._reversal_gain, self._noise_gain = (
            -np.expm1(-period / (memory * horizons)) for memory in (STD_MEMORY, REVERSAL_MEMORY, NOISE_MEMORY)
        )
        self.reset()

    def reset(self) -> None:
        detectors = len(self._observer.detectors)
        joints = len(self._observer.friction)
        self._variance, self._friction = np.zeros((2, detectors, joints))
        # The last column is the mean of ones, which tells how much of the others is still their start.
        self._once, self._twice = np.zeros((2, detectors, joints + 1))

    def __call__(self, filtered: np.ndarray, std: np.ndarray, qd: np.ndarray) -> Levels:
        """From filtered errors (rows, detectors, joints), the model's std and the velocity (rows, joints)."""
        observer = self._observer
        before = self._twice[None].copy()
        squares = np.concatenate([filtered**2, np.ones((*filtered.shape[:2], 1))], axis=2)
        # The mean of a mean hardly feels the latest rows.
        once = running_means(squares, self._noise_gain, self._once)
        earlier = np.concatenate([before, running_means(once, self._noise_gain, self._twice)[:-1]])
        share = earlier[..., -1:]
        friction = np.array(observer.friction) * np.tanh(qd / np.array(observer.reversal_speed))
        friction, variance = (np.stack([each] * len(self._once), axis=1) for each in (friction, std**2))
        return Levels(
            noise=np.sqrt(earlier[..., :-1] / (share + 1e-12)),
            std=np.sqrt(running_means(variance, self._std_gain, self._variance)),
            reversal=friction - running_means(friction, self._reversal_gain, self._friction),
            settled=share > 0.25,
        )


def doubt(observer: Observer, levels: Levels) -> np.ndarray:
    """Squared, what a threshold allows for a model less sure than in its log, and for friction's timing."""
    unusual = np.maximum(levels.std**2 - np.array(observer.usual_std) ** 2, 0)
    return STD_GROWTH**2 * unusual + levels.reversal**2


def thresholds(observer: Observer, levels: Levels) -> np.ndarray:
    """(rows, detectors, joints)."""
    fitted = np.array([each.threshold for each in observer.detectors])
    noisy = np.array([each.noise_factor for each in observer.detectors]) * levels.noise
    widened = np.sqrt(np.maximum(fitted, noisy) ** 2 + doubt(observer, levels))
    return np.maximum(widened, LEAST_STDS * levels.std)
