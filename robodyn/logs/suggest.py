"""A layout to start from, for a file whose signals were not found by name."""

import json
import math
import re
from collections import defaultdict
from contextlib import suppress

import numpy as np

from robodyn.logs.clock import looks_like_clock
from robodyn.logs.detection import episode_groups
from robodyn.logs.formats.source import Source
from robodyn.logs.layout import LAYOUT_VERSION, LayoutNeeded, Selector
from robodyn.logs.names import Shapes, guess_signals

_ROLES = {
    "t": "time",
    "q": "positions",
    "qd": "velocities, if logged",
    "tau": "measured efforts",
    "target": "position set-points, if logged",
}
_MAX_CELLS = 20_000_000


def suggest_layout(source: Source) -> str:
    """TOML in which what is likely is filled in, and what is unknown is commented out."""
    lines = [f"version = {LAYOUT_VERSION}"]
    shapes = source.shapes
    if not source.is_table and (pattern := _numbered_groups(shapes)):  # a table's columns are no episodes
        lines.append(f"episodes = {_toml(pattern)}")
        shapes = next(iter(episode_groups(shapes, pattern).values()))
    found: dict[str, Selector] = {}
    # One ambiguous signal need not hide the others.
    for wanted in (["t"], ["q"], ["q", "qd"], ["q", "tau"], ["q", "target"]):
        with suppress(LayoutNeeded):
            found |= guess_signals(shapes, wanted).selectors
    if _is_one_table(source):
        found = _from_values(source) | found
    options = _candidates(shapes)
    lines.append(f"# The file has: {', '.join(map(_toml, options[:40]))}" + ", ..." * (len(options) > 40))
    for signal, role in _ROLES.items():
        entry = f"{signal} = {_toml(found[signal])}" if signal in found else f'# {signal} = ""'
        lines.append(f"{entry}  # {role}")
    lines += ["# period = 0.01  # seconds between rows, if there is no time"] * ("t" not in found)
    lines += ['# position_unit = "deg"', '# effort = "current"  # if it is no torque']
    return "\n".join(lines) + "\n"


def _toml(value: Selector) -> str:
    return json.dumps(value, ensure_ascii=False)  # JSON's strings and lists are also TOML's


def _numbered_groups(shapes: Shapes) -> str | None:
    groups = {match[0] for name in shapes if (match := re.match(r".*?\d+(?=/)", name))}
    stems = {group.rstrip("0123456789") for group in groups}
    return f"{stems.pop()}*" if len(groups) > 1 and len(stems) == 1 else None


def _candidates(shapes: Shapes) -> list[str]:
    """Selectors for what may be a signal, with numbered columns as one pattern."""
    families = defaultdict(list)
    for name, shape in shapes.items():
        if len(shape) in (1, 2):
            families[re.sub(r"\d+(?=\D*$)", "*", name) if len(shape) == 1 else name].append(name)
    return [
        f"[0:{len(names)}]" if pattern == "[*]" else pattern if len(names) > 1 else names[0]
        for pattern, names in families.items()
    ]


def _is_one_table(source: Source) -> bool:
    shapes = list(source.shapes.values())
    axes = [len(shape) for shape in shapes]
    one = (source.is_table and max(axes) == 1) or axes == [2]
    return one and max(shapes[0]) > 20 and sum(map(math.prod, shapes)) < _MAX_CELLS


def _from_values(source: Source) -> dict[str, Selector]:
    """A first column that rises is the time. Positions are the block whose derivatives follow it."""
    table = np.column_stack(list(source.load(source.shapes).values()))
    table = np.nan_to_num(table if len(table) >= table.shape[1] else table.T).clip(-1e18, 1e18)
    first = int(looks_like_clock(table[:, 0]))
    found: dict[str, Selector] = {"t": "[0]"} if first else {}
    rising = np.sign(table[2:] - table[:-2])
    positive = np.sign(table[1:-1])
    for count in range(1, min((table.shape[1] - first) // 2, 32) + 1):
        agreement = rising[:, first : first + count] * positive[:, first + count : first + 2 * count]
        if np.all(agreement.sum(axis=0) > 0.6 * np.abs(agreement).sum(axis=0)):
            return found | {"q": f"[{first}:{first + count}]", "qd": f"[{first + count}:{first + 2 * count}]"}
    return found
