"""Logs with ordinary faults give the model of a clean log, and say what they had."""

import numpy as np
import pytest
import torch

import robodyn
from robodyn import Log, RobodynWarning
from robodyn.rigid.dynamics import torques
from robodyn.rigid.urdf import read_urdf
from robodyn.sim.motion import random_waves
from robodyn.sim.robot import SimulatedRobot

pytestmark = [
    pytest.mark.filterwarnings("error::robodyn.RobodynWarning"),
    pytest.mark.usefixtures("linear_terms_only"),
]
STATE = ("q", "qd", "qdd")


def fit_and_hear(message, log, **options):
    with pytest.warns(RobodynWarning) as caught:
        model = robodyn.fit(log, **options)
    assert any(message in str(warning.message) for warning in caught)
    assert message in str(model.summary)
    return model


def rmse(model, signals):
    return np.sqrt(np.mean((model.predict(*(signals[name] for name in STATE)).mean - signals["tau"]) ** 2))


def columns(signals, order):
    return {name: values[:, order] if values.ndim == 2 else values for name, values in signals.items()}


def simulated(effort, ranges, seed, hertz=0.5):
    rng, t = np.random.default_rng(seed), np.arange(1000) / 40
    state = random_waves(ranges, 0.6, hertz, rng)(t)
    return dict(zip(STATE, state, strict=True)) | {"t": t, "tau": rng.normal(effort(*state), 0.05)}


@pytest.fixture(scope="module")
def wam():
    robot = SimulatedRobot("wam")
    return robot, *(simulated(robot.effort, robot.mechanism.position_limits, seed) for seed in (0, 1))


def test_joints_from_the_tip_with_one_opposite_sign_are_learned_and_stored(arm, tmp_path):
    train, test = (columns(s | {"tau": s["tau"] * [1, -1]}, [1, 0]) for s in (arm(), arm(hertz=0.8, seed=1)))
    fit_and_hear("--gain=-1,1", Log(**train)).save(tmp_path / "arm.h5")
    model = robodyn.load(tmp_path / "arm.h5")
    assert "order from base to tip is joint2, joint1" in model.summary.corrections[0]
    assert rmse(model, test) < 0.1
    assert np.linalg.eigvalsh(robodyn.forward_model(model, 0.01).mass_matrix(test["q"])).min() > 0.05
    controller, still = robodyn.control.ComputedTorque(model.double(), kp=10, kd=1, max_gain=1), np.zeros(2)
    push = controller(still - 0.1, *[still] * 4) - controller(*[still] * 5)
    np.testing.assert_allclose(push, [-1, 1])


def test_alphabetical_joints_are_put_in_order(wam):
    robot, train, test = wam
    order = np.argsort(robot.mechanism.names)
    log = Log(**columns(train, order), joint_names=sorted(robot.mechanism.names))
    model = fit_and_hear(f"--joints {','.join(robot.mechanism.names)}", log)
    assert rmse(model, columns(test, order)) < 0.08


def test_efforts_without_gravity_are_found_or_can_be_stated(wam):
    robot, *runs = wam
    train, test = (s | {"tau": s["tau"] - robot.effort(s["q"], 0 * s["q"], 0 * s["q"])} for s in runs)
    assert rmse(fit_and_hear("leave gravity out", Log(**train), urdf=robot.urdf), test) < 0.06
    assert not robodyn.fit(Log(**train), urdf=robot.urdf, gravity=(0, 0, 0)).summary.warnings


@pytest.mark.parametrize("missing", [("qdd",), (), ("t",)], ids=["raw", "complete", "no clock"])
def test_a_delay_is_corrected_in_this_log_and_once_in_later_ones(wam, missing):
    robot, *runs = wam
    late = ({name: s[name][3:] for name in s if name not in missing} | {"tau": s["tau"][:-3]} for s in runs)
    train, test = (Log(**signals) for signals in late)
    model = fit_and_hear("a delay", train, urdf=robot.urdf)
    assert model.preparation.delay == pytest.approx(-3 / 40, abs=0.003)
    assert rmse(model, runs[1]) < 0.08
    assert model.evaluate(test).rmse == model.evaluate(model.prepare(test)).rmse < 0.08


def test_a_stated_delay_stays_and_is_warned_of(wam):
    robot, run, _ = wam
    log = Log(**run, preparation=robodyn.Preparation(delay=0.075))
    assert fit_and_hear("3.0 rows late", log, urdf=robot.urdf).preparation.delay == 0.075


@pytest.mark.parametrize(("signal", "size"), [("tau", 60), ("tau", 3), ("qdd", 50)])
def test_spikes_are_left_out_of_fits_and_updates(arm, signal, size):
    def spiky(seed):
        signals = arm(seed=seed)
        signals[signal][[50, 140, 141, 300, 420, 555, 600, 710], [0, 1] * 4] += size
        return Log(**signals)

    model, test = fit_and_hear("8 of 800 rows are spikes", spiky(0)), arm(seed=1)
    assert rmse(model, test) < 0.07 and np.median(model.predict(*(test[name] for name in STATE)).std) < 0.1
    assert rmse(model.update(spiky(2)), test) < 0.07


@pytest.mark.parametrize(("described", "logged"), [(True, False), (True, True), (False, True)])
def test_a_mimic_joint_is_fitted(linkage, described, logged):
    truth = read_urdf(linkage, ["lift", "wrist"])

    def effort(*state):
        return torques(truth.chain, truth.inertial, *map(torch.tensor, state)).numpy() + 0.3 * state[1]

    def run(seed):
        signals = simulated(effort, truth.position_limits, seed)
        if logged:
            signals = columns(signals, [0, 0, 1])
            for name, factor in zip((*STATE, "tau"), (-0.5, -0.5, -0.5, 0), strict=True):
                signals[name][:, 1] = factor * signals[name][:, 1] + 0.3 * (name == "q")
        return signals

    if described:
        model = robodyn.fit(Log(**run(0)), urdf=linkage)
    else:
        model = fit_and_hear("joint2 is a mimic joint of joint1", Log(**run(0)))
    test = run(1)
    assert rmse(model, test) < 0.07
    with torch.enable_grad():  # which keeps it from compiling
        state = torch.tensor(np.c_[test["q"], test["qd"]], requires_grad=True)
        change = robodyn.forward_model(model.double(), 0.001)(state, test["tau"]) - state
    qdd = change.detach().chunk(2, -1)[1].numpy() / 0.001
    assert np.median(np.abs(qdd - test["qdd"]), axis=0).max() < 1


@pytest.mark.parametrize("kind", ["one sine", "50 rows"])
def test_a_log_that_cannot_identify_the_robot_gets_wide_intervals_elsewhere(wam, kind):
    robot, train, test = wam
    if kind == "one sine":
        waves = [
            2**n * np.sin(2 * train["t"][:, None] + n * np.pi / 2) * [0.5, -0.5, 0.7, 0.5] for n in range(3)
        ]
        train = dict(zip(STATE, waves, strict=True))
        train["tau"] = np.random.default_rng(0).normal(robot.effort(*waves), 0.05)
    else:
        train = {name: values[:50] for name, values in train.items()}
    model = fit_and_hear("Record half a minute", Log(**train))
    low, high = model.predict(*(test[name] for name in STATE)).interval(0.95)
    assert np.mean((low < test["tau"]) & (test["tau"] < high)) > 0.9
    assert np.median(model.predict(*(train[name] for name in STATE)).std) < 0.3
    assert not model.summary.corrections
