"""A traced function as CUDA, for a thread that takes one member of the batch through one step.

Every value is a variable of one function, so the compiler keeps it in a register, or spills it. Inputs are
read where they are first needed. Only the inputs of a layer, which a loop runs over, go to shared memory.
"""

import numpy as np

from robodyn.compiled.c_source import Program, c_file, defines, expression, preparation, sizes_of
from robodyn.compiled.graph import Trace
from robodyn.compiled.schedule import Layer, schedule
from robodyn.compiled.table import Table, joined, panels, recipe

PANEL = 24  # outputs that are summed side by side, at most
LOAD = 4  # floats in the widest load
WIDEST_LAYER = 384  # inputs: one warp's then fill 48 kB of shared memory, which every GPU has


def cuda_program(trace: Trace, recurrent: bool) -> Program:
    """Its `places` are the floats of shared memory that each thread needs."""
    stages = schedule(trace.graph, joined(trace.outputs), trace.order_hint)
    widest = max((len(stage.inputs) for stage in stages if isinstance(stage, Layer)), default=0)
    if widest > WIDEST_LAYER:
        raise NotImplementedError(f"it has a layer of more than {WIDEST_LAYER} inputs")
    writer = _StepWriter(trace, recurrent)
    for stage in stages:
        if isinstance(stage, Layer):
            writer.layer(stage)
        else:
            writer.plain(stage)
    step = writer.finished()
    made = recipe(trace.graph, trace.weights, writer.table)
    sizes = defines(sizes_of(trace, recurrent) | {"WIDEST_LAYER": widest})
    headers = map(c_file, ["arithmetic.cu", "job.h", "arrays.cu"])
    source = [sizes, *headers, step, preparation(made), c_file("loops.cu")]
    return Program("\n".join(source), made, widest, cost=0)


class _StepWriter:
    def __init__(self, trace: Trace, recurrent: bool) -> None:
        self.trace = trace
        self.recurrent = recurrent
        self.table = Table()
        self._lines: list[str] = []
        self._unread = {
            number: f"carried[{entry}]" if recurrent and array == 0 else f"read(job, at, {array}, {entry})"
            for array, nodes in enumerate(trace.inputs)
            for entry, number in enumerate(nodes.ravel().tolist())
        }

    def plain(self, numbers: list[int]) -> None:
        for number in numbers:
            self._define(number, expression(self.trace.graph, number, self._value))

    def layer(self, layer: Layer) -> None:
        for place, number in enumerate(layer.inputs):
            value = self._value(number)
            self._lines.append(f"SHARED({place}) = {value};")
        count = -(-len(layer.results) // PANEL)
        width = LOAD * -(-len(layer.results) // (count * LOAD))  # alike, so that little is padded
        for panel in panels(layer, width):
            start = self.table.start_of(panel.entries, alignment=LOAD)
            sums = f"sums{panel.results[0]}"
            self._lines.append(f"float {sums}[{width}];")
            self._lines.append(
                f"panel<{width}>({sums}, table + {start}, shared, {panel.first}, {panel.end});"
            )
            for row, number in enumerate(panel.results):
                self._define(number, f"real_{layer.activation}({sums}[{row}])")

    def finished(self) -> str:
        outputs = [list(map(self._value, np.ravel(nodes).tolist())) for nodes in self.trace.outputs]
        if self.recurrent:
            self._lines += [f"carried[{entry}] = {value};" for entry, value in enumerate(outputs[0])]
        for array, values in enumerate(outputs, len(self.trace.inputs)):
            self._lines.append(f"{{ const float values[] = {{{', '.join([*values, '0'])}}};")
            self._lines.append(f"  write<{len(values)}>(job, at, {array}, values); }}")
        body = "".join(f"    {line}\n" for line in self._lines)
        parameters = "const struct job &job, const struct place &at, const float *table, float *shared"
        return f"INLINED void step({parameters}, float *carried)\n{{\n{body}}}\n"

    def _value(self, number: int) -> str:
        if not self.trace.graph.varies[number]:
            return f"__ldg(table + {self.table.start_of([number])})"
        if number in self._unread:
            self._define(number, self._unread.pop(number))
        return f"r{number}"

    def _define(self, number: int, value: str) -> None:
        self._lines.append(f"const float r{number} = {value};")
