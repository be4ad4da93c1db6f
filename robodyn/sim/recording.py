"""Episodes of a Gymnasium environment as a `Log`."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from robodyn.errors import InputError
from robodyn.logs.joints import Joints
from robodyn.logs.log import Log, build_log
from robodyn.sim.wrappers import refuse_rescaling

SLIDE, HINGE = 2, 3  # MuJoCo's joint types


class _Sample(NamedTuple):
    q: np.ndarray
    qd: np.ndarray
    effort: np.ndarray | None  # held since the sample before


class RecordLog(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Keeps the joint signals of every episode, and gives them as `log`.

    robodyn's environments and MuJoCo robots with a fixed base need no arguments.

    Args:
        joint_state: for any other environment, maps an observation to q and qd, each (joints,). The action
            is logged as the command of the first joints, and the others are passive.
        dt: the seconds per step, if the environment has no `dt`.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        joint_state: Callable[[Any], tuple[Any, Any]] | None = None,
        dt: float | None = None,
    ) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, joint_state=joint_state, dt=dt)
        super().__init__(env)
        inner: Any = env.unwrapped
        self._joint_state, self._episodes = joint_state, list[list[_Sample]]()
        self._joints: Joints | None = None
        self._mujoco_joints: list[int] = []
        if not isinstance(env.action_space, gymnasium.spaces.Box):
            raise InputError(f"a log needs continuous actions, and the action space is {env.action_space}")
        if joint_state is None and hasattr(inner, "robot") and hasattr(inner.robot, "joints"):
            self._joints = inner.robot.joints
        elif joint_state is None and hasattr(getattr(inner, "model", None), "jnt_type"):
            self._mujoco_joints, self._joints = _robot_joints(inner.model)
        elif joint_state is None:
            raise InputError(
                f"cannot find the joints of {type(inner).__name__}: in Python, give RecordLog a joint_state"
            )
        else:
            refuse_rescaling(env, "observations")
        self.dt = getattr(inner, "dt", 0.0) if dt is None else dt
        if not self.dt > 0:
            raise InputError("a log needs the seconds per step: give a positive dt")

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._episodes.append([self._read(observation, info, None)])
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        result = self.env.step(action)
        self._episodes[-1].append(self._read(result[0], result[4], action))
        return result

    @property
    def log(self) -> Log:
        """A row between each two steps. Its effort is the mean of theirs, so that it does not lead or lag."""
        rows = [
            (number, step * self.dt, now.q, now.qd, np.mean(np.array([now.effort, then.effort]), 0))
            for number, samples in enumerate(self._episodes)
            for step, (now, then) in enumerate(pairwise(samples[1:]), 1)
        ]
        if not rows or self._joints is None:
            raise InputError("there is no log yet: an episode needs at least two steps")
        episode, *signals = map(np.array, zip(*rows, strict=True))
        return build_log(dict(zip(("t", "q", "qd", "tau"), signals, strict=True)), episode, self._joints)

    def _read(self, observation: Any, info: dict, action: Any) -> _Sample:
        if self._mujoco_joints:
            inner: Any = self.env.unwrapped
            places = inner.model.jnt_qposadr[self._mujoco_joints]
            rates = inner.model.jnt_dofadr[self._mujoco_joints]
            return _Sample(inner.data.qpos[places], inner.data.qvel[rates], inner.data.qfrc_actuator[rates])
        if self._joint_state is None:
            return _Sample(info["q"], info["qd"], info.get("effort"))
        space: Any = self.action_space
        q, qd = (np.array(values, dtype=np.float64).reshape(-1) for values in self._joint_state(observation))
        if len(q) != len(qd) or len(q) < space.low.size:
            raise InputError(f"joint_state must give q and qd of one length, at least {space.low.size}")
        actuated = [joint < space.low.size for joint in range(len(q))]
        self._joints = Joints.with_defaults(len(q), actuated=actuated, effort="command")
        if action is None:
            return _Sample(q, qd, None)
        command = np.clip(action, space.low, space.high).reshape(-1)
        return _Sample(q, qd, np.pad(command, (0, len(q) - len(command))))


def _robot_joints(model: Any) -> tuple[list[int], Joints]:
    """Those of a MuJoCo model's trees that have an actuator, which leaves out targets and loose objects."""
    if model.actuator_trntype.any():
        raise InputError("a log holds joint efforts, and this robot is driven through tendons or sites")
    driven, tree = model.actuator_trnid[:, 0], model.body_rootid[model.jnt_bodyid]
    joints = np.flatnonzero(np.isin(tree, tree[driven])).tolist()
    if not np.isin(model.jnt_type[joints], (SLIDE, HINGE)).all():
        raise InputError(
            "only hinge and slide joints can be logged, and this robot has a free or a ball joint"
        )
    names = [model.joint(joint).name or f"joint{joint + 1}" for joint in joints]
    types = ["prismatic" if model.jnt_type[joint] == SLIDE else "revolute" for joint in joints]
    return joints, Joints.with_defaults(len(joints), names, types, np.isin(joints, driven).tolist())
