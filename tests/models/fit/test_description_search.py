"""A description that is not the robot as logged is corrected. MuJoCo simulates the real robot."""

import re

import mujoco
import numpy as np
import pytest

import robodyn
from robodyn import Log, RobodynWarning
from robodyn.sim.motion import random_waves
from tests import mujoco_arm
from tests.mujoco_arm import NAMES, TEXT

pytestmark = [
    pytest.mark.filterwarnings("error::robodyn.RobodynWarning"),
    pytest.mark.usefixtures("linear_terms_only"),
]
LIFT = """<mujoco><default><geom type="capsule" size="0.04" contype="0"/><joint damping="1"/></default>
<worldbody><body><joint name="torso" type="slide" axis="0 0 1" damping="20"/><geom size="0.1 0.1" mass="14"/>
<body><joint name="shoulder" axis="0 1 0"/><geom fromto="0 0 0 0.4 0 0" mass="3"/>
<body pos="0.4 0 0"><joint name="elbow" axis="0 1 0"/><geom fromto="0 0 0 0.3 0 0" mass="2"/>
</body></body></body></worldbody></mujoco>"""


@pytest.fixture
def description(tmp_path):
    (tmp_path / "arm.xml").write_text(TEXT)
    return tmp_path / "arm.xml"


def logged(gravity=None, direction=1, zero=0, sign=1, load=0.0, seed=0):
    """Of a robot whose true angles are direction × the logged ones + zero."""
    robot = mujoco_arm.arm(load, (0.05, 0.1, 0))
    robot.opt.gravity = robot.opt.gravity if gravity is None else gravity
    true = mujoco_arm.record(robot, 16, seed)
    q, qd, qdd = (np.multiply(direction, signal) for signal in (true.q - zero, true.qd, true.qdd))
    return Log(t=true.t, q=q, qd=qd, qdd=qdd, tau=true.tau * direction * sign, joint_names=NAMES)


FAULTS = {
    "wall": ({"gravity": (9.713, 0, 0)}, r"gravity is \(9.71, 0, 0\)"),
    "ceiling": ({"gravity": (0, 0, 9.713)}, r"gravity is \(0, 0, 9.71\)"),
    "slope": ({"gravity": (3, 0, -9.238)}, r"gravity is \((3|2.9\d|3.0\d), "),
    "axis": ({"direction": [1, 1, -1, 1]}, "counts elbow against the description's axis"),
    "right angle": ({"zero": [0, np.pi / 2, 0, 0]}, "zero of lift.* is at 90.0°"),
    "odd angle": ({"zero": [0, 0, 0.4, 0]}, r"zero of elbow is at 2[23]\.\d°"),
    "negated": ({"sign": -1}, "--gain=-1,-1,-1,-1"),
}


@pytest.mark.parametrize(("fault", "message"), FAULTS.values(), ids=FAULTS)
def test_the_fit_finds_the_real_robot_and_weighs_its_load(description, tmp_path, fault, message):
    with pytest.warns(RobodynWarning) as caught:
        robodyn.fit(logged(**fault), urdf=description).save(tmp_path / "arm.h5")
    model = robodyn.load(tmp_path / "arm.h5")
    (correction,) = model.summary.corrections
    assert re.search(message, correction) and correction in [str(each.message) for each in caught]
    errors = [joint.rmse for joint in model.evaluate(logged(**fault, seed=1)).joints]
    assert (np.array(errors) < 1.6 * mujoco_arm.NOISE + 0.03).all()
    load = robodyn.identify_payload(model, logged(**fault, load=1.0, seed=2), "hand")
    assert load.mass == pytest.approx(1, abs=0.05)


def test_a_sound_log_changes_nothing(description):
    model = robodyn.fit(logged(), urdf=description)
    assert not model.summary.warnings and not model.description.conventions
    assert model.description.gravity == (0, 0.5, -9.7)


def test_what_the_log_cannot_settle_is_named(arm, tmp_path):
    """Two parallel axes: turning the whole arm about the first is the same as turning gravity."""
    path = tmp_path / "arm.urdf"
    links = "".join(
        f'<link name="{i + 1}"><inertial><origin xyz="{length} 0 0"/><mass value="{mass}"/></inertial></link>'
        f'<joint name="joint{i + 1}" type="continuous"><parent link="{i}"/><child link="{i + 1}"/>'
        f'<origin xyz="{0.5 * i} 0 0"/><axis xyz="0 -1 0"/></joint>'
        for i, (mass, length) in enumerate([(2, 0.5), (1, 0.4)])
    )
    path.write_text(f'<robot name="arm"><link name="0"/>{links}</robot>')
    signals = arm()
    log = Log(**signals | {"q": signals["q"] - [np.pi / 2, 0]})
    with pytest.warns(RobodynWarning):
        model = robodyn.fit(log, urdf=path)
    correction, rival = model.summary.warnings
    assert "gravity is (-9.81, 0, 0)" in correction
    assert "fits about as well" in rival and "zero of joint1 is at 90.0°" in rival
    with pytest.warns(RobodynWarning):
        stated = robodyn.fit(log, urdf=path, gravity=(0, 0, -9.81))
    assert [text.partition(":")[0] for text in stated.summary.warnings] == [
        "the log's zero of joint1 is at 90.0° in the description"
    ]


def test_a_lift_whose_effort_leaves_gravity_out_keeps_its_mass(tmp_path):
    (tmp_path / "lift.xml").write_text(LIFT)
    robot, rng, t = mujoco.MjModel.from_xml_string(LIFT), np.random.default_rng(0), np.arange(1000) / 50
    q, qd, qdd = random_waves(np.array([[0, 0.35], [-3, 3], [-3, 3]]), 0.6, 0.5, rng)(t)
    true = mujoco_arm.torques(robot, q, qd, qdd) - [19 * 9.81, 0, 0]
    log = Log(
        t=t, q=q, qd=qd, qdd=qdd, tau=rng.normal(true, 0.05), joint_names=["torso", "shoulder", "elbow"]
    )
    with pytest.warns(RobodynWarning, match="the effort of torso leaves gravity out"):
        robodyn.fit(log, urdf=tmp_path / "lift.xml").save(tmp_path / "lift.h5")
    model = robodyn.load(tmp_path / "lift.h5")
    arm = model.mechanism
    assert model.joints.types[0] == "prismatic" and model.joints.effort_units[0] == "N"
    assert sum(link.mass for link in arm.links.values()) == pytest.approx(19, rel=0.1)
    terms = (arm.mass_matrix(q) @ qdd[..., None])[..., 0] + arm.coriolis(q, qd) + arm.gravity(q)
    np.testing.assert_allclose(terms + arm.friction(qd), true, atol=0.1)
    np.testing.assert_allclose(robodyn.realtime(model)(q[5], qd[5], qdd[5])[0], true[5], atol=0.1)
    limited = LIFT.replace(
        "</mujoco>", '<actuator><motor joint="torso" ctrlrange="-99 99"/></actuator></mujoco>'
    )
    (tmp_path / "limits.xml").write_text(limited)
    with pytest.warns(RobodynWarning, match="effort of torso leaves gravity out, and so does this check"):
        robodyn.check(model, log, tmp_path / "limits.xml")


def test_a_real_arm_is_left_alone_until_a_joint_is_reversed(real_data):
    urdf, direction = real_data / "ur10e/ur10e.urdf", np.array([1, 1, -1, 1, 1, 1])
    log = robodyn.read_log(real_data / "ur10e/ur-20_02_10-30sec_12harm.csv", layout="ur10e-calibration")
    summary = robodyn.fit(log, urdf=urdf).summary
    assert (
        not summary.warnings and "wrist_3_joint" in summary.untested and "elbow_joint" not in summary.untested
    )
    with pytest.warns(RobodynWarning, match="counts elbow_joint against"):
        robodyn.fit(
            Log(t=log.t, q=log.q * direction, qd=log.qd * direction, tau=log.tau * direction), urdf=urdf
        )
