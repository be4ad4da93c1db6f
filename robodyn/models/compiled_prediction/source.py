"""The prediction's C source, and the weights in the order in which it reads them."""

from importlib.resources import files
from string import Template

import numpy as np
import torch

from robodyn.compiled.c_source import c_function
from robodyn.models.compiled_prediction.trace import RESULTS, parameter_vector, trace
from robodyn.models.model import Model
from robodyn.models.predictor import MOST_LAYERS, Dense
from robodyn.models.spec import ModelSpec


def c_source(spec: ModelSpec, lanes: int, linkage: str = "") -> str:
    """Defines `predict_rows`, which computes `lanes` rows at once."""
    traced, predictors = trace(spec), Model.blank(spec).predictors
    widest = max(max(dense.weight.shape[1:]) for predictor in predictors for dense in predictor.dense)
    sizes = {
        "LANES": lanes,
        "PANEL": _panel(lanes),
        "RESULTS": RESULTS,
        "JOINTS": spec.topology.joints,
        "PARAMETERS": traced.before_predictors.numel_in(0),
        "PREDICTOR_INPUTS": traced.before_predictors.numel_out(0),
        "PREDICTOR_OUTPUTS": traced.after_predictors.numel_in(2),
        "WIDEST": widest + _panel(lanes),
        "MOST_LAYERS": MOST_LAYERS,
        "LINKAGE": linkage,
    }
    shapes = []
    for each in predictors:
        widths = ", ".join(str(dense.weight.shape[1]) for dense in each.dense[:-1]) or "0"
        numbers = f"{each.inputs}, {each.outputs}, {each.activation == 'silu':d}, {len(each.layers)}"
        shapes += [f"    {{{numbers}, {{{widths}}}}},"] * each.batch
    return Template(files(__package__).joinpath("predict.c").read_text(encoding="utf-8")).substitute(
        sizes="\n".join(f"#define {name} {value}" for name, value in sizes.items()),
        traced="\n".join(map(c_function, traced)),
        predictors="\n".join(shapes),
    )


def packed_weights(model: Model, lanes: int) -> np.ndarray:
    pieces = [parameter_vector(model).detach().cpu().numpy()]
    for predictor in model.predictors:
        layers = [_panels(dense, _panel(lanes), full=dense.weight.shape[1]) for dense in predictor.dense[:-1]]
        pieces.append(
            np.concatenate([*layers, _panels(predictor.readout, _panel(lanes), predictor.outputs)], 1).ravel()
        )
    return np.concatenate(pieces, dtype=np.float32)


def _panel(lanes: int) -> int:
    """Outputs summed side by side: enough to keep the multipliers busy, and few enough for the registers."""
    return 16 if lanes == 1 else 8


def _panels(dense: Dense, panel: int, full: int) -> np.ndarray:
    """(batch, floats), as `dense` in predict.c describes them."""
    matrix = torch.cat([dense.bias, dense.weight], 2).detach().cpu().numpy()
    matrix = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % panel), (0, 0))).mT
    pieces = []
    for first in range(0, matrix.shape[2], panel):
        outputs = matrix[..., first : first + panel]
        pieces += [outputs[:, :1], outputs[:, 1 + max(first - full, 0) :]]
    return np.concatenate(pieces, 1).reshape(len(matrix), -1)
