import numpy as np
import pytest

from robodyn import InputError, Log
from robodyn.forward.transitions import logged_transitions


def test_a_log_becomes_steps_with_the_mean_effort_over_each_and_none_across_episodes():
    t = np.arange(402) / 100
    q, tau = np.c_[np.angle(np.exp(5j * t)), t], np.c_[np.cos(3 * t), 0 * t]
    log = Log(t=t, q=q, qd=np.c_[5 + 0 * t, 1 + 0 * t], tau=tau, actuated=[True, False], episode=t > 2.005)
    states, actions, reached = logged_transitions(log, 0.025)
    assert len(states) == 160
    np.testing.assert_allclose(reached - states, [[0.125, 0.025, 0, 0]] * 160, atol=1e-9)
    np.testing.assert_allclose(
        actions[:, 0], (np.sin(3 * reached[:, 1]) - np.sin(3 * states[:, 1])) / 0.075, atol=2e-4
    )
    for each, dt, cause in (
        (log, 0.002, "too few"),
        (log.select(slice(3)), 0.5, "lasts"),
        (Log(q=q), 0.1, "efforts"),
    ):
        with pytest.raises(InputError, match=cause):
            logged_transitions(each, dt)
