"""The order in which a graph's varying nodes are computed, cut into stages that compile quickly."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from robodyn.compiled.graph import ZERO, Graph

STAGE_OPERATIONS = 400
ACTIVATIONS = ("tanh", "silu")


class Layer(NamedTuple):
    """results = activation(matrix @ inputs + biases), all as the numbers of nodes."""

    matrix: np.ndarray
    inputs: Sequence[int]
    biases: list[int]
    activation: str
    results: list[int]


Stage = Layer | list[int]


def schedule(
    graph: Graph, results: Sequence[int], hint: Sequence[int] = (), most_operations: int = STAGE_OPERATIONS
) -> list[Stage]:
    """Values should not wait long for their use.

    So shared ones come in the order of the hint or else of the torch code, and the others just before their
    use.
    """
    needed = [n for n in graph.needed(results) if graph.varies[n] and graph.nodes[n].operands]
    users: dict[int, list[int]] = defaultdict(list, {result: [-1, -1] for result in results})
    for number in needed:
        for operand in graph.nodes[number].operands:
            users[operand].append(number)
    layers = {n: _fused(graph, n, users) for n in needed if graph.nodes[n].operation == "layer"}
    operands = {number: graph.nodes[number].operands for number in needed}
    by_layer = {n for number, (_, absorbed) in layers.items() for n in absorbed}
    stages: list[Stage] = []
    shared = [n for n in (*hint, *needed) if n in operands and (len(users[n]) > 1 or n in layers)]
    for number in _operands_first(shared, operands):
        if number in layers:
            stages.append(layers[number][0])
        elif number not in by_layer:
            if not stages or isinstance(stages[-1], Layer) or len(stages[-1]) >= most_operations:
                stages.append([])
            cast(list, stages[-1]).append(number)
    return stages


def reads(graph: Graph, stage: Stage) -> list[int]:
    """The operands of all that a stage computes."""
    if isinstance(stage, Layer):
        return list(stage.inputs)
    return [operand for number in stage for operand in graph.nodes[number].operands]


def _fused(graph: Graph, number: int, users: dict[int, list[int]]) -> tuple[Layer, list[int]]:
    """A layer with the biases and the activation that follow it, and all the nodes that it stands for."""
    nodes, entries = graph.nodes, users[number]

    def only_user(value: int) -> str | None:
        return nodes[users[value][0]].operation if len(users[value]) == 1 else None

    results, biases, absorbed = list(entries), [ZERO] * len(entries), list(entries)
    for row, entry in enumerate(entries):
        if only_user(entry) == "add":
            (other,) = set(nodes[total := users[entry][0]].operands) - {entry}
            if not graph.varies[other]:
                results[row], biases[row] = total, other
    absorbed += results
    following = set(map(only_user, results))
    activation = next((name for name in ACTIVATIONS if following == {name}), "linear")
    if activation != "linear":
        results = [users[result][0] for result in results]
    matrix = graph.matrices[nodes[number].detail][[nodes[entry].detail for entry in entries]]
    return Layer(matrix, nodes[number].operands, biases, activation, results), absorbed + results


def _operands_first(roots: Sequence[int], operands: dict[int, tuple[int, ...]]) -> Iterator[int]:
    waiting, stack = set(operands), [(root, False) for root in reversed(roots)]
    while stack:
        number, ready = stack.pop()
        if ready:
            yield number
        elif number in waiting:
            waiting.remove(number)
            stack += [(number, True), *((operand, False) for operand in reversed(operands[number]))]
