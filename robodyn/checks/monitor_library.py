"""The monitor's C, compiled and called from Python."""

import ctypes
from ctypes import c_char, c_char_p, c_double, c_int, c_void_p

import numpy as np

from robodyn.checks.monitor_program import MonitorProgram
from robodyn.compiled.c_source import c_preamble, defines
from robodyn.compiled.compiler import load_library
from robodyn.deploy.realtime import RealtimeStep

ENTRIES = """
int memory_size(void) { return sizeof(memory); }
int verdict_size(void) { return sizeof(python_verdict); }
void start(const struct watched_model *model, memory *m) { start_watching(model->settings, m); }
void reset(const struct watched_model *model, memory *m) { forget_samples(model->settings, m); }

/* `sample` has q, perhaps qd and qdd, and tau. Returns the reasons, and the warnings in the next byte. */
int step(const struct watched_model *model, memory *m, const double *sample, int signals, python_verdict *v)
{
    const double *qd = signals > 2 ? sample + JOINTS : 0, *qdd = signals > 3 ? sample + 2 * JOINTS : 0;
    const int reasons = watch(model, m, sample, qd, qdd, sample + (signals - 1) * JOINTS, v);
    return reasons | v->warnings << 8;
}
"""


class _WatchedModel(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("settings", "familiar", "weights", "predict")),
        ("novelty_threshold", c_double),
        ("familiar_count", c_int),
    )


class MonitorLibrary:
    """One monitor's memory, and the code that works on it. It can be copied and pickled."""

    def __init__(self, program: MonitorProgram, predict: RealtimeStep) -> None:
        self.__setstate__((program, predict, None))
        self._library.start(*self._addresses)

    def __getstate__(self) -> tuple:
        return self.program, self._predict, self._memory.copy()

    def __setstate__(self, state: tuple) -> None:
        program, predict, memory = state
        self.program = program
        self._predict = predict
        head = [c_preamble(), defines({"PYTHON_JOINTS": program.joints})]
        self._library = library = load_library("\n".join([*head, *program.code.filled("python"), ENTRIES]))
        library.start.argtypes = library.reset.argtypes = [c_void_p, c_void_p]
        library.step.argtypes = [c_void_p, c_void_p, c_char_p, c_int, c_void_p]
        self._memory = np.empty(-(-library.memory_size() // 8)) if memory is None else memory
        self._model = _WatchedModel(
            program.settings.ctypes.data,
            program.familiar.ctypes.data,
            *predict.addresses(),
            predict.novelty_threshold,
            len(program.familiar),
        )
        self._addresses = ctypes.addressof(self._model), self._memory.ctypes.data
        self._size = -(-library.verdict_size() // 8)
        self._joints = program.joints

    def reset(self) -> None:
        self._library.reset(*self._addresses)

    def step(self, sample: np.ndarray) -> tuple[int, int, float, float, np.ndarray, np.ndarray]:
        """From (signals, joints) in float64 to the fields of the verdict in monitor.h.

        Those are the reasons, warnings, delay and novelty, the numbers (8, joints) and the flags (3, joints).
        """
        verdict = np.empty(self._size)
        joints = self._joints
        address = ctypes.addressof(c_char.from_buffer(verdict.data))  # quicker than `verdict.ctypes`
        found = self._library.step(*self._addresses, sample.tobytes(), len(sample), address)
        numbers = np.ndarray((8, joints), np.float64, verdict, 16)
        flags = np.ndarray((3, joints), np.bool_, verdict, 16 + 64 * joints)
        return found & 255, found >> 8, verdict.item(0), verdict.item(1), numbers, flags
