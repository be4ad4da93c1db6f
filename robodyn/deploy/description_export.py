"""A model's mechanism as a URDF or an MJCF file. See docs/how-to/mechanism.md."""

import hashlib
import re
import warnings
from pathlib import Path
from xml.dom import minidom
from xml.parsers.expat import ExpatError

import numpy as np

from robodyn.errors import InputError, RobodynWarning
from robodyn.models.inverse import InverseDynamics, core_of
from robodyn.models.physical.geometry import Geometry
from robodyn.models.physical.links import shared_out
from robodyn.rigid.chain import DOWNWARD
from robodyn.rigid.description import LARGEST_FILE, Description
from robodyn.rigid.editing import JointDynamics, edit_mjcf, edit_urdf, root_of
from robodyn.rigid.inertia import pseudo_inertia
from robodyn.rigid.meshes import keep_usable_meshes, meshes_left_behind, point_to_assets
from robodyn.rigid.mjcf_writer import mujoco_reads, urdf_as_mjcf
from robodyn.rigid.urdf_writer import chain_as_urdf
from robodyn.storage.kinds import DESCRIPTION_MARK as MARK
from robodyn.storage.replacing import result_path


def write_description(model: InverseDynamics, path: Path, overwrite: bool) -> list[Path]:
    """A URDF, or for the suffix .xml an MJCF file. Whatever the file lacks is said in a warning."""
    core_of(model)
    arm, as_mjcf = model.mechanism, path.suffix.lower() == ".xml"
    source = model.description or _learned_description(model)
    _refuse_to_replace(path, source)
    geometry, notes = Geometry(source, model.joints, arm.chain.mimics), list(arm.notes)
    bodies = shared_out(geometry, pseudo_inertia(arm.inertial))
    # A mimic joint's friction is part of its leader's.
    drives = dict.fromkeys(geometry.robot.link_joints, JointDynamics(0, 0, 0))
    drives |= dict(zip(geometry.robot.names, map(JointDynamics._make, arm.drives), strict=True))
    if arm.chain.mimics and "<mimic" not in source.urdf:
        notes.append(
            "It lacks the coupling of the mimic joints that the fit found: add it to the description."
        )
    home, folder, missing = Path(source.path).parent, path.absolute().parent, []

    if as_mjcf and source.mjcf is not None:
        document = minidom.parseString(source.mjcf)
        unchanged = {name: frame.body for name, frame in geometry.robot.frames.items() if frame.body}
        edit_mjcf(document, unchanged | bodies, drives)
        point_to_assets(document, home, folder)
    else:
        document = minidom.parseString(source.urdf)
        edit_urdf(document, bodies, drives)
        if as_mjcf:
            missing = keep_usable_meshes(document, home, mujoco_reads)
            document = urdf_as_mjcf(document, source.gravity)
            edit_mjcf(document, bodies, drives)  # for the rotors, and because MuJoCo writes six digits
        elif source.mjcf is not None:
            missing = keep_usable_meshes(document, home, lambda mesh: True)
        elif behind := meshes_left_behind(document, home, folder):
            notes.append(f"Its meshes, such as {behind[0]}, are found only from the folder {home}.")
    if missing:
        why = "were not found, or MuJoCo cannot read them" if as_mjcf else "were not found"
        notes.append(f"{len(missing)} meshes are left out, such as {missing[0]}: they {why}.")

    _sign(document, [MARK, accuracy_lost(model, path), *notes])
    with result_path(path, overwrite) as scratch:
        scratch.write_text("".join(f"{node.toxml()}\n" for node in document.childNodes), encoding="utf-8")
    for note in notes:
        warnings.warn(f"{path}: {note}", RobodynWarning, stacklevel=3)
    return [path]


def accuracy_lost(model: InverseDynamics, path: Path) -> str:
    """What the file that `write_description` writes loses against the whole model, in a sentence."""
    rmse, driven, rotors = (
        model.mechanism.rmse,
        np.array(model.joints.actuated),
        path.suffix.lower() == ".xml",
    )
    own, full = rmse["mechanism" if rotors else "without rotor inertia"][driven], rmse["model"][driven]
    names, units = (np.array(labels)[driven] for labels in (model.joints.names, model.joints.effort_units))
    each = ", ".join(map("{} {:.3g} against {:.3g} {}".format, names, own, full, units))
    ratio = np.exp(np.log((own + 1e-12) / (full + 1e-12)).mean())
    lacks = "" if rotors else " A URDF has no place for rotor inertia, which an MJCF file (.xml) keeps."
    return f"On the fitted log, the file's RMSE is {ratio:.2f} times the model's ({each}).{lacks}"


def _learned_description(model: InverseDynamics) -> Description:
    urdf = chain_as_urdf(model.mechanism.chain, model.joints.names)
    try:
        minidom.parseString(urdf)
    except (ExpatError, UnicodeError) as error:
        raise InputError(f"XML cannot hold every character of the names {model.joints.names}") from error
    return Description("", "", urdf, None, DOWNWARD)


def _refuse_to_replace(path: Path, source: Description) -> None:
    """The description that the model was fitted with is an input, which not even `overwrite` replaces."""
    try:
        if not path.is_file():
            return
        with path.open("rb") as file:
            old = file.read(LARGEST_FILE)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    if hashlib.sha256(old).hexdigest() == source.sha256 or path.resolve() == Path(source.path).resolve():
        raise InputError(f"{path} is the description that the model was fitted with: choose another name")


def _sign(document: minidom.Document, lines: list[str]) -> None:
    """Put a comment before the root, in place of an earlier export's."""
    for node in list(document.childNodes):
        if isinstance(node, minidom.Comment) and MARK in node.data:
            document.removeChild(node)
    # Two hyphens would end the comment, and a ROS 2 launch file takes a colon and a space for YAML.
    text = re.sub("-(?=-)", "- ", "\n     ".join(lines)).replace(": ", " - ")
    document.insertBefore(document.createComment(f" {text} "), root_of(document))
