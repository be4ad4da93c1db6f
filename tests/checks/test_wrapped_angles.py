import numpy as np
import pytest

import robodyn
from robodyn import Log
from robodyn.checks.fitted_angles import logs_from_zero

TURN, RANGES = 2 * np.pi, [[-3, 3]] * 2


def alarms(model, signals, positions=RANGES):
    """The joints that `check` finds beyond their ranges, and the monitor's flags (rows, joints)."""
    events = robodyn.check(model, Log(**signals), positions=positions).events
    monitor = robodyn.Monitor(model, 0.04, positions=positions)
    rows = zip(*(signals[name] for name in ("q", "qd", "qdd", "tau")), strict=True)
    flags = [monitor.step(q, qd, qdd, tau=tau).beyond_limits for q, qd, qdd, tau in rows]
    return {event.joint for event in events if event.kind == "position"}, np.array(flags)


def test_angles_from_0_to_360_degrees_raise_only_true_alarms(model, arm):
    signals = arm(rows=300)
    q, logged = signals["q"], signals | {"q": signals["q"] % TURN}
    first_wrap = np.argmax((np.sign(q) != np.sign(q[0])).any(axis=1))
    joints, flags = alarms(model, logged)
    assert not joints and not flags[first_wrap:].any()
    joints, flags = alarms(model, logged, [[-3, 3], [-0.5, 3]])
    assert joints == {"elbow"} and np.array_equal(flags[first_wrap:, 1], q[first_wrap:, 1] < -0.5)
    joints, flags = alarms(model, signals | {"q": q + np.array([0, TURN])})
    assert joints == {"elbow"} and flags[:, 1].all() and not logs_from_zero(model.core)


def test_where_no_wrap_settles_it_the_alarm_names_the_doubt(model, arm):
    plan = Log(**arm(rows=50) | {"q": np.full((50, 2), 5.8)})
    finding = robodyn.check(model, plan, positions=RANGES).findings["limits"]
    assert not finding.passed and "give its range as 3.283 to 9.283" in finding.text
    with pytest.raises(robodyn.InputError, match="logged from 0 to 360°"):
        robodyn.retime(model, Log(q=[[0, 5.8], [1, 5.9]]), positions=RANGES, accelerations=4)


def test_a_fitted_log_from_0_to_360_degrees_settles_it_for_later_ones(arm, quick):
    signals = arm(rows=200, reach=0.2)
    signals["q"] = (signals["q"] - [0, 1]) % TURN  # only the first joint wraps
    model = robodyn.fit(Log(**signals), physics=False)
    joints, flags = alarms(model, signals | {"q": np.full((200, 2), 5.8)})
    assert logs_from_zero(model.core) and not joints and not flags.any()

    fast = robodyn.retime(model, Log(q=[[5.8, 5.2], [6.2, 5.5]]), positions=RANGES, accelerations=4)
    assert fast.q[-1].tolist() == [6.2, 5.5]
    assert robodyn.check(model, fast, positions=RANGES).findings["limits"].passed
    start = robodyn.excite(model, 5000, seconds=2, positions=RANGES).log.q[0]
    assert start == pytest.approx([0, -1], abs=0.3)
