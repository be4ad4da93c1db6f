import numpy as np
import pinocchio
import pytest

from robodyn.sim.motion import random_waves
from robodyn.sim.robot import SimulatedRobot


@pytest.fixture
def wam():
    return SimulatedRobot("wam")


def test_waves_keep_within_their_reach_and_have_exact_derivatives(wam):
    limits, t = wam.mechanism.position_limits, np.arange(0, 20, 1e-3)
    q, qd, qdd = random_waves(limits, 0.6, 0.5, np.random.default_rng(0))(t)
    assert np.all(np.abs(q - limits.mean(1)) <= 0.3 * np.ptp(limits, axis=1))
    np.testing.assert_allclose(np.gradient(q, t, axis=0, edge_order=2), qd, atol=1e-4)
    np.testing.assert_allclose(np.gradient(qd, t, axis=0, edge_order=2), qdd, atol=1e-4)


def test_the_log_is_rigid_body_torque_plus_friction_and_noise(wam):
    rng = np.random.default_rng(0)
    motion = random_waves(wam.mechanism.position_limits, 0.6, 0.5, rng)
    log = wam.record(motion, 10, rng)
    (q, qd, qdd), model = motion(log.t), pinocchio.buildModelFromUrdf(str(wam.urdf))
    model.armature = wam.drive["rotor_inertia"]
    rigid = np.array(
        [pinocchio.rnea(model, model.createData(), *row) for row in zip(q, qd, qdd, strict=True)]
    )
    rest = (log.tau - rigid - wam.drive["viscous"] * qd) * np.sign(qd)
    assert np.median(rest, axis=0) == pytest.approx(wam.drive["coulomb"], abs=0.03)
    assert np.std(log.tau - wam.effort(q, qd, qdd), axis=0) == pytest.approx(
        wam.sensors["effort_noise"], rel=0.1
    )
    assert log.qdd is None
