from dataclasses import replace
from xml.dom import minidom

import mujoco
import numpy as np
import pytest
import torch

from robodyn.rigid.bodies import Bodies
from robodyn.rigid.compiled_mjcf import CompiledMjcf
from robodyn.rigid.conventions import JointConvention
from robodyn.rigid.description import read_description
from robodyn.rigid.dynamics import torques
from robodyn.rigid.elements import attribute_text
from robodyn.rigid.mjcf_conventions import mjcf_as_logged
from robodyn.rigid.urdf import read_urdf
from robodyn.storage.shipped import ROBOTS


@pytest.mark.parametrize("robot", ["wam", "quanser-cartpole", "linkage"])
@pytest.mark.parametrize("seed", range(3))
def test_a_robot_in_the_logs_conventions_is_the_same_robot(robot, seed, linkage):
    described = read_description(linkage if robot == "linkage" else ROBOTS / robot / "robot.urdf")
    names, rng = ["lift", "wrist"] if robot == "linkage" else None, np.random.default_rng(seed)
    own = read_urdf(described, names)
    directions = rng.choice([-1, 1], len(own.names))
    zeros = rng.choice([0, 0.4, np.pi / 2], len(own.names))
    conventions = tuple(map(JointConvention, own.names, directions.tolist(), zeros.tolist()))
    logged = read_urdf(replace(described, conventions=conventions), names)

    state = torch.tensor(rng.normal(size=(3, 5, len(zeros))))
    own_state = state * torch.tensor(directions)
    own_state[0] += torch.tensor(zeros)
    expected = torques(own.chain, own.inertial, *own_state).numpy() * directions
    np.testing.assert_allclose(torques(logged.chain, logged.inertial, *state), expected, atol=1e-8)
    ends = np.sort(directions[:, None] * logged.position_limits + zeros[:, None])
    np.testing.assert_allclose(ends, own.position_limits, atol=1e-10)

    def poses(robot, q):
        of_links = Bodies(robot.chain, robot.inertial).poses(q).numpy()
        return [of_links[:, link] @ pose for link, pose, _ in robot.frames.values() if link >= 0]

    np.testing.assert_allclose(poses(logged, state[0]), poses(own, own_state[0]), atol=1e-9)


DRIVEN = """<mujoco><default><joint range="-80 50" actuatorfrcrange="-40 30" ref="10"/>
<geom size="0.1" contype="0"/>
<default class="servo"><position kp="20" kv="1" ctrlrange="-0.5 0.9" forcerange="-9 7"/></default></default>
<worldbody><body><frame euler="30 0 0"><joint name="a" axis="0 1 0"/></frame><geom pos="0.3 0 0"/>
<body pos="0.4 0 0"><joint name="b" axis="1 1 0"/><geom pos="0 0 0.2"/>
<body><joint name="c" type="slide" ref="0.1" range="-0.2 0.4"/><geom/></body></body></body></worldbody>
<tendon><fixed name="ab" range="-1 0.7"><joint joint="a" coef="1"/><joint joint="b" coef="-0.5"/>
</fixed></tendon>
<equality><joint joint1="c" joint2="b" polycoef="0.01 0.1 0.05 0 0"/></equality>
<actuator><motor joint="a" gear="3" ctrlrange="-1 2"/>
<position joint="a" class="servo" gear="2" timeconst="0.1"/>
<position joint="b" kp="5" inheritrange="0.8"/>
<intvelocity joint="b" kp="4" actrange="-0.3 0.6" ctrlrange="-1 2"/>
<position tendon="ab" class="servo"/><cylinder joint="c" area="2" bias="0.5 -1 0" ctrlrange="0 3"/>
<pid joint="a" kp="3" kv="1" input="pos vel ff" posrange="-0.2 0.3" velrange="-1 2" ffrange="-1 3"/>
<damper joint="b" kv="2" ctrlrange="0 1"/></actuator><keyframe>KEYS</keyframe></mujoco>"""


@pytest.mark.parametrize("directions", [(1, 1, 1), (-1, 1, -1), (-1, -1, 1), (1, -1, -1)])
def test_an_mjcf_in_the_logs_conventions_moves_the_same_from_every_keyframe(directions, tmp_path):
    rng, sizes = np.random.default_rng(0), {"qpos": 3, "qvel": 3, "ctrl": 10, "act": 3}
    keys = [
        " ".join(f'{name}="{attribute_text(rng.normal(size=n))}"' for name, n in sizes.items())
        for _ in range(20)
    ]
    text, zeros = DRIVEN.replace("KEYS", "".join(f"<key {key}/>" for key in ["", *keys])), [0.3, -0.7, 0.05]
    document = minidom.parseString(text)
    mjcf_as_logged(
        CompiledMjcf(document, tmp_path / "arm.xml"), list(map(JointConvention, "abc", directions, zeros))
    )
    robots = [mujoco.MjModel.from_xml_string(each) for each in (text, document.toxml())]
    for key in range(robots[0].nkey):
        own, logged = states = [mujoco.MjData(robot) for robot in robots]
        for robot, data in zip(robots, states, strict=True):
            mujoco.mj_resetDataKeyframe(robot, data, key)
            mujoco.mj_step(robot, data, 5)
        np.testing.assert_allclose(directions * logged.qpos + zeros, own.qpos, atol=1e-8)
        np.testing.assert_allclose(directions * logged.qfrc_actuator, own.qfrc_actuator, atol=1e-6)
        np.testing.assert_allclose(logged.xpos, own.xpos, atol=1e-8)
    # The motor still pushes its joint forwards, and the servo's set-point is still the joint's position.
    np.testing.assert_array_equal(robots[1].actuator_gear[:4], robots[0].actuator_gear[:4])
    np.testing.assert_array_equal(robots[1].actuator_biasprm, robots[0].actuator_biasprm)
