"""Which reader a file needs."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from robodyn.errors import InputError
from robodyn.logs.formats.hdf5 import hdf5_source
from robodyn.logs.formats.lerobot import is_data_set, parquet_or_lerobot_source
from robodyn.logs.formats.mat import mat_source
from robodyn.logs.formats.npz import npy_source, npz_source
from robodyn.logs.formats.rosbag import bag_source
from robodyn.logs.formats.source import Source
from robodyn.logs.layout import Layout


@contextmanager
def open_source(path: Path, layout: Layout, max_gb: float, *, peek: bool = False) -> Iterator[Source]:
    """Open a file for reading. With `peek`, only the names of its arrays are needed."""
    with reading_errors(str(path)), _opened(path, layout, max_gb, peek) as source:
        yield source


def is_bag(path: Path) -> bool:
    return path.suffix.lower() in (".bag", ".db3", ".mcap") or (path / "metadata.yaml").is_file()


@contextmanager
def reading_errors(path: str) -> Iterator[None]:
    """Whatever goes wrong inside the block becomes an InputError with the file's name."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if str(error).startswith(path) else f"{path}: {error}") from error
    except Warning:
        raise  # the caller has asked for warnings to be errors
    except Exception as error:  # each format's library has its own many ways to fail on a damaged file
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"{path} cannot be read, and may be damaged: {reason}") from error


@contextmanager
def _opened(path: Path, layout: Layout, max_gb: float, peek: bool) -> Iterator[Source]:
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError("no such file")
    if is_bag(path):
        yield bag_source(path, layout, max_gb)
    elif is_data_set(path) or (suffix == ".parquet" and path.is_file()):
        yield parquet_or_lerobot_source(path, layout, max_gb)
    elif path.is_dir():
        raise InputError(
            "it is a folder without a ROS 2 bag's metadata.yaml, a LeRobot data set's meta/info.json "
            "or a file per signal: name the files"
        )
    elif path.stat().st_size == 0:
        raise InputError("the file is empty")
    elif suffix in (".h5", ".hdf5") or h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            yield hdf5_source(file)
    elif suffix == ".mat":
        yield mat_source(path, max_gb)
    elif suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            yield npz_source(archive)
    elif suffix == ".npy":
        yield npy_source(path)
    elif suffix in (".pkl", ".pickle", ".pt"):
        raise InputError("pickles can run code, so they are not loaded: save the arrays as NPZ or HDF5")
    else:
        from robodyn.logs.formats.text import text_source  # pandas is slow to import

        yield text_source(path, layout, max_gb, peek=peek)
