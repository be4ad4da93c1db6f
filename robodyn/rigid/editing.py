"""New inertials and joint dynamics in a URDF or MJCF. All else stays as it is, comments included."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from xml.dom.minidom import Document, Element

from robodyn.rigid.elements import children, numbers, put, remove, root_of, set_values
from robodyn.rigid.inertia import TENSOR_ENTRIES, MassProperties
from robodyn.rigid.mjcf import body_name, joint_name
from robodyn.rigid.urdf_writer import inertial_fields

UNLIMITED = 1e6  # other programs want a number for every limit
LEAST_INERTIAL = {"boundmass": 1e-9, "boundinertia": 1e-12}  # MuJoCo refuses a moving body without any


class JointDynamics(NamedTuple):
    damping: float
    friction: float
    rotor_inertia: float

    def in_mjcf(self) -> dict[str, float]:
        return {"damping": self.damping, "frictionloss": self.friction, "armature": self.rotor_inertia}


NO_DRIVE = JointDynamics(0, 0, 0)


def edit_urdf(
    urdf: Document, bodies: Mapping[str, MassProperties], drives: Mapping[str, JointDynamics]
) -> None:
    """A URDF has no place for rotor inertia."""
    robot = root_of(urdf)
    for link in children(robot, "link"):
        if (body := bodies.get(link.getAttribute("name"))) is not None:
            inertial = put(link, "inertial")
            for tag, attributes in inertial_fields(body).items():
                put(inertial, tag, **attributes)
    for joint in children(robot, "joint"):
        if (drive := drives.get(joint.getAttribute("name"))) is not None:
            put(joint, "dynamics", damping=drive.damping, friction=drive.friction)
        for limit in children(joint, "limit", "safety_controller"):
            for name, value in limit.attributes.items():
                if value in ("inf", "-inf"):
                    set_values(limit, **{name: math.copysign(UNLIMITED, float(value))})


def edit_mjcf(
    mjcf: Document, bodies: Mapping[str, MassProperties], drives: Mapping[str, JointDynamics]
) -> list[str]:
    """Give every body that has a mass: the compiler's settings that would overrule inertials are removed.

    Returns what those were, in words.
    """
    root, changes = root_of(mjcf), []
    for compiler in children(root, "compiler"):
        if compiler.getAttribute("inertiafromgeom") == "true":
            compiler.setAttribute("inertiafromgeom", "auto")
        if compiler.hasAttribute("settotalmass"):
            compiler.removeAttribute("settotalmass")
            changes.append("settotalmass is removed")
        for name, least in LEAST_INERTIAL.items():
            if numbers(compiler, name, [0])[0] > least:
                set_values(compiler, **{name: least})
                changes.append(f"{name} is now {least:g}")
    for number, element in enumerate(mjcf_bodies(root), 1):
        if (body := bodies.get(body_name(element.getAttribute("name"), number))) is not None:
            for old in list(_own(element, "inertial")):
                remove(old)
            inertial = put(element, "inertial", pos=body.center, mass=body.mass)
            if body.inertia.any():
                set_values(inertial, fullinertia=body.inertia[TENSOR_ENTRIES])
            else:  # MuJoCo takes a point mass only in this form
                set_values(inertial, diaginertia=(0, 0, 0))
    for number, joint in enumerate(mjcf_joints(root)):
        if (drive := drives.get(joint_name(joint.getAttribute("name"), number))) is not None:
            set_values(joint, **drive.in_mjcf())
    return changes


def mjcf_bodies(root: Element) -> list[Element]:
    """MuJoCo numbers them in the order of the text, from 1."""
    return [body for world in children(root, "worldbody") for body in world.getElementsByTagName("body")]


def mjcf_joints(root: Element) -> list[Element]:
    """MuJoCo numbers them body by body."""
    return [joint for body in mjcf_bodies(root) for joint in _own(body, "joint", "freejoint")]


def _own(body: Element, *tags: str) -> Iterator[Element]:
    """A body's elements, also those inside its frames."""
    for child in children(body, "frame", *tags):
        yield from _own(child, *tags) if child.tagName == "frame" else [child]
