"""Scalar arithmetic as a graph, which simplifies as it grows and holds no expression twice."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

ZERO, ONE = 0, 1  # the numbers of these constants' nodes
LEAST_LAYER = 128  # a product with fewer weights is written out, and a larger one becomes a loop
MOST_OPERATIONS = 400_000  # more take minutes to compile

# Every operation, on numbers. A comparison gives 0 or 1.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "lt", "le", "eq")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tanh", "exp", "log", "sqrt", "abs", "sign")},
    **{name: getattr(np, name) for name in ("floor", "round", "minimum", "maximum")},
    "div": np.divide,
    "atan2": np.arctan2,
    "sigmoid": expit,
    "silu": lambda a: a * expit(a),
    "where": lambda condition, a, b: a if condition else b,
    "detach": lambda a: a,
}


class Node(NamedTuple):
    """One of OPERATIONS, or:

    - "constant", whose detail is its value;
    - "weight", a number that is given when the code runs, and is the same for the whole batch;
    - "input", which varies over the batch;
    - "layer", the vector of its operands times the graph's matrix number `detail`;
    - "entry", number `detail` of its operand, which is a layer.
    """

    operation: str
    operands: tuple[int, ...] = ()
    detail: Any = None


class Graph:
    """Nodes are known by their numbers, and come after their operands.

    Attributes:
        varies: for each node, whether it depends on an input. The others are computed once for a batch.
        matrices: of the layers, each (outputs, inputs), as the numbers of nodes that do not vary.
    """

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.varies: list[bool] = []
        self.matrices: list[np.ndarray] = []
        self._known: dict[tuple, int] = {}
        self._operations = 0
        self.constant(0.0)  # ZERO
        self.constant(1.0)  # ONE

    def symbols(self, kind: str, count: int) -> np.ndarray:
        """New nodes of the kind "weight" or "input"."""
        self.nodes += [Node(kind)] * count
        self.varies += [kind == "input"] * count
        return np.arange(len(self.nodes) - count, len(self.nodes))

    def constant(self, value: float) -> int:
        return self._node("constant", (), float(value))

    def apply(self, operation: str, *operands: int) -> int:
        nodes = [self.nodes[number] for number in operands]
        if all(node.operation == "constant" for node in nodes):
            with np.errstate(all="ignore"):
                return self.constant(OPERATIONS[operation](*(node.detail for node in nodes)))
        if (simpler := self._simplified(operation, operands, nodes)) is not None:
            return simpler
        return self._node(operation, tuple(sorted(operands)) if operation in ("add", "mul") else operands)

    def total(self, terms: Iterable[int]) -> int:
        """A long sum has four partial sums, which a processor works on at once."""
        terms = [term for term in terms if term != ZERO]
        if len(terms) > 16:
            terms = [self._chained(terms[first::4]) for first in range(4)]
        return self._chained(terms)

    def product(self, matrix: np.ndarray, vector: np.ndarray) -> list[int]:
        """matrix (outputs, inputs) @ vector (inputs,)."""
        used = (vector != ZERO) & (matrix != ZERO).any(0)
        matrix, vector = matrix[:, used], vector[used]
        varying = np.array([self.varies[number] for number in vector], bool)
        weights = matrix[:, varying]
        is_layer = len(matrix) >= 4 and np.count_nonzero(weights) >= max(LEAST_LAYER, weights.size / 4)
        if not is_layer or any(map(self.varies.__getitem__, weights.ravel().tolist())):
            return self._written_out(matrix, vector)
        key = weights.shape, weights.tobytes()
        if key not in self._known:
            self._known[key] = len(self.matrices)
            self.matrices.append(weights)
        layer = self._node("layer", tuple(vector[varying].tolist()), self._known[key])
        entries = (self._node("entry", (layer,), i) if row.any() else ZERO for i, row in enumerate(weights))
        offsets = self._written_out(matrix[:, ~varying], vector[~varying])
        return [self.apply("add", *pair) for pair in zip(entries, offsets, strict=True)]

    def needed(self, results: Iterable[int]) -> list[int]:
        """These nodes and all that they depend on, in order. The layers' matrices are not followed."""
        found = set(results)
        waiting = list(found)
        while waiting:
            for operand in self.nodes[waiting.pop()].operands:
                if operand not in found:
                    found.add(operand)
                    waiting.append(operand)
        return sorted(found)

    def _written_out(self, matrix: np.ndarray, vector: np.ndarray) -> list[int]:
        numbers = vector.tolist()
        return [
            self.total(self.apply("mul", a, b) for a, b in zip(row, numbers, strict=True) if a != ZERO)
            for row in matrix.tolist()
        ]

    def _chained(self, terms: Sequence[int]) -> int:
        result = ZERO
        for term in terms:
            result = self.apply("add", result, term)
        return result

    def _simplified(self, operation: str, operands: tuple[int, ...], nodes: list[Node]) -> int | None:
        """Zeros and ones drop out, and signs move outward, where a sum absorbs them."""
        a, b = operands[0], operands[-1]
        negated = [node.operands[0] if node.operation == "neg" else None for node in nodes]
        match operation:
            case "neg":
                return negated[0]
            case "add" if ZERO in operands:
                return a or b
            case "add" if negated[1] is not None:
                return self.apply("sub", a, negated[1])
            case "add" if negated[0] is not None:
                return self.apply("sub", b, negated[0])
            case "sub" if ZERO in operands:
                return a or self.apply("neg", b)
            case "sub" if negated[1] is not None:
                return self.apply("add", a, negated[1])
            case "mul" if ZERO in operands:
                return ZERO
            case "mul":
                for node, other, number in zip(nodes, (b, a), operands, strict=True):
                    if number == ONE:
                        return other
                    if node.detail == -1:
                        return self.apply("neg", other)
                    if node.operation == "neg":
                        return self.apply("neg", self.apply("mul", node.operands[0], other))
            case "div" if a == ZERO or (self.varies[a] and not self.varies[b]):
                return self.apply("mul", a, self.apply("div", ONE, b))
            case "where" if nodes[0].operation == "constant" or operands[1] == b:
                return b if a == ZERO else operands[1]
        return None

    def _node(self, operation: str, operands: tuple[int, ...], detail: Any = None) -> int:
        node = Node(operation, operands, detail)
        number = self._known.setdefault(node, len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(node)
            self.varies.append(any(map(self.varies.__getitem__, operands)))
            self._operations += bool(operands)
            if self._operations > MOST_OPERATIONS:
                raise NotImplementedError(f"it has more than {MOST_OPERATIONS:,} operations")
        return number


class Trace(NamedTuple):
    """A function of weights and inputs. Each array has the numbers of one tensor's nodes."""

    graph: Graph
    weights: list[np.ndarray]
    inputs: list[np.ndarray]
    outputs: list[np.ndarray]
    order_hint: Sequence[int] = ()
