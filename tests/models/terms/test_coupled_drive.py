"""A motor that turns with two joints. MuJoCo simulates it as a tendon with friction and armature."""

import mujoco
import numpy as np
import pytest
import torch

import robodyn
from robodyn.models.fit import recipe
from robodyn.models.fit.kinematics import _coupling
from robodyn.sim.motion import random_waves
from tests import mujoco_arm
from tests.conftest import QUICK

pytestmark = pytest.mark.filterwarnings("error::robodyn.RobodynWarning")
GEARS = np.array([[50.0, 0, 0], [0, 40, 0], [0, -30, 30]])
LEVER, VISCOUS, COULOMB, ARMATURE = np.array([0, -1, 1]), 0.6, 0.9, 0.08
TEXT = f"""<mujoco><default><geom type="capsule" size="0.04" contype="0"/></default><worldbody>
<body><joint name="a" axis="0 0 1" damping="1" frictionloss="0.5" armature="0.1"/>
<geom fromto="0 0 0 0 0 0.2"/><body pos="0.1 0 0.2">
<joint name="b" axis="0 1 0" damping="0.4" frictionloss="0.7" armature="0.05"/><geom fromto="0 0 0 0.3 0 0"/>
<body pos="0.3 0 0"><joint name="c" axis="1 0 0"/><geom fromto="0 0 0 0.05 0.15 0"/></body></body></body>
</worldbody><tendon><fixed damping="{VISCOUS}" armature="{ARMATURE}"><joint joint="b" coef="-1"/>
<joint joint="c" coef="1"/></fixed></tendon></mujoco>"""


def run(seed, noise=0.03):
    rng, t = np.random.default_rng(seed), np.arange(1500) / 50
    q, qd, qdd = random_waves(np.array([[-3.0, 3.0]] * 3), 0.6, 0.6, rng)(t)
    tau = mujoco_arm.torques(mujoco.MjModel.from_xml_string(TEXT), q, qd, qdd)
    tau += COULOMB * np.outer(np.sign(qd @ LEVER), LEVER)
    return {"t": t, "q": q, "qd": qd, "qdd": qdd, "tau": rng.normal(tau, noise)}


@pytest.fixture(scope="module")
def coupled(tmp_path_factory):
    (path := tmp_path_factory.mktemp("coupled") / "arm.xml").write_text(TEXT)
    log = robodyn.Log(**run(0), joint_names=["a", "b", "c"], transmission=GEARS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipe, "DEFAULT_RECIPE", QUICK)
        robodyn.fit(log, urdf=path).save(path.with_suffix(".h5"))
    return robodyn.load(path.with_suffix(".h5"))


def test_friction_and_rotor_inertia_act_at_the_motor(coupled):
    test, arm = run(1, noise=0), coupled.mechanism
    q, qd, qdd = (test[name] for name in ("q", "qd", "qdd"))
    assert np.median(np.abs(coupled.predict_mean(q, qd, qdd) - test["tau"]), axis=0).max() < 0.02
    np.testing.assert_array_equal(arm.coupling[2], LEVER)
    own = arm.parameters.loc["c", "value"][["viscous_friction", "coulomb_friction", "rotor_inertia"]]
    np.testing.assert_allclose(own, [VISCOUS, COULOMB, ARMATURE], rtol=0.05)
    terms = (arm.mass_matrix(q) @ qdd[..., None])[..., 0] + arm.coriolis(q, qd) + arm.gravity(q)
    np.testing.assert_allclose(terms + arm.friction(qd), test["tau"], atol=0.1)


def test_both_joints_are_unsure_while_their_motor_rests(coupled):
    q, qdd = np.zeros((2, 2, 3))
    resting, turning = coupled.predict(q, np.array([[1.0, 1, 1], [1, 1, -1]]), qdd).std
    assert (resting[1:] > 3 * turning[1:]).all() and resting[0] < 2 * turning[0]


def test_compiled_code_and_the_simulator_know_the_coupling(coupled):
    q, qd, qdd = (run(1)[name][7] for name in ("q", "qd", "qdd"))
    expected = coupled.predict(*(torch.tensor(each[None], requires_grad=True) for each in (q, qd, qdd)))
    mean, std = robodyn.realtime(coupled)(q, qd, qdd)
    np.testing.assert_allclose([mean, std], torch.cat([expected.mean, expected.std]).detach(), atol=1e-4)
    mass = robodyn.forward_model(coupled, 0.01).mass_matrix(q)
    np.testing.assert_allclose(mass, coupled.mechanism.mass_matrix(q), atol=0.02)


def test_the_order_of_the_motors_is_no_matter():
    np.testing.assert_array_equal(_coupling(tuple(GEARS[[2, 0, 1]])), [[1, 0, 0], [0, 1, 0], LEVER])
    assert _coupling(tuple(np.diag([3.0, -5.0]))) == ()
