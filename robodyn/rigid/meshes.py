"""The mesh files of a description, when it moves to another format or folder."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.dom.minidom import Document

from robodyn.rigid.editing import children, first_child, remove, root_of


def find_mesh(name: str, folder: Path) -> Path | None:
    """A URDF's mesh file. A ROS package is looked for around `folder`, and on ROS's own search paths."""
    if not name.startswith("package://"):
        places = [folder / name.removeprefix("file://")]
    else:
        inside = name.removeprefix("package://")
        roots = [folder, *folder.parents]
        for variable, below in (("ROS_PACKAGE_PATH", ""), ("AMENT_PREFIX_PATH", "share")):
            roots += [Path(root, below) for root in os.environ.get(variable, "").split(os.pathsep) if root]
        places = [root / inside for root in roots]
        places += [root / inside.partition("/")[2] for root in (folder, folder.parent)]  # a renamed package
    return next((place for place in places if os.access(place, os.R_OK) and place.is_file()), None)


def keep_usable_meshes(urdf: Document, folder: Path, usable: Callable[[Path], bool]) -> list[str]:
    """Give each mesh its full path, or leave its shape out. Returns the names of those left out."""
    missing = []
    mesh: Any
    for mesh in urdf.getElementsByTagName("mesh"):
        if (found := find_mesh(name := mesh.getAttribute("filename"), folder)) and usable(found):
            mesh.setAttribute("filename", str(found))
        else:
            missing.append(name)
            remove(mesh.parentNode.parentNode)
    return list(dict.fromkeys(missing))


def meshes_left_behind(urdf: Document, source: Path, target: Path) -> list[str]:
    """Those that are found from the folder `source`, and not from `target`. Packages do not count."""
    names = dict.fromkeys(mesh.getAttribute("filename") for mesh in urdf.getElementsByTagName("mesh"))
    return [
        name
        for name in names
        if "://" not in name and find_mesh(name, source) and not find_mesh(name, target)
    ]


def point_to_assets(mjcf: Document, source: Path, target: Path) -> None:
    """Let an MJCF file in the folder `target` find the meshes and textures that it had in `source`."""
    root = root_of(mjcf)
    given: dict[str, str] = {}
    if source.resolve() == target.resolve() or not source.is_dir():
        return
    if any(element.hasAttribute("file") for element in root.getElementsByTagName("*")):
        first_child(root, "compiler")
        for compiler in children(root, "compiler"):
            given |= dict(compiler.attributes.items())
        for name in ("meshdir", "texturedir"):
            compiler.setAttribute(name, str(source / given.get(name, given.get("assetdir", ""))))
