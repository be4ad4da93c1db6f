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
    counts = sorted(len(cells) for cells in numbers.values() if cells) or [0]
    data = [
        number for number, row in rows.items() if _is_data(row, numbers[number], counts[len(counts) // 2])
    ]
    if not data:
        raise InputError("it has no rows of numbers, and is no HDF5, MAT or NPZ file or ROS bag")
    width = Counter(len(rows[number]) for number in data).most_common(1)[0][0]
    typical = next(number for number in data if len(rows[number]) == width)
    names, last_line, remark = _header(lines[: typical - 1], separator, rows[typical])
    decimal = decimal or _decimal_mark({number: numbers[number] for number in data})
    return Dialect(separator, decimal, width, last_line + 1 if last_line else typical, names, remark)


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in split(line, separator)]


def _numeric_share(lines: list[str], separator: str) -> float:
    """The share of the characters that stand in numeric cells. A separator that splits nothing has none."""
    rows = [_cells(line, separator) for line in lines]
    numeric = sum(len(cell) for row in rows if len(row) > 1 for cell in row if _NUMBER.fullmatch(cell))
    return numeric / max(sum(len(cell) for row in rows for cell in row), 1)


def _is_data(row: list[str], numbers: list[str], usual: int) -> bool:
    return 2 * len(numbers) > usual and not _counts_columns(row)


def _counts_columns(row: list[str]) -> bool:
    """Is it the header that pandas gives to unnamed columns?"""
    return len(row) > 2 and row == [str(column) for column in range(len(row))]


def _header(preamble: list[str], separator: str, row: list[str]) -> tuple[list[str] | None, int, str | None]:
    """The names in the last line of words that is as wide as `row`, with any units under them.

    Also the header's last line, unless it is a comment; and a remark if words there do not fit.
    """
    names, last_line, remark = None, 0, None
    for number, line in enumerate(preamble, 1):
        comment = is_blank_or_comment(line)
        cells = _cells(line.lstrip("".join(COMMENT_MARKS) + " "), separator)
        filled = sum(map(bool, cells))
        if filled < 2 or 2 * filled < len(cells):  # blank, or a title that a spreadsheet padded
            continue
        if (comment and last_line) or (any(map(_NUMBER.fullmatch, cells)) and not _counts_columns(cells)):
            continue
        if len(_trimmed(row)) <= len(cells) and len(_trimmed(cells)) <= len(row):
            cells = (cells + [""] * len(row))[: len(row)]
            names = _with_units(names, cells) if names and _are_units(cells) else cells
            last_line = 0 if comment else number
        elif not comment:
            remark = (
                f"line {number} is not taken as the header: split at {SEPARATORS[separator]}, it has "
                f"{len(cells)} fields and the rows have {len(row)}"
            )
            if separator == "," and len(cells) < len(row):
                remark += " (decimal commas need another separator, or quotes)"
    return names, last_line, None if names else remark


def _are_units(cells: list[str]) -> bool:
    known = [cell.strip("[]()-").lower() in (*UNITS, "") for cell in cells]
    return 2 * sum(known) > len(cells)


def _with_units(names: list[str], cells: list[str]) -> list[str]:
    units = (cell.strip("[]()-") for cell in cells)
    return [f"{name} [{unit}]" if unit else name for name, unit in zip(names, units, strict=True)]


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
