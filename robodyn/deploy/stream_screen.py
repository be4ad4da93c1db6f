"""What the live tracker asks of each sample before it learns from it, in Python and in the export.

A tracker's samples may come at any rate, and their derivatives from any filter. So unlike the monitor, this
flags only what no sensor explains.
"""

from ctypes import c_void_p

import numpy as np
from numpy.typing import ArrayLike

from robodyn.compiled.compiler import load_library
from robodyn.compiled.numpy_source import NumpyTracer
from robodyn.logs.consistency import LEAST_SPEED, LONGEST_PERIOD
from robodyn.logs.filtering import running_means
from robodyn.logs.stuck_signals import FAULTS, SIGNALS, StuckTest
from robodyn.models.inverse import InverseDynamics

CLOCK_GAIN, CLOCK_TOLERANCE = 0.05, 3.0  # per sample; and a factor on the time
LEAST_CORRELATION = 0.9  # of the velocities with the positions' steps, for them to tell the time

PYTHON_ENTRY = """
void screen(const double *k, double *s, const double *sample, double *found)
{
    screen_sample(k, s, sample, sample + %d, found);
}
"""


class ClockTest:
    """Compares the time that a stream states with the time that its motion takes."""

    state = ("_means",)

    def __init__(self) -> None:
        self._means = np.zeros((5, 1))

    def __call__(self, travel: np.ndarray, speed: np.ndarray, elapsed: np.ndarray) -> list[np.ndarray]:
        """Whether it is wrong, and the real time over the stated one, or 0 if the motion does not tell."""
        rate = np.where(elapsed > 0, travel / np.maximum(elapsed, 1e-12), 0)
        products = [(a * b)[None].sum(axis=1) for a, b in ((rate, speed), (rate, rate), (speed, speed))]
        terms = np.stack([*products, elapsed > LONGEST_PERIOD, np.ones(1)])
        gain = np.full((5, 1), CLOCK_GAIN)
        both, rates, speeds, sparse, filled = running_means(terms[None], gain, self._means)[0]
        correlated = both > LEAST_CORRELATION * np.sqrt(rates * speeds)
        told = correlated & (speeds > LEAST_SPEED**2) & (filled > 0.4)
        factor = np.where(told, both / (speeds + 1e-300), 0)
        wrong = told & ((factor > CLOCK_TOLERANCE) | (factor < 1 / CLOCK_TOLERANCE))
        return [wrong | (sparse > 0.9), factor]


def traced_screen(model: InverseDynamics) -> NumpyTracer:
    """Its function `screen_sample` starts from a state of zeros.

    It takes a sample (SIGNALS, joints) and the elapsed seconds. It gives the flags (FAULTS, joints), and
    then the two results of the clock's test.
    """
    stuck, clock = StuckTest(model.joints, model.core.standardiser().typical_speed), ClockTest()

    def screen_sample(sample: np.ndarray, elapsed: np.ndarray) -> list[ArrayLike]:
        timing = clock(*stuck.motion_to(sample), elapsed)
        return [np.concatenate([stuck(sample, elapsed).ravel(), *timing])]

    tracer = NumpyTracer([*stuck.parts, clock])
    tracer.function("screen_sample", screen_sample, (SIGNALS, len(model.joints)), (1,))
    return tracer


class StreamScreen:
    """The compiled test, with its memory.

    Attributes:
        sample: to be filled in before each call: the SIGNALS side by side, and then the elapsed seconds.
    """

    def __init__(self, model: InverseDynamics) -> None:
        tracer, self._names = traced_screen(model), np.array(model.joints.names)
        self.sample = np.zeros(SIGNALS * len(self._names) + 1)
        self._screen = load_library(tracer.source + PYTHON_ENTRY % (self.sample.size - 1)).screen
        self._screen.argtypes = [c_void_p] * 4
        self._table, self._memory = tracer.table, tracer.first_state.copy()
        self._found = np.zeros(len(FAULTS) * len(self._names) + 2)
        self._flags, self._sound = self._found[:-1], bytes(self._found[:-1])
        self._addresses = [each.ctypes.data for each in (self._table, self._memory, self.sample, self._found)]

    def restart(self) -> None:
        self._memory[:] = 0

    def is_sound(self) -> bool:
        self._screen(*self._addresses)
        return self._flags.tobytes() == self._sound  # quicker than `any`

    @property
    def clock_factor(self) -> float:
        """The real time over the stated one, if the clock is wrong and the motion tells. Otherwise 0."""
        return float(self._found[-1] * self._found[-2])

    def faults(self) -> list[str]:
        flags = self._found[:-2].reshape(len(FAULTS), -1) != 0
        named = zip(FAULTS, flags, strict=True)
        found = [text.format(", ".join(self._names[joints])) for text, joints in named if joints.any()]
        clock = "the times are too far apart, or do not match the velocities, as if t were not in seconds"
        return found + [clock] * bool(self._found[-2])
