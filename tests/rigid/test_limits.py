import itertools
from dataclasses import replace

import mujoco
import numpy as np
import pytest
import torch

from robodyn.rigid.conventions import JointConvention
from robodyn.rigid.description import read_description
from robodyn.rigid.urdf import read_urdf

INF = np.inf
ARM = """<mujoco><compiler angle="radian"/><default><geom size="0.1" contype="0"/></default><worldbody>
<site name="wall" pos="0 0 1"/><body><joint name="a" axis="0 1 0"/><geom/>
<body pos="0.5 0 0"><joint name="b" axis="0 1 0" ref="0.2" range="-2 2" {joint}/><geom/>
<site name="tip" pos="0.3 0 0"/></body></body><body><joint name="c" axis="1 0 0"/><geom/></body></worldbody>
<tendon><fixed name="cable" {cable}><joint joint="b" coef="-2"/></fixed>
<fixed name="sum" {sum}><joint joint="a" coef="1"/><joint joint="b" coef="1"/></fixed>
<fixed name="difference"><joint joint="a" coef="1"/><joint joint="b" coef="-1"/></fixed>
<fixed name="split" {split}><joint joint="b" coef="0.5"/><joint joint="c" coef="0.5"/></fixed>
<spatial name="rope" {rope}><site site="wall"/><site site="tip"/></spatial></tendon>
<actuator>{actuators}</actuator>{rest}</mujoco>"""
TWINS = '<equality><joint joint1="b" joint2="c" polycoef="0 2 0 0 0"/></equality>'


def arm(folder, actuators="", **settings):
    blanks = dict.fromkeys(["joint", "cable", "sum", "split", "rope", "rest"], "")
    (path := folder / "arm.xml").write_text(ARM.format(**blanks | settings, actuators=actuators))
    return path


@pytest.mark.parametrize(
    ("actuators", "settings"),
    [
        ('<motor joint="b" ctrlrange="0 3" gear="-2"/>', {}),
        ('<motor jointinparent="b" ctrlrange="-1 3" forcerange="-2 2"/>', {}),
        ('<motor joint="b" ctrlrange="0 3"/><motor tendon="cable" ctrlrange="0 1"/>', {}),
        ('<motor tendon="cable" ctrlrange="-9 9" gear="3"/>', {"cable": 'actuatorfrcrange="-1 2"'}),
        ('<motor joint="b"/>', {"joint": 'actuatorfrcrange="-4 5"'}),
        (
            '<position joint="b" forcerange="-3 4"/><motor joint="b" group="2"/>',
            {"rest": '<option actuatorgroupdisable="2"/>'},
        ),
        (
            '<pid joint="a"/><pid joint="b" forcerange="-3 4"/><motor joint="b" ctrlrange="-1 1"/>',
            {},
        ),
        ('<pid joint="b" kp="0" input="ff" ffrange="-2 1"/>', {}),
        ('<general joint="b" dyntype="filter" dynprm="0.01" gainprm="4" ctrlrange="-1 2"/>', {}),
        ('<general joint="b" dyntype="integrator" gainprm="4" actrange="-1 2"/>', {}),
        ('<cylinder joint="b" timeconst="0.01" area="2" bias="-1 0 0" ctrlrange="0 3"/>', {}),
        ('<dcmotor joint="b" motorconst="0.1" resistance="1" saturation="3 0 0"/>', {}),
    ],
)
def test_a_joints_efforts_are_those_that_mujoco_can_give_it(actuators, settings, tmp_path):
    oracle, reached = mujoco.MjModel.from_xml_path(str(path := arm(tmp_path, actuators, **settings))), []
    for controls in itertools.product([-1e4, 1e4], repeat=oracle.nu):
        data = mujoco.MjData(oracle)
        for _ in range(100):  # until filters have settled
            data.ctrl, data.qpos, data.qvel = controls, oracle.qpos0, 0
            mujoco.mj_step(oracle, data)
        reached.append(data.qfrc_actuator[1])
    robot = read_urdf(path, ["b"])
    np.testing.assert_allclose(robot.effort_ranges[0], [min(reached), max(reached)], atol=1e-6)
    assert robot.unknown_limits == ({},)


def test_motors_of_coupled_joints_are_shared_out(tmp_path):
    differential = '<motor tendon="sum" ctrlrange="-3 3"/><motor tendon="difference" ctrlrange="-3 3"/>'
    assert read_urdf(arm(tmp_path, differential), ["a", "b"]).effort_limits == pytest.approx([3, 3])
    # b moves twice as far as c, so by virtual work it gets half the effort.
    gripper = arm(tmp_path, '<motor tendon="split" ctrlrange="-8 8"/>', rest=TWINS)
    assert [read_urdf(gripper, [name]).effort_limits[0] for name in "bc"] == pytest.approx([6, 12])
    follower = arm(tmp_path, '<motor joint="c" ctrlrange="-8 8"/>', rest=TWINS)
    assert read_urdf(follower, ["b"]).effort_limits == pytest.approx([4])
    clamped = arm(tmp_path, '<motor joint="b"/>', rest=TWINS, joint='actuatorfrcrange="-3 3"')
    assert read_urdf(clamped, ["c"]).effort_limits == pytest.approx([6])


@pytest.mark.parametrize(
    ("actuators", "settings", "kind", "reason"),
    [
        (
            '<motor tendon="rope" ctrlrange="0 9"/>',
            {"joint": 'actuatorfrcrange="-99 99"'},
            "effort",
            "changes with the pose",
        ),
        ('<motor site="tip" gear="0 0 1 0 0 0" ctrlrange="-9 9"/>', {}, "effort", "changes with the pose"),
        ('<motor tendon="sum" ctrlrange="-9 9"/>', {}, "effort", "cannot drive it alone"),
        ('<muscle joint="b"/>', {}, "effort", "depends on its length or speed"),
        (
            '<dcmotor joint="b" motorconst="1" resistance="1" ctrlrange="-1 1"/>',
            {},
            "effort",
            "length or speed",
        ),
        ('<motor joint="b"/>', {"rest": '<option actuatorgroupdisable="0"/>'}, "effort", "disabled"),
        ("", {"sum": 'range="-1 1"'}, "position", "tendon sum"),
        ("", {"rope": 'range="0 1"'}, "position", "tendon rope"),
    ],
)
def test_a_limit_that_cannot_be_worked_out_is_marked(actuators, settings, kind, reason, tmp_path):
    assert reason in read_urdf(arm(tmp_path, actuators, **settings), ["a", "b"]).unknown_limits[1][kind]


@pytest.mark.parametrize(
    ("actuators", "settings", "ends", "speed"),
    [
        ("", {"joint": 'margin="0.5"'}, [-1.5, 1.5], INF),
        ("", {"cable": 'range="-1 3"'}, [-1.5, 0.5], INF),
        ("", {"split": 'range="-0.05 0.7"', "rest": TWINS}, [0, 1], INF),
        ('<position joint="b" gear="2" ctrlrange="-1 3"/>', {}, [-0.5, 1.5], INF),
        ('<position joint="b" ctrlrange="-1 1"/><motor joint="b"/>', {}, [-2, 2], INF),
        ('<velocity tendon="cable" kv="5" ctrlrange="-3 3"/>', {}, [-2, 2], 1.5),
        ('<intvelocity joint="b" actrange="-1 0" ctrlrange="-3 3"/>', {}, [-1, 0], 3),
        ('<pid joint="b" posrange="0 1" slewmax="4"/>', {}, [0, 1], 4),
    ],
)
def test_margins_tendons_and_servos_narrow_a_joints_motion(actuators, settings, ends, speed, tmp_path):
    robot = read_urdf(arm(tmp_path, actuators, **settings), ["b"])
    np.testing.assert_allclose([*robot.position_limits[0], *robot.speed_limits], [*ends, speed], atol=1e-7)


def test_an_equality_couples_both_ways_and_stops_both_joints(tmp_path):
    path = arm(
        tmp_path, rest=TWINS.replace("</eq", '<joint joint1="b" joint2="a" polycoef="0 -1 0 0 0"/></eq')
    )
    pose = {"a": -0.6, "b": 0.8, "c": 0.3}
    for name, position in pose.items():
        robot = read_urdf(path, [name])
        found = robot.chain.link_positions(torch.tensor([position], dtype=torch.float64))
        assert dict(zip(robot.link_joints, found.tolist(), strict=True)) == pytest.approx(pose)
    np.testing.assert_allclose(read_urdf(path, ["c"]).position_limits, [[-1.1, 0.9]])
    assert read_urdf(path, ["b"], links=1).link_joints == ("b",)


def interface(kind, low, high):
    parameters = f'<param name="min">{low}</param><param name="max">{high}</param>'
    command = f'<command_interface name="{kind}">{parameters}</command_interface>'
    return f'<ros2_control><joint name="j">{command}</joint></ros2_control>'


@pytest.mark.parametrize(
    ("limit", "inside", "beside", "ends", "efforts"),
    [
        (
            'lower="-1" upper="2"',
            '<safety_controller soft_lower_limit="-3" soft_upper_limit="1.5"/>',
            "",
            [-1, 1.5],
            [-9, 9],
        ),
        ('lower="-1" upper="2"', '<safety_controller k_velocity="10"/>', "", [-1, 2], [-9, 9]),
        (
            'lower="0" upper="0"',
            '<safety_controller soft_lower_limit="-3" soft_upper_limit="1"/>',
            "",
            [-3, 1],
            [-9, 9],
        ),
        ('upper="2"', "", "", [0, 2], [-9, 9]),
        ('lower="0.5"', "", "", [0.5, INF], [-9, 9]),
        ("", "", interface("position", -1, 3) + interface("effort", 0, 20), [-1, 3], [0, 9]),
        ('lower="-1" upper="2"', "", interface("position", "{-2*pi}", 1), [-1, 1], [-9, 9]),
    ],
)
def test_the_narrowest_of_a_urdfs_limits_holds_in_any_convention(
    limit, inside, beside, ends, efforts, tmp_path
):
    (tmp_path / "arm.urdf").write_text(
        '<robot name="arm"><link name="a"/><link name="b"/><joint name="j" type="revolute"><parent link="a"/>'
        f'<child link="b"/><limit effort="9" velocity="1" {limit}/>{inside}</joint>{beside}</robot>'
    )
    robot = read_urdf(description := read_description(tmp_path / "arm.urdf"))
    assert robot.position_limits[0].tolist() == ends and robot.effort_ranges[0].tolist() == efforts
    logged = read_urdf(replace(description, conventions=(JointConvention("j", -1, 0.25),)))
    assert (0.25 - logged.position_limits[0, ::-1]).tolist() == ends
    assert (-logged.effort_ranges[0, ::-1]).tolist() == efforts
