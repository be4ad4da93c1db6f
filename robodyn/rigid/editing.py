"""New inertials and joint dynamics in a URDF or MJCF. All else stays as it is, comments included."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from xml.dom.minidom import Document, Element, Text

import numpy as np

from robodyn.rigid.inertia import TENSOR_ENTRIES, MassProperties
from robodyn.rigid.mjcf import body_name, joint_name
from robodyn.rigid.urdf_writer import NO_LIMITS, attribute_text, inertial_fields

UNLIMITED = 1e6  # other programs want a number for every limit


class JointDynamics(NamedTuple):
    damping: float
    friction: float
    rotor_inertia: float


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
        for limit in children(joint, "limit"):
            for name in NO_LIMITS:
                if (value := limit.getAttribute(name)) in ("inf", "-inf"):
                    limit.setAttribute(name, attribute_text(math.copysign(UNLIMITED, float(value))))


def edit_mjcf(
    mjcf: Document, bodies: Mapping[str, MassProperties], drives: Mapping[str, JointDynamics]
) -> None:
    """Give every body that has a mass: the compiler's settings that would overrule inertials are removed."""
    root = root_of(mjcf)
    for compiler in children(root, "compiler"):
        if compiler.getAttribute("inertiafromgeom") == "true":
            compiler.setAttribute("inertiafromgeom", "auto")
        if compiler.hasAttribute("settotalmass"):
            compiler.removeAttribute("settotalmass")
    # MuJoCo numbers bodies in the order of the text, and joints body by body.
    elements = [body for world in children(root, "worldbody") for body in world.getElementsByTagName("body")]
    for number, element in enumerate(elements, 1):
        if (body := bodies.get(body_name(element.getAttribute("name"), number))) is not None:
            for old in list(_own(element, "inertial")):
                remove(old)
            put(
                element, "inertial", pos=body.center, mass=body.mass, fullinertia=body.inertia[TENSOR_ENTRIES]
            )
    for number, joint in enumerate(each for body in elements for each in _own(body, "joint", "freejoint")):
        if (drive := drives.get(joint_name(joint.getAttribute("name"), number))) is not None:
            for name, value in zip(("damping", "frictionloss", "armature"), drive, strict=True):
                joint.setAttribute(name, attribute_text(value))


def root_of(document: Document) -> Element:
    assert document.documentElement is not None
    return document.documentElement


def children(parent: Element, *tags: str) -> list[Element]:
    return [child for child in parent.childNodes if isinstance(child, Element) and child.tagName in tags]


def remove(element: Any) -> None:
    """With the indentation before it."""
    if isinstance(before := element.previousSibling, Text) and before.data.isspace():
        element.parentNode.removeChild(before)
    element.parentNode.removeChild(element)


def first_child(parent: Any, tag: str) -> Element:
    """The parent's element of this kind. If it has none, a new one at its start, indented like the others."""
    if found := children(parent, tag):
        return found[0]
    document, before = parent.ownerDocument, parent.previousSibling
    indent = "\n" + (before.data.rpartition("\n")[2] if isinstance(before, Text) else "")
    if not parent.hasChildNodes():
        parent.appendChild(document.createTextNode(indent))
    element = parent.insertBefore(document.createElement(tag), parent.firstChild)
    parent.insertBefore(document.createTextNode(f"{indent}  "), element)
    return element


def numbers(element: Element, attribute: str, default: Sequence[float]) -> np.ndarray:
    return np.array(element.getAttribute(attribute).split() or default, dtype=float)


def put(parent: Element, tag: str, **attributes: Any) -> Element:
    """Set attributes of the parent's `first_child` of this kind."""
    element = first_child(parent, tag)
    for name, value in attributes.items():
        element.setAttribute(name, attribute_text(value))
    return element


def _own(body: Element, *tags: str) -> Iterator[Element]:
    """A body's elements, also those inside its frames."""
    for child in children(body, "frame", *tags):
        yield from _own(child, *tags) if child.tagName == "frame" else [child]
