"""The model as an ONNX graph."""

import json
import warnings
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from robodyn.errors import InputError
from robodyn.models.compiled_prediction import MOMENTS, moments
from robodyn.models.inverse import InverseDynamics, core_of
from robodyn.storage.replacing import result_path

OPSET = 18


class _Moments(nn.Module):
    def __init__(self, model: InverseDynamics) -> None:
        super().__init__()
        self.core = deepcopy(core_of(model))

    def forward(self, q: Tensor, qd: Tensor, qdd: Tensor) -> tuple[Tensor, ...]:
        return tuple(moments(self.core, q, qd, qdd))


def write_onnx(model: InverseDynamics, path: Path, overwrite: bool) -> list[Path]:
    if find_spec("onnxscript") is None or torch.__version__ < "2.11":  # compared as versions
        raise InputError(
            'an ONNX export needs the onnx extra, with torch 2.11: pip install ".[onnx]" in robodyn\'s folder'
        )
    module, rows = _Moments(model).cpu().float().eval(), torch.export.Dim("rows")
    example = tuple(torch.zeros(5, len(model.joints), dtype=torch.float32) for _ in range(3))
    with result_path(path, overwrite) as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about torch's own insides
        program = torch.onnx.export(
            module,
            example,
            input_names=["q", "qd", "qdd"],
            dynamic_shapes=[{0: rows}] * 3,
            opset_version=OPSET,
            verbose=False,
        )
        assert program is not None
        for node in program.model.graph:
            node.metadata_props.clear()  # stack traces, with the paths of this installation
            for value in node.outputs:
                value.name = f"_{value.name}"  # torch calls one of them "mean"
        for value, name in zip(program.model.graph.outputs, MOMENTS, strict=True):
            value.name = name
        described = {
            "robodyn_export_version": 1,
            "joint_names": model.joints.names,
            "effort_units": model.joints.effort_units,
            "dof": module.core.dof,
        }
        program.model.metadata_props.update({key: json.dumps(value) for key, value in described.items()})
        program.save(scratch, external_data=False)
    return [path]
