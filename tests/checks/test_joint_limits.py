import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import robodyn
from robodyn import InputError, RobodynWarning
from robodyn.checks.joint_limits import JointLimits
from robodyn.logs.joints import Joints
from robodyn.sim.robot import SimulatedRobot
from tests import mujoco_arm

JOINTS = Joints.with_defaults(2, ["elbow", "base_yaw"])
NO_CHAIN = SimpleNamespace(mechanics=lambda: SimpleNamespace(chain=None))
MODEL = SimpleNamespace(joints=JOINTS, description=None, core=NO_CHAIN)
URDF = SimulatedRobot("wam").urdf


def effort_limits(limits, joints):
    ranges = JointLimits(
        SimpleNamespace(joints=joints, description=None, core=NO_CHAIN), limits, None, None
    ).efforts
    np.testing.assert_array_equal(ranges[:, 0], -ranges[:, 1])
    return ranges[:, 1]


def test_every_form_gives_the_same_limits(tmp_path):
    (tmp_path / "limits.toml").write_text("base_yaw = 25\r\nelbow = 15.0\r\n", encoding="utf-8-sig")
    (tmp_path / "limits.JSON").write_text('{"base_yaw": 25, "elbow": 15}')
    forms = [
        (15, 25),
        np.float32([15, 25]),
        {"base_yaw": 25, "elbow": 15},
        URDF,
        *map(str, tmp_path.iterdir()),
    ]
    assert [effort_limits(form, JOINTS).tolist() for form in forms] == [[15, 25]] * 6
    assert effort_limits(URDF, Joints.with_defaults(4)).tolist() == [25, 20, 15, 15]
    assert effort_limits(3, Joints.with_defaults(2, actuated=[True, False])).tolist() == [3, np.inf]


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"elbo": 1}, "limit for 'elbo', and the joints are elbow, base_yaw"),
        ([1, 2, 3], "as many limits, not 3"),
        ([1, np.nan], "base_yaw must be a positive number"),
        ([0, 1], "elbow must be a positive number"),
        ([[1, -1], [-1, 1]], "a lower and an upper end"),
        ({"elbow": "15"}, "positive number"),
        (True, "positive number"),
        ({}, "do not limit any joint"),
        (np.inf, "do not limit any joint"),
        ("absent.toml", "cannot read limits"),
        ("limits.xlsx", "must end in"),
    ],
)
def test_limits_that_would_check_nothing_or_the_wrong_thing_are_refused(limits, message):
    with pytest.raises(InputError, match=message):
        effort_limits(limits, JOINTS)


def test_a_doubled_name_and_a_urdf_in_other_units_are_refused(tmp_path):
    (tmp_path / "limits.json").write_text('{"elbow": 1, "elbow": 99}')
    with pytest.raises(InputError, match="more than one limit"):
        effort_limits(tmp_path / "limits.json", JOINTS)
    with pytest.raises(InputError, match="effort is a current"):
        effort_limits(URDF, Joints.with_defaults(4, effort="current"))


def urdf(folder, limit):
    path = folder / "arm.urdf"
    joints = "".join(
        f'<link name="{name}"/><joint name="{name}" type="{kind}"><parent link="{parent}"/>'
        f'<child link="{name}"/><limit {attributes}/></joint>'
        for name, parent, kind, attributes in [
            ("base_yaw", "floor", "continuous", 'effort="25" lower="0" upper="0" velocity="3"'),
            ("elbow", "base_yaw", "revolute", limit),
        ]
    )
    path.write_text(f'<robot name="arm"><link name="floor"/>{joints}</robot>')
    return path


def test_a_urdf_gives_the_ranges_and_speeds_that_are_not_given_directly(tmp_path):
    path, free = urdf(tmp_path, 'effort="15" lower="-1" upper="2" velocity="4"'), [-np.inf, np.inf]
    (tmp_path / "ranges.toml").write_text("elbow = [-1, 2]")
    for given in ((path, None, None), (None, path, path), (9, tmp_path / "ranges.toml", [4, 3])):
        limits = JointLimits(MODEL, *given)
        assert (limits.positions.tolist(), limits.speeds.tolist()) == ([[-1, 2], free], [4, 3])
    limits = JointLimits(MODEL, path, {"base_yaw": (0, 1)}, {"elbow": np.inf})
    assert (limits.positions.tolist(), limits.speeds.tolist()) == ([[-1, 2], [0, 1]], [np.inf, 3])


def test_the_zeros_that_exporters_leave_in_a_urdf_are_named(tmp_path):
    path = urdf(tmp_path, 'effort="0" lower="0" upper="0" velocity="0"')
    with pytest.raises(InputError, match=r'arm.urdf has effort="0" for elbow'):
        JointLimits(MODEL, path, None, None)
    with pytest.warns(RobodynWarning, match='velocity="0"'), pytest.warns(RobodynWarning, match='upper="0"'):
        limits = JointLimits(MODEL, 9, path, path)
    assert np.isinf(limits.positions).all() and limits.speeds.tolist() == [np.inf, 3]


@pytest.mark.parametrize(
    ("positions", "speeds", "message"),
    [
        ([[0, 1], [1, np.nan]], None, "base_yaw must give its lower end first"),
        ({"elbo": (0, 1)}, None, "range for 'elbo'"),
        ([0, 1], None, "shape"),
        (None, 0, "speeds: the limit of elbow"),
        ({}, {}, "do not limit any joint"),
    ],
)
def test_bad_ranges_and_speeds_are_refused(positions, speeds, message):
    with pytest.raises(InputError, match=message):
        JointLimits(MODEL, None, positions, speeds)


def driven_by(folder, actuators, rest=""):
    """The MuJoCo arm's description, with other actuators."""
    text = re.sub("<actuator>.*</actuator>", f"{rest}<actuator>{actuators}</actuator>", mujoco_arm.TEXT)
    (path := folder / "arm.xml").write_text(text)
    return path


@pytest.fixture(scope="module")
def plan():
    """The elbow holds its arm up, so that it needs between 1 and 6 N m in the negative direction."""
    t = np.arange(200) / 50
    q = np.outer(0.2 * np.sin(t), [1, 1, 1, 1])
    return robodyn.Log(t=t, q=q, joint_names=mujoco_arm.NAMES)


@pytest.mark.parametrize(("ends", "passes"), [((-9, 0), True), ((0, 9), False), ((-9, -7), False)])
def test_uneven_effort_limits_hold_each_in_its_direction(described, plan, ends, passes, tmp_path):
    path = driven_by(tmp_path, '<motor joint="elbow" ctrlrange="{} {}"/>'.format(*ends))
    for limits in (path, {"elbow": ends}):
        assert robodyn.check(described, plan, limits).findings["limits"].passed is passes


def test_uneven_effort_limits_take_the_sign_of_the_logs_efforts(tmp_path):
    core = SimpleNamespace(mechanics=lambda: SimpleNamespace(gain=torch.tensor([1, 1, -1, 1]), chain=None))
    model = SimpleNamespace(joints=Joints.with_defaults(4), description=None, core=core)
    path = driven_by(tmp_path, '<motor joint="elbow" ctrlrange="-1 5"/><motor joint="pan" ctrlrange="0 2"/>')
    assert JointLimits(model, path, None, None).efforts[[0, 2]].tolist() == [[0, 2], [-5, 1]]


def test_a_limit_that_cannot_be_worked_out_is_never_clear(described, plan, tmp_path):
    parts = '<joint joint="pan" coef="1"/><joint joint="wrist" coef="1"/>'
    tendon = f'<tendon><fixed range="-1 1">{parts}</fixed></tendon>'
    path = driven_by(tmp_path, '<motor site="tip" gear="0 0 1 0 0 0" ctrlrange="-99 99"/>', tendon)
    finding = robodyn.check(described, plan, path).findings["limits"]
    assert finding.passed is False and "effort limit of elbow cannot be worked out" in finding.text
    with pytest.raises(InputError, match="effort limit of pan cannot be worked out"):
        robodyn.Monitor(described, 0.01, path)
    with pytest.raises(InputError, match="position limit of pan cannot be worked out"):
        robodyn.retime(described, plan, 99, positions=path)
    path = driven_by(tmp_path, '<motor joint="elbow" ctrlrange="-9 9"/>', tendon)
    ranges = dict.fromkeys(["pan", "wrist"], (-0.5, 0.5))
    assert robodyn.check(described, plan, path, positions=ranges).findings["limits"].passed
