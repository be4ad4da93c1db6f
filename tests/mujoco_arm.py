"""A made-up arm that MuJoCo simulates, as an oracle for what a model says about its links and loads."""

import mujoco
import numpy as np

import robodyn

NAMES = ["pan", 'lift <&"-->', "elbow", "wrist"]
# An MJCF reader can get much of it wrong: defaults, degrees, anchors, references, frames and inertias.
TEXT = """<!-- A licence. -->
<mujoco model="arm"><compiler inertiafromgeom="true"/><option gravity="0 0.5 -9.7"/>
<default><geom type="capsule" size="0.04" contype="0"/>
<joint damping="0.8" frictionloss="0.4" armature="0.05"/></default>
<worldbody><body name="stand" pos="0 0 0.1"><geom type="box" size="0.1 0.1 0.05"/>
  <body name="turret"><joint name="pan" axis="0 0 1" range="-170 170"/><geom fromto="0 0 0 0 0.05 0.2"/>
    <frame pos="0 0 0.2" euler="0 0 20"><body><geom fromto="0 0 0 0.4 0 0.03"/>
      <joint name="lift &lt;&amp;&quot;--&gt;" axis="0 1 0" ref="30"/>
      <body name="forearm" pos="0.4 0 0"><geom fromto="0 0 0 0.3 0.02 0"/>
        <body name="hand" pos="0.3 0 0" euler="10 0 0"><joint name="wrist" axis="1 0 0.3" pos="0 0.01 0"/>
          <geom fromto="0 0 0 0.05 0.12 0"/><site name="tip" pos="0.08 0.1 0.02" euler="0 40 0"/>
          <body name="camera" pos="0 0 0.06"><geom type="sphere"/></body></body>
        <joint name="elbow" axis="0 1 0" pos="0.02 0 0.01"/></body></body></frame>
    <body name="box" pos="-0.1 0 0"><geom type="box" size="0.03 0.04 0.05"/></body></body></body></worldbody>
<actuator><motor joint="pan" gear="10" ctrlrange="-2 2"/></actuator></mujoco>"""
NOISE = np.array([0.1, 0.2, 0.08, 0.03])


def arm(load=0.0, center=(0, 0, 0)):
    """With a ball of this mass at this place in the hand's frame."""
    ball = f'<geom type="sphere" mass="{load}" pos="{" ".join(map(str, center))}"/><site'
    return mujoco.MjModel.from_xml_string(TEXT.replace("<site", ball) if load else TEXT)


def torques(robot, q, qd, qdd):
    robot.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    data, efforts = mujoco.MjData(robot), []
    for data.qpos[:], data.qvel[:], data.qacc[:] in zip(q, qd, qdd, strict=True):
        mujoco.mj_inverse(robot, data)
        efforts.append(data.qfrc_inverse + robot.dof_frictionloss * np.sign(data.qvel))
    return np.array(efforts)


def tip_jacobians(robot, q):
    data, jacobians = mujoco.MjData(robot), np.zeros((len(q), 6, robot.nv))
    for data.qpos[:], jacobian in zip(q, jacobians, strict=True):
        mujoco.mj_forward(robot, data)
        mujoco.mj_jacSite(robot, data, jacobian[:3], jacobian[3:], 0)
    return jacobians


def record(robot, seconds=30, seed=0, rate=50):
    rng, t = np.random.default_rng(seed), np.arange(seconds * rate) / rate
    pace = rng.uniform(0.5, 5, (5, 4))
    phase = pace * t[:, None, None] + rng.uniform(0, 2 * np.pi, (5, 4))
    q, qd, qdd = (
        0.4 * each.sum(1) for each in (np.sin(phase), pace * np.cos(phase), -(pace**2) * np.sin(phase))
    )
    tau = rng.normal(torques(robot, q, qd, qdd), NOISE)
    return robodyn.Log(t=t, q=q, qd=qd, qdd=qdd, tau=tau, joint_names=NAMES)


def link_parameters(robot):
    """(joints, 10): of each joint's body with the bodies welded to it, about that body's origin."""
    data, found = mujoco.MjData(robot), np.zeros((robot.njnt, 10))
    mujoco.mj_forward(robot, data)
    for joint, owner in enumerate(robot.jnt_bodyid):
        back = data.xmat[owner].reshape(3, 3).T
        for body in np.flatnonzero(robot.body_weldid == owner):
            mass, c = robot.body_mass[body], back @ (data.xipos[body] - data.xpos[owner])
            axes = back @ data.ximat[body].reshape(3, 3)
            inertia = axes * robot.body_inertia[body] @ axes.T + mass * (c @ c * np.eye(3) - np.outer(c, c))
            found[joint] += np.r_[mass, mass * c, inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]]
    return found
