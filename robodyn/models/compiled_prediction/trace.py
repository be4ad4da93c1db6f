"""All of a prediction but its predictors, as two CasADi functions traced from the torch model."""

from functools import cache
from typing import NamedTuple

import casadi
import torch
from torch import Tensor

from robodyn.compiled.tracing import Tracer
from robodyn.models.baseline import Baseline
from robodyn.models.model import Model
from robodyn.models.rows import Rows
from robodyn.models.spec import ModelSpec

RESULTS = 5  # per joint: the moments, and then the novelty of the whole state
MOMENTS = ("mean", "std", "epistemic_std", "aleatoric_std")


class Traced(NamedTuple):
    """`state` is q, qd and qdd of one row."""

    before_predictors: casadi.Function  # (parameters, state) -> the inputs of all predictors
    after_predictors: casadi.Function  # (parameters, state, their outputs) -> RESULTS × joints


@cache
def trace(spec: ModelSpec) -> Traced:
    """The parameters stay symbols, so the result serves every model of this spec."""
    tracer, model, joints = Tracer(), Model.blank(spec), spec.topology.joints
    for owner, name in model.traced_buffers():
        setattr(owner, name, tracer.symbols(name, *getattr(owner, name).shape))
    model.baseline = Baseline(tracer.symbols("novelty_threshold", 1))  # type: ignore[arg-type]
    state = [tracer.symbols(name, 1, joints) for name in ("q", "qd", "qdd")]
    outputs = [tracer.symbols("y", each.batch, each.outputs + 1, 1) for each in model.predictors]
    row = Rows(*state)
    with tracer:
        inputs, prediction = list(model.predictor_inputs(row)), model.from_predictors(outputs, row)
        results = [getattr(prediction, name) for name in MOMENTS]
        results.append(model.novelty(row, outputs).expand(joints))

    def function(name: str, result: list[Tensor], **given: list[Tensor]) -> casadi.Function:
        given = {"parameters": _parameters(model), "state": state} | given
        arguments = [tracer.expression(*tensors) for tensors in given.values()]
        return casadi.Function(
            name, arguments, [tracer.expression(*result)], [*given], ["result"], {"cse": True}
        )

    return Traced(function("before_predictors", inputs), function("after_predictors", results, y=outputs))


def parameter_vector(model: Model) -> Tensor:
    """The first argument of both functions."""
    *tensors, threshold = _parameters(model)
    return torch.cat([*(values.flatten() for values in tensors), model.anchor.new_tensor([threshold])])


def _parameters(model: Model) -> list:
    return [
        *(getattr(owner, name) for owner, name in model.traced_buffers()),
        model.baseline.novelty_threshold,
    ]
