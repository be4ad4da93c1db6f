"""How a text table is written, judged from its first lines: separator, decimal mark and header."""

import csv
import re
from collections import Counter
from typing import NamedTuple

from robodyn.errors import InputError
from robodyn.logs.units import UNITS

SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars", ",": "commas", " ": "spaces"}
COMMENT_MARKS = ("#", "%", "//")
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*(?<!,)|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


class Dialect(NamedTuple):
    separator: str
    decimal: str
    width: int  # fields in a row
    first_line: int  # of the data, counted from 1
    names: list[str] | None
    remark: str | None  # on a line that looks like a header, but does not fit the rows


def split(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(None if separator == " " else separator)
    return next(csv.reader([line.strip("\r\n ")], delimiter=separator, skipinitialspace=True))


def is_blank_or_comment(line: str) -> bool:
    text = line.lstrip(' \t\r\n,;|"')
    return not text or (text.startswith(COMMENT_MARKS) and not text.startswith(("#N/A", "#DIV", "#VALUE")))


def sniff(lines: list[str], decimal: str | None) -> Dialect:
    content = {number: line for number, line in enumerate(lines, 1) if not is_blank_or_comment(line)}
    sample = list(content.values())[-50:]
    separator = max(SEPARATORS, key=lambda separator: _numeric_share(sample, separator))
    rows = {number: _cells(line, separator) for number, line in content.items()}
    numbers = {number: [cell for cell in row if _NUMBER.fullmatch(cell)] for number, row in rows.items()}
    usual = sorted(map(len, numbers.values()))[len(numbers) // 2] if numbers else 0
    if usual == 0:
        raise InputError("it is not a table of numbers, nor an HDF5, MAT or NPZ file or a ROS bag")

    data = [number for number, row in rows.items() if _is_data(row, len(numbers[number]), usual)]
    if not data:
        raise InputError("it has a header, but no rows of numbers")
    width = Counter(len(rows[number]) for number in data).most_common(1)[0][0]
    first_line = next(number for number in data if len(rows[number]) == width)
    names, remark = _header(lines[: first_line - 1], separator, rows[first_line])
    decimal = decimal or _decimal_mark({number: numbers[number] for number in data})
    return Dialect(separator, decimal, width, first_line, names, remark)


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in split(line, separator)]


def _numeric_share(lines: list[str], separator: str) -> float:
    """The share of the characters that stand in numeric cells. A separator that splits nothing has none."""
    rows = [_cells(line, separator) for line in lines]
    numeric = sum(len(cell) for row in rows if len(row) > 1 for cell in row if _NUMBER.fullmatch(cell))
    return numeric / max(sum(len(cell) for row in rows for cell in row), 1)


def _is_data(row: list[str], numeric: int, usual: int) -> bool:
    counting = len(row) > 2 and row == [str(k) for k in range(len(row))]  # how pandas heads unnamed columns
    return 2 * numeric > usual and not counting


def _header(preamble: list[str], separator: str, first_row: list[str]) -> tuple[list[str] | None, str | None]:
    """The names in the last line above the data that is as wide as the rows, with any units under it."""
    fitting: list[tuple[bool, list[str]]] = []
    remark = None
    for number, line in enumerate(preamble, 1):
        text = line.lstrip("".join(COMMENT_MARKS) + " ")
        cells = _cells(text, separator)
        filled = sum(map(bool, cells))
        if filled < 2 or 2 * filled < len(cells):  # blank, or a title that a spreadsheet padded
            continue
        if len(_trimmed(first_row)) <= len(cells) and len(_trimmed(cells)) <= len(first_row):
            padded = (cells + [""] * len(first_row))[: len(first_row)]
            fitting.append((not is_blank_or_comment(line), padded))
        elif not is_blank_or_comment(line):
            remark = (
                f"line {number} is not taken as the header: split at {SEPARATORS[separator]}, it has "
                f"{len(cells)} fields and the rows have {len(first_row)}"
            )
            if separator == "," and len(cells) < len(first_row):
                remark += " (decimal commas need another separator, or quotes)"
    units = [cell.strip("[]()") for cell in fitting[-1][1]] if len(fitting) > 1 else []
    if 2 * sum(unit.lower() in UNITS for unit in units) > len(first_row):
        names = zip(fitting[-2][1], units, strict=True)
        return [f"{name} [{unit}]" if unit else name for name, unit in names], None
    headers = [cells for plain, cells in fitting if plain] or [cells for _, cells in fitting]
    return (headers[-1], None) if headers else (None, remark)


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cell after a trailing separator."""
    return cells[:-1] if cells and not cells[-1] else cells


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
