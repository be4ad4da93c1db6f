import numpy as np
import pytest

from robodyn.logs.window_filter import bell_filter


@pytest.mark.parametrize("velocities", [True, False])
@pytest.mark.parametrize("effort_delay", [0, 0.0005, 0.0123, -0.0004, -0.0071])
@pytest.mark.parametrize("width", [0, 0.004, 0.041])
def test_the_results_are_of_one_instant_whenever_the_effort_was_logged(width, effort_delay, velocities):
    """A unit mass under a rising force. The filter may add a constant to its velocity, and no more."""
    t, window = 0.001 * np.arange(200.0)[:, None], bell_filter(0.001, width, effort_delay)
    motion = t**2 / 2 if velocities else t**3 / 6
    qd, qdd, tau = window(motion, t + effort_delay, velocities)[:, window.size - 1 :]
    np.testing.assert_allclose(tau, qdd, atol=1e-8)
    np.testing.assert_allclose(qd, qdd**2 / 2, atol=1e-4)
    np.testing.assert_allclose(qdd, t[window.size - 1 :] - 0.001 * window.lag, atol=0.00101)
