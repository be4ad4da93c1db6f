"""A description file as a source of limits: its joints in a model's order, and in its log's conventions."""

from dataclasses import replace
from typing import Any

import numpy as np

from robodyn.errors import InputError
from robodyn.joint_names import spelled_like
from robodyn.models.inverse import InverseDynamics
from robodyn.models.physical.geometry import torque_signs
from robodyn.rigid.conventions import EXPORT_MARK, JointConvention, by_joint
from robodyn.rigid.description import Description, read_description
from robodyn.rigid.urdf import DescribedRobot, read_urdf
from robodyn.rigid.urdf_writer import pose_of

SAME_POSE = 1e-4  # rad or m: MuJoCo writes six digits


def described_robot(path: Any, model: InverseDynamics) -> DescribedRobot:
    """Its joints are taken by name, or all from base to tip if the model has no names."""
    description, joints = read_description(path), model.joints
    names = read_urdf(description).names
    if joints.named or set(spelled_like(joints.names, names)) <= set(names):
        names = joints.names
    elif len(names) != len(joints):
        raise InputError(
            f"the model has {len(joints)} unnamed joints, and {path} has {len(names)}: give numbers"
        )
    if model.description is not None and model.description.conventions:
        description = replace(description, conventions=_still_to_apply(description, model.description, names))
    return read_urdf(description, names)


def described_efforts(path: Any, model: InverseDynamics) -> np.ndarray:
    """The lower and the upper end (joints, 2), with the sign of the log's efforts."""
    joints = model.joints
    if joints.effort != "torque":
        raise InputError(f"a URDF limits torques, and the model's effort is a {joints.effort}: give numbers")
    ranges = np.where(
        np.c_[list(joints.actuated)], described_robot(path, model).effort_ranges, [-np.inf, np.inf]
    )
    if unset := ", ".join(np.array(joints.names)[(ranges == 0).all(axis=1)]):
        raise InputError(
            f'{path} has effort="0" for {unset}, as exporters write for a limit that was not entered: '
            "fill it in, or give numbers as the limits and the URDF as the positions and speeds"
        )
    for name, (low, high) in zip(joints.names, ranges, strict=True):
        if not low < high:
            raise InputError(f"the limit of {name} must be a positive number, not {high:g}")
    if (uneven := ranges[:, 0] != -ranges[:, 1]).any():
        negated = uneven & (torque_signs(model.core.mechanics().gain) < 0)
        ranges[negated] = -ranges[negated, ::-1]
    return ranges


def _still_to_apply(
    given: Description, fitted: Description, names: tuple[str, ...]
) -> tuple[JointConvention, ...]:
    """The fit's conventions, but for joints that the given file already has as they were logged.

    The geometry shows that, for an export as for a file that its user has corrected.
    """
    robot, logged = read_urdf(given, names), read_urdf(fitted, names)
    described = read_urdf(replace(fitted, conventions=()), names)
    exported = EXPORT_MARK in (given.mjcf or given.urdf)
    conventions = by_joint(fitted.conventions, robot.names).values()
    return tuple(
        convention
        for joint, convention in enumerate(conventions)
        if _sits_alike(robot, described, joint) or not (_sits_alike(robot, logged, joint) or exported)
    )


def _sits_alike(first: DescribedRobot, second: DescribedRobot, joint: int) -> bool:
    """Whether a joint has the same axis and zero in both, judged by links that both name alike."""

    def shared_link(carrier: int) -> str | None:
        both = [name for name in first.frames if name in second.frames]
        return next(
            (n for n in both[::-1] if first.frames[n].carrier == second.frames[n].carrier == carrier), None
        )

    parent, child = shared_link(first.chain.parents[joint]), shared_link(joint)
    if parent is None or child is None:
        return False

    def zero_and_axis(robot: DescribedRobot) -> np.ndarray:
        placement = pose_of(robot.chain.rotation[joint].numpy(), robot.chain.translation[joint].numpy())
        placement = np.linalg.solve(robot.frames[parent].pose, placement)
        return np.c_[placement @ robot.frames[child].pose, placement[:, 2]]

    return np.allclose(zero_and_axis(first), zero_and_axis(second), atol=SAME_POSE)
