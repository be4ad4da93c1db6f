"""A URDF as an MJCF file, through MuJoCo's own parser."""

from collections.abc import Sequence
from pathlib import Path
from xml.dom import minidom

from robodyn.errors import InputError
from robodyn.rigid.editing import UNLIMITED, children, first_child, root_of
from robodyn.rigid.mjcf import import_mujoco


def mujoco_reads(mesh: Path) -> bool:
    spec = import_mujoco().MjSpec()
    try:
        spec.add_mesh(name="mesh", file=str(mesh))
        spec.compile()
    except ValueError:
        return False
    return True


def urdf_as_mjcf(urdf: minidom.Document, gravity: Sequence[float]) -> minidom.Document:
    """With every link as a body. Its meshes must have full paths. Mimic joints become constraints."""
    mujoco, robot = import_mujoco(), root_of(urdf)
    compiler = first_child(first_child(robot, "mujoco"), "compiler")
    settings = {
        "fusestatic": "false",
        "discardvisual": "false",
        "strippath": "false",
        "inertiafromgeom": "false",
    }
    # MuJoCo refuses the impossible inertias and massless moving links that the fit had no part in.
    for name, value in (
        settings | {"balanceinertia": "true", "boundmass": "1e-9", "boundinertia": "1e-12"}
    ).items():
        compiler.setAttribute(name, value)
    try:
        spec = mujoco.MjSpec.from_string(urdf.toxml())
        spec.option.gravity = gravity
        for joint in spec.joints:
            if joint.range[1] >= UNLIMITED:
                joint.range, joint.limited = (0, 0), mujoco.mjtLimited.mjLIMITED_AUTO
            if joint.actfrcrange[1] >= UNLIMITED:
                joint.actfrcrange, joint.actfrclimited = (0, 0), mujoco.mjtLimited.mjLIMITED_AUTO
        coupled = {equality.name1 for equality in spec.equalities}
        for element in children(robot, "joint"):
            for mimic in children(element, "mimic"):
                if (name := element.getAttribute("name")) not in coupled and element.getAttribute(
                    "type"
                ) != "fixed":
                    equality = spec.add_equality(
                        type=mujoco.mjtEq.mjEQ_JOINT, name1=name, name2=mimic.getAttribute("joint")
                    )
                    line = (
                        float(mimic.getAttribute("offset") or 0),
                        float(mimic.getAttribute("multiplier") or 1),
                    )
                    equality.data[:5] = *line, 0, 0, 0
        spec.compile()
        return minidom.parseString(spec.to_xml())
    except ValueError as error:
        raise InputError(f"MuJoCo cannot load this robot: {error}") from error
