"""A description rewritten for a log that counts some joints the other way round, or from another zero."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any
from xml.dom.minidom import Document, Element

import numpy as np
from scipy.spatial.transform import Rotation

from robodyn.joint_names import spelled_like
from robodyn.rigid.elements import attribute_text, children, numbers, put, root_of, set_values, unset
from robodyn.rigid.urdf_limits import (
    EFFORT_RANGE,
    FREE,
    POSITION_RANGES,
    Range,
    number_or,
    scaled,
    stated_range,
)
from robodyn.rigid.urdf_writer import roll_pitch_yaw


@dataclass(frozen=True)
class JointConvention:
    """The description's position of a joint is `direction` (1 or -1) × the logged one + `zero` (rad or m)."""

    name: str
    direction: int
    zero: float

    def logged(self, position: float) -> float:
        """From a position in the description."""
        return self.direction * (position - self.zero)

    def logged_range(self, ends: Range) -> Range:
        return scaled(np.subtract(ends, self.zero), self.direction)

    @property
    def of_rates(self) -> "JointConvention":
        """For speeds and efforts, which have no other zero."""
        return replace(self, zero=0.0)

    @property
    def differs(self) -> bool:
        return self.direction != 1 or self.zero != 0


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
        if own.differs:
            _move_urdf_joint(joint, own)
            for element in children(joint, *POSITION_RANGES):
                _map_ends(element, POSITION_RANGES[element.tagName], own)
            for element in children(joint, EFFORT_RANGE):
                _map_ends(element, POSITION_RANGES["limit"], own.of_rates)
            for element in children(joint, "calibration"):
                _map_edges(element, own)
        for mimic in children(joint, "mimic"):
            leader = conventions_of.get(mimic.getAttribute("joint"))
            if leader is not None and (own.differs or leader.differs):
                (multiplier,) = numbers(mimic, "multiplier", [1])
                (offset,) = numbers(mimic, "offset", [0])
                new_multiplier = own.direction * multiplier * leader.direction
                new_offset = own.logged(multiplier * leader.zero + offset)
                set_values(mimic, multiplier=new_multiplier, offset=new_offset)
    for hardware in children(root_of(urdf), "ros2_control"):
        for joint in children(hardware, "joint"):
            if (found := conventions_of.get(joint.getAttribute("name"))) and found.differs:
                for interface in children(joint, "command_interface", "state_interface"):
                    _map_interface(interface, found)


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


def _map_ends(element: Element, names: tuple[str, str], convention: JointConvention) -> None:
    ends = stated_range(dict(element.attributes.items()), names)
    if ends not in (FREE, (0, 0)):  # exporters write zeros for a range that was not entered
        set_values(element, **dict(zip(names, convention.logged_range(ends), strict=True)))


def _map_edges(calibration: Element, convention: JointConvention) -> None:
    edges = ("rising", "falling")
    given = {edge: calibration.getAttribute(edge) for edge in edges if calibration.hasAttribute(edge)}
    unset(calibration, *edges)
    for old, new in zip(edges, edges[:: convention.direction], strict=True):
        if old in given:
            calibration.setAttribute(new, attribute_text(convention.logged(float(given[old]))))


def _map_interface(interface: Element, convention: JointConvention) -> None:
    kind = interface.getAttribute("name")
    if kind not in ("position", "velocity", "acceleration", "effort"):
        return
    own = convention if kind == "position" else convention.of_rates
    names = "min", "initial_value", "max"
    new_names = dict(zip(names, names[:: own.direction], strict=True))
    parameter: Any
    for parameter in children(interface, "param"):
        value = number_or(getattr(parameter.firstChild, "data", None), math.nan)
        if parameter.getAttribute("name") in new_names and not math.isnan(value):
            parameter.setAttribute("name", new_names[parameter.getAttribute("name")])
            parameter.firstChild.data = attribute_text(own.logged(value))
