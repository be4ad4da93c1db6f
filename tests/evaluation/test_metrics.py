import numpy as np
import pytest
from scipy import integrate, stats

from robodyn import Prediction
from robodyn.evaluation.metrics import score
from robodyn.logs.joints import Joints


def standard(rows, dof):
    """Zero mean and a standard deviation of 5."""
    ones = np.ones((rows, len(dof)))
    return Prediction(0 * ones, 3 * ones, 4 * ones, dof)


@pytest.mark.parametrize(
    ("dof", "oracle"), [(4.0, stats.t(4, scale=5 * 0.5**0.5)), (np.inf, stats.norm(scale=5))]
)
def test_every_metric_matches_its_definition(dof, oracle):
    tau = np.array([-12.0, 1.0, 5.0, 8.0])
    (joint,) = score(standard(4, (dof,)), tau[:, None], Joints.with_defaults(1)).joints
    crps = [
        integrate.quad(lambda x: oracle.cdf(x) ** 2, -np.inf, y)[0]
        + integrate.quad(lambda x: oracle.sf(x) ** 2, y, np.inf)[0]
        for y in tau
    ]
    assert (joint.rmse, joint.nmse) == pytest.approx((58.5**0.5, 58.5 / 58.25))
    assert (joint.log_likelihood, joint.crps) == pytest.approx(
        (oracle.logpdf(tau).mean(), np.mean(crps)), rel=1e-5
    )
    assert joint.interval_width == pytest.approx(np.ptp(oracle.interval(0.95)))
    assert joint.coverage == {"50%": 0.25, "80%": 0.5, "95%": 0.75, "99%": 1.0}


def test_calibration_error_tells_right_intervals_from_wrong_ones():
    tau = np.random.default_rng(0).normal(0, [5, 1e-6, 1e6], (20_000, 3))
    right, wide, narrow = score(standard(20_000, (np.inf,) * 3), tau, Joints.with_defaults(3)).joints
    errors = [joint.calibration_error for joint in (right, wide, narrow)]
    assert errors == pytest.approx([0, 0.5, 0.5], abs=0.01)


def test_passive_joints_are_left_out_and_a_constant_effort_has_no_nmse():
    joints = Joints.with_defaults(3, actuated=[True, False, True])
    metrics = score(standard(2, (5.0,) * 3), np.array([[2.0, 0, 8], [-2, 0, 8]]), joints)
    assert [(joint.name, joint.nmse) for joint in metrics.joints] == [("joint1", 1), ("joint3", None)]
    assert metrics.rmse == pytest.approx(4)
    assert str(metrics).splitlines()[2].split()[:5] == ["joint3", "N", "m", "8", "-"]
