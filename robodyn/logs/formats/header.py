"""What the lines above a table's rows say: the columns' names, and units in other rows or in comments."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from robodyn.logs.formats.cells import NUMBER, SEPARATORS, cells_of, counts_columns, is_blank_or_comment
from robodyn.logs.formats.list_cells import is_value
from robodyn.logs.formats.unit_notes import Subject, final_unit, read_note
from robodyn.logs.names import signal_of, words
from robodyn.logs.units import UNSCALED, Unit, parse_unit, split_unit

_COMMENT_START = re.compile(r"^\s*(?:[#%]|//)+[ \t]*|^ +")
_UNITS_LABEL = re.compile(r"\s*units?\b\s*(?:[:=,;\t]\s*)?", re.IGNORECASE)
_ONE_NAME = re.compile(r"(?!(?:nan?|n/a|inf|null|none)$)[^\W\d][\w./]*", re.IGNORECASE)
_PROSE = {"of", "the", "in", "since", "at", "from", "for", "on", "by"}


@dataclass
class Header:
    """The lines above the rows.

    Attributes:
        names: of the columns, with any units from a row under them.
        last_line: of the header, unless that is all comments.
        remark: on a line that looks like a header, but does not fit the rows.
        units: stated elsewhere, for a column or a signal.
        unclear: by line, the units other than SI that it speaks of in a way that was not understood.
    """

    names: list[str] | None = None
    last_line: int = 0
    remark: str | None = None
    units: dict[Subject, str] = field(default_factory=dict)
    unclear: dict[int, list[Unit]] = field(default_factory=dict)


def read_header(
    preamble: list[str], separator: str, row: list[str], is_wanted: Callable[[str], bool]
) -> Header:
    """The header of a table whose first full row is `row`. `is_wanted` knows the names in a layout."""
    header = Header()
    rows = {}
    notes = {}
    comments = {number for number, line in enumerate(preamble, 1) if is_blank_or_comment(line)}
    for number, line in enumerate(preamble, 1):
        text, _, notes[number] = _COMMENT_START.sub("", line).partition(" # ")
        if cells := _fitted(text, separator, row):
            rows[number] = cells
        else:
            notes[number] += f"; {text}"
            if number not in comments:
                header.remark = _misfit(number, text, separator, len(row)) or header.remark
    header.last_line = max(rows.keys() - comments, default=0)
    candidates = [number for number in rows if _is_row_of_words(rows[number])]
    named = max(candidates, key=lambda k: _merit(rows[k], k, k in comments, is_wanted), default=0)
    if named:
        header.names = rows[named]
        header.remark = None
    for number, cells in rows.items():
        if number == named and not (_are_units(cells) and max(map(len, cells)) > 1):
            continue
        units = _row_units(cells)
        under_names = number > named and (number not in comments or named in comments)
        if header.names and under_names and _are_units(cells):
            header.names = [
                f"{name} [{units[k]}]" if k in units and not split_unit(name)[1] else name
                for k, name in enumerate(header.names)
            ]
        elif _are_units(cells) or number not in comments or len(units) == len(cells):
            header.units.update(units.items())
        else:  # a sentence that has as many parts as the table has columns
            notes[number] = preamble[number - 1]
    _read_notes(header, notes)
    return header


def _merit(cells: list[str], number: int, comment: bool, is_wanted: Callable[[str], bool]) -> tuple[int, ...]:
    """Highest for the row of names, among rows of units, types and descriptions."""
    varied = len(set(cells)) > len(cells) / 2  # a row of types repeats itself
    signals = sum(
        bool(signal_of(cell)) and _PROSE.isdisjoint(words(split_unit(cell)[0])) for cell in set(cells)
    )
    phrases = sum(" " in cell for cell in cells)
    return sum(map(is_wanted, cells)), not _are_units(cells), varied, signals, not comment, -phrases, number


def _misfit(number: int, text: str, separator: str, width: int) -> str | None:
    if not _is_row_of_words(cells := cells_of(text, separator)) or len(cells) == 1:
        return None
    hint = " (decimal commas need another separator, or quotes)" * (separator == "," and len(cells) < width)
    return (
        f"line {number} is not taken as the header: split at {SEPARATORS[separator]}, it has "
        f"{len(cells)} fields and the rows have {width}{hint}"
    )


def _read_notes(header: Header, notes: dict[int, str]) -> None:
    """Take the units from the notes. Two different ones for the same thing are both left out."""
    read = {number: read_note(note, header.names or []) for number, note in notes.items()}
    units = defaultdict(set)
    for subject, text in (statement for stated, _ in read.values() for statement in stated):
        units[subject].add(parse_unit(text) or text)
    for number, (stated, unclear) in read.items():
        header.units = {subject: text for subject, text in stated if len(units[subject]) == 1} | header.units
        unclear += [
            unit for subject, text in stated if len(units[subject]) > 1 and (unit := parse_unit(text))
        ]
        if unclear:
            header.unclear[number] = unclear


def _fitted(text: str, separator: str, row: list[str]) -> list[str] | None:
    """The cells of a line of names, units or the like, if there is one for each column."""
    labelled = _UNITS_LABEL.match(text)
    bare = text[labelled.end() :] if labelled else text
    tries = [cells_of(bare, each) for each in (separator, *SEPARATORS)]
    if labelled:  # the label may stand in the place of the first unit
        tries.append(["", *tries[0]])
    tries = [cells for cells in tries if _are_units(cells) and len(cells) >= len(_trimmed(row))]
    if _is_row_of_words(cells := cells_of(text, separator)) and not labelled:
        tries.append(cells)
    for cells in tries:
        if len(_trimmed(row)) <= len(cells) and len(_trimmed(cells)) <= len(row):
            return (cells + [""] * len(row))[: len(row)]
    return None


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cell after a trailing separator."""
    return cells[:-1] if cells and not cells[-1] else cells


def _is_row_of_words(cells: list[str]) -> bool:
    """Not blank, not a title that a spreadsheet padded, and not data."""
    if len(cells) == 1:  # the name of a table's only column is one word, with or without a unit
        return bool(_ONE_NAME.fullmatch(split_unit(cells[0])[0]))
    if len(cells) == 2 and not cells[0]:  # beside pandas' unnamed index
        return _is_row_of_words(cells[1:])
    filled = sum(map(bool, cells))
    has_numbers = any(map(is_value, cells)) and not counts_columns(cells)
    return filled >= 2 and 2 * filled >= len(cells) and not has_numbers


def _bare(cell: str) -> str:
    return "" if (text := cell.strip("[]()-")).lower() in ("1", "n/a", "none", "unitless") else text


def _are_units(cells: list[str]) -> bool:
    units = [unit for unit in map(_bare, cells) if unit]
    if any(map(NUMBER.fullmatch, units)) or not any(cells[1:]):
        return False
    known = [unit for unit in units if parse_unit(unit) or unit.lower() in UNSCALED]
    if 2 * len(known) > len(units) or (not units and "1" not in cells):
        return True
    # Unknown units among known ones must not be passed over as if they were descriptions.
    return any(len(unit) > 1 or unit == "s" for unit in known) and not any(
        signal_of(unit) or " " in unit for unit in units if unit not in known
    )


def _row_units(cells: list[str]) -> dict[int, str]:
    """The units in a row of units, or at the ends of descriptions such as "Torque of joint 1 in mNm"."""
    if _are_units(cells):
        return {column: unit for column, unit in enumerate(map(_bare, cells)) if unit}
    ends = {column: final_unit(cell)[1] for column, cell in enumerate(cells)}
    return {column: unit for column, unit in ends.items() if unit}
