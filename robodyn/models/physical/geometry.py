"""The frames of a model's description: where they are, and how they move."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robodyn.bayes.arrays import as_tensor
from robodyn.errors import InputError
from robodyn.logs.joints import Joints
from robodyn.models.rows import LARGEST_SIGNAL
from robodyn.rigid.bodies import Bodies
from robodyn.rigid.chain import Chain, Mimic
from robodyn.rigid.description import Description
from robodyn.rigid.urdf import Frame, read_urdf


class Geometry:
    """It is in float64 on the host, and needs no estimate."""

    def __init__(self, description: Description, joints: Sequence[str], mimics: tuple[Mimic, ...]) -> None:
        """`mimics` are the model's. They replace the description's, whose other joints are held still."""
        links = max([len(joints), *(mimic.link + 1 for mimic in mimics)])
        robot = read_urdf(description, joints, links=links)
        self._joints = len(joints)
        self.has_every_mass = description.mjcf is not None  # MuJoCo refuses a moving body without one
        own = robot.chain
        chain = Chain(
            own.rotation,
            own.translation,
            own.prismatic,
            own.parents,
            description.gravity,
            mimics,
            len(joints),
        )
        self.robot = replace(robot, chain=chain)

    @classmethod
    def for_forces(
        cls, description: Description | None, joints: Joints, mimics: tuple[Mimic, ...], needed_for: str
    ) -> "Geometry":
        """It refuses a model that cannot know the size of a force in N."""
        if description is None:
            raise no_description(needed_for)
        if joints.effort != "torque":
            raise InputError(
                f"{needed_for} cannot be known from a {joints.effort}, which has no scale in N m. "
                "Fit on torques: give the drives' gains with --gain, or multiply the efforts by them"
            )
        return cls(description, joints.names, mimics)

    def tip(self) -> str:
        """The name of the last link that a joint of the log moves."""
        chain = self.robot.chain
        inner = {parent for link in range(self._joints) for parent in chain.path(link)[:-1]}
        if len(tips := [self.link_names[link] for link in range(self._joints) if link not in inner]) > 1:
            raise InputError(f"the robot ends in {' and '.join(tips)}: say which frame carries the load")
        return tips[0]

    @cached_property
    def link_names(self) -> tuple[str, ...]:
        """For each of the chain's links, the description's first one with inertia, or else its first."""
        frames = sorted(self.robot.frames.items(), key=lambda pair: pair[1].body is None)
        links = range(len(self.robot.chain))
        return tuple(next(name for name, frame in frames if frame.carrier == link) for link in links)

    def frame(self, name: str) -> Frame:
        if not isinstance(name, str) or name not in self.robot.frames:
            raise InputError(f"the robot has no frame {name!r}; it has {', '.join(self.robot.frames)}")
        return self.robot.frames[name]

    def moving_frame(self, name: str) -> Frame:
        if (frame := self.frame(name)).carrier < 0:
            raise InputError(f"no joint of the model moves {name}, so its efforts show no force there")
        return frame

    def pose(self, q: Any, name: str) -> Tensor:
        carrier, pose, _ = self.frame(name)
        q = joint_values("q", q, self._joints)
        if carrier < 0:
            return torch.tensor(pose).expand(*q.shape[:-1], 4, 4).clone()
        return self._bodies.poses(q)[..., carrier, :, :] @ torch.tensor(pose)

    def jacobian(self, q: Any, name: str) -> Tensor:
        carrier, pose, _ = self.frame(name)
        q = joint_values("q", q, self._joints)
        return self._bodies.jacobian(q, carrier, torch.tensor(pose)) * (carrier >= 0)

    @cached_property
    def _bodies(self) -> Bodies:
        return Bodies(self.robot.chain, self.robot.inertial)


def no_description(needed_for: str) -> InputError:
    return InputError(
        f"{needed_for} needs the robot's description, because efforts alone fix neither lengths nor frames. "
        "This model holds none: fit it with a URDF or MJCF (urdf=, or --urdf)"
    )


def joint_values(name: str, values: Any, joints: int) -> Tensor:
    tensor = as_tensor(name, values, torch.zeros(0, dtype=torch.float64), LARGEST_SIGNAL)
    if tensor.shape[-1:] != (joints,):
        raise InputError(f"{name} must have the shape (..., {joints} joints), and has {tuple(tensor.shape)}")
    return tensor


def torque_signs(gain: Tensor) -> np.ndarray:
    """A log of torques is taken at its word: the fit's gains only say which have the opposite sign."""
    return np.sign(gain.numpy(force=True)).astype(float)
