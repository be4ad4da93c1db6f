"""NumPy's NPZ and NPY files. Pickled objects in them are never loaded."""

import zipfile
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from robodyn.logs.formats.source import Source, holds_joint_names, numeric_parts, strings


def npz_source(archive: zipfile.ZipFile) -> Source:
    members = [name for name in archive.namelist() if name.endswith(".npy")]
    return _source("NPZ", {name.removesuffix(".npy"): partial(archive.open, name) for name in members})


def npy_source(path: Path) -> Source:
    return _source("NPY", {"array": lambda: path.open("rb")})


def _source(format: str, members: dict[str, Callable[[], IO[bytes]]]) -> Source:
    locations: dict[str, str] = {}

    def read(member: str) -> np.ndarray:
        with members[member]() as file:
            return npy.read_array(file, allow_pickle=False)

    def load(names: Collection[str]) -> dict[str, np.ndarray]:
        whole = {member: read(member) for member in {locations[name] for name in names}}
        return {
            name: whole[name] if name in whole else whole[locations[name]][name[len(locations[name]) + 1 :]]
            for name in names
        }

    source = Source(format, {}, load)
    for member, opener in members.items():
        with opener() as file:
            old = npy.read_magic(file) == (1, 0)
            shape, _, dtype = npy.read_array_header_1_0(file) if old else npy.read_array_header_2_0(file)
        is_short_text = dtype.kind in "SU" and len(shape) == 1 and shape[0] * dtype.itemsize < 1e6
        if dtype.hasobject:
            source.remarks.append(f"{member} holds pickled objects, which are not loaded")
        elif holds_joint_names(member) and is_short_text:
            source.settings["joint_names"] = strings(read(member))
        else:
            parts = numeric_parts(member, shape, dtype)
            source.shapes |= parts
            locations |= dict.fromkeys(parts, member)
    return source
