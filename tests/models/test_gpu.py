"""What only a real GPU can show. tests/test_devices.py runs on one too."""

import copy

import numpy as np
import pytest
import torch

import robodyn

pytestmark = pytest.mark.gpu


@pytest.fixture
def state(arm):
    signals = arm(hertz=0.8, seed=1)
    return torch.tensor(np.stack([signals[name] for name in ("q", "qd", "qdd")])).float()


def test_prediction_matches_the_cpu_without_synchronising(model, state):
    on_gpu, gpu_state = copy.deepcopy(model).cuda(), state.cuda()
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = on_gpu.predict(*gpu_state)
        results = found.mean, found.std, found.interval(0.95)[1], found.log_prob(found.mean)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    cpu = model.predict(*state)
    expected = cpu.mean, cpu.std, cpu.interval(0.95)[1], cpu.log_prob(cpu.mean)
    torch.testing.assert_close(results, expected, rtol=1e-3, atol=1e-3, check_device=False)


def test_a_fit_on_the_gpu_is_as_good_and_loads_on_the_cpu(model, arm, quick, tmp_path):
    fitted = robodyn.fit(robodyn.Log(**arm()), device="cuda")
    assert all(tensor.is_cuda for tensor in fitted.state_dict().values())
    fitted.save(tmp_path / "model.h5")
    test = robodyn.Log(**arm(seed=2))
    for other in (
        fitted,
        robodyn.load(tmp_path / "model.h5"),
        robodyn.load(tmp_path / "model.h5", device="cuda"),
    ):
        assert other.evaluate(test).log_likelihood == pytest.approx(
            model.evaluate(test).log_likelihood, abs=0.05
        )


def test_checks_updates_and_the_real_time_step_of_a_model_on_the_gpu_match_the_cpu(model, arm):
    log, fast = robodyn.Log(**arm(seed=4)), robodyn.Log(**arm(rows=200, hertz=1.2, seed=1))
    found = []
    for device in ("cpu", "cuda"):
        updated = copy.deepcopy(model).to(device).update(log, half_life=500, payload=True)
        result, step = robodyn.check(updated, fast, [24, 8]), robodyn.realtime(updated)
        found.append(np.hstack([result.novelty, result.slowdown, *step(fast.q[0], fast.qd[0], fast.qdd[0])]))
    np.testing.assert_allclose(*found, rtol=0.02)
