import copy
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from robodyn import InputError, Log, Monitor, check

PERIOD = 0.04


@pytest.fixture
def pushed(arm):
    signals = arm(rows=400)
    signals["tau"][200:215, 0] += 2
    return signals


def watch(monitor, signals, *names):
    return [
        monitor.step(*sample[:-1], tau=sample[-1])
        for sample in zip(*(signals[n] for n in (*names, "tau")), strict=True)
    ]


def test_with_derivatives_it_says_what_the_offline_check_does(model, pushed):
    pushed["qd"][300:340, 1] = 9
    verdicts, offline = (
        watch(Monitor(model, PERIOD, [20, 9]), pushed, "q", "qd", "qdd"),
        check(model, Log(**pushed), [20, 9]),
    )
    np.testing.assert_array_equal([verdict.anomalous for verdict in verdicts], offline.anomalous_joints)
    np.testing.assert_allclose([verdict.novelty for verdict in verdicts], offline.novelty, rtol=1e-3)
    np.testing.assert_allclose([verdict.risk for verdict in verdicts], offline.row_risk, rtol=0.01, atol=1e-6)
    assert "anomalies" in verdicts[200].reasons and "novelty" in verdicts[320].reasons
    assert "novelty" not in verdicts[360].reasons
    assert all(("limits" in verdict.reasons) == (verdict.risk.max() > 0.05) for verdict in verdicts)


@pytest.mark.parametrize(("names", "delay"), [(("q",), None), (("q", "qd"), None), (("q", "qd"), 0.04)])
def test_without_them_its_numbers_are_late_by_the_stated_delay_and_it_is_not_ok_before_it_can_judge(
    model, pushed, names, delay
):
    monitor = Monitor(model, PERIOD, delay=delay)
    verdicts, lag = watch(monitor, pushed, *names), round(monitor.delay / PERIOD)
    assert monitor.delay == pytest.approx(delay or 0.16)
    assert verdicts[0].reasons == ("starting",) and not verdicts[0] and verdicts[100].ok
    alarms = np.flatnonzero([verdict.anomalous.any() for verdict in verdicts])
    assert alarms[0] in (200, 201) and alarms[-1] < 220 + lag  # the observer does not wait
    assert np.argmax([verdict.error[0] > 1 for verdict in verdicts]) == 200 + lag


def test_the_filter_differentiates_a_wrapping_angle_and_aligns_the_effort(model):
    late, t = copy.copy(model), np.arange(60)[:, None] * [PERIOD, PERIOD]
    late.preparation = replace(model.preparation, delay=0.06)
    monitor, effort_delay = Monitor(late, PERIOD), 0.06 + late.preparation.holds("torque") * PERIOD / 2
    verdict = watch(monitor, {"q": (t**2 / 1.5 + np.pi) % (2 * np.pi) - np.pi, "tau": t}, "q")[-1]
    then = t[-1] - monitor.delay
    expected = model.predict_mean((then**2 / 1.5 + np.pi) % (2 * np.pi) - np.pi, then / 0.75, [1 / 0.75] * 2)
    np.testing.assert_allclose(verdict.mean, expected, rtol=1e-4)
    np.testing.assert_allclose(verdict.mean + verdict.error, then - effort_delay, rtol=1e-6)


def test_a_copy_goes_on_from_the_same_past_and_shares_nothing(model, pushed):
    monitor = Monitor(model, PERIOD)
    watch(monitor, {name: values[:203] for name, values in pushed.items()}, "q")
    later = {name: values[203:] for name, values in pushed.items()}
    monitors = [monitor, copy.deepcopy(monitor), pickle.loads(pickle.dumps(monitor))]
    first, *others = ([(v.reasons, *v.error) for v in watch(each, later, "q")] for each in monitors)
    assert others == [first, first] and any("anomalies" in reasons for reasons, *_ in first)


def test_a_bad_sample_is_never_ok_and_the_monitor_recovers(model, pushed):
    pushed["q"][100, 1], pushed["tau"][300, 0] = np.nan, np.inf
    verdicts = watch(Monitor(model, PERIOD), pushed, "q", "qd")
    assert verdicts[100].reasons == verdicts[300].reasons == ("bad sample",)
    assert not any(verdicts[100:109]) and all(verdicts[109:200])


def test_a_measured_overload_is_reported_at_once_even_by_a_copy_that_is_starting(model):
    verdict = copy.deepcopy(Monitor(model, PERIOD, [40, 12])).step([0, 0], tau=[0, -13])
    assert verdict.reasons == ("starting", "limits") and verdict.risk[1] == 1


def test_wrong_shapes_and_settings_are_refused(model):
    with pytest.raises(InputError, match="2 numbers"):
        Monitor(model, PERIOD).step([0, 0, 0], tau=[0, 0, 0])
    with pytest.raises(InputError, match="period is in seconds"):
        Monitor(model, 1000)
    with pytest.raises(InputError, match="raise the cutoff"):
        Monitor(model, 1e-4, cutoff=0.1)


def test_its_memory_does_not_grow(model, pushed):
    monitor = Monitor(model, PERIOD, 40)
    watch(monitor, pushed, "q")
    tracemalloc.start()
    for _ in range(3):
        watch(monitor, pushed, "q")
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 20_000


@pytest.mark.parametrize("names", [("q",), ("q", "qd"), ("q", "qd", "qdd")])
@pytest.mark.parametrize("joints", [[1], [0, 1]])
def test_a_frozen_bus_is_never_ok_again_until_it_moves(model, arm, names, joints):
    signals = arm(rows=300)
    row = 50 + np.abs(signals["qd"][50:150, 1]).argmax()
    for name in ("q", "qd", "qdd", "tau"):
        signals[name][row:220, joints] = signals[name][row, joints]
    signals["tau"][180] = np.nan
    verdicts = watch(Monitor(model, PERIOD, warn_only=["novelty", "anomalies"]), signals, *names)
    assert all(verdicts[10:row]) and not any(verdicts[row + 4 : 220]) and verdicts[-1].ok
    assert verdicts[219].reasons == ("coverage",) and verdicts[219].inconsistent[1]
    assert verdicts[219].inconsistent[0] <= (0 in joints)


@pytest.mark.parametrize("period", [PERIOD / 4, PERIOD * 4, 1])
def test_a_wrong_period_is_noticed(model, arm, period):
    verdicts = watch(Monitor(model, period), arm(rows=200), "q", "qd")
    assert np.mean(["coverage" in verdict.reasons for verdict in verdicts[50:]]) > 0.7


@pytest.mark.parametrize("pattern", [(2, 2, 2, 1), (1, 2), (3, 2), (1, 1, 1, 1, 3), (1, 2, 3)])
def test_derivatives_may_come_and_go(model, pushed, pattern):
    monitor, states = Monitor(model, PERIOD), np.stack([pushed["q"], pushed["qd"], pushed["qdd"]], 1)
    verdicts = [
        monitor.step(*states[row, : pattern[row % len(pattern)]], tau=pushed["tau"][row])
        for row in range(220)
    ]
    assert all(verdicts[20:200]) and all("anomalies" in verdict.reasons for verdict in verdicts[206:214])


def test_a_monitor_that_is_reset_all_the_time_does_not_stay_at_starting(model):
    monitor = Monitor(model, PERIOD)
    for _ in range(30):
        monitor.reset()
        verdict = monitor.step([0, 0], tau=[0, 0])
    assert verdict.reasons == ("starting", "coverage")


def test_positions_and_speeds_beyond_their_limits_are_reported(model, arm):
    signals = arm(rows=150)
    beyond = np.c_[np.abs(signals["qd"][:, 0]) > 0.5, signals["q"][:, 1] > 0.2]
    settings = {"positions": {"elbow": (-9, 0.2)}, "speeds": {"shoulder": 0.5}}
    verdicts = watch(Monitor(model, PERIOD, **settings), signals, "q", "qd")
    np.testing.assert_array_equal([verdict.beyond_limits for verdict in verdicts], beyond)
    assert ["limits" in verdict.reasons for verdict in verdicts] == beyond.any(1).tolist()
    late = watch(Monitor(model, PERIOD, **settings, warn_only="limits"), signals, "q")
    assert np.mean([verdict.beyond_limits[0] for verdict in late[14:]] == beyond[10:-4, 0]) > 0.97
    assert all(late[10:]) and any(verdict.warnings == ("limits",) for verdict in late)
