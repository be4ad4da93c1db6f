"""`robodyn.realtime`: one sample in, mean and standard deviation out, in microseconds."""

import ctypes

import numpy as np
from numpy.typing import ArrayLike

from robodyn.errors import InputError
from robodyn.models.inverse import InverseDynamics, internals
from robodyn.models.kernel import runner
from robodyn.models.kernel.source import kernel_weights


class RealtimeStep:
    """`mean, std = step(q, qd, qdd)`, all (joints,). It has buffers of its own, so make one per thread."""

    def __init__(self, model: InverseDynamics) -> None:
        blocks, calibration = internals(model)
        joints = len(model.joints)
        self._shape, self._function = (joints,), runner.compiled(blocks.structure, lanes=1)
        self._weights = kernel_weights(blocks, calibration, lanes=1)
        self._q, self._qd, self._qdd = state = np.zeros((3, joints), np.float32)
        self._mean, self._std, *_ = moments = np.zeros((4, joints), np.float32)
        addresses = (ctypes.c_void_p(array.ctypes.data) for array in (*state, moments))
        self._arguments = ctypes.c_void_p(self._weights.ctypes.data), 1, *addresses, joints

    def __call__(self, q: ArrayLike, qd: ArrayLike, qdd: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        try:
            if not np.shape(q) == np.shape(qd) == np.shape(qdd) == self._shape:
                raise ValueError(f"they have the shapes {np.shape(q)}, {np.shape(qd)} and {np.shape(qdd)}")
            self._q[:], self._qd[:], self._qdd[:] = q, qd, qdd
        except (TypeError, ValueError) as error:
            raise InputError(f"q, qd and qdd must each hold {self._shape[0]} numbers: {error}") from error
        if self._function(*self._arguments):
            raise InputError(f"there is no finite prediction for q = {q}, qd = {qd}, qdd = {qdd}")
        return self._mean.astype(np.float64), self._std.astype(np.float64)


def realtime(model: InverseDynamics) -> RealtimeStep:
    """Compile the model as it is now for a control loop: `mean, std = step(q, qd, qdd)` on 1-D arrays.

    This needs a C compiler. It takes seconds for the first model of a robot, and milliseconds after that.
    """
    return RealtimeStep(model)
