import numpy as np
import pytest

from robodyn import InputError
from robodyn.checks.joint_limits import effort_limits
from robodyn.logs.joints import Joints
from robodyn.sim.robot import SimulatedRobot

JOINTS = Joints.with_defaults(2, ["elbow", "base_yaw"])
URDF = SimulatedRobot("wam").urdf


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
        ([[-1, 1], [-1, 1]], "positive number"),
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
