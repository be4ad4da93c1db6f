"""Modules' arrays in versioned HDF5 files. See docs/control.md for the formats."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import torch
from torch import nn

from robodyn.errors import InputError
from robodyn.files import PathArg, create_versioned, stored_version


@contextmanager
def writing(path: PathArg, kind: str, version: int, header: dict) -> Iterator[h5py.File]:
    with create_versioned(path, kind, version) as file:
        # A fixed-length string, which HDF5 keeps with the metadata that it checksums.
        file.attrs["header"] = np.bytes_(json.dumps(header).encode())
        yield file


@contextmanager
def reading(path: PathArg, kind: str, newest: int) -> Iterator[tuple[h5py.File, dict]]:
    """The file and its header. Whatever goes wrong inside the block is blamed on the file."""
    if not Path(path).is_file():
        raise InputError(f"there is no {kind} file {path}")
    try:
        with h5py.File(path, "r") as file:
            stored_version(file, kind, newest)
            yield file, json.loads(bytes(file.attrs["header"]))
    except InputError:
        raise
    except (OSError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is not a robodyn {kind} file: {error}") from error


def write_array(file: h5py.File, name: str, values: np.ndarray) -> None:
    file.create_dataset(name, data=np.atleast_1d(values), fletcher32=True)


def read_array(file: h5py.File, name: str, shape: tuple[int, ...]) -> np.ndarray:
    if not isinstance(file.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"it lacks {name}")
    dataset = file[name]
    if not isinstance(dataset, h5py.Dataset) or dataset.external or dataset.is_virtual:
        raise ValueError(f"{name} is not an array inside the file")
    if dataset.shape != (shape or (1,)) or dataset.dtype.kind != "f" or not np.isfinite(dataset).all():
        raise ValueError(f"{name} should hold finite floats of shape {shape}")
    return np.asarray(dataset).reshape(shape)


def write_module(file: h5py.File, prefix: str, module: nn.Module) -> None:
    for name, tensor in module.state_dict().items():
        write_array(file, f"{prefix}.{name}", tensor.cpu().numpy())


def read_module(file: h5py.File, prefix: str, module: nn.Module) -> None:
    blanks = module.state_dict().items()
    module.load_state_dict(
        {name: torch.from_numpy(read_array(file, f"{prefix}.{name}", tuple(b.shape))) for name, b in blanks}
    )
