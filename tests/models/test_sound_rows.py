"""Every function that compares a recording with a model screens it in the same way."""

import copy

import numpy as np
import pytest

import robodyn
from robodyn import InputError, Log, RobodynWarning, Tracker
from robodyn.logs.log import signals_of
from robodyn.logs.stuck_signals import ChangeWhileHeld
from tests import mujoco_arm

pytestmark = pytest.mark.filterwarnings("error::robodyn.RobodynWarning")
STATE = np.full((3, 4), 0.3)

# Each gives numbers that are near 0 for the unloaded arm, and how near.
USES = {
    "payload": (lambda model, log: robodyn.identify_payload(model, log).mass, 0.02),
    "wrench": (lambda model, log: np.nanmean(np.abs(robodyn.external_wrench(model, log, "tip").force)), 1),
    "evaluate": (lambda model, log: model.evaluate(log).rmse, 0.25),
    "update": (lambda model, log: copy.deepcopy(model).update(log)(*STATE).mean - model(*STATE).mean, 0.1),
    "tracked": (lambda model, log: Tracker(model).evaluate(log).rmse, 0.25),
}
each_use = pytest.mark.parametrize(("use", "tolerance"), USES.values(), ids=USES)


@pytest.fixture(scope="module")
def recorded():
    return signals_of(mujoco_arm.record(mujoco_arm.arm(), 10, 1))


def log_of(signals):
    return Log(**signals, joint_names=mujoco_arm.NAMES)


def settled_faults(s):
    frozen = {name: values.copy() for name, values in s.items()}
    for name in ("q", "qd", "qdd", "tau"):
        frozen[name][200:260] = s[name][200]
    dropout = s["tau"].copy()
    dropout[300:360, 1] = 0
    return {
        "accelerations of pan, lift": s | {"qdd": 0 * s["q"]},
        "accelerations of elbow are zero": s | {"qdd": s["qdd"] * [1, 1, 0, 1]},
        "velocities of pan, lift": s | {"qd": 0 * s["q"], "qdd": 0 * s["q"]},
        "clock counts ms": s | {"t": 1e3 * s["t"]},
        "clock counts ns": s | {"t": 1e9 * s["t"], "qd": None, "qdd": None},
        "rows are left out: .* freezes in motion at row 200": frozen,
        "60 of 500 rows are left out: the effort of lift.* stays at 0 from row 300": s | {"tau": dropout},
    }


@each_use
def test_what_the_log_settles_gives_the_right_result_and_a_warning(described, recorded, use, tolerance):
    assert np.abs(use(described, log_of(recorded))).max() < tolerance
    for cause, signals in settled_faults(recorded).items():
        with pytest.warns(RobodynWarning, match=cause):
            assert np.abs(use(described, log_of(signals))).max() < tolerance, cause


def unsettled_faults(s):
    noise = np.random.default_rng(0).normal(0, 0.01, s["q"].shape)
    parked = {"q": np.full_like(s["q"], 0.3), "qd": 0 * s["q"], "qdd": 0 * s["q"]}
    return [
        ("channel is dead", s | {"tau": 0 * s["tau"]}),
        ("effort of elbow .* dead", s | {"tau": np.where([0, 0, 1, 0], 1.5, s["tau"])}),
        ("effort of lift.* dead", s | {"tau": np.where([0, 1, 0, 0], noise, s["tau"])}),
        ("effort of lift.* dead", s | parked | {"tau": 0 * s["tau"]}),
        ("qd may be in degrees", s | {"qd": np.degrees(s["qd"])}),
        ("accelerations .* no clock", s | {"t": None, "qdd": 0 * s["q"]}),
    ]


@each_use
def test_what_it_does_not_settle_is_refused_with_the_cause(described, recorded, use, tolerance):
    for cause, signals in unsettled_faults(recorded):
        with pytest.raises(InputError, match=cause):
            use(described, log_of(signals))


def test_a_tracker_learns_nothing_from_a_dead_channel_and_a_check_names_it(described, recorded):
    for cause, signals in unsettled_faults(recorded)[:4]:
        with pytest.warns(RobodynWarning, match=cause):
            assert Tracker(described).observe(log_of(signals)).time is None
        coverage = robodyn.check(described, log_of(signals), warn_only="anomalies").findings["coverage"]
        assert not coverage.passed and "channel is dead" in coverage.text


def test_a_tracker_keeps_the_unit_of_a_logs_clock(described, recorded, tmp_path):
    shifted = recorded | {"tau": recorded["tau"] + 0.2}
    expected = Tracker(described).observe(log_of(shifted)).predict(*STATE, t=12).mean
    with pytest.warns(RobodynWarning, match="counts ms"):
        Tracker(described).observe(log_of(shifted | {"t": 1e3 * shifted["t"]})).save(tmp_path / "state.h5")
    found = Tracker.load(tmp_path / "state.h5", described).predict(*STATE, t=12e3).mean
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_sound_logs_that_look_odd_get_no_warning(described, recorded):
    order = np.random.default_rng(0).permutation(500)
    shuffled = {name: values[order] for name, values in recorded.items() if name != "t"}
    coarse = recorded | {"tau": np.round(recorded["tau"] / 0.25) * 0.25}
    q = recorded["q"][::100].repeat(100, axis=0)
    poses = {"q": q, "qd": 0 * q, "qdd": 0 * q, "tau": described.predict_mean(q, 0 * q, 0 * q)}
    for signals in (shuffled, coarse, poses | {"episode": np.arange(500) // 100}):
        assert described.evaluate(log_of(signals)).rmse < 0.25


def test_sums_over_holds_are_those_of_a_loop_in_blocks_of_any_size():
    rng = np.random.default_rng(0)
    held, steps = rng.random((60, 3)) < 0.8, rng.normal(size=(60, 3))
    expected = [np.zeros(3)]
    for keeps, step in zip(held, steps, strict=True):
        expected.append(keeps * (expected[-1] + step))
    change = ChangeWhileHeld(3)
    found = [change(held[rows], steps[rows]) for rows in np.split(np.arange(60), [1, 2, 17])]
    np.testing.assert_allclose(np.concatenate(found), expected[1:], atol=1e-12)
