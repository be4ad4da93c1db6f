import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

from robodyn import InputError, RobodynWarning
from robodyn.bayes import shared_regression
from robodyn.forward.effort_error import EffortError
from robodyn.forward.simulator.building import forward_model
from robodyn.models.rows import Rows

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


def test_negative_learned_inertia_still_gives_a_definite_mass_matrix(model, steps):
    spoiled = copy.deepcopy(model)
    physics = spoiled.core.term_sum.posterior
    physics.weights[1, physics.shared + 2] -= (
        0.3 * spoiled.core.scales.acceleration[1] / spoiled.core.scales.effort[1]
    )
    spoiled.core.term_sum.refresh_predictors()
    with pytest.warns(RobodynWarning, match="inertia of elbow"):
        dynamics = forward_model(spoiled, DT)
    q = np.random.default_rng(0).uniform(-4, 4, (200, 2))
    assert torch.linalg.eigvalsh(dynamics._learned_mass(torch.tensor(q).float()))[:, 0].max() < 0
    assert np.linalg.eigvalsh(dynamics.mass_matrix(q)).min() > 0
    state, torque = steps[0][20], steps[1][20]
    assert (dynamics(state, torque + [0, 0.1]) - dynamics(state, torque))[3] > 0  # noqa: RUF005


def test_sampled_efforts_have_the_calibrated_spread_and_tail(model):
    torch.manual_seed(0)
    error, motion = EffortError(model.core), 3 * torch.randn(3, 1, 2)
    predicted, rows = model.predict(*motion), Rows(*motion.expand(-1, 40_000, -1))
    sample = error.posterior_sample(model.core, torch.randn(40_000, error.draw_size))
    samples = error(model.core, rows, sample, torch.randn(40_000, 1, 2))[:, 0]
    for joint, dof in enumerate(predicted.dof):
        student = stats.t(dof, scale=float(predicted.std[0, joint]) * np.sqrt(1 - 2 / dof))
        levels = [0.005, 0.2, 0.8, 0.995]
        np.testing.assert_allclose(np.quantile(samples[:, joint], levels), student.ppf(levels), rtol=0.1)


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


def test_the_spread_is_the_efforts_through_the_mass_matrix_and_particles_have_it(dynamics, model, steps):
    states, torques = steps
    row = np.abs(states[:-1, 2:]).min(1).argmax()  # where friction is constant
    predicted = dynamics.predict(states[row], torques[row])
    middle, qdd = (states[row] + predicted.mean) / 2, (predicted.mean - states[row])[2:] / DT
    effort = model.predict(middle[:2], middle[2:], qdd)
    np.testing.assert_allclose(effort.mean, torques[row], atol=0.05)
    expected = DT * np.linalg.norm(
        np.linalg.inv(dynamics.mass_matrix(middle[:2])) * effort.aleatoric_std, axis=1
    )
    np.testing.assert_allclose(predicted.aleatoric_std, np.r_[DT / 2 * expected, expected], rtol=0.2)
    for noise, std in ((False, predicted.epistemic_std), (True, predicted.std)):
        futures = dynamics.rollout(states[row], torques[row : row + 1], 5000, noise=noise)
        np.testing.assert_allclose(futures[:, 0].std(0), std, rtol=0.1)


def test_noise_lasts_as_the_logs_errors_did(model, steps):
    """With correlations ρ from step to step, the speed after two steps has 1 + ρ times the variance."""
    start, torques, variances = steps[0][50], np.tile(steps[1][50], (2, 1)), []
    for correlation in (0.0, 0.8):
        lasting, baseline = copy.deepcopy(model), model.core.baseline
        each = tuple(correlation ** np.array(baseline.lags))
        lasting.core.baseline = replace(baseline, period=0.001, correlation=(each, each))
        dynamics = forward_model(lasting, 0.001)
        noisy, calm = (dynamics.rollout(start, torques, 4000, noise=noise) for noise in (True, False))
        variances.append((noisy - calm)[..., 2:].var(0))
    np.testing.assert_allclose(variances[1] / variances[0], [[1, 1], [1.8, 1.8]], rtol=0.12)


def test_a_sampled_error_is_bounded_however_far_the_state_is_from_the_log(model):
    state, torque = np.array([0.3, 0.5, 60.0, -60.0]), np.array([1.0, -2.0])
    brief = forward_model(model, 1e-5)
    draws = np.random.default_rng(0).normal(0, 30, (200, brief.draw_size))
    sampled = brief.simulate(state, torque[None], draws=draws)[0][:, 0, 2:]
    errors = (sampled - brief(state, torque)[2:]) / 1e-5 @ brief.mass_matrix(state[:2])
    most = np.abs(torque) + 10 * model.core.scales.effort.numpy()
    np.testing.assert_allclose(np.abs(errors).max(0), most, rtol=0.1)


def test_bad_input_is_refused(model, dynamics):
    for call, cause in (
        (lambda: forward_model(model, 0), "dt must be"),
        (lambda: forward_model(dynamics, DT), "from robodyn.fit"),
        (lambda: dynamics(np.zeros(2), np.zeros(2)), r"\(\.\.\., 4\)"),
        (lambda: dynamics.mass_matrix(np.zeros(3)), r"\(\.\.\., 2\)"),
    ):
        with pytest.raises(InputError, match=cause):
            call()
