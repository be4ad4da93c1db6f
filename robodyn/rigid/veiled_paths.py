"""Paths that lead back to a file without naming its user's folders.

A model is passed on, so /home/ada/arm/robot.urdf is stored as veiled-1f9c42/robot.urdf: a byte of checksum
for each folder. That is too little to tell a name, and enough to pick it among the folders that are there.
"""

import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any
from xml.dom import minidom

VEILED = re.compile(r"veiled-((?:[0-9a-f]{2})*)(?:/|$)")
PATH_ATTRIBUTE = re.compile("file.*|(mesh|texture|asset)dir")
ABSOLUTE = re.compile(r"(file://)?(/|[A-Za-z]:[\\/]|\\\\)")
# In other text, /camera/image is a ROS topic and /dev/ttyUSB0 is nobody's own.
PATH_IN_TEXT = re.compile(r"""(?<![\w/.:)}-])(?:file://)?(?:/|[A-Za-z]:[\\/])[^\s"'<>|,;]+""")
USERS_FOLDERS = re.compile(r"file:|[A-Za-z]:|/(home|Users|root|tmp|mnt|media|Volumes)/")
SYSTEM_FOLDERS = re.compile("/(dev|etc|proc|sys|usr|opt/ros)/")


def is_absolute(name: str) -> bool:
    """On any system, also as a file:// address."""
    return bool(ABSOLUTE.match(name))


def veil(name: str) -> str:
    """An absolute path, with only a file's own name left readable."""
    name = re.sub("^file://(/(?=[A-Za-z]:))?", "", name)
    path = PurePosixPath(name) if name.startswith("/") else PureWindowsPath(name)
    folders: list[str] = []
    for part in path.parts[1:]:
        folders = folders[:-1] if part == ".." else [*folders, part]
    file = [folders.pop()] if folders and not _is_folder(name) else []
    return "/".join(["veiled-" + "".join(map(_checksum, folders)), *file])


def veil_in_text(text: str) -> str:
    def veiled(match: re.Match[str]) -> str:
        name = match[0]
        here = len(Path(name).parts) > 2 and os.access(Path(*Path(name).parts[:3]), os.F_OK)
        return veil(name) if USERS_FOLDERS.match(name) or (here and not SYSTEM_FOLDERS.match(name)) else name

    return PATH_IN_TEXT.sub(veiled, text)


def veil_in_xml(text: str) -> str:
    """In file names, and wherever else macros have left some, such as comments and plugins' settings."""
    pending: list[Any] = [document := minidom.parseString(text)]
    while pending:
        node = pending.pop()
        pending += node.childNodes
        if isinstance(node, minidom.CharacterData):
            node.data = veil_in_text(node.data)
        for name, value in node.attributes.items() if isinstance(node, minidom.Element) else ():
            if PATH_ATTRIBUTE.fullmatch(name) and is_absolute(value):
                node.setAttribute(name, veil(value))
            elif name not in ("name", "link", "joint"):
                node.setAttribute(name, veil_in_text(value))
    return document.toxml()


def unveil(name: str, near: Sequence[Path]) -> Iterator[Path]:
    """The files that fit: first where it was, then where its last folders are now, around those `near`."""
    if not (match := VEILED.match(name)):
        return
    trail = re.findall("..", match[1])
    starts = dict.fromkeys(start for folder in near for start in (folder, *folder.parents))
    for lost in range(len(trail) + 1):
        for start in starts if lost < len(trail) else near:
            files = (folder / name[match.end() :] for folder in _follow(start, trail[lost:]))
            yield from filter(is_readable, files)


def is_readable(file: Path) -> bool:
    return os.access(file, os.R_OK) and file.is_file()


def _is_folder(name: str) -> bool:
    return Path(name).is_dir() if os.access(name, os.F_OK) else not PureWindowsPath(name).suffix


def _follow(folder: Path, trail: Sequence[str]) -> Iterator[Path]:
    if not trail:
        yield folder
        return
    with suppress(OSError):
        for inside in [each for each in folder.iterdir() if _checksum(each.name) == trail[0]]:
            yield from _follow(inside, trail[1:])


def _checksum(name: str) -> str:
    return f"{zlib.crc32(os.fsencode(name)) % 256:02x}"
