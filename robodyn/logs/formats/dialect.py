"""How a text table is written, judged from its first lines: separator, decimal mark and header."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from robodyn.errors import InputError
from robodyn.logs.formats.cells import NUMBER, SEPARATORS, cells_of, counts_columns, is_blank_or_comment
from robodyn.logs.formats.header import Header, read_header

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


class Dialect(NamedTuple):
    separator: str
    decimal: str
    width: int  # fields in a row
    first_line: int  # of the data, counted from 1
    header: Header


def sniff(lines: list[str], decimal: str | None, is_wanted: Callable[[str], bool]) -> Dialect:
    content = {number: line for number, line in enumerate(lines, 1) if not is_blank_or_comment(line)}
    sample = list(content.values())[-50:]
    separator = max(SEPARATORS, key=lambda separator: _numeric_share(sample, separator))
    rows = {number: cells_of(line, separator) for number, line in content.items()}
    numbers = {number: [cell for cell in row if NUMBER.fullmatch(cell)] for number, row in rows.items()}
    counts = sorted(len(cells) for cells in numbers.values() if cells) or [0]
    data = [
        number for number, row in rows.items() if _is_data(row, numbers[number], counts[len(counts) // 2])
    ]
    if not data:
        raise InputError("it has no rows of numbers, and is no HDF5, MAT or NPZ file or ROS bag")
    width = Counter(len(rows[number]) for number in data).most_common(1)[0][0]
    typical = next(number for number in data if len(rows[number]) == width)
    header = read_header(lines[: typical - 1], separator, rows[typical], is_wanted)
    decimal = decimal or _decimal_mark({number: numbers[number] for number in data})
    return Dialect(separator, decimal, width, header.last_line + 1 if header.last_line else typical, header)


def _numeric_share(lines: list[str], separator: str) -> float:
    """The share of the characters that stand in numeric cells. A separator that splits nothing has none."""
    rows = [cells_of(line, separator) for line in lines]
    numeric = sum(len(cell) for row in rows if len(row) > 1 for cell in row if NUMBER.fullmatch(cell))
    share = numeric / max(sum(len(cell) for row in rows for cell in row), 1)
    return share * (0.9 if separator == " " else 1)  # spaces also split what tabs do, and the names besides


def _is_data(row: list[str], numbers: list[str], usual: int) -> bool:
    return 2 * len(numbers) > usual and not counts_columns(row)


def _decimal_mark(numbers: dict[int, list[str]]) -> str:
    cells = [(line, cell) for line, row in numbers.items() for cell in row]
    commas = [(line, cell) for line, cell in cells if "," in cell]
    if not commas or any("." in cell and "," not in cell and cell.count(".") == 1 for _, cell in cells):
        return "."
    if all(_THOUSANDS.fullmatch(cell) for _, cell in commas):
        line, cell = commas[0]
        raise InputError(
            f"line {line}: the comma in {cell} may be a decimal mark or separate thousands: "
            'set decimal = "," in a layout, or save the table without thousands separators'
        )
    return ","
