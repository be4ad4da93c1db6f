"""How accurate a written URDF or MJCF is: it is loaded again, and its inverse dynamics are compared.

That is done at random states with the log's ranges and RMS rates, without contacts and end stops. The
difference is added to the mechanism's RMSE on the fitted log, as an independent error.
"""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from xml.dom import minidom

import numpy as np
import torch

from robodyn.deploy.description_file import is_mjcf
from robodyn.models.inverse import InverseDynamics
from robodyn.rigid.compiled_mjcf import CompiledMjcf
from robodyn.rigid.description import read_description
from robodyn.rigid.dynamics import torques
from robodyn.rigid.elements import children, first_child, numbers, root_of
from robodyn.rigid.mjcf_linkage import tendon_jacobian
from robodyn.rigid.urdf import DescribedRobot, read_urdf

STATES = 200
EXACT = 1e-3  # of a joint's efforts: MuJoCo writes six digits


class States(NamedTuple):
    q: np.ndarray
    qd: np.ndarray
    qdd: np.ndarray


class FileError(NamedTuple):
    """Per joint, in the unit of the log's efforts."""

    from_mechanism: np.ndarray  # the RMS difference between the file's efforts and the mechanism's
    on_log: np.ndarray  # that together with the mechanism's own RMSE on the fitted rows
    exact: np.ndarray  # whether the difference is only rounding


def states_like_the_log(model: InverseDynamics) -> States:
    """(STATES, joints) each: within its ranges, and with its RMS speeds and accelerations."""
    scales, rng = model.core.scales, np.random.default_rng(0)
    centre, lowest, highest, speed, acceleration = (
        each.numpy(force=True).astype(float)
        for each in (scales.centre, scales.lowest, scales.highest, scales.speed, scales.acceleration)
    )
    shape = (STATES, len(centre))
    q = rng.uniform(np.maximum(lowest, centre - np.pi), np.minimum(highest, centre + np.pi), shape)
    qd, qdd = (draws / np.sqrt(np.mean(draws**2, axis=0)) for draws in rng.normal(size=(2, *shape)))
    return States(q, speed * qd, acceleration * qdd)


def file_error(model: InverseDynamics, path: Path, described: DescribedRobot) -> FileError:
    """`described` has the file's names for the joints of the mechanism's chain, and its gravity."""
    arm, states = model.mechanism, states_like_the_log(model)
    q, qd, qdd = states
    # The file is the robot with all its weight, even where the log's efforts leave that out.
    chain = deepcopy(arm.chain)
    chain.gravity = described.chain.gravity
    chain.weightless = ()
    weight = torques(chain, torch.tensor(arm.inertial), *torch.tensor(np.array([q, 0 * q, 0 * q]))).numpy()
    expected = (arm.mass_matrix(q) @ qdd[..., None])[..., 0] + arm.coriolis(q, qd) + arm.friction(qd) + weight
    efforts_of = _mujocos_efforts if is_mjcf(path) else _urdfs_efforts
    difference = _rms(efforts_of(model, path, described, states) - expected)
    from_mechanism = np.abs(arm.gain) * difference
    return FileError(
        from_mechanism=from_mechanism,
        on_log=np.hypot(arm.rmse["mechanism"], from_mechanism),
        exact=difference <= EXACT * _rms(expected),
    )


def _mujocos_efforts(
    model: InverseDynamics, path: Path, described: DescribedRobot, states: States
) -> np.ndarray:
    """With every setting of the file, but without contacts and end stops."""
    mjcf, chain = CompiledMjcf(minidom.parseString(path.read_bytes()), path), model.mechanism.chain
    robot, mujoco, flags = mjcf.model, mjcf.mujoco, mjcf.mujoco.mjtDisableBit
    # MuJoCo's dry friction is a soft constraint, whose force at any real speed is simply its bound.
    rubs = not robot.opt.disableflags & (int(flags.mjDSBL_FRICTIONLOSS) | int(flags.mjDSBL_CONSTRAINT))
    for flag in (flags.mjDSBL_FRICTIONLOSS, flags.mjDSBL_CONTACT, flags.mjDSBL_LIMIT):
        robot.opt.disableflags |= int(flag)
    dofs, coupling = robot.jnt_dofadr[mjcf.numbers_of(described.link_joints)], chain.coupling.numpy()
    poses = mjcf.poses(described.link_joints, chain.link_positions(torch.tensor(states.q)).numpy())
    data, efforts = mujoco.MjData(robot), []
    for data.qpos[:], qd, qdd in zip(poses, states.qd, states.qdd, strict=True):
        data.qvel[dofs], data.qacc[dofs] = coupling @ qd, coupling @ qdd
        mujoco.mj_inverse(robot, data)
        friction = robot.dof_frictionloss * np.sign(data.qvel)
        if robot.tendon_frictionloss.any():
            along_tendons = robot.tendon_frictionloss * np.sign(data.ten_velocity)
            friction += along_tendons @ tendon_jacobian(robot, data.qpos)
        efforts.append((data.qfrc_inverse + rubs * friction)[dofs] @ coupling)
    return np.array(efforts)


def _urdfs_efforts(
    model: InverseDynamics, path: Path, described: DescribedRobot, states: States
) -> np.ndarray:
    """Under gravity along -z, of the fit's strength."""
    chain = model.mechanism.chain
    description = replace(read_description(path), gravity=(0, 0, -float(described.chain.gravity.norm())))
    robot, coupling = read_urdf(description, described.link_joints), chain.coupling.numpy()
    q, qd, qdd = (each @ coupling.T for each in states)
    state = torch.tensor(np.array([q + chain.offsets.numpy(), qd, qdd]))
    efforts = torques(robot.chain, robot.inertial, *state).numpy()
    joints = children(root_of(minidom.parseString(description.urdf)), "joint")
    dynamics = {joint.getAttribute("name"): first_child(joint, "dynamics") for joint in joints}
    viscous, coulomb = (
        np.concatenate([numbers(dynamics[name], kind, [0]) for name in robot.names])
        for kind in ("damping", "friction")
    )
    return (efforts + viscous * qd + coulomb * np.sign(qd)) @ coupling


def _rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(values**2, axis=0))
