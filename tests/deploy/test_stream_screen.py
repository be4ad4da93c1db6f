import warnings

import numpy as np
import pytest

import robodyn
from robodyn import Monitor, Tracker

NAMES = ("q", "qd", "qdd", "tau")
FAULTS = {
    "position of elbow is frozen": ("q", 0.4),
    "velocity of elbow is zero": ("qd", 0),
    "acceleration of elbow is zero": ("qdd", 0),
    "effort of elbow repeats": ("tau", 0),
}
each_fault = pytest.mark.parametrize(("cause", "fault"), FAULTS.items())


@pytest.fixture
def drifted(arm):
    signals = arm(rows=300, seed=4)
    return signals | {"tau": signals["tau"] + 0.2}


def followed(model, signals, times):
    """The tracker's offsets, and its warnings."""
    step = robodyn.realtime(Tracker(model))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for row in zip(*(signals[name] for name in NAMES), times, strict=True):
            step.observe(*row)
    return step.tracker, [str(each.message) for each in caught]


@pytest.mark.parametrize(("factor", "unit"), [(1e3, "ms"), (1e6, "µs"), (1e9, "ns")])
def test_a_clock_in_another_unit_gives_the_same_drift(model, drifted, factor, unit):
    expected, said = followed(model, drifted, drifted["t"])
    assert not said and expected.drift.offset.min() > 0.12
    found, said = followed(model, drifted, factor * drifted["t"])
    assert said == [f"the clock counts {unit}, so its times are converted to seconds"]
    assert found.time == pytest.approx(expected.time)
    np.testing.assert_allclose(found.drift.offset, expected.drift.offset, atol=0.02)


def test_without_a_clock_the_period_follows_the_motion(model, drifted):
    tracker, said = followed(model, drifted, [None] * 300)
    assert not said and tracker.clock.period == pytest.approx(0.04)
    tracker.clock.period = 0.004  # as if the model had been fitted on a faster log
    step = robodyn.realtime(tracker)
    for row in zip(*(drifted[name] for name in NAMES), strict=True):
        step.observe(*row)
    assert tracker.clock.period == pytest.approx(0.04, rel=0.05)


def test_pauses_and_new_episodes_get_no_warning(model, drifted):
    rows = np.r_[0:80, 150:230, 20:100]
    assert not followed(model, {name: drifted[name][rows] for name in NAMES}, drifted["t"][rows])[1]


@each_fault
def test_a_stuck_signal_is_named_once_and_not_learned(model, drifted, cause, fault):
    drifted[fault[0]][100:, 1] = fault[1]
    tracker, said = followed(model, drifted, drifted["t"])
    assert sum(cause in message for message in said) == 1
    earlier = followed(model, {name: drifted[name][:150] for name in NAMES}, drifted["t"][:150])[0]
    np.testing.assert_array_equal(tracker.core.state, earlier.core.state)


@each_fault
def test_the_monitor_does_not_call_it_ok(model, drifted, cause, fault):
    drifted[fault[0]][100:, 1] = fault[1]
    monitor = Monitor(model, 0.04, warn_only=["novelty", "anomalies"])
    verdicts = [monitor.step(*state, tau=tau) for *state, tau in zip(*map(drifted.get, NAMES), strict=True)]
    assert all(verdicts[:100])
    assert all(v.reasons == ("coverage",) and v.inconsistent.tolist() == [0, 1] for v in verdicts[150:])
