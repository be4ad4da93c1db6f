"""How the joints of a compiled MuJoCo model move each other, its tendons and its actuators."""

from typing import Any, NamedTuple

import numpy as np

from robodyn.errors import InputError

STEP = 1e-5  # rad or m, for central differences
POSES = 6


class Line(NamedTuple):
    """A joint's position is `multiplier` × the leader's + `offset`."""

    leader: int
    multiplier: float
    offset: float


def import_mujoco() -> Any:
    try:
        import mujoco
    except ImportError as error:
        raise InputError("MJCF files need MuJoCo: pip install 'robodyn[mujoco]'") from error
    return mujoco


def is_hinge(model: Any, joint: int) -> bool:
    return model.jnt_type[joint] == int(import_mujoco().mjtJoint.mjJNT_HINGE)


def scalar_joints(model: Any) -> list[int]:
    """The hinges and slides."""
    kinds = import_mujoco().mjtJoint
    return np.flatnonzero(np.isin(model.jnt_type, [int(kinds.mjJNT_HINGE), int(kinds.mjJNT_SLIDE)])).tolist()


def joint_couplings(model: Any) -> dict[int, Line]:
    """The linear joint equalities, turned so that a joint has one leader. Leaders come before followers."""
    reference, lines = model.qpos0[model.jnt_qposadr], []
    coupled = model.eq_type == int(import_mujoco().mjtEq.mjEQ_JOINT)
    for number in np.flatnonzero(coupled & (model.eq_obj2id >= 0) & (model.eq_active0 != 0)):
        follower, leader = int(model.eq_obj1id[number]), int(model.eq_obj2id[number])
        offset, multiplier, *higher = model.eq_data[number, :5]
        if not any(higher):
            offset += reference[follower] - multiplier * reference[leader]
            lines.append((follower, Line(leader, multiplier, offset)))
    followers = {follower for follower, _ in lines}
    lines += [(leader, Line(follower, 1 / m, -offset / m)) for follower, (leader, m, offset) in lines if m]
    couplings, reached = {}, set()
    for root in sorted(range(model.njnt), key=lambda joint: joint in followers):
        pending = [] if root in reached else [root]
        reached.add(root)
        while pending:
            leader = pending.pop()
            for follower, line in lines:
                if line.leader == leader and follower not in reached:
                    couplings[follower] = line
                    reached.add(follower)
                    pending.append(follower)
    return couplings


def some_poses(model: Any) -> np.ndarray:
    """(POSES, nq), spread over the joints' ranges."""
    poses, rng = np.tile(model.qpos0, (POSES, 1)), np.random.default_rng(0)
    for joint in scalar_joints(model):
        low, high = model.jnt_range[joint].clip(-10, 10) if model.jnt_limited[joint] else (-1, 1)
        poses[:, model.jnt_qposadr[joint]] = rng.uniform(low, high, POSES)
    return poses


def tendon_jacobian(model: Any, qpos: np.ndarray) -> np.ndarray:
    """(tendons, dofs). MuJoCo's own is stored differently from version to version."""
    jacobian, data = np.zeros((model.ntendon, model.nv)), import_mujoco().MjData(model)
    for joint in scalar_joints(model) if model.ntendon else ():
        step = STEP * (np.arange(model.nq) == model.jnt_qposadr[joint])
        ahead, behind = (_placed(model, data, qpos + each).ten_length.copy() for each in (step, -step))
        jacobian[:, model.jnt_dofadr[joint]] = ((ahead - behind) / (2 * STEP)).round(8)
    return jacobian


def actuator_moments(model: Any, qpos: np.ndarray) -> np.ndarray:
    """(forces, dofs): the joints' efforts for each of the actuators' unit forces."""
    mujoco = import_mujoco()
    data = _placed(model, mujoco.MjData(model), qpos)
    mujoco.mj_transmission(model, data)
    moments = np.zeros((len(data.actuator_length), model.nv))
    for row, (start, count) in enumerate(zip(data.moment_rowadr, data.moment_rownnz, strict=True)):
        entries = slice(start, start + count)
        moments[row, data.moment_colind.ravel()[entries]] = data.actuator_moment.ravel()[entries]
    return np.where(np.abs(moments) > 1e-12, moments, 0)


def _placed(model: Any, data: Any, qpos: np.ndarray) -> Any:
    mujoco, data.qpos[:] = import_mujoco(), qpos
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon):
        stage(model, data)
    return data
