"""An MJCF file as a URDF of the same robot. MuJoCo's own parser settles defaults, units and inertias."""

from pathlib import Path
from typing import Any
from xml.dom import minidom
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from robodyn.errors import InputError
from robodyn.rigid.elements import unset, unused_name
from robodyn.rigid.inertia import MassProperties
from robodyn.rigid.mjcf_limits import joint_limits
from robodyn.rigid.mjcf_linkage import import_mujoco, is_hinge, joint_couplings, scalar_joints
from robodyn.rigid.urdf_writer import add, add_inertial, add_joint, add_motion, add_origin, pose_of, text_of

MAKES_BODIES = ("include", "attach", "replicate", "composite", "flexcomp")
ASSET_FOLDERS = {"mesh": "meshdir", "hfield": "meshdir", "skin": "meshdir", "texture": "texturedir"}
SPECK = "0 0 0 0.001 0 0 0 0.001 0 0 0 0.001"  # the vertices of a mesh that stands in for a missing one


def body_name(given: str, number: int) -> str:
    return given or f"body{number}"


def joint_name(given: str, number: int) -> str:
    """Unnamed joints are called like those of a log without names."""
    return given or f"joint{number + 1}"


def read_spec(path: Path, document: minidom.Document) -> Any:
    """The document as MuJoCo parses it, if it were at this path. Every body stays one."""
    name = f"{path}.xml"  # MuJoCo chooses its reader by the suffix
    spec = import_mujoco().MjSpec.from_file(name, include={name: document.toxml().encode()})
    spec.compiler.fusestatic = False
    return spec


def read_mjcf(path: Path, document: minidom.Document) -> tuple[str, str, tuple[float, ...]]:
    """The robot as a URDF, the file's text with every body written out, and its gravity."""
    try:
        spec = read_spec(path, document)
        model = spec.compile()
    except ValueError:
        spec = read_spec(path, document)
        _replace_missing_assets(spec, path.parent)
        model = spec.compile()
    files = _asset_files(spec, model, path.parent)
    urdf = _Converter(model, files["mesh"]).urdf(spec.modelname)
    if any(document.getElementsByTagName(tag) for tag in MAKES_BODIES):
        document = _written_out(spec, files, document)
    return urdf, document.toxml(), tuple(model.opt.gravity)


def _replace_missing_assets(spec: Any, home: Path) -> None:
    """Meshes and textures whose files are not there become specks, unless a mass depends on them."""
    mujoco = import_mujoco()
    missing = {}
    for mesh in spec.meshes:
        if mesh.file and not (home / spec.meshdir / mesh.file).is_file():
            mesh.name = mesh.name or Path(mesh.file).stem
            missing[mesh.name] = mesh.file
            mesh.file = mesh.content_type = ""
            mesh.uservert = np.array(SPECK.split(), float)
            mesh.scale = np.ones(3)
    for texture in spec.textures:
        if texture.file and not (home / spec.texturedir / texture.file).is_file():
            texture.name = texture.name or Path(texture.file).stem
            texture.file = texture.content_type = ""
            texture.builtin = mujoco.mjtBuiltin.mjBUILTIN_FLAT
            texture.width = texture.height = 1
            texture.gridsize = (1, 1)

    lowest, highest = spec.compiler.inertiagrouprange
    always = spec.compiler.inertiafromgeom == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE
    for body in (body for body in spec.bodies[1:] if always or not body.explicitinertial):
        for geom in body.geoms:
            weighs = (geom.density if np.isnan(geom.mass) else geom.mass) and lowest <= geom.group <= highest
            if weighs and geom.meshname in missing:
                raise InputError(
                    f"the inertia of the body {body.name} comes from the mesh {missing[geom.meshname]}, "
                    "which is not found"
                )


def _asset_files(spec: Any, model: Any, home: Path) -> dict[str, dict[str, str]]:
    """By kind and name, from `home` where they are below it. An attached model has folders of its own."""
    files: dict[str, dict[str, str]] = {}
    for kind, folder in ASSET_FOLDERS.items():
        files[kind], table = {}, kind.replace("texture", "tex")
        for number, start in enumerate(getattr(model, f"{table}_pathadr")):
            if start >= 0:
                file = home / getattr(spec, folder) / model.paths[start:].partition(b"\0")[0].decode()
                file = file.relative_to(home) if file.is_relative_to(home) else file
                files[kind][getattr(model, table)(number).name] = file.as_posix()
    return files


def _written_out(spec: Any, files: dict[str, dict[str, str]], original: minidom.Document) -> minidom.Document:
    if hasattr(spec.compiler, "savecanonical"):  # later versions can keep the tags that make bodies
        spec.compiler.savecanonical = spec.compiler.savecompiled = True
    document = minidom.parseString(spec.to_xml())
    for compiler in document.getElementsByTagName("compiler"):
        unset(compiler, "meshdir", "texturedir", "strippath")
    for kind, by_name in files.items():
        for asset in document.getElementsByTagName(kind):
            if file := by_name.get(asset.getAttribute("name")):
                asset.setAttribute("file", file)
    for texture in document.getElementsByTagName("texture"):
        for side, file in texture.attributes.items():
            if side.startswith("file") and side != "file":  # of a cube
                texture.setAttribute(side, Path(spec.texturedir, file).as_posix())
    for comment in original.childNodes:  # such as a licence
        if isinstance(comment, minidom.Comment):
            document.insertBefore(document.createComment(comment.data), document.documentElement)
    return document


class _Converter:
    """Bodies and sites become links. Free and ball joints are held where the file puts them."""

    def __init__(self, model: Any, meshes: dict[str, str]) -> None:
        self.model, self.meshes, self.robot = model, meshes, Element("robot")
        self.bodies = [body_name(model.body(body).name, body) for body in range(model.nbody)]
        self.joints = [joint_name(model.joint(joint).name, joint) for joint in range(model.njnt)]
        self.limits = joint_limits(model)
        self.couplings = joint_couplings(model)
        self.taken = {*self.bodies, *self.joints}
        for kind, names in (("body", self.bodies), ("joint", self.joints)):
            if len(set(names)) < len(names):
                repeated = max(names, key=names.count)
                raise InputError(f"an unnamed {kind} would be called {repeated} too: name it")

    def urdf(self, name: str) -> str:
        model = self.model
        self.robot.set("name", name)
        for body in range(model.nbody):
            if body:
                self._connect(body)
            link = add(self.robot, "link", name=self.bodies[body])
            if model.body_mass[body] > 0:
                axes = _pose(model.body_ipos[body], model.body_iquat[body])[:3, :3]
                inertia = axes * model.body_inertia[body] @ axes.T
                add_inertial(link, MassProperties(model.body_mass[body], model.body_ipos[body], inertia))
            for geom in np.flatnonzero(model.geom_bodyid == body).tolist():
                self._add_shapes(link, geom)
        for site in (site for site in map(model.site, range(model.nsite)) if site.name):
            child = self._new_link(site.name, "_site")
            self._fix(self.bodies[site.bodyid[0]], child, _pose(site.pos, site.quat))
        return text_of(self.robot)

    def _connect(self, body: int) -> None:
        """A URDF has one joint a link, at the link's origin. Massless links make up for other bodies."""
        model, name = self.model, self.bodies[body]
        parent = self.bodies[model.body_parentid[body]]
        pose = _pose(model.body_pos[body], model.body_quat[body])
        joints = [joint for joint in scalar_joints(model) if model.jnt_bodyid[joint] == body]
        for joint in joints:
            axis, anchor = model.jnt_axis[joint], pose_of(np.eye(3), model.jnt_pos[joint])
            back = -axis * model.qpos0[model.jnt_qposadr[joint]]  # the file gives the bodies at qpos0
            if is_hinge(model, joint):
                kind, to_zero = "revolute", pose_of(Rotation.from_rotvec(back).as_matrix(), 0 * back)
            else:
                kind, to_zero = "prismatic", pose_of(np.eye(3), back)
            at_origin = joint == joints[-1] and not model.jnt_pos[joint].any()
            child = name if at_origin else self._new_link(self.joints[joint], "_axis")
            element = add_joint(self.robot, self.joints[joint], kind, parent, child, pose @ anchor @ to_zero)
            add_motion(element, axis, self.limits[joint])
            if line := self.couplings.get(joint):
                leader = self.joints[line.leader]
                add(element, "mimic", joint=leader, multiplier=line.multiplier, offset=line.offset)
            parent, pose = child, np.linalg.inv(anchor)
        if parent != name:
            self._fix(parent, name, pose)

    def _add_shapes(self, link: Element, number: int) -> None:
        model, geom = self.model, self.model.geom(number)
        kind = import_mujoco().mjtGeom(geom.type[0]).name.removeprefix("mjGEOM_")
        pose = _pose(geom.pos, geom.quat)
        radius, half_length = geom.size[:2]
        rod = "cylinder", {"radius": radius, "length": 2 * half_length}
        ball = "sphere", {"radius": radius}
        shapes: list[tuple] = {
            "BOX": [("box", {"size": 2 * geom.size}, 0)],
            "SPHERE": [(*ball, 0)],
            "CYLINDER": [(*rod, 0)],
            "CAPSULE": [(*rod, 0), (*ball, half_length), (*ball, -half_length)],
        }.get(kind, [])
        if kind == "MESH" and (file := self.meshes.get(model.mesh(mesh := geom.dataid[0]).name)):
            pose = pose @ np.linalg.inv(_pose(model.mesh_pos[mesh], model.mesh_quat[mesh]))  # it was centred
            shapes = [("mesh", {"filename": file, "scale": model.mesh_scale[mesh]}, 0)]
        shown, solid = geom.group[0] < 3, geom.contype[0] or geom.conaffinity[0]
        for role in (role for role, has in (("visual", shown), ("collision", solid)) if has):
            for tag, attributes, along in shapes:
                add_origin(part := add(link, role), pose @ pose_of(np.eye(3), np.array([0, 0, along])))
                add(add(part, "geometry"), tag, **attributes)

    def _fix(self, parent: str, child: str, pose: np.ndarray) -> None:
        add_joint(self.robot, self._new_name(child, "_fixed"), "fixed", parent, child, pose)

    def _new_link(self, name: str, suffix: str) -> str:
        return add(self.robot, "link", name=self._new_name(name, suffix)).attrib["name"]

    def _new_name(self, name: str, suffix: str) -> str:
        name = unused_name(name, self.taken, suffix)
        self.taken.add(name)
        return name


def _pose(position: np.ndarray, quaternion: np.ndarray) -> np.ndarray:
    return pose_of(Rotation.from_quat(np.roll(quaternion, -1)).as_matrix(), position)
