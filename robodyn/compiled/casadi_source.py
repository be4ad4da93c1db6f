"""A traced function whose weights are constants, as CasADi expressions."""

import operator
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import casadi
import numpy as np
from casadi import DM, MX, SX

from robodyn.compiled.graph import Graph, Trace
from robodyn.compiled.schedule import Layer, reads, schedule
from robodyn.compiled.table import joined

_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "lt", "le", "eq")},
    **{name: getattr(casadi, name) for name in ("sin", "cos", "tanh", "exp", "log", "sqrt", "sign", "floor")},
    "div": operator.truediv,
    "abs": casadi.fabs,
    "atan2": casadi.atan2,
    "minimum": casadi.fmin,
    "maximum": casadi.fmax,
    "round": lambda a: casadi.floor(a + 0.5),
    "sigmoid": lambda a: (1 + casadi.tanh(a / 2)) / 2,  # never overflows
    "silu": lambda a: a * (1 + casadi.tanh(a / 2)) / 2,
    "where": casadi.if_else,
    "detach": lambda a: a,
    "linear": lambda a: a,
}


def casadi_function(
    name: str, trace: Trace, inputs: Sequence[str], outputs: Sequence[str]
) -> casadi.Function:
    """Layers stay matrix products, and the scalar arithmetic between them becomes functions of its own."""
    graph, results = trace.graph, joined(trace.outputs)
    arguments = [MX.sym(label, nodes.size) for label, nodes in zip(inputs, trace.inputs, strict=True)]
    found: dict[int, tuple[MX, int]] = {}  # the vector that holds each node, and its place there

    def keep(numbers: Sequence[int], vector: MX) -> None:
        found.update({number: (vector, place) for place, number in enumerate(numbers)})

    def gathered(numbers: Sequence[int]) -> MX:
        entries = [found[n] if graph.varies[n] else (MX(graph.nodes[n].detail), 0) for n in numbers]
        vectors = {id(vector): vector for vector, _ in entries}
        offsets = accumulate((vector.numel() for vector in vectors.values()), initial=0)
        starts = dict(zip(vectors, offsets, strict=False))
        return casadi.vertcat(*vectors.values())[[starts[id(vector)] + place for vector, place in entries], 0]

    for nodes, argument in zip(trace.inputs, arguments, strict=True):
        keep(nodes.ravel().tolist(), argument)
    stages = schedule(graph, results, most_operations=len(graph.nodes))
    operands = [reads(graph, stage) for stage in stages]
    last_use = {number: at for at, numbers in enumerate([*operands, results]) for number in numbers}
    for at, stage in enumerate(stages):
        if isinstance(stage, Layer):
            product = casadi.sparsify(_values(graph, stage.matrix)) @ gathered(stage.inputs)
            keep(stage.results, _OPERATIONS[stage.activation](product + _values(graph, stage.biases)))
        else:
            read = sorted({number for number in operands[at] if graph.varies[number]} - set(stage))
            written = [number for number in stage if last_use[number] > at]
            keep(written, _scalar_function(f"{name}_{at}", graph, stage, read, written)(gathered(read)))
    values = [gathered(nodes.ravel().tolist()) for nodes in trace.outputs]
    return casadi.Function(name, arguments, values, list(inputs), list(outputs))


def _values(graph: Graph, numbers: Any) -> DM:
    return DM(np.vectorize(lambda number: graph.nodes[number].detail)(numbers))


def _scalar_function(
    name: str, graph: Graph, stage: list[int], read: list[int], written: list[int]
) -> casadi.Function:
    given = SX.sym("x", len(read))
    values = dict(zip(read, casadi.vertsplit(given), strict=True))
    for number in stage:
        operation, operands, _ = graph.nodes[number]
        values[number] = _OPERATIONS[operation](*(values.get(n, graph.nodes[n].detail) for n in operands))
    return casadi.Function(name, [given], [casadi.vertcat(*(values[number] for number in written))])
