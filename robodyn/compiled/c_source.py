"""A traced function as C, which is also CUDA.

`step(table, v)` computes in the array `v`, which starts with the inputs and goes on with the outputs. All
that does not vary over a batch, it reads from `table`. So the source holds no number of the model's.
"""

from collections.abc import Callable, Iterable, Sequence
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from robodyn.compiled.graph import ZERO, Graph
from robodyn.compiled.schedule import STAGE_OPERATIONS, Layer, Stage, schedule

ROW_PANEL = 16  # with one lane
_TEMPLATES = {
    **{name: f"{{}} {sign} {{}}" for name, sign in {"add": "+", "sub": "-", "mul": "*", "div": "/"}.items()},
    **{name: f"TRUTH({{}} {sign} {{}})" for name, sign in {"lt": "<", "le": "<=", "eq": "=="}.items()},
    "neg": "-{}",
    "detach": "{}",
    "where": "SELECT({} != 0, {}, {})",
}


class Trace(NamedTuple):
    """A function of weights and inputs. Each array has the numbers of one tensor's nodes."""

    graph: Graph
    weights: list[np.ndarray]
    inputs: list[np.ndarray]
    outputs: list[np.ndarray]
    order_hint: Sequence[int] = ()


class Program(NamedTuple):
    """For the table, join the used weights and `constants`, call `derive`, and take `table_index`."""

    source: str  # defines `step`, `derive` and PLACES, the length of `v`
    used_weights: list[int]
    constants: np.ndarray  # with room for what `derive` computes
    table_index: np.ndarray
    places: int
    cost: int  # operations per step


def c_program(trace: Trace, lanes: int) -> Program:
    graph, outputs = trace.graph, _joined(trace.outputs)
    stages = schedule(graph, outputs, trace.order_hint)
    writer = _StepWriter(graph, _joined(trace.inputs), outputs, _panel(stages, lanes))
    step = writer.write(stages)

    fixed = np.array(graph.needed(set(writer.table)), np.int64)
    used = [i for i, weights in enumerate(trace.weights) if np.isin(weights, fixed).any()]
    others = [number for number in fixed.tolist() if graph.nodes[number].operation != "weight"]
    values = [*_joined([trace.weights[i] for i in used]), *others]
    places = np.zeros(len(graph.nodes), np.int32)
    places[values] = np.arange(len(values))
    constants = np.array([graph.nodes[number].detail or 0.0 for number in others])

    sizes = {"LANES": lanes, "PANEL": writer.panel, "PLACES": writer.places}
    source = [defines(sizes), c_file("arithmetic.c"), step, _derive(graph, others, places)]
    cost = sum(stage.matrix.size // 2 if isinstance(stage, Layer) else len(stage) for stage in stages)
    with np.errstate(over="ignore"):
        constants = constants.astype(np.float32)
    return Program("\n".join(source), used, constants, places[writer.table], writer.places, cost)


def c_function(trace: Trace, name: str) -> tuple[str, np.ndarray, int]:
    """For constant weights: `step` for one row under this name, its table, and the length of `v`.

    A file may hold several of them, after one `c_preamble`.
    """
    graph, outputs = trace.graph, _joined(trace.outputs)
    writer = _StepWriter(graph, _joined(trace.inputs), outputs, ROW_PANEL, name)
    source = writer.write(schedule(graph, outputs, trace.order_hint))
    with np.errstate(over="ignore"):
        return source, np.array([graph.nodes[n].detail for n in writer.table], np.float32), writer.places


def c_preamble() -> str:
    return defines({"LANES": 1, "PANEL": ROW_PANEL}) + c_file("arithmetic.c")


def _panel(stages: list[Stage], lanes: int) -> int:
    """Outputs summed side by side: enough to keep the multipliers busy, and few enough for the registers."""
    shapes = [stage.matrix.shape for stage in stages if isinstance(stage, Layer)]
    choices = [ROW_PANEL] if lanes == 1 else [12, 8]
    return min(choices, key=lambda panel: sum(-outputs % panel * inputs for outputs, inputs in shapes))


def c_file(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def defines(values: dict) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in values.items())


class _StepWriter:
    """A value that outlives its stage gets a place in `v`, which is free again after its last use."""

    def __init__(
        self, graph: Graph, inputs: list[int], outputs: list[int], panel: int, name: str = "step"
    ) -> None:
        self.name = name
        self.graph, self.panel, self.inputs, self.outputs = graph, panel, inputs, outputs
        self.table: list[int] = []
        self._in_table: dict[int | tuple, int] = {}
        self._place = {number: place for place, number in enumerate(inputs)}
        self._spare = len(inputs) + len(outputs)  # takes the padding of layers
        self.places = self._spare + 1
        self._free: list[int] = []

    def write(self, stages: list[Stage]) -> str:
        reads = [self._reads(stage) for stage in stages]
        last_use = {number: at for at, numbers in enumerate(reads) for number in numbers}
        last_use |= dict.fromkeys([*self.inputs, *self.outputs], len(stages))
        definitions, calls = [], []
        for at, stage in enumerate(stages):
            for number in stage.results if isinstance(stage, Layer) else stage:
                if last_use[number] > at:
                    self._place[number] = self._free.pop() if self._free else self._new_place()
            definition, call = self._layer(at, stage) if isinstance(stage, Layer) else self._plain(at, stage)
            definitions.append(definition)
            calls.append(call)
            self._free += [self._place.pop(n) for n in reads[at] if last_use[n] == at and n in self._place]
        calls += [f"V({at}) = {self._value(n)};" for at, n in enumerate(self.outputs, len(self.inputs))]
        return "\n".join([*definitions, _function(self.name, _STEP_PARAMETERS, calls)])

    def _plain(self, at: int, stage: list[int]) -> tuple[str, str]:
        lines, reused = ["(void)table;"], set(self._reads(stage))
        local: dict[int, str] = {}
        for number in stage:
            value = _expression(self.graph, number, lambda n: local.get(n) or self._value(n))
            if number in self._place:
                value = f"V({self._place[number]}) = {value}"
            if number in reused:
                local[number] = f"r{len(local)}"
                value = f"const real {local[number]} = {value}"
            lines.append(f"{value};")
        return _function(f"{self.name}_{at}", _STEP_PARAMETERS, lines), f"{self.name}_{at}(table, v);"

    def _layer(self, at: int, layer: Layer) -> tuple[str, str]:
        """As `layer` in arithmetic.c describes it."""
        plan, weights = [], []
        for first in range(0, len(layer.matrix), self.panel):
            rows = slice(first, first + self.panel)
            start, last = np.flatnonzero((layer.matrix[rows] != ZERO).any(0))[[0, -1]]
            block = np.c_[layer.biases[rows], layer.matrix[rows, start : last + 1]]
            padding = self.panel - len(block)
            weights += np.pad(block, ((0, padding), (0, 0)), constant_values=ZERO).T.ravel().tolist()
            plan += [
                start,
                last + 1,
                *(self._place[n] for n in layer.results[rows]),
                *[self._spare] * padding,
            ]
        numbers = ", ".join(map(str, [*(self._place[number] for number in layer.inputs), *plan]))
        name = f"{self.name}_plan_{at}"
        arguments = (
            f"table + {self._stored(tuple(weights), weights)}, v, {name}, "
            f"{name} + {len(layer.inputs)}, {len(plan) // (2 + self.panel)}, {layer.activation.upper()}"
        )
        return f"static const int {name}[] = {{{numbers}}};\n", f"layer({arguments});"

    def _reads(self, stage: Stage) -> list[int]:
        if isinstance(stage, Layer):
            return list(stage.inputs)
        return [operand for number in stage for operand in self.graph.nodes[number].operands]

    def _value(self, number: int) -> str:
        if self.graph.varies[number]:
            return f"V({self._place[number]})"
        return f"SPLAT(table[{self._stored(number, [number])}])"

    def _stored(self, key: int | tuple, numbers: list[int]) -> int:
        if key not in self._in_table:
            self._in_table[key] = len(self.table)
            self.table += numbers
        return self._in_table[key]

    def _new_place(self) -> int:
        self.places += 1
        return self.places - 1


_STEP_PARAMETERS = "const float *restrict table, real *restrict v"


def _derive(graph: Graph, numbers: list[int], places: np.ndarray) -> str:
    lines = []
    for number in numbers:
        if operands := graph.nodes[number].operands:
            plain = graph.nodes[number].operation in ("add", "sub", "mul", "div", "neg")
            names = {n: f"x[{places[n]}]" if plain else f"SPLAT(x[{places[n]}])" for n in operands}
            value = _expression(graph, number, names.__getitem__)
            lines.append(f"x[{places[number]}] = {value if plain else f'LANE({value}, 0)'};")
    starts = range(0, len(lines), STAGE_OPERATIONS // 4)
    parts = [_function(f"derive_{at}", "float *x", lines[at : at + starts.step]) for at in starts]
    calls = ["(void)x;", *(f"derive_{at}(x);" for at in starts)]
    return "\n".join([*parts, _function("derive", "float *x", calls)])


def _expression(graph: Graph, number: int, name: Callable[[int], str]) -> str:
    operation, operands, _ = graph.nodes[number]
    if operation in _TEMPLATES:
        return _TEMPLATES[operation].format(*map(name, operands))
    return f"real_{operation}({', '.join(map(name, operands))})"


def _function(name: str, parameters: str, lines: Iterable[str]) -> str:
    body = "".join(f"    {line}\n" for line in lines)
    return f"CALLED static void {name}({parameters})\n{{\n{body}}}\n"


def _joined(arrays: Sequence[np.ndarray]) -> list[int]:
    return [number for array in arrays for number in array.ravel().tolist()]
