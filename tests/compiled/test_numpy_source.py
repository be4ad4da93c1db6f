import ctypes

import numpy as np
import pytest

from robodyn.compiled.compiler import load_library
from robodyn.compiled.numpy_source import NumpyTracer


class Swapper:
    state = ("pair",)

    def __init__(self):
        self.pair = np.array([1.0, 2.0])

    def __call__(self, x):
        self.pair = self.pair[::-1]
        y = np.where(x > 0, np.interp(x, [0.1, 0.5, 0.6, 2, 3], [1, 3, 2, 5, 4]), np.sign(x) * x**2)
        y[0] -= np.cumsum(x, axis=1).max(axis=0)
        return [y * self.pair[:, None]]


def test_the_c_does_what_numpy_does_to_the_results_and_the_state():
    swapper = Swapper()
    tracer = NumpyTracer([swapper])
    tracer.function("traced", swapper, (2, 9))
    entry = "void run(double *k, double *s, double *x, double *y) { traced(k, s, x, y); }"
    run, table, state = load_library(tracer.source + entry).run, tracer.table, tracer.first_state
    for x in np.random.default_rng(0).uniform(-1, 4, (20, 2, 9)):
        y = np.empty_like(x)
        run(*(ctypes.c_void_p(array.ctypes.data) for array in (table, state, x, y)))
        np.testing.assert_allclose(y, swapper(x)[0], rtol=1e-12)


@pytest.mark.parametrize(
    "call", [lambda x: x if x[:1] > 0 else -x, np.count_nonzero, np.arctan, lambda x: x.sum(0, keepdims=True)]
)
def test_what_has_no_rule_is_refused(call):
    with pytest.raises(NotImplementedError):
        NumpyTracer().function("traced", lambda x: [call(x)], (3,))
