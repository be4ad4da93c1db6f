from types import SimpleNamespace

import pytest

from robodyn.checks.given_limits import largest_magnitudes
from robodyn.checks.joint_limits import JointLimits
from robodyn.errors import InputError
from robodyn.joint_names import spelled_like
from robodyn.logs.joints import Joints, matching_columns


@pytest.mark.parametrize(
    ("names", "known", "expected"),
    [
        ("panda_joint_2 left_hip", "leftHip panda_joint2", "panda_joint2 leftHip"),
        ("joint1 joint2", "J1 J2", "J1 J2"),
        ("arm_1_1", "arm_11", "arm_1_1"),
        ("a_1", "a1 A1", "a_1"),
        ("a_1 a1", "a1", "a_1 a1"),
        ("a_1 A1", "a1", "a_1 A1"),
    ],
)
def test_a_name_takes_another_spelling_only_if_one_fits(names, known, expected):
    assert spelled_like(names.split(), known.split()) == expected.split()


def test_a_log_matches_a_model_that_holds_the_old_spelling():
    def columns(*lists):
        found, wanted = (Joints.with_defaults(2, names.split()) for names in lists)
        return matching_columns(found, wanted, compare_effort=True, other="the model")

    assert columns("panda_joint2 panda_joint1", "panda_joint_1 panda_joint_2") == [1, 0]
    assert columns("J0 J1", "joint1 joint2") == columns("joint_1 joint_2", "hip knee") == [0, 1]
    with pytest.raises(InputError, match="no joint panda_joint_3"):
        columns("panda_joint1 panda_joint2", "panda_joint_1 panda_joint_3")


def test_limits_and_a_urdf_match_a_model_that_holds_the_old_spelling(tmp_path):
    joints = Joints.with_defaults(2, ["panda_joint_2", "panda_joint_1"])
    assert largest_magnitudes("jerks", {"panda_joint1": 10, "panda_joint_2": 20}, joints).tolist() == [20, 10]
    body = "".join(
        f'<joint name="panda_joint{k}" type="revolute"><parent link="l{k - 1}"/><child link="l{k}"/>'
        f'<limit effort="{10 * k}"/></joint>'
        for k in (1, 2)
    )
    (tmp_path / "arm.urdf").write_text(f"<robot>{body}</robot>")
    core = SimpleNamespace(mechanics=lambda: SimpleNamespace(chain=None))
    model = SimpleNamespace(joints=joints.take([1, 0]), description=None, core=core)
    assert JointLimits(model, tmp_path / "arm.urdf", None, None).efforts[:, 1].tolist() == [10, 20]
