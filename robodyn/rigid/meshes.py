"""The mesh and texture files of a description, when it moves to another format or folder."""

import filecmp
import itertools
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any
from xml.dom.minidom import Document, Element

from robodyn.errors import InputError
from robodyn.rigid.elements import children, remove, root_of, set_values, unset
from robodyn.rigid.mjcf import ASSET_FOLDERS, SPECK
from robodyn.rigid.veiled_paths import VEILED, is_readable, unveil
from robodyn.storage.atomic import atomic_path

# A model may come from anyone, and must not have other files of its user copied.
MESH_SUFFIXES = ".stl", ".obj", ".msh", ".dae", ".ply", ".glb", ".gltf", ".fbx", ".3ds", ".vtk", ".mesh"
ASSET_SUFFIXES = *MESH_SUFFIXES, ".png", ".jpg", ".jpeg", ".ktx", ".skn", ".bin"
STAND_INS = {  # they keep all that refers to an asset valid
    "mesh": {"vertex": SPECK, "scale": "1 1 1"},
    "hfield": {"nrow": "2", "ncol": "2"},
    "texture": {"builtin": "flat", "width": "1", "height": "1", "gridsize": "1 1", "gridlayout": "."},
}


class Assets:
    """Finds a description's files, and names them for a new description without any absolute path.

    Args:
        homes: the folders that the description may be in, the likeliest first.
        target: the new description's path.

    Attributes:
        missing: the names of the files that were not found, or are of no use.
        left_behind: those that a URDF still names, and that are not found from its new folder.
    """

    def __init__(self, homes: Sequence[Path], target: Path) -> None:
        self.homes, self.folder = homes, target.absolute().parent
        self.copies_folder = f"{target.stem}_assets"
        self.copies: dict[Path, str] = {}
        self.missing: list[str] = []
        self.left_behind: list[str] = []

    def find(self, name: str, homes: Sequence[Path] | None = None) -> Path | None:
        """A ROS package is looked for around each home, and on ROS's own search paths."""
        places = (place for home in homes or self.homes for place in _places(name, home))
        return next((place for place in places if is_readable(place)), None)

    def for_urdf(self, urdf: Document, keep_names: bool) -> None:
        """With `keep_names`, only what had an absolute path is renamed, and no shape is left out."""
        for element, name in _urdf_files(urdf):
            if keep_names and not VEILED.match(name):
                if "://" not in name and self.find(name) and not self.find(name, [self.folder]):
                    self.left_behind.append(name)
            elif file := self._usable(name):
                element.setAttribute("filename", _in_package(file) or self._near(file))
            elif keep_names:
                element.setAttribute("filename", PurePosixPath(name).name)
            else:
                remove(element.parentNode.parentNode)

    def for_mujocos_urdf_reader(self, urdf: Document, readable: Callable[[Path], bool]) -> None:
        """Give each mesh its full path, or leave its shape out."""
        for element, name in _urdf_files(urdf):
            if element.tagName == "texture":
                remove(element)
            elif file := self._usable(name, readable):
                element.setAttribute("filename", str(file))
            else:
                remove(element.parentNode.parentNode)

    def for_mjcf(self, mjcf: Document) -> None:
        """Its names stay if all lead to the same files from the new folder."""
        root = root_of(mjcf)
        compilers = children(root, "compiler")
        settings = {name: value for compiler in compilers for name, value in compiler.attributes.items()}
        names = {
            (asset, attribute): _full_name(asset.getAttribute(attribute), settings, folder)
            for kind, folder in ASSET_FOLDERS.items()
            for asset in root.getElementsByTagName(kind)
            for attribute in _file_attributes(asset)
        }
        if all(map(self._holds_here, names.values())):
            return
        for compiler in compilers:
            unset(compiler, "assetdir", "meshdir", "texturedir", "strippath")
        files = {place: self._usable(name) for place, name in names.items()}
        lost = dict.fromkeys(asset for (asset, _), file in files.items() if file is None)
        for (asset, attribute), file in files.items():
            if file is not None and asset not in lost:
                asset.setAttribute(attribute, self._near(file))
        for asset in lost:
            _stand_in(asset)

    def _holds_here(self, name: str) -> bool:
        found = self.find(name)
        return not VEILED.match(name) and not Path(name).is_absolute() and _is_copy(self.folder / name, found)

    def _usable(self, name: str, readable: Callable[[Path], bool] = is_readable) -> Path | None:
        file = self.find(name)
        if file is not None and file.suffix.lower() in ASSET_SUFFIXES and readable(file):
            return file
        if (shown := VEILED.sub("", name)) not in self.missing:
            self.missing.append(shown)
        return None

    def _near(self, file: Path) -> str:
        """Its name from the new folder. A file outside that is copied in, and never over another one."""
        file = Path(os.path.normpath(file))
        if file.is_relative_to(self.folder):
            return file.relative_to(self.folder).as_posix()
        if file not in self.copies:
            folders = (Path(self.copies_folder, str(number or "")) for number in itertools.count())
            places = (self.folder / folder / file.name for folder in folders)
            place = next(each for each in places if not os.path.lexists(each) or _is_copy(each, file))
            _copy(file, place)
            self.copies[file] = place.relative_to(self.folder).as_posix()
        return self.copies[file]


def _places(name: str, home: Path) -> Iterator[Path]:
    if VEILED.match(name):
        yield from unveil(name, [home])
    elif not name.startswith("package://"):
        yield home / name.removeprefix("file://")
    else:
        inside = name.removeprefix("package://")
        roots = [home, *home.parents]
        for variable, below in (("ROS_PACKAGE_PATH", ""), ("AMENT_PREFIX_PATH", "share")):
            roots += [Path(root, below) for root in os.environ.get(variable, "").split(os.pathsep) if root]
        yield from (root / inside for root in roots)
        yield from (root / inside.partition("/")[2] for root in (home, home.parent))  # a renamed package


def _urdf_files(urdf: Document) -> list[tuple[Any, str]]:
    elements = [each for tag in ("mesh", "texture") for each in urdf.getElementsByTagName(tag)]
    return [(each, each.getAttribute("filename")) for each in elements if each.hasAttribute("filename")]


def _in_package(file: Path) -> str | None:
    """Its address, if it is part of a ROS package."""
    package = next((folder for folder in file.parents if is_readable(folder / "package.xml")), None)
    return None if package is None else f"package://{file.relative_to(package.parent).as_posix()}"


def _full_name(name: str, settings: dict[str, str], folder: str) -> str:
    """An MJCF's name for a file, with the folder that its compiler's settings put before it."""
    name = PurePosixPath(name).name if settings.get("strippath") == "true" else name
    before = settings.get(folder, settings.get("assetdir", ""))
    return name if VEILED.match(name) else Path(before, name).as_posix()


def _file_attributes(asset: Element) -> list[str]:
    """A cube's texture has one for each side."""
    return [name for name, _ in asset.attributes.items() if name.startswith("file")]


def _stand_in(asset: Element) -> None:
    if asset.tagName in STAND_INS:
        name = asset.getAttribute("name") or PurePosixPath(asset.getAttribute("file")).stem
        unset(asset, "content_type", *_file_attributes(asset))
        set_values(asset, name=name, **STAND_INS[asset.tagName])
    else:
        remove(asset)


def _is_copy(place: Path, file: Path | None) -> bool:
    return file is not None and is_readable(place) and filecmp.cmp(place, file, shallow=False)


def _copy(file: Path, place: Path) -> None:
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {place.parent}: {error.strerror}") from error
    if not place.exists():
        with atomic_path(place) as scratch:
            shutil.copyfile(file, scratch)
