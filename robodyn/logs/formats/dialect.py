"""How a text table is written, judged from its first lines: separator, decimal mark and header."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from robodyn.errors import InputError
from robodyn.logs.formats.cells import NUMBER, SEPARATORS, cells_of, counts_columns, is_blank_or_comment
from robodyn.logs.formats.dates import CLOCK
from robodyn.logs.formats.header import Header, read_header
from robodyn.logs.formats.list_cells import entries, is_number_list, is_value

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


class Dialect(NamedTuple):
    separator: str
    decimal: str
    width: int  # fields in a row
    first_line: int  # of the data, counted from 1
    header: Header
    first_row: list[str]
    lists: dict[int, int]  # how many numbers a cell has, in each column of lists
    clocks: list[int]  # the columns of dates, times or durations that differ from row to row

    @property
    def names(self) -> list[str]:
        """Of the columns. One without a name goes by its number, which also tells equal names apart."""
        names = self.header.names or [""] * self.width
        count = Counter(names)
        return [
            f"[{k}]" if not name or name.isdecimal() else name if count[name] == 1 else f"{name} #{k}"
            for k, name in enumerate(names)
        ]


def sniff(lines: list[str], decimal: str | None, is_wanted: Callable[[str], bool]) -> Dialect:
    content = {number: line for number, line in enumerate(lines, 1) if not is_blank_or_comment(line)}
    sample = list(content.values())[-50:]
    separator = max(SEPARATORS, key=lambda separator: _numeric_share(sample, separator))
    if separator == "," and _is_one_column(sample, decimal):
        separator = ";"
    rows = {number: cells_of(line, separator) for number, line in content.items()}
    numbers = {number: list(filter(is_value, row)) for number, row in rows.items()}
    if not any(numbers.values()):  # a file of nothing but times
        numbers |= {k: row for k, row in rows.items() if len(row) == 1 and CLOCK.match(row[0])}
    counts = sorted(len(cells) for cells in numbers.values() if cells) or [0]
    usual = counts[len(counts) // 2]
    data = [k for k, row in rows.items() if 2 * len(numbers[k]) > usual and not counts_columns(row)]
    if not data:
        raise InputError("it has no rows of numbers, and is no HDF5, MAT or NPZ file or ROS bag")
    width = Counter(len(rows[number]) for number in data).most_common(1)[0][0]
    typical = next(number for number in data if len(rows[number]) == width)
    header = read_header(lines[: typical - 1], separator, rows[typical], is_wanted)
    decimal = decimal or _decimal_mark({number: numbers[number] for number in data})
    first_line = header.last_line + 1 if header.last_line else typical
    columns = list(zip(*(rows[number] for number in data if len(rows[number]) == width), strict=True))
    clocks = [
        k for k, cells in enumerate(columns) if CLOCK.match(cells[0]) and 2 * len(set(cells)) > len(cells)
    ]
    lists = _list_lengths(columns)
    return Dialect(separator, decimal, width, first_line, header, rows[typical], lists, clocks)


def _is_one_column(lines: list[str], decimal: str | None) -> bool:
    """Whether lines such as 0,05 are one number each. A whole number has no leading zero."""
    numbers = [text for line in lines if NUMBER.fullmatch(text := line.strip())]
    single = len(numbers) >= len(lines) - 2 and all(
        text.count(",") < 2 and "." not in text for text in numbers
    )
    return single and (decimal == "," or any(re.search(r",0\d|^-0,", text) for text in numbers))


def _list_lengths(columns: list[tuple[str, ...]]) -> dict[int, int]:
    lengths = {}
    for column, cells in enumerate(columns):
        if counts := Counter(len(entries(cell)) for cell in cells if is_number_list(cell)):
            length, count = counts.most_common(1)[0]
            if count > sum(bool(NUMBER.fullmatch(cell)) for cell in cells):
                lengths[column] = length
        elif all(cell.endswith(("[]", "()", "('d')")) for cell in cells):
            lengths[column] = 0
    return lengths


def _numeric_share(lines: list[str], separator: str) -> float:
    """The share of the characters that stand in numeric cells. A separator that splits nothing has none."""
    rows = [cells_of(line, separator) for line in lines]
    numeric = sum(
        len(cell)
        for row in rows
        for cell in row
        if (len(row) > 1 and NUMBER.fullmatch(cell)) or is_number_list(cell)
    )
    share = numeric / max(sum(len(cell) for row in rows for cell in row), 1)
    return share * (0.9 if separator == " " else 1)  # spaces also split what tabs do, and the names besides


def _decimal_mark(numbers: dict[int, list[str]]) -> str:
    cells = [(line, cell) for line, row in numbers.items() for cell in row if NUMBER.fullmatch(cell)]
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
