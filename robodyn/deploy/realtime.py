"""`robodyn.realtime`: one sample in, mean and standard deviation out, in microseconds."""

from typing import overload

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from robodyn.compiled.kernel import CpuKernel
from robodyn.compiled.modules import compiled_for_one_row
from robodyn.deploy.tracked_step import TrackedStep
from robodyn.errors import InputError
from robodyn.models.adapt.tracker import Tracker
from robodyn.models.compiled_prediction import moments_and_ratio, row_function
from robodyn.models.inverse import InverseDynamics, core_of


class RealtimeStep:
    """`mean, std = step(q, qd, qdd)`, all (joints,). Any thread may call it."""

    def __init__(self, kernel: CpuKernel, table: Tensor, novelty_threshold: float) -> None:
        self._kernel, self._table, self.novelty_threshold = kernel, table, novelty_threshold
        self._joints = kernel.input_sizes[0]

    def __call__(self, q: ArrayLike, qd: ArrayLike, qdd: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        joints = self._joints
        try:
            if (state := np.array((q, qd, qdd), np.float64)).shape != (3, joints):
                raise ValueError(f"they have the shape {state.shape[1:]}")
        except (TypeError, ValueError) as error:
            raise InputError(f"q, qd and qdd must each hold {joints} numbers: {error}") from error
        outputs, finite = self._kernel.row(self._table, state)
        if not finite:
            raise InputError(f"there is no finite prediction for q, qd, qdd = {', '.join(map(str, state))}")
        return outputs[:joints], outputs[joints : 2 * joints]

    def addresses(self) -> tuple[int, int]:
        """For the monitor's C: of the table, and of `run_row`, which gives the MOMENTS and the ratio."""
        return self._table.data_ptr(), self._kernel.row_address()


@overload
def realtime(model: InverseDynamics) -> RealtimeStep: ...
@overload
def realtime(model: Tracker) -> TrackedStep: ...
def realtime(model: InverseDynamics | Tracker) -> RealtimeStep | TrackedStep:
    """Compile the model as it is now for a control loop: `mean, std = step(q, qd, qdd)` on 1-D arrays.

    This needs a C compiler. It takes seconds for the first model of a robot, and milliseconds after that.
    For a `Tracker`, the step also has `observe(q, qd, qdd, tau, t=None)`.
    """
    if isinstance(model, Tracker):
        return TrackedStep(model)
    core = core_of(model)
    kernel, table = compiled_for_one_row(core, row_function(moments_and_ratio, len(model.joints)))
    return RealtimeStep(kernel, table, core.baseline.novelty_threshold)
