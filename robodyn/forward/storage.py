"""Modules' arrays in versioned HDF5 files. See docs/control.md for the formats."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import h5py
import numpy as np
import torch
from torch import nn

from robodyn.storage.atomic import PathArg
from robodyn.storage.versioned import create_versioned, open_versioned, stored_floats


@contextmanager
def writing(path: PathArg, kind: str, version: int, header: dict) -> Iterator[h5py.File]:
    with create_versioned(path, kind, version) as file:
        # A fixed-length string, which HDF5 keeps with the metadata that it checksums.
        file.attrs["header"] = np.bytes_(json.dumps(header).encode())
        yield file


@contextmanager
def reading(path: PathArg, kind: str, newest: int) -> Iterator[tuple[h5py.File, dict]]:
    """The file and its header. Whatever goes wrong inside the block is blamed on the file."""
    with open_versioned(path, kind, newest) as (file, _):
        yield file, json.loads(bytes(file.attrs["header"]))


def write_array(file: h5py.File, name: str, values: np.ndarray) -> None:
    file.create_dataset(name, data=np.atleast_1d(values), fletcher32=True)


def read_array(file: h5py.File, name: str, shape: tuple[int, ...]) -> np.ndarray:
    values = stored_floats(file, name, shape or (1,))
    if not np.isfinite(values).all():
        raise ValueError(f"{name} should hold finite floats")
    return values.reshape(shape)


def write_module(file: h5py.File, prefix: str, module: nn.Module) -> None:
    for name, tensor in module.state_dict().items():
        write_array(file, f"{prefix}.{name}", tensor.cpu().numpy())


def read_module(file: h5py.File, prefix: str, module: nn.Module) -> None:
    blanks = module.state_dict().items()
    module.load_state_dict(
        {name: torch.from_numpy(read_array(file, f"{prefix}.{name}", tuple(b.shape))) for name, b in blanks}
    )
