import numpy as np
import pytest
import torch

from robodyn.models.calibration import Calibration, Means, Parts
from robodyn.models.spec import ModelSpec, Topology
from robodyn.models.terms import DEFAULT_TERMS

TWO = Topology(parents=(-1, 0), prismatic=(False,) * 2, actuated=(True,) * 2, continuous=(False,) * 2)


def parts_of(rows, joint=0, robot=0, robot_ratio=1, **variances):
    """Two moving joints on familiar ground, whose linear terms predict zero."""
    ones = torch.ones(rows, 2)
    residuals = {"joint_residual": joint * ones, "robot_residual": robot * ones}
    ratio = robot_ratio * ones
    variances = dict.fromkeys(["rest", "reversal", "acceleration", "shaking"], 0) | variances
    variances |= {"noise": 1, "weights": 0.01, "joint_novelty": 1}
    variances |= {"robot_novelty": ratio.sqrt(), "unexplained": ratio**2 / (25 + ratio**2)}
    means = Means(0 * ones, residuals, {"joint_residual": ones, "robot_residual": ratio})
    return Parts(means, {name: value * ones for name, value in variances.items()}, 0 * ones)


def fitted(parts, tau):
    return Calibration(ModelSpec(TWO, DEFAULT_TERMS)).fit([(parts, torch.as_tensor(tau).float())], [0, 1])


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
    parts = parts_of(2000, nonsense, robot, robot_ratio=torch.where(far[:, None], 30, 1))
    prediction = fitted(parts, truth.numpy() + 0.2 * rng.normal(size=(2000, 2)))(parts)
    assert (prediction.mean - truth)[~far].std() < 0.15
    assert prediction.mean[far].std() < 0.25
    assert prediction.std[far].mean().item() == pytest.approx(1, rel=0.2)
    assert prediction.std[~far].mean() < 0.4


def test_a_resting_joint_keeps_room_for_static_friction_even_if_the_log_never_showed_it():
    parts = parts_of(1000, rest=6**2)
    prediction = fitted(parts, np.random.default_rng(0).normal(0, 0.1, (1000, 2)))(parts)
    assert torch.all(prediction.interval(0.95)[1] > 0.7 * 6)
