"""Versioned HDF5 files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from robodyn.errors import InputError
from robodyn.storage.atomic import PathArg, atomic_path


@contextmanager
def create_versioned(path: PathArg, kind: str, version: int) -> Iterator[h5py.File]:
    """Write a robodyn HDF5 file of the given kind ("log", "model") atomically."""
    # The 1.10 layout checksums the file's own metadata, so damage there is noticed on reading.
    with atomic_path(path) as scratch, h5py.File(scratch, "w", libver=("v110", "v110")) as file:
        file.attrs["format"] = f"robodyn-{kind}"
        file.attrs["version"] = version
        yield file


def stored_version(file: h5py.File, kind: str, newest: int) -> int:
    """The format version of an open robodyn file, refusing other kinds of file and later versions."""
    found = str(file.attrs.get("format", ""))
    if found != f"robodyn-{kind}":
        actual = f": it is a {found.replace('-', ' ')}" if found.startswith("robodyn-") else ""
        raise InputError(f"{file.filename} is not a robodyn {kind}{actual}")
    version = int(file.attrs["version"])
    if version > newest:
        raise InputError(
            f"{file.filename} has {kind} format version {version}, and this robodyn reads up to {newest}: "
            "upgrade robodyn"
        )
    return version


@contextmanager
def open_versioned(path: PathArg, kind: str, newest: int) -> Iterator[tuple[h5py.File, int]]:
    """A robodyn HDF5 file and its version. Whatever goes wrong inside the block is blamed on the file."""
    if not Path(path).is_file():
        raise InputError(f"there is no {kind} file {path}")
    try:
        with h5py.File(path, "r") as file:
            yield file, stored_version(file, kind, newest)
    except InputError:
        raise
    except (OSError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is not a robodyn {kind}: {error}") from error


def stored_floats(file: h5py.File, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """An array of a file from `open_versioned`, without following a link to any other file."""
    if not isinstance(file.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"it lacks {name}")
    dataset = file[name]
    if not isinstance(dataset, h5py.Dataset) or dataset.external or dataset.is_virtual:
        raise ValueError(f"{name} is not an array inside the file")
    if dataset.shape != shape or dataset.dtype.kind != "f":
        raise ValueError(f"{name} should hold floats of shape {tuple(shape)}")
    return np.asarray(dataset)


def refuse_other_kind(path: PathArg, kind: str) -> None:
    """Refuse to replace a file that is not of this kind: a slip such as `-o *.csv` would destroy a log."""
    target = Path(path)
    try:
        if not target.is_file() or target.stat().st_size == 0:
            return
        with h5py.File(target, "r") as file:
            alike = str(file.attrs.get("format")) == f"robodyn-{kind}"
    except (OSError, LookupError):
        alike = target.suffix in (".h5", ".hdf5")  # damaged, so there is nothing to lose
    if not alike:
        raise InputError(
            f"{path} exists and is not a robodyn {kind}: choose another name, or delete it first"
        )
