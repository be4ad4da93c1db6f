"""A traced function as C.

`step(table, v)` computes in the array `v`, which starts with the inputs and goes on with the outputs. All
that does not vary over a batch, it reads from `table`. So the source holds no number of the model's.
"""

from collections.abc import Callable, Iterable
from importlib.resources import files
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from robodyn.compiled.graph import Graph, Trace
from robodyn.compiled.schedule import Layer, Stage, reads, schedule
from robodyn.compiled.table import Recipe, Table, joined, panels, recipe

ROW_PANEL = 16  # with one lane
_TEMPLATES = {
    **{name: f"{{}} {sign} {{}}" for name, sign in {"add": "+", "sub": "-", "mul": "*", "div": "/"}.items()},
    **{name: f"TRUTH({{}} {sign} {{}})" for name, sign in {"lt": "<", "le": "<=", "eq": "=="}.items()},
    "neg": "-{}",
    "detach": "{}",
    "where": "SELECT({} != 0, {}, {})",
}


class Program(NamedTuple):
    source: str  # defines `prepare` and `run`
    recipe: Recipe  # for its table
    places: int  # the length of `v`
    cost: int  # operations per step


def c_program(trace: Trace, recurrent: bool, lanes: int) -> Program:
    graph, outputs = trace.graph, joined(trace.outputs)
    stages = schedule(graph, outputs, trace.order_hint)
    writer = _StepWriter(graph, joined(trace.inputs), outputs, _panel(stages, lanes))
    step = writer.write(stages)
    made = recipe(graph, trace.weights, writer.table)
    sizes = sizes_of(trace, recurrent) | {"LANES": lanes, "PANEL": writer.panel, "PLACES": writer.places}
    before, after = [defines(sizes), c_file("arithmetic.c")], [c_file("job.h"), c_file("loops.c")]
    source = "\n".join([*before, step, preparation(made), *after])
    cost = sum(stage.matrix.size // 2 if isinstance(stage, Layer) else len(stage) for stage in stages)
    return Program(source, made, writer.places, cost)


def sizes_of(trace: Trace, recurrent: bool) -> dict[str, object]:
    """What job.h and the loops need to know."""
    inputs, outputs = ([nodes.size for nodes in arrays] for arrays in (trace.inputs, trace.outputs))
    return {
        "INPUT_ARRAYS": len(inputs),
        "OUTPUT_ARRAYS": len(outputs),
        "SIZES": ", ".join(map(str, inputs + outputs)),
        "INPUTS": sum(inputs),
        "OUTPUTS": sum(outputs),
        "CARRIED": inputs[0] if recurrent else 0,
    }


def preparation(made: Recipe) -> str:
    """The recipe's operations as data, and `apply` for one of them. Written out, they are slow to compile."""
    operations = list(chain.from_iterable(made.levels))
    arity = {name: len(operands) for name, _, *operands in operations}
    kinds = {name: kind for kind, name in enumerate(arity)}
    rows = "".join(f"{{{kinds[name]}, {', '.join(map(str, places))}}}, " for name, *places in operations)
    starts = ", ".join(map(str, accumulate(map(len, made.levels), initial=0)))
    operands = [f"SPLAT(x[operation[{at}]])" for at in (2, 3, 4)]
    cases = "".join(
        f"    case {kinds[name]}: x[operation[1]] = LANE({_formula(name, operands[:count])}, 0); break;\n"
        for name, count in arity.items()
    )
    return (
        f"#define LEVELS {len(made.levels)}\n"
        f"static const int level_starts[] = {{{starts}}};\n"
        f"static const int operations[][5] = {{{rows}{{0}}}};\n"
        "static void apply(const int *operation, float *x)\n"
        f"{{\n    switch (operation[0]) {{\n{cases}    }}\n}}\n"
    )


def c_function(trace: Trace, name: str) -> tuple[str, np.ndarray, int]:
    """For constant weights: `step` for one row under this name, its table, and the length of `v`.

    A file may hold several of them, after one `c_preamble`.
    """
    graph, outputs = trace.graph, joined(trace.outputs)
    writer = _StepWriter(graph, joined(trace.inputs), outputs, ROW_PANEL, name)
    source = writer.write(schedule(graph, outputs, trace.order_hint))
    with np.errstate(over="ignore"):
        table = np.array([graph.nodes[n].detail for n in writer.table.nodes], np.float32)
    return source, table, writer.places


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
        self.table = Table()
        self._place = {number: place for place, number in enumerate(inputs)}
        self._spare = len(inputs) + len(outputs)  # takes the padding of layers
        self.places = self._spare + 1
        self._free: list[int] = []

    def write(self, stages: list[Stage]) -> str:
        operands = [reads(self.graph, stage) for stage in stages]
        last_use = {number: at for at, numbers in enumerate(operands) for number in numbers}
        last_use |= dict.fromkeys([*self.inputs, *self.outputs], len(stages))
        definitions, calls = [], []
        for at, stage in enumerate(stages):
            for number in stage.results if isinstance(stage, Layer) else stage:
                if last_use[number] > at:
                    self._place[number] = self._free.pop() if self._free else self._new_place()
            definition, call = self._layer(at, stage) if isinstance(stage, Layer) else self._plain(at, stage)
            definitions.append(definition)
            calls.append(call)
            spent = [number for number in operands[at] if last_use[number] == at]
            self._free += [self._place.pop(number) for number in spent if number in self._place]
        calls += [f"V({at}) = {self._value(n)};" for at, n in enumerate(self.outputs, len(self.inputs))]
        return "\n".join([*definitions, _function(self.name, calls)])

    def _plain(self, at: int, stage: list[int]) -> tuple[str, str]:
        lines, reused = ["(void)table;"], set(reads(self.graph, stage))
        local: dict[int, str] = {}
        for number in stage:
            value = expression(self.graph, number, lambda n: local.get(n) or self._value(n))
            if number in self._place:
                value = f"V({self._place[number]}) = {value}"
            if number in reused:
                local[number] = f"r{len(local)}"
                value = f"const real {local[number]} = {value}"
            lines.append(f"{value};")
        return _function(f"{self.name}_{at}", lines), f"{self.name}_{at}(table, v);"

    def _layer(self, at: int, layer: Layer) -> tuple[str, str]:
        """As `layer` in arithmetic.c describes it."""
        plan, weights = [], []
        for panel in panels(layer, self.panel):
            weights += panel.entries
            padding = [self._spare] * (self.panel - len(panel.results))
            plan += [panel.first, panel.end, *(self._place[number] for number in panel.results), *padding]
        numbers = ", ".join(map(str, [*(self._place[number] for number in layer.inputs), *plan]))
        name = f"{self.name}_plan_{at}"
        arguments = (
            f"table + {self.table.start_of(weights)}, v, {name}, "
            f"{name} + {len(layer.inputs)}, {len(plan) // (2 + self.panel)}, {layer.activation.upper()}"
        )
        return f"static const int {name}[] = {{{numbers}}};\n", f"layer({arguments});"

    def _value(self, number: int) -> str:
        if self.graph.varies[number]:
            return f"V({self._place[number]})"
        return f"SPLAT(table[{self.table.start_of([number])}])"

    def _new_place(self) -> int:
        self.places += 1
        return self.places - 1


def expression(graph: Graph, number: int, name: Callable[[int], str]) -> str:
    operation, operands, _ = graph.nodes[number]
    return _formula(operation, list(map(name, operands)))


def _formula(operation: str, operands: list[str]) -> str:
    if operation in _TEMPLATES:
        return _TEMPLATES[operation].format(*operands)
    return f"real_{operation}({', '.join(operands)})"


def _function(name: str, lines: Iterable[str]) -> str:
    body = "".join(f"    {line}\n" for line in lines)
    return f"CALLED static void {name}(const float *restrict table, real *restrict v)\n{{\n{body}}}\n"
