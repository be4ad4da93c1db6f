"""A description file as a source of limits: its joints in a model's order, and in its log's conventions."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from robodyn.errors import InputError
from robodyn.forward.twin.dynamics import Twin
from robodyn.joint_names import spelled_like
from robodyn.models.inverse import InverseDynamics
from robodyn.models.physical.geometry import torque_signs
from robodyn.rigid.conventions import JointConvention, by_joint
from robodyn.rigid.description import Description, read_description
from robodyn.rigid.urdf import DescribedRobot, read_urdf
from robodyn.rigid.urdf_writer import pose_of
from robodyn.storage.atomic import PathArg
from robodyn.storage.kinds import DESCRIPTION_MARK

SAME_POSE = 1e-4  # rad or m: MuJoCo writes six digits
REMEDIES = {
    "effort": "give numbers as the limits, and the file as the positions and speeds",
    "position": "give its range as numbers",
}


class LimitFile:
    """Its joints are taken by name, or all from base to tip if the model has no names."""

    def __init__(self, path: PathArg, model: InverseDynamics | Twin) -> None:
        self.path = path
        self.model = model
        description = read_description(path)
        joints = model.joints
        names = read_urdf(description).names
        if joints.named or set(spelled_like(joints.names, names)) <= set(names):
            names = joints.names
        elif len(names) != len(joints):
            raise InputError(
                f"the model has {len(joints)} unnamed joints, and {path} has {len(names)}: give numbers"
            )
        if model.description is not None and model.description.conventions:
            conventions = _still_to_apply(description, model.description, names)
            description = replace(description, conventions=conventions)
        self.robot = read_urdf(description, names)

    def efforts(self) -> np.ndarray:
        """The lower and the upper end (joints, 2), with the sign of the log's efforts."""
        joints = self.model.joints
        if joints.effort != "torque":
            raise InputError(
                f"a URDF limits torques, and the model's effort is a {joints.effort}: give numbers"
            )
        ranges = np.where(np.c_[list(joints.actuated)], self.robot.effort_ranges, [-np.inf, np.inf])
        if unset := joints.listed((ranges == 0).all(axis=1)):
            raise InputError(
                f'{self.path} has effort="0" for {unset}, as exporters write for a limit that was not '
                "entered: fill it in, or give numbers as the limits and the URDF as the positions and speeds"
            )
        for name, (low, high) in zip(joints.names, ranges, strict=True):
            if not low < high:
                raise InputError(f"the limit of {name} must be a positive number, not {high:g}")
        if (uneven := ranges[:, 0] != -ranges[:, 1]).any() and not isinstance(self.model, Twin):
            negated = uneven & (torque_signs(self.model.core.mechanics().gain) < 0)
            ranges[negated] = -ranges[negated, ::-1]
        return ranges

    def unknown(self, kind: str, asked: Iterable[bool]) -> list[str]:
        """A sentence for each joint that is `asked` for, whose limit of this kind cannot be worked out."""
        return [
            f"The {kind} limit of {name} cannot be worked out from {Path(self.path).name}, "
            f"because {reasons[kind]}: {REMEDIES[kind]}."
            for name, reasons, wanted in zip(
                self.model.joints.names, self.robot.unknown_limits, asked, strict=True
            )
            if wanted and kind in reasons
        ]


def _still_to_apply(
    given: Description, fitted: Description, names: tuple[str, ...]
) -> tuple[JointConvention, ...]:
    """The fit's conventions, but for joints that the given file already has as they were logged.

    The geometry shows that, for an export as for a file that its user has corrected.
    """
    robot, logged = read_urdf(given, names), read_urdf(fitted, names)
    described = read_urdf(replace(fitted, conventions=()), names)
    exported = DESCRIPTION_MARK in (given.mjcf or given.urdf)
    conventions = by_joint(fitted.conventions, robot.names).values()
    return tuple(
        convention
        for joint, convention in enumerate(conventions)
        if _sits_alike(robot, described, joint) or not (_sits_alike(robot, logged, joint) or exported)
    )


def _sits_alike(first: DescribedRobot, second: DescribedRobot, joint: int) -> bool:
    """Whether a joint has the same axis and zero in both, judged by links that both name alike."""

    def shared_link(carrier: int) -> str | None:
        for name, frame in reversed(first.frames.items()):
            if name in second.frames and frame.carrier == second.frames[name].carrier == carrier:
                return name
        return None

    parent, child = shared_link(first.chain.parents[joint]), shared_link(joint)
    if parent is None or child is None:
        return False

    def zero_and_axis(robot: DescribedRobot) -> np.ndarray:
        placement = pose_of(robot.chain.rotation[joint].numpy(), robot.chain.translation[joint].numpy())
        placement = np.linalg.solve(robot.frames[parent].pose, placement)
        return np.c_[placement @ robot.frames[child].pose, placement[:, 2]]

    return np.allclose(zero_and_axis(first), zero_and_axis(second), atol=SAME_POSE)
