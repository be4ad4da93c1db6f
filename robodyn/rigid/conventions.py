"""A description rewritten for a log that counts some joints the other way round, or from another zero."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from xml.dom.minidom import Document, Element

import numpy as np
from scipy.spatial.transform import Rotation

from robodyn.joint_names import spelled_like
from robodyn.rigid.editing import children, numbers, put, root_of
from robodyn.rigid.urdf_writer import attribute_text, roll_pitch_yaw

URDF_RANGES = {
    "limit": ("lower", "upper"),
    "safety_controller": ("soft_lower_limit", "soft_upper_limit"),
    "calibration": ("rising", "falling"),
}


@dataclass(frozen=True)
class JointConvention:
    """The description's position of a joint is `direction` (1 or -1) × the logged one + `zero` (rad or m)."""

    name: str
    direction: int
    zero: float

    def logged(self, position: float) -> float:
        """From a position in the description."""
        return self.direction * (position - self.zero)


def by_joint(conventions: Sequence[JointConvention], names: Collection[str]) -> dict[str, JointConvention]:
    """One for each of a description's joints."""
    given = dict(zip(spelled_like([each.name for each in conventions], names), conventions, strict=True))
    return {name: given.get(name, JointConvention(name, 1, 0.0)) for name in names}


def urdf_as_logged(urdf: Document, conventions: Sequence[JointConvention]) -> None:
    """Every link keeps its frame. Origins, axes, ranges and mimics change."""
    joints = {joint.getAttribute("name"): joint for joint in children(root_of(urdf), "joint")}
    conventions_of = by_joint(conventions, joints)
    for name, joint in joints.items():
        own = conventions_of[name]
        if _differs(own):
            _move_urdf_joint(joint, own)
            for element in children(joint, *URDF_RANGES):
                _map_ends(element, URDF_RANGES[element.tagName], own)
        for mimic in children(joint, "mimic"):
            leader = conventions_of.get(mimic.getAttribute("joint"))
            if leader is not None and (_differs(own) or _differs(leader)):
                (multiplier,) = numbers(mimic, "multiplier", [1])
                (offset,) = numbers(mimic, "offset", [0])
                put(
                    joint,
                    "mimic",
                    multiplier=own.direction * multiplier * leader.direction,
                    offset=own.logged(multiplier * leader.zero + offset),
                )


def _differs(convention: JointConvention) -> bool:
    return convention.direction != 1 or convention.zero != 0


def _move_urdf_joint(joint: Element, convention: JointConvention) -> None:
    axis, origin = numbers(put(joint, "axis"), "xyz", [1, 0, 0]), put(joint, "origin")
    put(joint, "axis", xyz=convention.direction * axis)
    if not convention.zero:
        return
    turn = Rotation.from_euler("xyz", numbers(origin, "rpy", [0, 0, 0]))
    motion = convention.zero * axis / np.linalg.norm(axis)
    if joint.getAttribute("type") == "prismatic":
        put(joint, "origin", xyz=numbers(origin, "xyz", [0, 0, 0]) + turn.apply(motion))
    else:
        put(joint, "origin", rpy=roll_pitch_yaw(turn * Rotation.from_rotvec(motion)))


def _map_ends(element: Element, ends: tuple[str, str], convention: JointConvention) -> None:
    given = {end: float(element.getAttribute(end)) for end in ends if element.hasAttribute(end)}
    if list(given.values()) == [0, 0]:  # what exporters write for a range that was not entered
        return
    for end in given:
        element.removeAttribute(end)
    for old, new in zip(ends, ends[:: convention.direction], strict=True):
        if old in given:
            element.setAttribute(new, attribute_text(convention.logged(given[old])))
