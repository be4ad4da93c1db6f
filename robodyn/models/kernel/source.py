"""The kernel's C source, and the weights in the order in which it reads them."""

from importlib.resources import files
from string import Template

import numpy as np
import torch

from robodyn.compiled.c_source import c_function
from robodyn.models.blocks import Blocks
from robodyn.models.calibration import Calibration
from robodyn.models.heads import Dense
from robodyn.models.kernel.stages import RESULTS, parameter_vector, trace
from robodyn.models.structure import MOST_LAYERS, Structure


def kernel_source(structure: Structure, lanes: int, linkage: str = "") -> str:
    """Defines `predict_rows`, which computes `lanes` rows at once."""
    stages, heads = trace(structure), Blocks(structure).heads
    widest = max(max(dense.weight.shape[1:]) for head in heads for dense in head.dense)
    sizes = {
        "LANES": lanes,
        "PANEL": _panel(lanes),
        "RESULTS": RESULTS,
        "JOINTS": structure.joints,
        "PARAMETERS": stages.before_heads.numel_in(0),
        "HEAD_INPUTS": stages.before_heads.numel_out(0),
        "HEAD_OUTPUTS": stages.after_heads.numel_in(2),
        "WIDEST": widest + _panel(lanes),
        "MOST_LAYERS": MOST_LAYERS,
        "LINKAGE": linkage,
    }
    shapes = []
    for head in heads:
        widths = ", ".join(str(dense.weight.shape[1]) for dense in head.dense[:-1]) or "0"
        numbers = f"{head.inputs}, {head.outputs}, {head.activation == 'silu':d}, {len(head.layers)}"
        shapes += [f"    {{{numbers}, {{{widths}}}}},"] * head.batch
    return Template(files(__package__).joinpath("kernel.c").read_text(encoding="utf-8")).substitute(
        sizes="\n".join(f"#define {name} {value}" for name, value in sizes.items()),
        stages="\n".join(map(c_function, stages)),
        heads="\n".join(shapes),
    )


def kernel_weights(blocks: Blocks, calibration: Calibration, lanes: int) -> np.ndarray:
    pieces = [parameter_vector(blocks, calibration).detach().cpu().numpy()]
    for head in blocks.heads:
        layers = [_panels(dense, _panel(lanes), full=dense.weight.shape[1]) for dense in head.dense[:-1]]
        pieces.append(
            np.concatenate([*layers, _panels(head.readout, _panel(lanes), head.outputs)], 1).ravel()
        )
    return np.concatenate(pieces, dtype=np.float32)


def _panel(lanes: int) -> int:
    """Outputs summed side by side: enough to keep the multipliers busy, and few enough for the registers."""
    return 16 if lanes == 1 else 8


def _panels(dense: Dense, panel: int, full: int) -> np.ndarray:
    """(batch, floats), as `dense` in kernel.c describes them."""
    matrix = torch.cat([dense.bias, dense.weight], 2).detach().cpu().numpy()
    matrix = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % panel), (0, 0))).mT
    pieces = []
    for first in range(0, matrix.shape[2], panel):
        outputs = matrix[..., first : first + panel]
        pieces += [outputs[:, :1], outputs[:, 1 + max(first - full, 0) :]]
    return np.concatenate(pieces, 1).reshape(len(matrix), -1)
