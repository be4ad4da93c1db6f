"""Cells of a text table that hold a list, such as "[0.1, 0.2]", as Python, NumPy and JSON print one."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from robodyn.logs.formats.cells import NUMBER, is_blank_or_comment

MAX_LIST_LINES = 50
_LIST = re.compile(r"(?:\w+\((?:'\w', )?(?=\[))?[\[(](?P<entries>.*?)[\])](?:, dtype=[\w.]+)?\)?")
_ENTRY = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)|null|none", re.IGNORECASE)
_PACKAGING = re.compile(r"np\.\w+\(|[\[\]()]")
_BARE_LIST = re.compile(r"(?:^|(?<=[,;|\s]))\[[^\[\]\"]*\](?=[,;|\s]|$)")
_QUOTED_NAME = re.compile(r"'([^']+)'|\"([^\"]+)\"")


def entries(cell: str) -> list[str]:
    """Those of a list, as text. Any other cell has none."""
    if not (match := _LIST.fullmatch(cell)) or not ("[" in cell or "," in cell):  # (0.5) is no tuple
        return []
    text = _PACKAGING.sub("", match["entries"]).strip().removesuffix(",")
    return [entry.strip() for entry in text.split("," if "," in text else ";" if ";" in text else None)]


def is_number_list(cell: str) -> bool:
    """A lone whole number in brackets is none: above the rows, [1] is a unit or a column's number."""
    found = entries(cell)
    is_label = len(found) == 1 and found[0].isdecimal()
    return bool(found) and all(map(_ENTRY.fullmatch, found)) and not is_label


def is_value(cell: str) -> bool:
    """A number, or a list of them."""
    return bool(NUMBER.fullmatch(cell)) or is_number_list(cell)


def listed_names(cell: str) -> list[str]:
    """As in "['hip', 'knee']"."""
    return [single or double for single, double in _QUOTED_NAME.findall(cell)] if entries(cell) else []


def list_values(cells: pd.Series, width: int) -> np.ndarray:
    """(rows, width). Empty cells, and lists of another length, become NaN."""
    rows = (entries(str(cell).strip()) for cell in cells)
    flat = pd.Series([entry for row in rows for entry in (row if len(row) == width else [""] * width)])
    values = pd.to_numeric(flat, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    return values.reshape(len(cells), width)


def with_whole_lists(lines: Iterable[str]) -> Iterator[str]:
    """The lines, with each list in quotes and on one line.

    NumPy breaks a long list into indented lines. Blank ones take their places, to keep the line numbers.
    """
    held: list[str] = []
    for line in lines:
        if held and not (line.startswith(" ") and len(held) < MAX_LIST_LINES):  # it was no list
            yield from held
            held = []
        if not held and ("[" not in line or is_blank_or_comment(line)):
            yield line
            continue
        held.append(line)
        if line.rfind("]") > line.rfind("["):
            whole = "".join(held).replace("\n", "") + "\n" * line.endswith("\n")
            yield whole if '"' in whole else _BARE_LIST.sub(_quoted, whole)
            yield from ["\n"] * (len(held) - 1)
            held = []
    yield from held


def _quoted(match: re.Match) -> str:
    return f'"{match[0]}"' if is_number_list(match[0]) or listed_names(match[0]) else match[0]
