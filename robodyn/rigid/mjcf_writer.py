"""A URDF as an MJCF file, through MuJoCo's own parser."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.dom import minidom
from xml.etree import ElementTree

import numpy as np

from robodyn.errors import InputError
from robodyn.rigid.compiled_mjcf import CompiledMjcf
from robodyn.rigid.editing import LEAST_INERTIAL, NO_DRIVE, UNLIMITED, JointDynamics
from robodyn.rigid.elements import first_child, last_child, root_of, set_values, unused_name
from robodyn.rigid.mjcf_linkage import import_mujoco
from robodyn.rigid.mjcf_overrides import exclude_contacts, is_first_link
from robodyn.rigid.urdf import MOVING
from robodyn.rigid.urdf_limits import Range, stated_limits


def mujoco_reads(mesh: Path) -> bool:
    spec = import_mujoco().MjSpec()
    try:
        spec.add_mesh(name="mesh", file=str(mesh))
        spec.compile()
    except ValueError:
        return False
    return True


def urdf_as_mjcf(urdf: minidom.Document) -> minidom.Document:
    """With every link as a body. Its meshes must have full paths. Mimic joints become constraints."""
    mujoco, robot = import_mujoco(), root_of(urdf)
    compiler = first_child(first_child(robot, "mujoco"), "compiler")
    for setting in ("fusestatic", "discardvisual", "strippath", "inertiafromgeom"):
        compiler.setAttribute(setting, "false")
    # MuJoCo refuses the impossible inertias and massless moving links that the fit had no part in.
    set_values(compiler, balanceinertia="true", **LEAST_INERTIAL)
    text = urdf.toxml()
    try:
        spec = mujoco.MjSpec.from_string(text)
        described = ElementTree.fromstring(text)
        elements = {element.get("name"): element for element in described.findall("joint")}
        for joint in spec.joints:
            if (element := elements.get(joint.name)) is not None and element.get("type") in MOVING:
                limits = stated_limits(described, element)
                joint.range, joint.actfrcrange = map(_as_mjcf_range, (limits.position, limits.effort))
                joint.limited = joint.actfrclimited = mujoco.mjtLimited.mjLIMITED_AUTO
                if (mimic := element.find("mimic")) is not None:
                    _add_equality(spec, joint.name, mimic)
        spec.compile()
        return minidom.parseString(spec.to_xml())
    except ValueError as error:
        raise InputError(f"MuJoCo cannot load this robot: {error}") from error


def _as_mjcf_range(ends: Range) -> Range:
    """To MuJoCo, (0, 0) is no limit."""
    low, high = max(ends[0], -UNLIMITED), min(ends[1], UNLIMITED)
    limited = low < high and (low, high) != (-UNLIMITED, UNLIMITED)
    return (low, high) if limited else (0, 0)


def _add_equality(spec: Any, joint: str, mimic: ElementTree.Element) -> None:
    """Unless this version of MuJoCo has read the mimic tag itself."""
    if joint not in {equality.name1 for equality in spec.equalities}:
        equality = spec.add_equality(
            type=import_mujoco().mjtEq.mjEQ_JOINT, name1=joint, name2=mimic.get("joint")
        )
        equality.data[:5] = float(mimic.get("offset", 0)), float(mimic.get("multiplier", 1)), 0, 0, 0


def spare_the_base(mjcf: CompiledMjcf) -> None:
    """The shapes of a URDF's neighbouring links overlap as a rule, and are not meant to collide."""
    model = mjcf.model
    solid = np.unique(model.geom_bodyid[(model.geom_contype | model.geom_conaffinity) != 0]).tolist()
    pairs = [(base, link) for base in solid for link in solid if is_first_link(mjcf, base, link)]
    exclude_contacts(mjcf, pairs)


def add_tendon(
    mjcf: CompiledMjcf, name: str, shares: Mapping[str, float], drive: JointDynamics = NO_DRIVE
) -> str:
    """For a motor that turns by these shares of several joints. Returns the name that it got."""
    name = unused_name(name, [tendon.getAttribute("name") for tendon in mjcf.section("tendon")])
    tendon = last_child(last_child(mjcf.root, "tendon"), "fixed")
    # The file's defaults for tendons are not meant for this one.
    set_values(tendon, name=name, stiffness=0, limited="false", **drive.in_mjcf())
    for joint, share in shares.items():
        mjcf.joints[mjcf.joint_names.index(joint)].setAttribute("name", joint)
        set_values(last_child(tendon, "joint"), joint=joint, coef=share)
    return name
