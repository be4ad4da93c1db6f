"""Model files: a JSON header and named arrays in HDF5, under a checksum. See docs/model-format.md."""

import hashlib
import json
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
import torch

from robodyn.errors import InputError
from robodyn.logs.joints import Joints
from robodyn.logs.settings import Preparation
from robodyn.models.baseline import Baseline
from robodyn.models.blocks import Blocks
from robodyn.models.calibration import Calibration
from robodyn.models.structure import Structure
from robodyn.models.summary import FitSummary, summary_from_dict
from robodyn.storage.atomic import PathArg
from robodyn.storage.versioned import create_versioned, open_versioned, stored_floats

FORMAT_VERSION = 2
ADDED_IN = {"blocks.physics.payload_covariance": 2}


class Contents(NamedTuple):
    joints: Joints
    preparation: Preparation
    summary: FitSummary
    blocks: Blocks
    calibration: Calibration
    baseline: Baseline


def write_model(path: PathArg, contents: Contents) -> None:
    header = json.dumps(
        {
            "joints": asdict(contents.joints),
            "preparation": asdict(contents.preparation),
            "summary": asdict(contents.summary),
            "structure": asdict(contents.blocks.structure),
            "rows": contents.blocks.rows,
            "dof": contents.calibration.dof,
            "baseline": asdict(contents.baseline),
        }
    ).encode()
    if contents.calibration.trust.element_size() < 4:
        raise InputError("a model cast to half precision has lost too much to be saved")
    arrays = {name: tensor.cpu().numpy() for name, tensor in _tensors(contents).items()}
    with create_versioned(path, "model", FORMAT_VERSION) as file:
        # Fixed-length strings, which HDF5 keeps with the metadata that it checksums.
        file.attrs["header"] = np.bytes_(header)
        file.attrs["sha256"] = np.bytes_(_checksum(header, arrays))
        file.update(arrays)


def read_model(path: PathArg) -> Contents:
    with open_versioned(path, "model", FORMAT_VERSION) as (file, version):
        header = bytes(file.attrs["header"])
        contents = _blank(json.loads(header), version)
        arrays = {
            name: stored_floats(file, name, blank.shape)
            for name, blank in _tensors(contents).items()
            if version >= ADDED_IN.get(name, 1)
        }
        if bytes(file.attrs["sha256"]).decode() != _checksum(header, arrays):
            raise ValueError("its checksum does not match")
    contents.blocks.moments = torch.from_numpy(arrays["moments"])
    for prefix, module in (("blocks.", contents.blocks), ("calibration.", contents.calibration)):
        state = {
            name.removeprefix(prefix): torch.tensor(arrays[name])
            for name in arrays
            if name.startswith(prefix)
        }
        module.load_state_dict(state, assign=True)
    return contents


def _tensors(contents: Contents) -> dict[str, torch.Tensor]:
    state = contents.blocks.state_dict(prefix="blocks.") | contents.calibration.state_dict(
        prefix="calibration."
    )
    return state | {"moments": contents.blocks.moments}


def _blank(header: dict, version: int) -> Contents:
    """A model of the right shapes."""
    layout: dict = {k: tuple(v) if isinstance(v, list) else v for k, v in header["structure"].items()}
    blocks = Blocks(Structure(**layout))
    calibration = Calibration(blocks.structure.joints)
    blocks.rows, calibration.dof = header["rows"], tuple(header["dof"])
    described = Joints(**header["joints"]), Preparation(**header["preparation"])
    baseline = Baseline.from_dict(header["baseline"]) if version > 1 else Baseline()
    return Contents(*described, summary_from_dict(header["summary"]), blocks, calibration, baseline)


def _checksum(header: bytes, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(header)
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
