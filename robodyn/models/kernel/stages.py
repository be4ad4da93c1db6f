"""All of a prediction but its heads, as two CasADi functions traced from the torch model."""

from functools import cache
from typing import NamedTuple

import casadi
import torch
from torch import Tensor, nn

from robodyn.compiled.tracing import Tracer
from robodyn.models.blocks import Blocks
from robodyn.models.calibration import Calibration
from robodyn.models.structure import Structure

RESULTS = 5  # per joint: the moments, and then the strangeness of the whole state
MOMENTS = ("mean", "std", "epistemic_std", "aleatoric_std")


class Stages(NamedTuple):
    """`state` is q, qd and qdd of one row."""

    before_heads: casadi.Function  # (parameters, state) -> the inputs of all heads
    after_heads: casadi.Function  # (parameters, state, the outputs of all heads) -> RESULTS × joints


@cache
def trace(structure: Structure) -> Stages:
    """The parameters stay symbols, so the result serves every model of this structure."""
    tracer, blocks, calibration = Tracer(), Blocks(structure), Calibration(structure.joints)
    for module, name in _parameter_places(blocks, calibration):
        setattr(module, name, tracer.symbols(name, *getattr(module, name).shape))
    state = [tracer.symbols(name, 1, structure.joints) for name in ("q", "qd", "qdd")]
    outputs = [tracer.symbols("y", head.batch, head.outputs + 1, 1) for head in blocks.heads]
    with tracer:
        inputs = list(blocks.head_inputs(*state))
        prediction = calibration(blocks.parts(outputs, *state))
        moments = [getattr(prediction, name) for name in MOMENTS]
        moments.append(outputs[-1][0, -1].expand(structure.joints))

    def function(name: str, result: list[Tensor], **given: list[Tensor]) -> casadi.Function:
        given = {"parameters": _parameters(blocks, calibration), "state": state} | given
        arguments = [tracer.expression(*tensors) for tensors in given.values()]
        return casadi.Function(
            name, arguments, [tracer.expression(*result)], [*given], ["result"], {"cse": True}
        )

    return Stages(function("before_heads", inputs), function("after_heads", moments, heads=outputs))


def parameter_vector(blocks: Blocks, calibration: Calibration) -> Tensor:
    """The first argument of both stages."""
    return torch.cat([values.flatten() for values in _parameters(blocks, calibration)])


def _parameters(blocks: Blocks, calibration: Calibration) -> list[Tensor]:
    return [getattr(module, name) for module, name in _parameter_places(blocks, calibration)]


def _parameter_places(blocks: Blocks, calibration: Calibration) -> list[tuple[nn.Module, str]]:
    whole = [blocks.scales, calibration, *([] if blocks.physics.chain is None else [blocks.physics.chain])]
    places = [(module, name) for module in whole for name in module.state_dict()]
    return [*places, (blocks.physics, "noise"), (blocks.physics, "static_friction")]
