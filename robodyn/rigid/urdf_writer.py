"""A new URDF, element by element."""

import warnings
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from robodyn.rigid.chain import Chain
from robodyn.rigid.elements import attribute_text
from robodyn.rigid.inertia import PARAMETER_NAMES, TENSOR_ENTRIES, MassProperties
from robodyn.rigid.urdf_limits import EFFORT_RANGE, UNKNOWN_LIMIT, StatedLimits


def add(parent: Element, tag: str, /, **attributes: Any) -> Element:
    return SubElement(parent, tag, {name: attribute_text(value) for name, value in attributes.items()})


def add_origin(parent: Element, pose: np.ndarray) -> None:
    add(parent, "origin", xyz=pose[:3, 3], rpy=roll_pitch_yaw(Rotation.from_matrix(pose[:3, :3])))


def roll_pitch_yaw(turn: Rotation) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # at a right angle of pitch, any of the equivalent angles will do
        return turn.as_euler("xyz")


def add_joint(robot: Element, name: str, kind: str, parent: str, child: str, pose: np.ndarray) -> Element:
    joint = add(robot, "joint", name=name, type=kind)
    add(joint, "parent", link=parent)
    add(joint, "child", link=child)
    add_origin(joint, pose)
    return joint


def add_motion(joint: Element, axis: ArrayLike, limits: StatedLimits) -> None:
    """A URDF's own limits of effort and speed are the same in both directions: those of the weaker one."""
    effort = min((abs(end) for end in limits.effort if end), default=0)
    speed = min((abs(end) for end in limits.velocity if end), default=0)
    add(joint, "axis", xyz=axis)
    add(joint, "limit", lower=limits.position[0], upper=limits.position[1], effort=effort, velocity=speed)
    if limits.effort != (-effort, effort):
        add(joint, EFFORT_RANGE, lower=limits.effort[0], upper=limits.effort[1])
    for kind, reason in limits.unknown.items():
        add(joint, UNKNOWN_LIMIT, limit=kind, reason=reason)


def add_inertial(link: Element, body: MassProperties) -> None:
    inertial = add(link, "inertial")
    for tag, attributes in inertial_fields(body).items():
        add(inertial, tag, **attributes)


def inertial_fields(body: MassProperties) -> dict[str, dict[str, Any]]:
    """The elements of an <inertial>, with their attributes."""
    return {
        "origin": {"xyz": body.center, "rpy": np.zeros(3)},
        "mass": {"value": body.mass},
        "inertia": dict(zip(PARAMETER_NAMES[4:], body.inertia[TENSOR_ENTRIES], strict=True)),
    }


def pose_of(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    return np.r_[np.c_[rotation, translation], [[0, 0, 0, 1]]]


def text_of(robot: Element) -> str:
    ElementTree.indent(robot)
    return ElementTree.tostring(robot, "unicode")


def chain_as_urdf(chain: Chain, names: Sequence[str]) -> str:
    """The geometry alone, with a link for each named joint."""
    robot, links = Element("robot", name="robot"), [*(f"{name}_link" for name in names), "base"]
    add(robot, "link", name=links[-1])
    for link in chain.order:
        pose = pose_of(*(each[link].numpy(force=True) for each in (chain.rotation, chain.translation)))
        kind = "prismatic" if chain.prismatic[link] else "revolute"
        joint = add_joint(robot, names[link], kind, links[chain.parents[link]], links[link], pose)
        add_motion(joint, (0, 0, 1), StatedLimits())
        for mimic in (mimic for mimic in chain.mimics if mimic.link == link):
            add(joint, "mimic", joint=names[mimic.leader], multiplier=mimic.multiplier, offset=mimic.offset)
        add(robot, "link", name=links[link])
    return text_of(robot)
