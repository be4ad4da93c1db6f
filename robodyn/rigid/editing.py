"""New inertials and joint dynamics in a URDF or MJCF. All else stays as it is, comments included."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from xml.dom.minidom import Document, Element, Text

import numpy as np

from robodyn.rigid.inertia import TENSOR_ENTRIES, MassProperties
from robodyn.rigid.mjcf import body_name, joint_name
from robodyn.rigid.urdf_writer import attribute_text, inertial_fields

UNLIMITED = 1e6  # other programs want a number for every limit
LEAST_INERTIAL = {"boundmass": 1e-9, "boundinertia": 1e-12}  # MuJoCo refuses a moving body without any


class JointDynamics(NamedTuple):
    damping: float
    friction: float
    rotor_inertia: float

    def in_mjcf(self) -> dict[str, float]:
        return {"damping": self.damping, "frictionloss": self.friction, "armature": self.rotor_inertia}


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
                    limit.setAttribute(name, attribute_text(math.copysign(UNLIMITED, float(value))))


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
                compiler.setAttribute(name, attribute_text(least))
                changes.append(f"{name} is now {least:g}")
    for number, element in enumerate(mjcf_bodies(root), 1):
        if (body := bodies.get(body_name(element.getAttribute("name"), number))) is not None:
            for old in list(_own(element, "inertial")):
                remove(old)
            # MuJoCo takes a point mass only in the second form.
            inertia = (
                {"fullinertia": body.inertia[TENSOR_ENTRIES]}
                if body.inertia.any()
                else {"diaginertia": (0, 0, 0)}
            )
            put(element, "inertial", pos=body.center, mass=body.mass, **inertia)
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


def unused_name(name: str, taken: Collection[str]) -> str:
    return unused_name(f"{name}_", taken) if name in taken else name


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
    return _new_child(parent, tag, parent.firstChild)


def last_child(parent: Any, tag: str) -> Element:
    """A new element at the parent's end."""
    return _new_child(parent, tag, parent.lastChild if isinstance(parent.lastChild, Text) else None)


def _new_child(parent: Any, tag: str, successor: Any) -> Element:
    document, before = parent.ownerDocument, parent.previousSibling
    indent = "\n" + (before.data.rpartition("\n")[2] if isinstance(before, Text) else "")
    if not parent.hasChildNodes():
        successor = parent.appendChild(document.createTextNode(indent))
    element = parent.insertBefore(document.createElement(tag), successor)
    parent.insertBefore(document.createTextNode(f"{indent}  "), element)
    return element


def numbers(element: Element, attribute: str, default: Sequence[float]) -> np.ndarray:
    return np.array(element.getAttribute(attribute).split() or default, dtype=float)


def put(parent: Element, tag: str, **attributes: Any) -> Element:
    """Set attributes of the parent's `first_child` of this kind."""
    set_values(element := first_child(parent, tag), **attributes)
    return element


def set_values(element: Element, /, **attributes: Any) -> None:
    for name, value in attributes.items():
        element.setAttribute(name, attribute_text(value))


def _own(body: Element, *tags: str) -> Iterator[Element]:
    """A body's elements, also those inside its frames."""
    for child in children(body, "frame", *tags):
        yield from _own(child, *tags) if child.tagName == "frame" else [child]
