"""What a C export is made of: parts, each with its declarations and its definitions."""

import re
from collections.abc import Iterable, Sequence
from string import Template
from typing import Any, NamedTuple

import numpy as np

from robodyn.compiled.c_source import c_function
from robodyn.compiled.graph import Trace
from robodyn.models.compiled_prediction import MOMENTS

HELPERS = """static void copy(float *to, const float *from, int count)
{
    for (int i = 0; i < count; i++) to[i] = from[i];
}

/* By their bits, because -ffast-math would drop isfinite. */
static int any_not_finite(const float *values, int count)
{
    int found = 0;
    for (int i = 0; i < count; i++) {
        const float_bits each = {values[i]};
        found |= (each.bits & 0x7f800000) == 0x7f800000;
    }
    return found;
}
"""


class Part(NamedTuple):
    """In both texts, ${name} and ${NAME} stand for the export's name, and other fields are in `fields`."""

    interface: str
    definitions: str
    fields: dict[str, Any]

    def filled(self, name: str) -> list[str]:
        return [Template(text).substitute(self.fields, name=name, NAME=name.upper()) for text in self[:2]]


def traced_call(traced: Trace, label: str, inputs: Sequence[str], outputs: Sequence[str]) -> dict[str, str]:
    """The fields `label`_source, and `label`_call: statements that compute from and to these C arrays.

    They declare `failed`, and leave `results` pointing at all the trace's outputs, side by side.
    """
    source, weights, places = c_function(traced, f"compute_{label}_row")
    lines, place = [f"float v[{places}];"], 0
    for argument, nodes in zip(inputs, traced.inputs, strict=True):
        lines.append(f"copy(v + {place}, {argument}, {nodes.size});")
        place += nodes.size
    lines += [
        "const unsigned mode = flush_denormals();",
        f"compute_{label}_row({label}_weights, v);",
        "restore_denormals(mode);",
        f"const float *results = v + {place};",
        f"const int failed = any_not_finite(results, {sum(nodes.size for nodes in traced.outputs)});",
    ]
    starts = np.cumsum([0, *(nodes.size for nodes in traced.outputs)])
    lines += [f"copy({to}, results + {starts[i]}, {traced.outputs[i].size});" for i, to in enumerate(outputs)]
    return {
        f"{label}_source": f"{source}\n{array(f'{label}_weights', weights)}",
        f"{label}_call": "\n".join(f"    {line}" for line in lines),
    }


def moment_fields(prediction: str) -> list[str]:
    return [f"{prediction}->{name}" for name in MOMENTS]


def array(name: str, values: np.ndarray) -> str:
    """A static array, of doubles if the values are."""
    kind, flat = "double" if values.dtype == np.float64 else "float", values.ravel()
    rows = "".join(f"    {numbers(flat[at : at + 6], kind)},\n" for at in range(0, len(flat), 6))
    return f"static const {kind} {name}[] = {{\n{rows or '    0'}}};\n"


def numbers(values: Iterable[float], kind: str = "float") -> str:
    texts = ", ".join(f"{value:.8e}f" if kind == "float" else repr(float(value)) for value in values)
    return re.sub("nanf?", "NAN", re.sub("inff?", "INFINITY", texts))


def literal(text: str) -> str:
    """A C string in which nothing can end the string or start a trigraph."""
    escaped = re.sub(rb"[^\w ./-]", lambda found: b"\\%03o" % found[0][0], text.encode())
    return f'"{escaped.decode()}"'
