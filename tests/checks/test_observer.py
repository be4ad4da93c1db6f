"""The monitor's quick alarm, on the simulated arm at 1 kHz, with a ripple that only its encoders see."""

from dataclasses import replace

import numpy as np
import pytest

import robodyn
from robodyn import Log, Monitor, Preparation
from robodyn.models.fit.observer_design import design_observer
from robodyn.sim.motion import random_waves
from tests.conftest import two_link_effort

PERIOD = 0.001


def record(seconds, seed, hertz=0.4, ripple=0.01):
    rng, t = np.random.default_rng(seed), np.arange(0, seconds, PERIOD)
    q, qd, qdd = random_waves(np.array([[-3.0, 3.0]] * 2), 0.5, hertz, rng)(t)
    tau, phase = rng.normal(two_link_effort(q, qd, qdd), 0.05), 200 * t[:, None] + [0, 2]
    q, qd = q + ripple / 200 * np.sin(phase), rng.normal(qd + ripple * np.cos(phase), 0.002)
    return {"t": t, "q": q, "qd": qd, "tau": tau}


def observing(model, fitted, period=PERIOD, cutoff=5, **settings):
    """A monitor of the model, as if that had been fitted on these signals."""
    preparation = Preparation(cutoff, **settings)
    observer = design_observer(model.core, Log(**fitted), preparation)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model, "preparation", preparation)
        patch.setattr(model.core, "baseline", replace(model.core.baseline, observer=observer))
        return Monitor(model, period)


@pytest.fixture(scope="module")
def monitor(model):
    return observing(model, record(10, 0))


def alarms(monitor, signals, rows=slice(None)):
    monitor.reset()
    q, tau = signals["q"][rows], signals["tau"][rows]
    qd = signals["qd"][rows] if "qd" in signals else [None] * len(q)
    return np.array(
        [monitor.step(*state, tau=effort).anomalous for *state, effort in zip(q, qd, tau, strict=True)]
    )


def pushed(signals, rows, size=2.0):
    tau = signals["tau"].copy()
    tau[rows, 1] += size
    return signals | {"tau": tau}


@pytest.mark.parametrize("cutoff", [5, 20])
def test_a_push_is_reported_within_25_ms_at_any_cutoff_and_for_as_long_as_it_lasts(model, cutoff):
    monitor, signals = observing(model, record(10, 0), cutoff=cutoff), record(4, 1)
    for first, size in ((1000, 2), (1700, -2), (2400, 30)):
        found = alarms(
            monitor, pushed(signals, slice(first, first + 600), size), slice(first - 800, first + 1600)
        )
        assert not found[:800].any() and not found[:, 0].any()
        assert found[825:1400, 1].all() and not found[2100:].any()


def test_a_collision_is_reported_before_any_effort_answers_it(monitor):
    """The efforts stay those of the planned motion, and the motion gives way to 3 N m at the elbow."""
    signals, first = record(1.03, 2), 1000
    q, rest = signals["q"][[first]], np.zeros((1, 2))
    mass = np.vstack(
        [two_link_effort(q, rest, unit[None]) - two_link_effort(q, rest, rest) for unit in np.eye(2)]
    )
    since, qdd = np.maximum(signals["t"] - first * PERIOD, 0)[:, None], np.linalg.solve(mass, [0, 3.0])
    signals["q"] += qdd * since**2 / 2
    signals["qd"] += qdd * since
    found = alarms(monitor, signals)
    assert not found[:first].any() and found[first + 25, 1]


@pytest.mark.parametrize("unlike", [{"hertz": 1.0}, {"hertz": 0.1}, {"ripple": 0.05}])
def test_other_motion_and_more_noise_raise_no_alarm_nor_does_a_reset(monitor, unlike):
    signals = record(4, 3, **unlike)
    assert not alarms(monitor, signals).any()
    assert not any(alarms(monitor, signals, slice(first, first + 500)).any() for first in range(0, 3500, 511))


@pytest.mark.parametrize(("fitted_step", "step"), [(1, 4), (4, 1)])
def test_the_period_may_differ_from_the_fitted_logs(model, fitted_step, step):
    monitor = observing(
        model, {name: values[::fitted_step] for name, values in record(10, 0).items()}, step * PERIOD
    )
    signals = pushed(record(3, 4), slice(2800, None))
    found = alarms(monitor, signals, slice(None, None, step))
    assert 2800 <= step * found.any(axis=1).argmax() <= 2825


@pytest.mark.parametrize(("fitted_without", "watched_without"), [("qd", "qd"), ("qd", ""), ("", "qd")])
def test_velocities_may_be_missing_from_either(model, fitted_without, watched_without):
    fitted, signals = record(10, 0), pushed(record(3, 4), slice(2800, None))
    fitted.pop(fitted_without, None), signals.pop(watched_without, None)
    assert 2800 <= alarms(observing(model, fitted), signals).any(axis=1).argmax() <= 2825


def test_efforts_that_are_logged_late_are_compared_with_the_motion_that_they_caused(model):
    def late(signals):
        return {name: values[:-30] if name == "tau" else values[30:] for name, values in signals.items()}

    monitor = observing(model, late(record(10, 0)), delay=-0.03)
    found = alarms(monitor, pushed(late(record(3, 4, hertz=0.8)), slice(2800, None)))
    assert 2800 <= found.any(axis=1).argmax() <= 2825


def test_velocities_that_lag_in_the_fitted_log_are_not_believed(model):
    def late(signals):
        return {name: values[:-150] if name == "qd" else values[150:] for name, values in signals.items()}

    monitor, signals = observing(model, late(record(10, 0)), velocity_delay=0.15), late(record(3, 4))
    assert 2600 <= alarms(monitor, pushed(signals, slice(2600, None))).any(axis=1).argmax() <= 2625
    monitor.reset()
    samples = zip(signals["q"], signals["qd"], signals["tau"], strict=True)
    assert not any(monitor.step(q, qd, tau=tau).inconsistent.any() for q, qd, tau in samples)


def test_accelerations_that_the_fit_found_noisy_are_not_believed(model):
    signals = record(2, 4)
    samples = signals["q"], signals["qd"], np.gradient(signals["qd"], PERIOD, axis=0), signals["tau"]
    for noisy in (None, True):
        monitor = observing(model, record(10, 0), noisy_accelerations=noisy)
        verdicts = [monitor.step(*state, tau=tau) for *state, tau in zip(*samples, strict=True)]
        assert any(verdict.anomalous.any() for verdict in verdicts) == (not noisy)


def test_what_is_too_weak_for_the_observer_is_reported_later_unless_it_is_brief(model):
    monitor, signals = observing(model, record(10, 0, ripple=1.0)), record(3, 4, ripple=0)
    assert not alarms(monitor, pushed(signals, slice(2000, 2030), 1.0)).any()
    late = alarms(monitor, pushed(signals, slice(2000, None), 1.0)).any(axis=1).argmax() - 2000
    assert 0.06 < PERIOD * late - monitor.delay < 0.1


def test_one_glitch_in_the_fitted_log_does_not_blind_it(model):
    monitor = observing(model, pushed(record(10, 0), slice(5000, 5002), 500))
    found = alarms(monitor, pushed(record(3, 4), slice(2800, None)))
    assert 2800 <= found.any(axis=1).argmax() <= 2825


def test_a_log_without_a_clock_or_with_only_short_episodes_gives_no_observer(model):
    signals = record(5, 0)
    for changed in ({"t": None}, {"t": 0 * signals["t"]}, {"episode": np.arange(5000) // 300}):
        assert design_observer(model.core, Log(**signals | changed), Preparation()) is None


def test_a_fit_measures_it_and_a_file_keeps_it(model, tmp_path):
    model.save(tmp_path / "arm.h5")
    assert (
        robodyn.load(tmp_path / "arm.h5").core.baseline.observer == model.core.baseline.observer is not None
    )
