"""What all exports as a URDF or an MJCF file share: the way from a model's description to a new file."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from xml.dom import minidom
from xml.parsers.expat import ExpatError

import numpy as np

from robodyn.errors import InputError, RobodynWarning
from robodyn.rigid.chain import STANDARD_GRAVITY
from robodyn.rigid.compiled_mjcf import CompiledMjcf
from robodyn.rigid.description import Description
from robodyn.rigid.editing import JointDynamics, edit_mjcf, edit_urdf
from robodyn.rigid.elements import root_of
from robodyn.rigid.inertia import MassProperties
from robodyn.rigid.meshes import Assets
from robodyn.rigid.mjcf_conventions import mjcf_as_logged
from robodyn.rigid.mjcf_writer import mujoco_reads, spare_the_base, urdf_as_mjcf
from robodyn.rigid.mounting import mount
from robodyn.rigid.urdf import DescribedRobot
from robodyn.rigid.veiled_paths import VEILED
from robodyn.storage.kinds import DESCRIPTION_MARK
from robodyn.storage.replacing import refuse_other_kind, result_path


class DescriptionFile:
    """Its documents are in the log's conventions, with the given `bodies` and `drives` by name.

    Attributes:
        notes: sentences on what its reader should know.
        changes: the settings of an MJCF that had to go, in words.
    """

    def __init__(self, source: Description, path: Path) -> None:
        self.source, self.path = source, path
        self.notes: list[str] = []
        self.changes: list[str] = []
        self._assets = Assets(source.homes([path.absolute().parent, Path.cwd()]), path)

    @contextmanager
    def scratch(self, overwrite: bool) -> Iterator[Path]:
        """Where to write. The file then takes its place, and the remarks in it become warnings."""
        if self.source.is_file(self.path):  # an input, which not even `overwrite` replaces
            raise InputError(
                f"{self.path} is the description that the model was fitted with: choose another name"
            )
        if not overwrite:
            refuse_other_kind(self.path, "export")  # before any mesh is copied
        with result_path(self.path, overwrite) as scratch:
            yield scratch
        for remark in self._remarks():
            warnings.warn(f"{self.path}: {remark}", RobodynWarning, stacklevel=5)

    def as_urdf(
        self, bodies: Mapping[str, MassProperties], drives: Mapping[str, JointDynamics]
    ) -> minidom.Document:
        document = minidom.parseString(self.source.logged_urdf())
        edit_urdf(document, bodies, drives)
        self._assets.for_urdf(document, keep_names=self.source.mjcf is None)
        if joint := mount(document, self.source.gravity):
            self.notes.append(f"Its new fixed joint {joint} tilts it as it is mounted, so that -z is down.")
        strength = np.linalg.norm(self.source.gravity)
        if strength and not np.isclose(strength, STANDARD_GRAVITY, rtol=0.005):
            self.notes.append(f"A URDF has no place for gravity: set its strength to {strength:.4g} m/s².")
        if VEILED.search(document.toxml()):
            self.notes.append(
                'Absolute paths in its text are hidden: search for "veiled-", and fill in any you need.'
            )
        return document

    def as_mjcf(
        self, robot: DescribedRobot, bodies: Mapping[str, MassProperties], drives: Mapping[str, JointDynamics]
    ) -> minidom.Document:
        """`robot` is the source, as it was read."""
        if self.source.mjcf is None:
            urdf = minidom.parseString(self.source.logged_urdf())
            edit_urdf(urdf, bodies, drives)
            self._assets.for_mujocos_urdf_reader(urdf, mujoco_reads)
            document = urdf_as_mjcf(urdf)
            edit_mjcf(document, bodies, drives)  # for the rotors, and because MuJoCo writes six digits
            self._assets.for_mjcf(document)
            spare_the_base(CompiledMjcf(document, self.path))
            return document
        document = minidom.parseString(self.source.mjcf)
        # Every mass is written out, because one that came from a mesh must outlast the mesh.
        described = {name: frame.body for name, frame in robot.frames.items() if frame.body}
        self.changes += edit_mjcf(document, {**described, **bodies}, drives)
        self._assets.for_mjcf(document)
        if self.source.conventions:
            mjcf_as_logged(CompiledMjcf(document, self.path), self.source.conventions)
        return document

    def write(self, document: minidom.Document, scratch: Path, *headlines: str) -> None:
        """With the headlines and remarks in a comment before the root, in place of an earlier export's."""
        for node in list(document.childNodes):
            if isinstance(node, minidom.Comment) and DESCRIPTION_MARK in node.data:
                document.removeChild(node)
        text = "\n     ".join([DESCRIPTION_MARK, *headlines, *self._remarks()])
        # Two hyphens would end the comment, and a ROS 2 launch file takes a colon and a space for YAML.
        text = re.sub("-(?=-)", "- ", text).replace(": ", " - ")
        document.insertBefore(document.createComment(f" {text} "), root_of(document))
        scratch.write_text("".join(f"{node.toxml()}\n" for node in document.childNodes), encoding="utf-8")

    def _remarks(self) -> Iterator[str]:
        yield from self.notes
        if names := ", ".join(each.name for each in self.source.conventions if each.differs):
            yield (
                f"It counts {names} as the log does, in another direction or from another zero than the "
                "description. Their axes, zeros and limits are changed to match."
            )
        if self.changes:
            yield f"So that nothing overrules the fit, {'; '.join(self.changes)}."
        assets = self._assets
        if assets.copies:
            yield f"Its meshes are copied into the folder {assets.copies_folder}: keep that beside it."
        if left := assets.left_behind:
            yield f"Its meshes, such as {left[0]}, are found only from the description's folder."
        if assets.missing:
            why = "were not found, or MuJoCo cannot read them" if is_mjcf(self.path) else "were not found"
            yield (
                f"{len(assets.missing)} meshes are left out, such as {assets.missing[0]}: they {why}. "
                "If the description has moved, export from its folder."
            )


def is_mjcf(path: Path) -> bool:
    return path.suffix.lower() == ".xml"


def bare_description(urdf: str, names: Sequence[str], gravity: Sequence[float]) -> Description:
    """For a robot that came without a file."""
    try:
        minidom.parseString(urdf)
    except (ExpatError, UnicodeError) as error:
        raise InputError(f"XML cannot hold every character of the names {names}") from error
    return Description("", "", urdf, None, tuple(gravity))
