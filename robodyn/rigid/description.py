"""A robot's description, from a URDF or an MJCF file, as text that a model can carry."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from xml.dom import minidom
from xml.parsers.expat import ExpatError

import numpy as np

from robodyn.errors import InputError
from robodyn.rigid.chain import DOWNWARD
from robodyn.rigid.conventions import JointConvention, urdf_as_logged
from robodyn.rigid.mjcf import read_mjcf
from robodyn.rigid.veiled_paths import is_readable, unveil, veil, veil_in_xml
from robodyn.storage.atomic import PathArg

LARGEST_FILE = 20_000_000  # bytes


@dataclass(frozen=True)
class Description:
    """It needs neither its file nor MuJoCo any more.

    Attributes:
        path: where it was read from. Like all absolute paths in the texts, it is veiled.
        sha256: of that file, to know it again under another name.
        urdf: the file's text, or for an MJCF file the same robot as a URDF.
        mjcf: the text of an MJCF file, with the files that it includes.
        gravity: free fall in the frame of the root link, in m/s².
        conventions: of the joints that the log counts otherwise than `urdf` and `mjcf` do.
    """

    path: str
    sha256: str
    urdf: str
    mjcf: str | None
    gravity: tuple[float, ...]
    conventions: tuple[JointConvention, ...] = ()

    def __str__(self) -> str:
        return PurePosixPath(self.path).name

    def is_file(self, path: Path) -> bool:
        """Whether this is what it was read from, under whatever name."""
        if not is_readable(path) or path.stat().st_size > LARGEST_FILE:
            return False
        return hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256

    def homes(self, near: Sequence[Path]) -> list[Path]:
        """The folders to look for its meshes from: that of its file, if that is still found, and `near`."""
        files = sorted(unveil(self.path, near), key=lambda file: not self.is_file(file))
        return [*(file.parent for file in files[:1]), *near]

    def logged_urdf(self) -> str:
        """`urdf` in the log's conventions."""
        if not self.conventions:
            return self.urdf
        document = minidom.parseString(self.urdf)
        urdf_as_logged(document, self.conventions)
        return document.toxml()


def read_description(path: PathArg, gravity: Sequence[float] | None = None) -> Description:
    """`gravity` is by default an MJCF file's own, or (0, 0, -9.81)."""
    if gravity is not None and (np.shape(gravity) != (3,) or not np.isfinite(gravity).all()):
        raise InputError(f"gravity must be three finite numbers, such as (0, 0, -9.81), not {gravity}")
    try:
        if Path(path).stat().st_size > LARGEST_FILE:
            raise InputError(f"it is larger than {LARGEST_FILE // 10**6} MB")
        contents, place = Path(path).read_bytes(), Path(path).absolute()
        document = minidom.parseString(contents)
        tags = [element.tagName for element in document.getElementsByTagName("*")]
        if any(tag.startswith("xacro:") for tag in tags) or place.suffix == ".xacro":
            raise InputError(f"it holds xacro macros. Expand them first: xacro {path} > expanded.urdf")
        if tags[0] not in ("robot", "mujoco"):
            raise InputError(f"it starts with <{tags[0]}>, and not with <robot> or <mujoco>")
        urdf, mjcf, own = (
            read_mjcf(place, document) if tags[0] == "mujoco" else (document.toxml(), None, None)
        )
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ExpatError, ValueError, LookupError, RecursionError) as error:
        raise InputError(f"cannot use {path} as a URDF or MJCF: {error}") from error
    downward = tuple(map(float, (own or DOWNWARD) if gravity is None else gravity))
    sha256 = hashlib.sha256(contents).hexdigest()
    return Description(veil(str(place)), sha256, veil_in_xml(urdf), mjcf and veil_in_xml(mjcf), downward)
