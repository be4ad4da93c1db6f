"""Forward-mode differentiation of a graph. At a kink, the slope is the one that autograd takes."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from robodyn.compiled.graph import ONE, ZERO, Graph

_PIECEWISE_CONSTANT = {"lt", "le", "eq", "sign", "floor", "round", "detach"}


def tangents(graph: Graph, results: Sequence[int], seeds: dict[int, int]) -> dict[int, int]:
    """The tangent of each node that the results need, given those of some inputs."""
    found: dict[int, int] = {}
    layers: dict[int, list[int]] = {}
    for number in graph.needed(results):
        operation, operands, detail = graph.nodes[number]
        given = [found.get(operand, ZERO) for operand in operands]
        if operation == "layer":
            layers[number] = graph.product(graph.matrices[detail], np.array(given))
        elif operation == "entry":
            found[number] = layers[operands[0]][detail]
        elif any(given) and operation not in _PIECEWISE_CONSTANT:
            found[number] = _tangent(graph, number, given)
        else:
            found[number] = seeds.get(number, ZERO)
    return found


def _tangent(graph: Graph, y: int, given: list[int]) -> int:
    (operation, operands, _), apply = graph.nodes[y], graph.apply
    add, sub, mul, div = (partial(apply, name) for name in ("add", "sub", "mul", "div"))
    a, b, da, db = operands[0], operands[-1], given[0], given[-1]
    match operation:
        case "add" | "sub" | "neg":
            return apply(operation, *given)
        case "mul":
            return add(mul(da, b), mul(a, db))
        case "div":
            return div(sub(da, mul(y, db)), b)
        case "sin":
            return mul(apply("cos", a), da)
        case "cos":
            return apply("neg", mul(apply("sin", a), da))
        case "tanh":
            return mul(sub(ONE, mul(y, y)), da)
        case "exp":
            return mul(y, da)
        case "log":
            return div(da, a)
        case "sqrt":  # where nothing moves the operand, even a root of zero stays
            return apply("where", da, div(da, add(y, y)), ZERO)
        case "abs":
            return mul(apply("sign", a), da)
        case "sigmoid":
            return mul(mul(y, sub(ONE, y)), da)
        case "silu":
            gate = apply("sigmoid", a)
            return mul(add(gate, mul(y, sub(ONE, gate))), da)
        case "atan2":
            return div(sub(mul(b, da), mul(a, db)), add(mul(a, a), mul(b, b)))
        case "where":
            return apply("where", a, *given[1:])
        case "minimum" | "maximum":
            chosen = apply("where", apply("eq", y, a), da, db)
            return apply("where", apply("eq", a, b), mul(graph.constant(0.5), add(da, db)), chosen)
    raise NotImplementedError(f"no rule differentiates {operation}")
