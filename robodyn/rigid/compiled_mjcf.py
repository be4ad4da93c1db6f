"""An MJCF document beside what MuJoCo makes of it, so that an edit knows the values that defaults give."""

from collections.abc import Sequence
from pathlib import Path
from xml.dom.minidom import Document, Element

import numpy as np

from robodyn.errors import InputError
from robodyn.rigid.editing import mjcf_bodies, mjcf_joints
from robodyn.rigid.elements import children, first_child, root_of, unset
from robodyn.rigid.mjcf import body_name, joint_name, read_spec
from robodyn.rigid.mjcf_linkage import import_mujoco, is_hinge, scalar_joints


class CompiledMjcf:
    """`model` is the document as it was when this was made. Elements are listed in MuJoCo's order.

    Args:
        path: where the document is or will be, for its meshes.
    """

    def __init__(self, document: Document, path: Path) -> None:
        self.mujoco, self.root = import_mujoco(), root_of(document)
        try:
            self.spec = read_spec(path.absolute(), document)
            self.model = self.spec.compile()
        except ValueError as error:
            raise InputError(f"MuJoCo cannot load this robot: {error}") from error
        self.bodies = dict(enumerate(mjcf_bodies(self.root), 1))
        self.joints = mjcf_joints(self.root)
        self.joint_names = [joint_name(each.getAttribute("name"), n) for n, each in enumerate(self.joints)]

    def section(self, tag: str) -> list[Element]:
        """All that is listed under "tendon", "actuator", "equality" or "keyframe"."""
        listed = (each for section in children(self.root, tag) for each in section.childNodes)
        return [each for each in listed if isinstance(each, Element)]

    def option(self) -> Element:
        """The last <option>, which overrules the others, or a new one."""
        return (children(self.root, "option") or [first_child(self.root, "option")])[-1]

    def clear_keyframe_inputs(self) -> None:
        """For when the actuators change, and with them the sizes of `ctrl` and `act`."""
        for key in self.section("keyframe"):
            unset(key, "ctrl", "act")

    def unit(self, joint: int) -> float:
        """The factor from a joint's position in rad or m to the document's number for it."""
        return np.degrees(1) if self.spec.compiler.degree and is_hinge(self.model, joint) else 1.0

    def named_body(self, number: int) -> str:
        """A body's name. It gets one if it has none."""
        name = body_name(self.model.body(number).name, number)
        if number:
            self.bodies[number].setAttribute("name", name)
        return name

    def numbers_of(self, joints: Sequence[str]) -> np.ndarray:
        return np.array([self.joint_names.index(name) for name in joints])

    def poses(self, joints: Sequence[str], q: np.ndarray) -> np.ndarray:
        """From (rows, joints) to (rows, nq). As in a chain, other hinges and slides are at zero."""
        model = self.model
        qpos = np.tile(model.qpos0, (len(q), 1))
        qpos[:, model.jnt_qposadr[scalar_joints(model)]] = 0
        qpos[:, model.jnt_qposadr[self.numbers_of(joints)]] = q
        return qpos
