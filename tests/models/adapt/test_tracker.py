import copy
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import robodyn
from robodyn import InputError, Log, Tracker
from robodyn.cli.main import main
from robodyn.control import AccelerationProblem, ComputedTorque
from robodyn.models.adapt.drift_filter import WEIGHTS, Row
from robodyn.models.adapt.tracker import drifted_model
from tests.released import questions
from tests.simulated_device import simulated_device

OFFSET, FRICTION = np.array([0.5, -0.3]), np.array([0.2, 0.0])  # N m, against noise of 0.05
CARTPOLE = Path(__file__).parents[2] / "released" / "a65d598" / "model-v2-cartpole.h5"


def rows(signals, start, stop=None, **changes):
    return Log(**{name: values[start:stop] for name, values in (signals | changes).items()})


def ask(predictor, log, **options):
    return predictor.predict(log.q, log.qd, log.qdd, **options)


@pytest.fixture(scope="module")
def worn(arm):
    """A minute of the simulated arm, with another offset and more friction."""
    signals = arm(1500, seed=3)
    return signals | {"tau": signals["tau"] + OFFSET + FRICTION * np.tanh(signals["qd"] / 0.03)}


@pytest.fixture
def tracker(model, worn):
    return Tracker(model).observe(rows(worn, 0, 1000))


def test_it_restores_the_mean_and_the_intervals_of_a_drifted_robot(model, worn, tracker):
    later, before = rows(worn, 1000), tracker.core.state.clone()
    with pytest.warns(robodyn.RobodynWarning):
        frozen = model.evaluate(later)
    tracked = tracker.evaluate(later)
    assert frozen.coverage < 0.5 and 0.92 < tracked.coverage < 0.98
    assert tracked.rmse < 0.25 * frozen.rmse
    assert torch.equal(tracker.core.state, before)
    assert np.array_equal(ask(tracker.model, later).mean, ask(model, later).mean)


def test_it_reports_the_drift_in_physical_units(tracker):
    drift = tracker.drift
    np.testing.assert_allclose(drift.offset, OFFSET, atol=0.05)
    np.testing.assert_allclose(drift.coulomb_friction, FRICTION, atol=0.05)
    assert drift.as_dict()["elbow"]["offset"] == drift.offset[1] and "shoulder" in str(drift)


def test_it_starts_as_the_model_and_relaxes_to_it(model, worn, tracker):
    log = rows(worn, 1000, 1050)
    frozen = ask(model, log)
    for relaxed in (ask(Tracker(model), log), ask(tracker, log, t=tracker.time + 7200)):
        np.testing.assert_allclose([relaxed.mean, relaxed.std], [frozen.mean, frozen.std], 1e-5, 1e-6)
    gaps = [np.abs(ask(tracker, log, t=log.t + pause).mean - frozen.mean).mean() for pause in (0, 60, 600)]
    assert gaps[0] > gaps[1] > gaps[2] > 0
    tracker.reset()
    assert tracker.time is None and not tracker.drift.offset.any()


@pytest.fixture
def unscreened(monkeypatch):
    """The filter itself must withstand what the screening misses."""
    monkeypatch.setattr("robodyn.models.inverse.sound_rows", lambda log, *_: np.ones(len(log), bool))


@pytest.mark.parametrize("fault", ["push", "wild efforts", "wild accelerations"])
def test_a_contact_or_bad_samples_are_not_learned(fault, worn, tracker, unscreened):
    clean, rng = copy.deepcopy(tracker).observe(rows(worn, 1000, 1030)), np.random.default_rng(0)
    name, change = {
        "push": ("tau", np.hanning(30)[:, None] * [2.0, 0.15]),  # 1.2 s, and only slight at the elbow
        "wild efforts": ("tau", 1e3 * rng.normal(size=(30, 2))),
        "wild accelerations": ("qdd", 1e3 * rng.normal(size=(30, 2))),
    }[fault]
    signal = worn[name].copy()
    signal[1000:1030] += change
    tracker.observe(rows(worn, 1000, 1030, **{name: signal}))
    found, expected = (ask(each, rows(worn, 1030)) for each in (tracker, clean))
    assert np.abs((found.mean - expected.mean) / expected.std).mean(0).max() < 0.3
    assert np.median(found.std / expected.std) < 2


def test_a_change_that_lasts_is_learned_however_large(model, arm):
    signals = arm(2500, seed=4)
    signals["tau"][250:, 0] += 3.0
    tracker = Tracker(model).observe(rows(signals, 0, 2000))
    assert tracker.drift.offset[0] == pytest.approx(3.0, abs=0.3)
    metrics = tracker.evaluate(rows(signals, 2000))
    assert metrics.coverage > 0.9 and metrics.joints[0].rmse < 0.2


def test_a_long_rest_leaves_the_intervals_right_for_the_next_motion(model, worn, tracker):
    pose, still = np.tile(worn["q"][999], (1500, 1)), np.zeros((1500, 2))
    held = model.predict_mean(pose, still, still) + OFFSET + [0.2, -0.2]  # by static friction
    tracker.observe(Log(q=pose, qd=still, qdd=still, tau=held))
    assert tracker.evaluate(rows(worn, 1000, 1075)).coverage > 0.85


def test_a_log_its_pieces_the_compiled_step_and_torch_agree(model, worn, monkeypatch):
    log, names = rows(worn, 0, 60), ("q", "qd", "qdd", "tau", "t")
    whole, pieces, stepped, eager = (Tracker(model) for _ in range(4))
    whole.observe(log)
    step = robodyn.realtime(stepped)
    step(log.q[0], log.qd[0], log.qdd[0])
    step = copy.deepcopy(step)
    stepped = step.tracker
    for i in range(60):
        row = [worn[name][i] for name in names]
        expected, alone = pieces.predict(*row[:3], t=row[4]), step(*row[:3], row[4])
        for found in (alone, step.observe(*row)):
            np.testing.assert_allclose(found, [expected.mean, expected.std], 2e-3, 2e-4)
        pieces.observe(rows(worn, i, i + 1))
    monkeypatch.setenv("ROBODYN_COMPILE", "0")
    for other in (pieces, stepped, eager.observe(log)):
        np.testing.assert_allclose(other.core.state, whole.core.state, atol=2e-3)
        assert other.time == log.t[-1]


def test_a_row_updates_the_weights_as_the_dense_kalman_formulas_do(tracker):
    drift_filter, state = tracker.core.filter.double(), tracker.core.state.double()
    old, spec, one = drift_filter.unpack(state), drift_filter.spec, torch.ones(2).double()
    row = Row(old.q + 0.01, old.qd + 0.01, one, one, 0.1 * one, 0.1 * one, 0.04 * one[:1])
    ahead = drift_filter._predict(old, row)
    error = (ahead.features[:, :-1] * ahead.remembered * old.earlier).sum(1)  # no surprise, so fully trusted
    new = drift_filter.unpack(drift_filter.advance(state, row, row.mean + error)[0])
    noise, eye = 0.02 * (spec.row_noise + spec.noise_time / 0.04), torch.eye(WEIGHTS)
    for j, (features, kept) in enumerate(zip(ahead.features, ahead.kept, strict=True)):
        prior = torch.outer(kept, kept) * (old.covariance[j, drift_filter.square] - eye) + eye
        covariance = (prior.inverse() + torch.outer(features, features) / noise).inverse()
        mean = covariance @ (prior.inverse() @ (kept * old.weights[j]) + features * error[j] / noise)
        np.testing.assert_allclose(new.weights[j], mean, atol=1e-6)
        np.testing.assert_allclose(new.covariance[j, drift_filter.square], covariance, atol=2e-3)


@pytest.mark.parametrize("hertz", [1000, 10_000])
def test_many_fast_rows_of_rest_and_motion_leave_it_stable(hertz, model, arm, unscreened):
    """experiments/tracking.py runs a million."""
    cycle, rng = arm(1000, seed=5, noise=0), np.random.default_rng(0)
    signals = {name: np.repeat(cycle[name], 60, 0) for name in ("q", "qd", "qdd", "tau")}
    for name, values in signals.items():
        values[20_000:40_000] = values[20_000] * (name in ("q", "tau"))
    signals["tau"] += rng.normal(OFFSET, 0.05, (60_000, 2))
    core = Tracker(model).observe(Log(**signals, t=1.7e9 + np.arange(60_000) / hertz)).core
    variances = torch.linalg.eigvalsh(core.filter.unpack(core.state).covariance[:, core.filter.square])
    assert variances.min() > 0 and variances.max() < 1.001


def test_bad_rows_give_a_clear_error_and_change_nothing(worn, tracker):
    before, time, spoiled = tracker.core.state.clone(), tracker.time, rows(worn, 1000, tau=worn["tau"].copy())
    spoiled.tau[7, 1] = np.nan
    later = {name: values[1000:] for name, values in worn.items()}
    step, (q, qd, qdd) = robodyn.realtime(tracker), np.zeros((3, 2))
    for call, message in [
        (lambda: tracker.observe(Log(**later | {"tau": None})), "no effort"),
        (lambda: tracker.observe(spoiled), "nan"),
        (lambda: tracker.observe(Log(**later | {"qd": 1e9 * later["qd"]})), "cannot be right"),
        (lambda: tracker.observe(Log(**later, joint_names=["hip", "knee"])), "no joint shoulder"),
        (lambda: tracker.observe(Log(q=np.zeros((9, 3)))), "3 joints"),
        (lambda: tracker.observe(later), "expected a Log"),
        (lambda: tracker.predict(q, qd, qdd, t=[1.0, 2.0]), "t must be"),
        (lambda: tracker.evaluate(rows(worn, 1000), ahead=0), "ahead"),
        (lambda: step.observe(q, qd, qdd, [np.nan, 0]), "cannot be right"),
        (lambda: step.observe(q, qd, qdd, None), "tau must each hold 2"),
        (lambda: step.observe(q, [np.nan, 0], qdd, q), "no finite prediction"),
        (lambda: step.observe(q, qd, qdd, q, np.nan), "finite number"),
        (lambda: Tracker("arm.h5"), "expected a model"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
        assert torch.equal(tracker.core.state, before) and tracker.time == time


def test_a_saved_state_goes_on_exactly_and_only_with_its_model(model, worn, tracker, tmp_path):
    path, later = tmp_path / "state.h5", rows(worn, 1000)
    tracker.save(path)
    loaded = Tracker.load(path, model)
    assert loaded.time == tracker.time
    assert torch.equal(loaded.observe(later).core.state, tracker.observe(later).core.state)
    with pytest.raises(InputError, match="another model"):
        Tracker.load(path, copy.deepcopy(model).update(later))
    with pytest.raises(InputError, match="a tracker's state"):
        robodyn.load(path)
    later.save(path, overwrite=True)
    with pytest.raises(InputError, match="not a robodyn tracker"):
        tracker.save(path)


def test_controllers_follow_it_and_a_forward_model_takes_its_drift(model, worn, monkeypatch):
    tracker, log = Tracker(model), rows(worn, 1000, 1100)
    controller = ComputedTorque(tracker, 10.0, 1.0)
    problem = AccelerationProblem(tracker, lambda x, u: x[:, 0], dt=1e-6, max_acceleration=1, effort_limits=9)
    for _ in range(2):
        expected = ask(tracker, log).mean
        np.testing.assert_allclose(controller(log.q, log.qd, log.q, log.qd, log.qdd), expected, atol=1e-3)
        np.testing.assert_allclose(problem.effort(np.c_[log.q, log.qd], log.qdd).mean, expected, atol=1e-3)
        tracker.observe(rows(worn, 0, 1000))
    assert drifted_model(tracker).evaluate(log).rmse < 0.1
    monkeypatch.setenv("ROBODYN_COMPILE", "0")
    state, dt = np.c_[log.q, log.qd], 0.002
    frozen, tracked = (
        np.abs((robodyn.forward_model(each, dt)(state, log.tau) - state)[:, 2:] / dt - log.qdd).mean()
        for each in (model, tracker)
    )
    assert tracked < 0.3 * frozen


def test_checks_and_the_monitor_report_wear_and_still_raise_the_alarm(model, worn, tracker):
    log, monitor = rows(worn, 0, 1000), robodyn.Monitor(model, 0.04, wear=True)
    result = robodyn.check(model, log, wear=True)
    assert np.array_equal(result.anomalous, robodyn.check(model, log).anomalous) and result.anomalous[-1]
    verdicts = [
        monitor.step(*row[:3], tau=row[3]) for row in zip(log.q, log.qd, log.qdd, log.tau, strict=True)
    ]
    assert "anomalies" in verdicts[-1].reasons
    for wear in (result.wear, monitor.wear):
        np.testing.assert_allclose(wear.offset, tracker.drift.offset, atol=0.01)


def test_the_commands_score_it_and_report_wear(model, worn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("arm.h5")
    Log(**worn).save("log.h5")
    tracked, checked = (
        json.loads(CliRunner().invoke(main, f"{command} arm.h5 log.h5 --json").stdout)
        for command in ("evaluate --track", "check --wear")
    )
    assert tracked["coverage"] > 0.9 and tracked["drift"] == checked["wear"]
    assert checked["wear"]["shoulder"]["offset"] == pytest.approx(OFFSET[0], abs=0.05)


def test_on_another_device_it_gives_the_same_and_leaves_a_passive_joint_alone(monkeypatch):
    monkeypatch.setenv("ROBODYN_COMPILE", "0")
    model = robodyn.load(CARTPOLE)
    log = questions.log_of(model, questions.stored(CARTPOLE, "inputs"), slice(100, 105))
    expected = ask(Tracker(model).observe(log), log)
    np.testing.assert_allclose(expected.std[:, 1], ask(model, log).std[:, 1], rtol=1e-5)
    with simulated_device() as device:
        tracker = Tracker(robodyn.load(CARTPOLE, device=device)).observe(log)
        np.testing.assert_allclose(ask(tracker, log).mean, expected.mean, atol=1e-4)
        assert tracker.drift.offset[1] == 0
