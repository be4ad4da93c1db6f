import copy
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

import robodyn
from robodyn import InputError
from robodyn.forward.learned import LearnedDynamics
from robodyn.forward.loading import load_forward
from robodyn.forward.regression import RegressionSpec

NOISE = 0.02
RELEASED = Path(__file__).parents[1] / "released" / "a65d598" / "dynamics-v1-pendulum.h5"


def pendulum(rows, seed, speed=2.0, noise=NOISE):
    """Simulated transitions of angle, speed, and a target that stays."""
    rng = np.random.default_rng(seed)
    states, actions = rng.uniform(-1, 1, (rows, 3)) * [2, speed, 1], rng.uniform(-1, 1, (rows, 1))
    angle, spin, _ = states.T
    change = np.c_[0.1 * spin, 0.5 * actions[:, 0] - np.sin(angle) - 0.05 * spin * abs(spin), 0 * spin]
    return states, actions, states + change + rng.normal(0, noise, (rows, 3)) * [0, 1, 0]


@pytest.fixture(scope="module")
def dynamics():
    return robodyn.fit_forward(*pendulum(300, 0), mechanism=False)


def test_it_is_accurate_and_calibrated_near_the_data_and_unsure_beyond(dynamics):
    states, actions, reached = pendulum(2000, 1)
    near, far = dynamics.predict(states, actions), dynamics.predict(*pendulum(2000, 1, speed=8)[:2])
    low, high = near.interval(0.95)
    assert np.std(near.mean - reached, 0) == pytest.approx([0, NOISE, 0], abs=0.3 * NOISE)
    assert 0.9 < np.mean((low < reached) & (reached < high), 0)[1] < 0.99
    assert np.mean((low < reached) & (reached < high), 0)[[0, 2]].min() > 0.99
    assert far.epistemic_std[:, 1].mean() > 5 * near.epistemic_std[:, 1].mean()


def test_an_update_is_the_dense_posterior_of_all_rows(dynamics):
    updated, new = copy.deepcopy(dynamics), pendulum(60, 2, speed=5)
    for rows in (slice(0, 1), slice(1, 60)):
        updated.update(*(values[rows] for values in new))
    states, actions, reached = (torch.tensor(np.r_[a, b]) for a, b in zip(pendulum(300, 0), new, strict=True))
    change = dynamics.change
    features = change._features(torch.cat([states, actions], 1).float()).double()
    trend = states + features @ change.trend.double()
    precision = features.T @ features + change.layer.log_precision.exp() * torch.eye(change.size)
    expected = trend + features @ torch.linalg.solve(precision, features.T @ (reached - trend))
    torch.testing.assert_close(updated(states, actions), expected, atol=2e-3, rtol=0)
    assert (dynamics(states, actions) - expected).abs().max() > 0.05


@pytest.mark.parametrize("noise", [False, True])
def test_particles_have_the_predicted_moments(dynamics, noise):
    states, actions, _ = pendulum(5, 3, speed=3)
    futures = dynamics.rollout(states, actions[:, None], 4000, noise=noise)[:, :, 0, 1]
    predicted = dynamics.predict(states, actions)
    std = (predicted.std if noise else predicted.epistemic_std)[:, 1]
    np.testing.assert_allclose(futures.std(0), std, rtol=0.06)
    assert np.all(np.abs(futures.mean(0) - predicted.mean[:, 1]) < 0.06 * std)


def test_a_particle_keeps_its_sample_for_the_whole_horizon(dynamics):
    state, actions = np.array([1.0, 6.0, 0.0]), np.ones((2, 1))
    futures = dynamics.rollout(state, actions, 8, noise=False)
    again = dynamics.rollout(futures[:, 0], actions[1:], 8, noise=False)[:, :, 0]
    np.testing.assert_allclose(np.einsum("ppn->pn", again), futures[:, 1], atol=1e-4)
    assert np.abs(again[0] - futures[:, 1]).max() > 0.01


def test_tensors_broadcast_keep_their_type_and_have_gradients(dynamics):
    state = torch.tensor([0.3, 0.5, 0.0], dtype=torch.float64, requires_grad=True)
    reached = dynamics(state, torch.zeros(4, 2, 1))
    assert (reached.shape, reached.dtype) == ((4, 2, 3), torch.float64)
    reached[0, 0, 1].backward()
    assert state.grad.tolist() == pytest.approx([-np.cos(0.3), 0.95, 0], abs=0.06)


def test_a_diverged_particle_is_nan_from_then_on():
    states = np.random.default_rng(0).normal(size=(30, 2))
    futures = robodyn.fit_forward(states[:, :1], states[:, 1:], 10 * states[:, :1]).rollout(
        [2.0], np.zeros((50, 1))
    )
    assert futures[0, :3, 0] == pytest.approx([20, 200, 2000], rel=0.05)
    assert np.isnan(futures[:, 20:]).all()


def test_a_saved_model_predicts_and_updates_alike(dynamics, tmp_path):
    dynamics.save(tmp_path / "dynamics.h5")
    pair, new = (load_forward(tmp_path / "dynamics.h5"), copy.deepcopy(dynamics)), pendulum(20, 4)
    np.testing.assert_array_equal(*(each.predict(*new[:2]).std for each in pair))
    for each in pair:
        each.update(*new)
    np.testing.assert_array_equal(*(each(*new[:2]) for each in pair))


def test_the_released_file_predicts_what_it_did():
    predicted = load_forward(RELEASED).predict([0.5, -1.0, 0.2], [0.3])
    assert [*predicted.mean, predicted.std[1]] == pytest.approx([0.4, -1.2814, 0.2, 0.02262], abs=1e-4)


def test_a_file_carries_the_shape_of_its_network_and_its_noise_floor(tmp_path):
    saved, transitions = LearnedDynamics(3, 1, RegressionSpec((5,), "tanh", 3.0)), pendulum(20, 0)
    saved.refit(*transitions)
    saved.save(tmp_path / "dynamics.h5")
    pair = (each.predict(*transitions[:2]) for each in (saved, load_forward(tmp_path / "dynamics.h5")))
    np.testing.assert_equal(*map(vars, pair))


def test_a_damaged_or_later_file_is_refused(tmp_path):
    content, path = bytearray(RELEASED.read_bytes()), tmp_path / "dynamics.h5"
    path.write_bytes(content)
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 99
        content[file["change.moments"].id.get_chunk_info(0).byte_offset] ^= 1
    with pytest.raises(InputError, match="upgrade"):
        load_forward(path)
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        load_forward(path)


def test_bad_input_is_refused(dynamics):
    states, actions, reached = pendulum(20, 0)
    for call, cause in (
        (lambda: robodyn.fit_forward(states, np.arange(20) % 2, reached), "actions continuous"),
        (lambda: robodyn.fit_forward(states, actions, reached[1:]), r"\(19, 3\)"),
        (lambda: robodyn.fit_forward(torch.tensor(states) / 0, actions, reached), r"states\[0, 0\] is inf"),
        (lambda: robodyn.fit_forward(states[:5], actions[:5], reached[:5]), "at least 10"),
        (lambda: robodyn.fit_forward(np.ones((20, 600)), actions, np.ones((20, 600))), "512"),
        (lambda: robodyn.fit_forward(states, actions, reached, device="cuda:99"), "cannot use the device"),
        (lambda: dynamics(states, states), r"\(\.\.\., 1\)"),
        (lambda: dynamics(states, actions[:3]), "broadcast"),
        (lambda: dynamics.rollout(states[0], actions[0]), "horizon"),
        (lambda: dynamics.rollout(states[0], actions, 0), "particles"),
        (lambda: dynamics.update(states[:, :2], actions, reached[:, :2]), "states of 3"),
    ):
        with pytest.raises(InputError, match=cause):
            call()


@pytest.mark.gpu
def test_a_fit_on_the_gpu_is_as_good_and_its_rollouts_match_the_cpu():
    on_gpu, (states, actions, reached) = (
        robodyn.fit_forward(*pendulum(300, 0), device="cuda"),
        pendulum(500, 1),
    )
    assert all(tensor.is_cuda for tensor in on_gpu.state_dict().values())
    assert np.std(on_gpu(states, actions) - reached, 0)[1] < 1.2 * NOISE
    on_cpu = copy.deepcopy(on_gpu).cpu()
    np.testing.assert_allclose(*(d.rollout(states[0], actions[:10]) for d in (on_gpu, on_cpu)), atol=1e-2)
