import numpy as np
import pytest
import torch

from robodyn.models.blocks import Parts
from robodyn.models.calibration import Calibration


def parts_of(rows, **changes):
    """Two moving joints on familiar ground, whose blocks all predict zero."""
    ones = torch.ones(rows, 2)
    defaults = Parts(
        physics=0 * ones,
        physics_variance=0.01 * ones,
        noise=ones,
        static_friction=6 * ones,
        residual=torch.zeros(rows, 2, 2),
        strangeness=torch.ones(rows, 2, 2),
        speed=ones,
        acceleration=0 * ones,
        overreach=0 * ones,
    )
    return defaults._replace(**changes)


def fitted(parts, tau):
    calibration = Calibration(2)
    calibration.fit([(parts, torch.as_tensor(tau).float())], [0, 1])
    return calibration


def test_each_joint_gets_its_own_scale_and_tail():
    rng, parts = np.random.default_rng(0), parts_of(2000)
    tau = np.c_[rng.normal(0, 2, 2000), 0.3 * rng.standard_t(3.5, 2000)]
    prediction = fitted(parts, tau)(parts)
    assert prediction.interval(0.95)[1][0].tolist() == pytest.approx(
        np.quantile(np.abs(tau), 0.95, axis=0), rel=0.12
    )
    assert prediction.dof[0] > prediction.dof[1]


def test_a_residual_is_trusted_where_it_was_right_and_its_share_becomes_variance_elsewhere():
    rng, far = np.random.default_rng(0), torch.arange(2000) % 2 == 1
    truth, nonsense = torch.tensor(rng.normal(size=(2, 2000, 2))).float()
    robot = torch.where(far[:, None], 3 * nonsense, truth)
    strangeness = torch.ones(2000, 2, 2)
    strangeness[far, :, 1] = 30
    parts = parts_of(2000, residual=torch.stack([nonsense, robot], -1), strangeness=strangeness)
    prediction = fitted(parts, truth.numpy() + 0.2 * rng.normal(size=(2000, 2)))(parts)
    assert (prediction.mean - truth)[~far].std() < 0.15
    assert prediction.mean[far].std() < 0.25
    assert prediction.std[far].mean().item() == pytest.approx(1, rel=0.2)
    assert prediction.std[~far].mean() < 0.4


def test_a_resting_joint_keeps_room_for_static_friction_even_if_the_log_never_showed_it():
    parts = parts_of(1000, speed=torch.zeros(1000, 2))
    prediction = fitted(parts, np.random.default_rng(0).normal(0, 0.1, (1000, 2)))(parts)
    assert torch.all(prediction.interval(0.95)[1] > 0.7 * parts.static_friction)
