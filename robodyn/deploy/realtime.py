"""`robodyn.realtime`: one sample in, mean and standard deviation out, in microseconds."""

import ctypes

import numpy as np
from numpy.typing import ArrayLike

from robodyn.errors import InputError
from robodyn.models.compiled_prediction import runner
from robodyn.models.compiled_prediction.source import packed_weights
from robodyn.models.compiled_prediction.trace import RESULTS
from robodyn.models.inverse import InverseDynamics, core_of
from robodyn.models.spec import ModelSpec


class RealtimeStep:
    """`mean, std = step(q, qd, qdd)`, all (joints,). It has buffers of its own, so make one per thread."""

    def __init__(self, spec: ModelSpec, weights: np.ndarray) -> None:
        self._spec, self._weights, joints = spec, weights, spec.topology.joints
        self._shape, self._function = (joints,), runner.compiled(spec, lanes=1)
        self._q, self._qd, self._qdd = state = np.zeros((3, joints), np.float32)
        self._results = np.zeros((RESULTS, joints), np.float32)
        addresses = (ctypes.c_void_p(array.ctypes.data) for array in (*state, self._results))
        self._arguments = ctypes.c_void_p(self._weights.ctypes.data), 1, *addresses, joints

    def __reduce__(self) -> tuple:
        """A copy needs addresses of its own."""
        return type(self), (self._spec, self._weights)

    def __call__(self, q: ArrayLike, qd: ArrayLike, qdd: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        results = self.everything(q, qd, qdd)
        return results[0], results[1]

    def everything(self, q: ArrayLike, qd: ArrayLike, qdd: ArrayLike) -> np.ndarray:
        """(RESULTS, joints), for the monitor."""
        try:
            if not np.shape(q) == np.shape(qd) == np.shape(qdd) == self._shape:
                raise ValueError(f"they have the shapes {np.shape(q)}, {np.shape(qd)} and {np.shape(qdd)}")
            self._q[:], self._qd[:], self._qdd[:] = q, qd, qdd
        except (TypeError, ValueError) as error:
            raise InputError(f"q, qd and qdd must each hold {self._shape[0]} numbers: {error}") from error
        if self._function(*self._arguments):
            raise InputError(
                f"there is no finite prediction for q, qd, qdd = {self._q}, {self._qd}, {self._qdd}"
            )
        return self._results.astype(np.float64)


def realtime(model: InverseDynamics) -> RealtimeStep:
    """Compile the model as it is now for a control loop: `mean, std = step(q, qd, qdd)` on 1-D arrays.

    This needs a C compiler. It takes seconds for the first model of a robot, and milliseconds after that.
    """
    core = core_of(model)
    return RealtimeStep(core.spec, packed_weights(core, lanes=1))
