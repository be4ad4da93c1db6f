import numpy as np
import pytest
import torch

import robodyn
from robodyn import InputError, forward_model
from robodyn.bayes import shared_regression
from robodyn.compiled import modules
from robodyn.models.rows import Rows
from robodyn.rigid.dynamics import torques
from robodyn.rigid.inertia import pseudo_inertia
from robodyn.rigid.urdf import read_urdf
from robodyn.sim.motion import random_waves

DT = 0.04


@pytest.fixture(scope="module")
def dynamics(model):
    return forward_model(model, DT)


@pytest.fixture(scope="module")
def steps(arm):
    """States of the simulated arm on a new motion, and the mean torque between each two."""
    signals = arm(rows=300, hertz=0.5, seed=3, noise=0)
    return np.c_[signals["q"], signals["qd"]], (signals["tau"][1:] + signals["tau"][:-1]) / 2


def test_a_step_and_a_rollout_follow_the_true_arm(dynamics, steps):
    states, torques = steps
    error, change = dynamics(states[:-1], torques) - states[1:], np.diff(states, axis=0)
    assert np.all(np.median(np.abs(error), 0) < 0.05 * change.std(0))
    starts = np.arange(0, 280, 20)
    futures = dynamics.rollout(states[starts], torques[starts[:, None] + np.arange(8)], 39)[:, :, -1]
    truth = states[starts + 8]
    assert np.median(np.abs(np.median(futures, 0) - truth)[:, :2]) < 0.02
    assert np.mean((futures.min(0) < truth) & (truth < futures.max(0))) > 0.8


def test_the_mass_matrix_is_the_textbook_one(dynamics):
    coupling = 0.2 * np.cos(0.7)
    expected = [[0.91 + 2 * coupling, 0.16 + coupling], [0.16 + coupling, 0.16]]
    np.testing.assert_allclose(dynamics.mass_matrix([0.2, 0.7]), expected, atol=0.04)


def test_friction_stops_a_joint_without_chatter(dynamics):
    state, speeds = np.array([-np.pi / 2, 0, 0.1, -0.2]), []
    for _ in range(8):
        speeds.append((state := dynamics(state, np.zeros(2)))[2:])
    assert np.abs(speeds[5:]).max() < 0.02


def test_every_sample_is_a_possible_robot_and_none_diverges(dynamics, steps):
    draws = 10 * torch.randn(300, dynamics.draw_size, generator=torch.manual_seed(0))
    values = dynamics.posterior.sample(dynamics.robot, draws[:, : dynamics.posterior.draw_size])
    assert np.linalg.eigvalsh(pseudo_inertia(values.pop("inertial").double().numpy())).min() > -1e-6
    assert all(value.min() >= 0 for value in values.values())
    states = dynamics.simulate([0.3, 0.5, 60.0, -60.0], np.tile([20.0, -5.0], (250, 1)), draws=draws)[0]
    assert np.abs(states[..., 2:]).max() < 1e4


def test_the_joints_errors_are_correlated_as_in_the_dense_posterior(model):
    terms, physics = model.core.term_sum, model.core.term_sum.posterior
    motion = torch.tensor([[[0.5, 2.0]], [[4.0, -3.0]], [[20.0, 9.0]]])
    root = physics.solve(physics.linear_moments()).root
    places = shared_regression.per_joint(torch.arange(len(root)), physics.shared, 2)
    design = (
        torch.zeros(2, len(root)).scatter(1, places, terms.linear_columns(Rows(*motion))[..., 0]).double()
    )
    dense = design @ torch.cholesky_inverse(root) @ design.T
    shared, own, _ = (source[0] for source in model.core.error_sources(Rows(*motion)))
    variances = shared.square().sum(1) + own[:, : physics.size - physics.shared].square().sum(1)
    expected = float(dense[0, 1] / dense.diag().prod().sqrt())
    assert float(shared[0] @ shared[1] / variances.prod().sqrt()) == pytest.approx(expected, abs=0.01)
    assert abs(expected) > 0.05


def test_particles_have_the_predicted_spread(dynamics, steps):
    states, torques = steps
    row = np.abs(states[:-1, 2:]).min(1).argmax()  # where friction is constant
    predicted = dynamics.predict(states[row], torques[row])
    for noise, std in ((False, predicted.epistemic_std), (True, predicted.std)):
        futures = dynamics.rollout(states[row], torques[row : row + 1], 5000, noise=noise)
        np.testing.assert_allclose(futures[:, 0].std(0), std, rtol=0.12)


def test_another_dt_compiles_nothing_and_gives_the_same_motion_and_noise(model, dynamics, steps, monkeypatch):
    start, torque = steps[0][50], steps[1][50]
    dynamics.rollout(start, [torque])
    monkeypatch.setattr(modules, "trace", None)
    ends, spreads = [], []
    for dt in (0.002, 0.02, 0.1):
        other, plan = forward_model(model, dt), np.tile(torque, (round(0.2 / dt), 1))
        noisy, calm = (other.rollout(start, plan, 1000, noise=noise)[:, -1] for noise in (True, False))
        ends.append(np.median(calm, 0))
        spreads.append((noisy - calm)[:, 2:].std(0))
    np.testing.assert_allclose(ends[1:], [ends[0]] * 2, atol=0.03)
    np.testing.assert_allclose(spreads[1:], [spreads[0]] * 2, rtol=0.2)


def test_with_the_log_the_bands_hold_new_motion_and_the_file_keeps_all(model, arm, steps, tmp_path):
    refined = forward_model(model, DT, log=robodyn.Log(**arm(), joint_names=["shoulder", "elbow"]))
    signals = arm(rows=400, seed=5)
    scores = refined.evaluate(robodyn.Log(**signals), horizons=(3, 12)).horizons
    assert all(0.8 < np.mean(each.coverage[:2]) < 0.998 for each in scores)
    assert np.all(np.array(scores[0].rmse[:2]) < 0.05 * np.array(scores[0].unchanged_rmse[:2]))
    refined.save(tmp_path / "simulator.h5")
    again, plan = robodyn.load_forward(tmp_path / "simulator.h5"), (steps[0][0], steps[1][:10])
    assert again.dt == DT and again.state_names == refined.state_names
    np.testing.assert_allclose(again.rollout(*plan), refined.rollout(*plan), atol=1e-4)
    with pytest.raises(InputError, match="load_forward"):
        robodyn.load(tmp_path / "simulator.h5")


def test_it_stops_at_the_limits_of_a_description(linkage, linear_terms_only, monkeypatch):
    truth = read_urdf(linkage)
    t = np.arange(500) / 25
    motion = random_waves(truth.position_limits, 0.4, 0.4, rng := np.random.default_rng(0))(t)
    tau = rng.normal(
        torques(truth.chain, truth.inertial, *map(torch.tensor, motion)).numpy() + motion[1], 0.05
    )
    model = robodyn.fit(robodyn.Log(t=t, q=motion[0], qd=motion[1], qdd=motion[2], tau=tau), urdf=linkage)
    monkeypatch.setenv("ROBODYN_COMPILE", "0")
    futures = forward_model(model, 0.02).rollout([0, 0.3, 0, 0, 0, 0], np.tile([80.0, 0, -20.0], (50, 1)), 4)
    assert np.abs(futures[..., :3]).max() <= 3
    np.testing.assert_allclose(futures[:, -1], [[3, -1.2, -3, 0, 0, 0]] * 4, atol=1e-3)


def test_bad_input_is_refused(model, dynamics, arm):
    for call, cause in (
        (lambda: forward_model(model, 0), "dt must be"),
        (lambda: forward_model(dynamics, DT), "from robodyn.fit"),
        (lambda: forward_model(model, DT, log="run.csv"), "log must be"),
        (lambda: forward_model(model, DT, log=robodyn.Log(**arm() | {"t": None})), "with a clock"),
        (lambda: forward_model(model, DT, log=robodyn.Log(**arm(rows=30))), "too little"),
        (lambda: dynamics(np.zeros(2), np.zeros(2)), r"\(\.\.\., 4\)"),
        (lambda: dynamics.mass_matrix(np.zeros(3)), r"\(\.\.\., 2\)"),
    ):
        with pytest.raises(InputError, match=cause):
            call()
