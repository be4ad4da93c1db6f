import warnings

import numpy as np
import pytest
import torch

import robodyn
from robodyn import InputError, Log, RobodynWarning
from robodyn.models.fit.workers import Workers
from robodyn.models.screening import screen
from robodyn.models.terms.robot_residual import RobotResidual
from robodyn.sim.motion import random_waves
from robodyn.sim.robot import SimulatedRobot

pytestmark = [pytest.mark.usefixtures("quick"), pytest.mark.filterwarnings("error::robodyn.RobodynWarning")]


def predict(model, signals):
    return model.predict(signals["q"], signals["qd"], signals["qdd"])


def rmse(model, signals):
    return np.sqrt(np.mean((predict(model, signals).mean - signals["tau"]) ** 2, axis=0))


def test_a_model_of_slow_motion_holds_on_fast_motion_in_new_poses(model, arm):
    fast = arm(hertz=1.0, reach=0.8, seed=1)
    metrics = model.evaluate(Log(**fast))
    assert np.all(rmse(model, fast) < 0.03 * fast["tau"].std(0))
    assert metrics.coverage > 0.9
    assert predict(model, fast).epistemic_std.mean() > 2 * predict(model, arm()).epistemic_std.mean()


def test_on_familiar_motion_the_error_bars_are_the_noise(model, arm):
    familiar = arm(seed=2)
    assert rmse(model, familiar) == pytest.approx([0.05, 0.05], rel=0.2)
    assert np.median(predict(model, familiar).std, axis=0) == pytest.approx([0.05, 0.05], rel=0.3)
    assert all(0.88 < region.coverage < 0.995 for region in model.summary.held_out.values())


def test_without_the_physics_it_still_fits_and_knows_that_it_cannot_extrapolate(model, arm):
    free, familiar, fast = (
        robodyn.fit(Log(**arm()), physics=False),
        arm(seed=2, reach=0.35),
        arm(hertz=1.0, reach=0.8, seed=1),
    )
    assert np.all(rmse(free, familiar) < 0.2 * familiar["tau"].std(0))
    assert np.all(rmse(free, fast) > 3 * rmse(model, fast))
    assert free.evaluate(Log(**fast)).coverage > 0.8


def test_currents_with_a_different_gain_per_joint_fit_as_well_as_torques(arm):
    def as_current(signals):
        return signals | {"tau": signals["tau"] / [12.0, 3.0]}

    model = robodyn.fit(Log(**as_current(arm()), effort="current"))
    fast = as_current(arm(hertz=1.0, reach=0.8, seed=1))
    assert np.all(rmse(model, fast) < 0.03 * fast["tau"].std(0))


def test_a_urdf_is_matched_by_name_and_may_hang_on_a_wall():
    robot, rng = SimulatedRobot("wam"), np.random.default_rng(0)
    robot.mechanism.chain.gravity = torch.tensor([0.0, -9.81, 0.0]).double()

    def without_the_third_joint(hertz):
        state = random_waves(robot.mechanism.position_limits, 0.7, hertz, rng)(np.arange(0, 60, 0.05))
        q, qd, qdd = (signal * [1, 1, 0, 1] for signal in state)
        signals = {"q": q, "qd": qd, "qdd": qdd, "tau": rng.normal(robot.effort(q, qd, qdd), 0.05)}
        return {name: values[:, [3, 0, 1]] for name, values in signals.items()}

    log = Log(**without_the_third_joint(0.3), joint_names=["elbow", "base_yaw", "shoulder_pitch"])
    model = robodyn.fit(log, urdf=robot.urdf, gravity=(0, -9.81, 0))
    assert np.all(rmse(model, without_the_third_joint(0.7)) < 0.2)


def test_a_passive_pole_gets_its_true_inertia_and_not_the_trivial_zero():
    def cartpole(seed):
        """Random states of a 0.6 kg cart with a 0.25 kg pole of 0.3 m, whose angle is zero upright."""
        rng = np.random.default_rng(seed)
        x, angle = rng.uniform(-0.4, 0.4, 600), rng.uniform(-np.pi, np.pi, 600)
        speed, spin, push = rng.normal(0, [[0.5], [4], [4]], (3, 600))
        swing = (9.81 * np.sin(angle) - push * np.cos(angle)) / 0.3
        force = 0.85 * push + 0.075 * (swing * np.cos(angle) - spin**2 * np.sin(angle)) + 2 * speed
        tau = np.c_[rng.normal(force, 0.05), np.zeros(600)]
        return {
            "q": np.c_[x, angle],
            "qd": np.c_[speed, spin],
            "qdd": np.c_[push, rng.normal(swing, 0.2)],
            "tau": tau,
        }

    log = Log(
        **cartpole(0), episode=np.arange(600), joint_types=["prismatic", "revolute"], actuated=[True, False]
    )
    model, test = robodyn.fit(log), cartpole(1)
    assert np.all(rmse(model, test) < [0.07, 0.007])
    forced = predict(model, test | {"qdd": test["qdd"] + [0, 20]})
    assert forced.mean[:, 1] == pytest.approx(np.full(600, 20 * 0.25 * 0.3**2), rel=0.1)


def test_a_joint_that_never_moves_is_reported_and_gets_wide_intervals_when_it_does(arm):
    still = arm()
    for name in ("q", "qd", "qdd"):
        still[name][:, 1] = 0
    still["tau"] = np.random.default_rng(0).normal(
        np.cos(still["q"][:, :1]) * [18, 4] + still["qdd"][:, :1], 0.05
    )
    with pytest.warns(RobodynWarning, match="joint2 is hardly excited"):
        model = robodyn.fit(Log(**still))
    assert "joint2 is hardly excited" in model.summary.warnings[0]
    assert np.all(rmse(model, still) < 0.07)
    assert np.median(predict(model, arm()).std[:, 1]) > 20 * np.median(predict(model, still).std[:, 1])


def test_the_seed_fixes_the_model_whatever_the_state_of_torch(model, arm):
    state = torch.get_rng_state()
    torch.set_num_threads(2)
    try:
        with torch.inference_mode():
            again = robodyn.fit(Log(**arm()))
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
    assert np.array_equal(predict(again, arm()).std, predict(model, arm()).std)
    assert torch.equal(state, torch.get_rng_state())


def test_the_least_of_logs_fits_one_joint_without_noise_in_double_precision(tmp_path):
    t = np.arange(50)[:, None] / 5
    signals = {
        "q": np.sin(t),
        "qd": np.cos(t),
        "qdd": -np.sin(t),
        "tau": 3 * np.sin(np.sin(t)) + 0.2 * np.cos(t),
    }
    torch.set_default_dtype(torch.float64)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # regions of twelve rows may well be missed
            robodyn.fit(Log(**signals)).save(tmp_path / "model.h5")
    finally:
        torch.set_default_dtype(torch.float32)
    assert rmse(robodyn.load(tmp_path / "model.h5"), signals) < 0.02


def test_an_interruption_stops_the_other_thread_and_restores_torch(arm, monkeypatch):
    calls, advance = [], Workers.advance

    def interrupt(self, steps=1):
        advance(self, steps)
        calls.append(steps)
        if len(calls) == 10:
            raise KeyboardInterrupt

    monkeypatch.setattr(Workers, "advance", interrupt)
    torch.set_num_threads(2)
    try:
        with pytest.raises(KeyboardInterrupt):
            robodyn.fit(Log(**arm()), physics=False)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
    assert len(calls) < RobotResidual.schedule.warm_start_steps / 2.5


WAM = SimulatedRobot("wam").urdf


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda s: {"tau": None}, {}, "no effort"),
        (lambda s: {name: values[:49] for name, values in s.items()}, {}, "49 usable rows.*at least 50"),
        (lambda s: {"q": 0 * s["q"]}, {}, "nothing moves"),
        (lambda s: {"tau": 0 * s["tau"]}, {}, "effort ever changes"),
        (
            lambda s: {"qd": np.where(s["t"][:, None] == 1, 1e293, s["qd"])},
            {},
            "qd is 1e.293 in row 25 of joint1",
        ),
        (
            lambda s: {name: np.tile(s[name], 13) for name in ("q", "qd", "qdd", "tau")},
            {},
            "at most 24 joints",
        ),
        (lambda s: {}, {"urdf": WAM}, "2 unnamed joints, and .* has 4 .base_yaw"),
        (
            lambda s: {"joint_names": ["elbow", "base_yaw"], "joint_types": "prismatic"},
            {"urdf": WAM},
            "elbow is prismatic",
        ),
        (lambda s: {}, {"urdf": WAM, "physics": False}, "physics left out"),
        (lambda s: {}, {"gravity": (0, 0, 9.81)}, "without a URDF"),
        (
            lambda s: {"joint_names": ["elbow", "base_yaw"]},
            {"urdf": WAM, "gravity": (0, 9.81)},
            "three finite numbers",
        ),
        (lambda s: {}, {"device": "cuda:99"}, "cannot use the device 'cuda:99'"),
        (lambda s: {"tau": np.where(s["t"][:, None] == 2, 9999, s["tau"])}, {}, "tau is 9999 in row 50"),
        (lambda s: {}, {"seed": -1}, "seed must be"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_its_cause(arm, change, options, message):
    with pytest.raises(InputError, match=message):
        robodyn.fit(Log(**arm() | change(arm())), **options)


def test_efforts_without_a_sign_are_warned_of(arm):
    signals = arm()
    assert screen(Log(**signals)) == []
    (note,) = screen(Log(**signals | {"tau": np.abs(signals["tau"]).round(1)}))
    assert "never negative" in note


def test_one_way_motion_and_a_dead_effort_are_warned_of(arm):
    signals = arm()
    signals["t"] = None
    signals["qd"][:, 0], signals["tau"][:, 1] = np.abs(signals["qd"][:, 0]), 0
    with pytest.warns(RobodynWarning) as caught:
        model = robodyn.fit(Log(**signals), physics=False)
    assert "never negative" in str(caught[0].message)  # one joint is always loaded, and the other logs zeros
    assert "joint1 is excited in one direction only" in str(caught[1].message)
    assert "effort of joint2 never changes" in str(caught[2].message)
    assert rmse(model, signals)[1] < 1e-3


def test_a_region_that_the_rest_of_the_log_cannot_predict_is_warned_of(arm):
    signals = arm()
    signals["tau"][signals["q"][:, 0] > np.quantile(signals["q"][:, 0], 0.8), 1] += 30  # leaning on a wall
    signals["tau"][:, 1] -= arm(noise=0)["tau"][:, 1]
    signals["q"][:, 1], signals["t"] = signals["q"][:, 0], None
    with pytest.warns(RobodynWarning, match=r"held-out region 'poses at one end'.* of joint2's efforts"):
        robodyn.fit(Log(**signals), physics=False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: {name: np.degrees(s[name]) for name in ("q", "qd", "qdd")}, "looks like degrees"),
        (lambda s: {"t": 1000 * s["t"]}, "the clock counts ms"),
        (
            lambda s: {name: np.random.default_rng(0).permutation(s[name]) for name in s} | {"t": None},
            "shuffled",
        ),
    ],
)
def test_arrays_in_wrong_units_or_out_of_order_are_warned_of(arm, change, message):
    with pytest.raises(RobodynWarning, match=message):  # warnings are errors in this module
        robodyn.fit(Log(**arm() | change(arm())))


def test_an_unnamed_log_takes_the_names_of_its_urdf():
    robot, rng = SimulatedRobot("wam"), np.random.default_rng(0)
    log = robot.record(random_waves(robot.mechanism.position_limits, 0.6, 0.5, rng), 20, rng)
    model = robodyn.fit(Log(t=log.t, q=log.q, qd=log.qd, tau=log.tau), urdf=robot.urdf)
    assert model.joints.names == robot.mechanism.names
