"""An MJCF file as a URDF of the same robot. MuJoCo's own parser settles defaults, units and inertias."""

from pathlib import Path
from typing import Any
from xml.dom import minidom
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from robodyn.errors import InputError
from robodyn.rigid.inertia import MassProperties
from robodyn.rigid.urdf_writer import (
    NO_LIMITS,
    add,
    add_joint,
    add_origin,
    inertial_fields,
    pose_of,
    text_of,
)

MAKES_BODIES = ("include", "attach", "replicate", "composite", "flexcomp")


def import_mujoco() -> Any:
    try:
        import mujoco
    except ImportError as error:
        raise InputError("MJCF files need MuJoCo: pip install 'robodyn[mujoco]'") from error
    return mujoco


def body_name(given: str, number: int) -> str:
    return given or f"body{number}"


def joint_name(given: str, number: int) -> str:
    """Unnamed joints are called like those of a log without names."""
    return given or f"joint{number + 1}"


def read_mjcf(path: Path, document: minidom.Document) -> tuple[str, str, tuple[float, ...]]:
    """The robot as a URDF, the file's text with every body written out, and its gravity."""
    mujoco = import_mujoco()
    if path.suffix == ".xml":
        spec = mujoco.MjSpec.from_file(str(path))
    else:  # MuJoCo would choose its reader by the suffix
        included = [element.getAttribute("file") for element in document.getElementsByTagName("include")]
        files = {name: (path.parent / name).read_bytes() for name in included}
        spec = mujoco.MjSpec.from_string(document.toxml(), include=files)
        spec.modelfiledir = f"{path.parent}/"
    spec.compiler.fusestatic = False
    model = spec.compile()
    expanded = any(document.getElementsByTagName(tag) for tag in MAKES_BODIES)
    meshes = {mesh.name: path.parent / spec.meshdir / mesh.file for mesh in spec.meshes if mesh.file}
    urdf = _Converter(mujoco, model, meshes).urdf(spec.modelname)
    return urdf, _written_out(spec) if expanded else document.toxml(), tuple(model.opt.gravity)


def _written_out(spec: Any) -> str:
    if hasattr(spec.compiler, "savecanonical"):  # later versions can keep the tags that make bodies
        spec.compiler.savecanonical = spec.compiler.savecompiled = True
    return spec.to_xml()


class _Converter:
    """Bodies and sites become links. Free and ball joints are held where the file puts them."""

    def __init__(self, mujoco: Any, model: Any, meshes: dict[str, Path]) -> None:
        self.mujoco, self.model, self.meshes, self.robot = mujoco, model, meshes, Element("robot")
        self.bodies = [body_name(model.body(body).name, body) for body in range(model.nbody)]
        self.joints = [joint_name(model.joint(joint).name, joint) for joint in range(model.njnt)]
        self.kinds = {
            int(mujoco.mjtJoint.mjJNT_HINGE): "revolute",
            int(mujoco.mjtJoint.mjJNT_SLIDE): "prismatic",
        }
        self.taken = {*self.bodies, *self.joints}
        for kind, names in (("body", self.bodies), ("joint", self.joints)):
            if len(set(names)) < len(names):
                raise InputError(
                    f"an unnamed {kind} would be called {max(names, key=names.count)} too: name it"
                )

    def urdf(self, name: str) -> str:
        model = self.model
        self.robot.set("name", name)
        for body in range(model.nbody):
            if body:
                self._connect(body)
            link = add(self.robot, "link", name=self.bodies[body])
            if model.body_mass[body] > 0:
                axes = _pose(model.body_ipos[body], model.body_iquat[body])[:3, :3]
                inertia, inertial = axes * model.body_inertia[body] @ axes.T, add(link, "inertial")
                found = MassProperties(model.body_mass[body], model.body_ipos[body], inertia)
                for tag, attributes in inertial_fields(found).items():
                    add(inertial, tag, **attributes)
            for geom in np.flatnonzero(model.geom_bodyid == body).tolist():
                self._add_shapes(link, geom)
        for site in (site for site in map(model.site, range(model.nsite)) if site.name):
            link = add(self.robot, "link", name=self._new_name(site.name, "_site"))
            self._fix(self.bodies[site.bodyid[0]], link.attrib["name"], _pose(site.pos, site.quat))
        return text_of(self.robot)

    def _connect(self, body: int) -> None:
        """A URDF has one joint a link, at the link's origin. Massless links make up for other bodies."""
        model, name = self.model, self.bodies[body]
        parent, pose = (
            self.bodies[model.body_parentid[body]],
            _pose(model.body_pos[body], model.body_quat[body]),
        )
        joints = [
            j for j in np.flatnonzero(model.jnt_bodyid == body).tolist() if model.jnt_type[j] in self.kinds
        ]
        for joint in joints:
            kind, axis = self.kinds[model.jnt_type[joint]], model.jnt_axis[joint]
            anchor, back = pose_of(np.eye(3), model.jnt_pos[joint]), -axis * self._reference(joint)
            to_zero = (
                (Rotation.from_rotvec(back).as_matrix(), 0 * back)
                if kind == "revolute"
                else (np.eye(3), back)
            )
            child = name
            if joint != joints[-1] or model.jnt_pos[joint].any():
                child = add(self.robot, "link", name=self._new_name(self.joints[joint], "_axis")).attrib[
                    "name"
                ]
            element = add_joint(
                self.robot, self.joints[joint], kind, parent, child, pose @ anchor @ pose_of(*to_zero)
            )
            add(element, "axis", xyz=axis)
            add(element, "limit", **self._limits(joint))
            self._add_mimic(element, joint)
            parent, pose = child, np.linalg.inv(anchor)
        if parent != name:
            self._fix(parent, name, pose)

    def _reference(self, joint: int) -> float:
        """The joint's position in the pose in which the file gives the bodies."""
        return self.model.qpos0[self.model.jnt_qposadr[joint]]

    def _limits(self, joint: int) -> dict[str, float]:
        model, limits, forces = self.model, dict(NO_LIMITS), []
        if model.jnt_limited[joint]:
            limits["lower"], limits["upper"] = model.jnt_range[joint]
        for motor in map(model.actuator, range(model.nu)):
            if motor.trntype[0] == int(self.mujoco.mjtTrn.mjTRN_JOINT) and motor.trnid[0] == joint:
                force = abs(motor.forcerange).min() if motor.forcelimited[0] else np.inf
                if motor.ctrllimited[0] and not (motor.biastype[0] or motor.gaintype[0] or motor.dyntype[0]):
                    force = min(force, abs(motor.ctrlrange * motor.gainprm[0]).min())
                forces.append(force * abs(motor.gear[0]))
        own = abs(model.jnt_actfrcrange[joint]).min() if model.jnt_actfrclimited[joint] else np.inf
        return limits | {"effort": min(own, sum(forces) if forces else np.inf)}

    def _add_mimic(self, element: Element, joint: int) -> None:
        model = self.model
        coupled = (model.eq_type == int(self.mujoco.mjtEq.mjEQ_JOINT)) & (model.eq_obj1id == joint)
        for number in np.flatnonzero(coupled & (model.eq_obj2id >= 0) & (model.eq_active0 != 0)):
            leader, (offset, multiplier, *higher) = model.eq_obj2id[number], model.eq_data[number, :5]
            if not any(higher):
                offset += self._reference(joint) - multiplier * self._reference(leader)
                add(element, "mimic", joint=self.joints[leader], multiplier=multiplier, offset=offset)

    def _add_shapes(self, link: Element, number: int) -> None:
        model, geom = self.model, self.model.geom(number)
        kind, pose = (
            self.mujoco.mjtGeom(geom.type[0]).name.removeprefix("mjGEOM_"),
            _pose(geom.pos, geom.quat),
        )
        radius, half_length = geom.size[:2]
        rod, ball = (
            ("cylinder", {"radius": radius, "length": 2 * half_length}),
            ("sphere", {"radius": radius}),
        )
        shapes: list[tuple] = {
            "BOX": [("box", {"size": 2 * geom.size}, 0)],
            "SPHERE": [(*ball, 0)],
            "CYLINDER": [(*rod, 0)],
            "CAPSULE": [(*rod, 0), (*ball, half_length), (*ball, -half_length)],
        }.get(kind, [])
        if kind == "MESH" and (file := self.meshes.get(model.mesh(mesh := geom.dataid[0]).name)):
            pose = pose @ np.linalg.inv(_pose(model.mesh_pos[mesh], model.mesh_quat[mesh]))  # it was centred
            shapes = [("mesh", {"filename": str(file), "scale": model.mesh_scale[mesh]}, 0)]
        shown, solid = geom.group[0] < 3, geom.contype[0] or geom.conaffinity[0]
        for role in (role for role, has in (("visual", shown), ("collision", solid)) if has):
            for tag, attributes, along in shapes:
                add_origin(part := add(link, role), pose @ pose_of(np.eye(3), np.array([0, 0, along])))
                add(add(part, "geometry"), tag, **attributes)

    def _fix(self, parent: str, child: str, pose: np.ndarray) -> None:
        add_joint(self.robot, self._new_name(child, "_fixed"), "fixed", parent, child, pose)

    def _new_name(self, name: str, suffix: str) -> str:
        while name in self.taken:
            name += suffix
        self.taken.add(name)
        return name


def _pose(position: np.ndarray, quaternion: np.ndarray) -> np.ndarray:
    return pose_of(Rotation.from_quat(np.roll(quaternion, -1)).as_matrix(), position)
