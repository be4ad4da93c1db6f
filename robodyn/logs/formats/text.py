"""Delimited text, plain or compressed. One pass finds the rows, and a second parses the wanted columns."""

import io
import re
import zipfile
from array import array
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from robodyn.errors import InputError
from robodyn.logs.formats.cells import SEPARATORS, is_blank_or_comment, split
from robodyn.logs.formats.dates import CLOCK, clock_seconds
from robodyn.logs.formats.dialect import Dialect, sniff
from robodyn.logs.formats.list_cells import list_values, listed_names, with_whole_lists
from robodyn.logs.formats.ros_tables import plotjuggler_source, rostopic_source
from robodyn.logs.formats.source import Source, check_size, holds_joint_names, warn_about
from robodyn.logs.joints import JOINT_TYPES
from robodyn.logs.layout import SIGNALS, Layout
from robodyn.logs.names import Shapes, chain_order, is_clock
from robodyn.logs.selectors import matching
from robodyn.logs.units import Unit, parse_unit, split_unit

SNIFFED_LINES = 1000
MAX_LINE_LENGTH = 1_000_000
BLOCK_CELLS = 200_000
_GROUPED_NUMBER = re.compile(r"[-+−]?\d+([.,'’\s]\d+)+(e[-+]?\d+)?", re.IGNORECASE)
_RUN_TOGETHER = re.compile(r"-?\d+(\.\d+){2,}")  # a lost separator is damage, not a way of writing


def text_source(path: Path, layout: Layout, max_gb: float, *, peek: bool = False) -> Source:
    """With `peek`, the source has the columns' names and no rows."""
    check_size(path.stat().st_size, max_gb)
    head = list(islice(_lines(path, max_gb), SNIFFED_LINES))
    if not peek and (source := rostopic_source(path, head, _lines(path, max_gb), layout)):
        return source
    selectors = [str(each) for signal in SIGNALS for each in np.ravel(getattr(layout, signal) or [])]
    dialect = sniff(head, layout.decimal, lambda name: any(matching(each, [name]) for each in selectors))
    numbers, ragged = (np.ones(1), set[int]()) if peek else _find_rows(path, dialect, max_gb)
    header = dialect.header
    columns = dialect.names
    source = Source(
        f"text, {dialect.width} columns separated by {SEPARATORS[dialect.separator]}"
        + ", with decimal commas" * (dialect.decimal == ","),
        _shapes(dialect, len(numbers)),
        partial(_load, path, dialect, numbers, ragged),
        _settings(dialect, layout),
        noted_units={
            columns[key] if isinstance(key, int) else key: unit for key, unit in header.units.items()
        },
        lines=numbers,
        remarks=[header.remark] if header.remark else [],
    )
    for number, units in header.unclear.items():
        if not all(_is_settled(unit, columns, layout) for unit in units):
            message = f"the units in line {number} were not understood, and are not applied"
            warn_about(path, f"{message}: put them in the columns' names, as in q1 [deg]")
    if garbled := next((number for number, line in enumerate(head, 1) if "\ufffd" in line), None):
        source.remarks.insert(0, f"line {garbled} is not UTF-8 text: save the file as UTF-8")
        warn_about(path, source.remarks[0])
    return (None if peek else plotjuggler_source(path, source, layout)) or source


def _shapes(dialect: Dialect, rows: int) -> Shapes:
    return {
        name: (rows, dialect.lists[column]) if column in dialect.lists else (rows,)
        for column, name in enumerate(dialect.names)
    }


def _settings(dialect: Dialect, layout: Layout) -> dict[str, Any]:
    """What the cells show: the joints' names, and a clock that is not named like one."""
    names = dialect.names
    settings: dict[str, Any] = {}
    if (column := _names_column(dialect)) is not None:
        joints = settings["joint_names"] = listed_names(dialect.first_row[column])
        if not layout.joint_names:
            settings["joints"] = [joints[place] for place in chain_order(joints)]
    if len(dialect.clocks) == 1 and not any(map(is_clock, names)):
        settings["t"] = names[dialect.clocks[0]]
    return settings


def _names_column(dialect: Dialect) -> int | None:
    """The column that lists the joints in every row, as in a table of JointState messages."""
    for column, name in enumerate(dialect.names):
        plain = re.split("[./]", name.lower())[-1] in ("name", "names") or holds_joint_names(name)
        if plain and len(listed_names(dialect.first_row[column])) in dialect.lists.values():
            return column
    return None


def _is_settled(unit: Unit, columns: list[str], layout: Layout) -> bool:
    """Whether the layout or a column's name already says how to convert what this unit measures."""
    keys = {"time": layout.time_unit or layout.period} | dict.fromkeys(JOINT_TYPES, layout.position_unit)
    named = (parse_unit(split_unit(name)[1] or "") for name in columns)
    return bool(layout.scale or keys.get(unit.measures, layout.gain) or unit in named)


def _load(
    path: Path, dialect: Dialect, numbers: np.ndarray, ragged: set[int], names: Collection[str]
) -> dict[str, np.ndarray]:
    """The named columns. A cell that holds no number becomes NaN."""
    wanted = {column: name for column, name in enumerate(dialect.names) if name in names}
    shapes = _shapes(dialect, len(numbers))
    values = {name: np.full(shapes[name], np.nan) for name in wanted.values()}
    joints = _names_column(dialect)
    parsed = [*wanted] if joints is None else [*{*wanted, joints}]
    clocks = defaultdict(list)  # converted in one piece, since a block cannot tell that midnight has passed
    rows = _rows(path, dialect, numbers, ragged)
    start = 0
    while block := list(islice(rows, BLOCK_CELLS // dialect.width + 1)):
        part = slice(start, start + len(block))
        table = _parse(block, dialect, parsed).set_axis(range(part.start, part.stop))
        if joints is not None:
            _require_same_joints(table[joints], dialect.first_row[joints], numbers)
        for column, name in wanted.items():
            cells = table[column]
            if column in dialect.lists:
                values[name][part] = list_values(cells, dialect.lists[column])
            elif cells.dtype.kind in "biuf":
                values[name][part] = cells.to_numpy(np.float64)
            elif (texts := cells.dropna().astype(str).str.strip()).str.match(CLOCK).sum() > len(texts) / 2:
                clocks[name].append(texts)
            else:
                values[name][texts.index] = _numbers(texts, name, numbers, dialect.decimal)
        start = part.stop
    for name, parts in clocks.items():
        texts = pd.concat(parts)
        values[name][texts.index] = clock_seconds(texts)
    return values


def _require_same_joints(cells: pd.Series, first: str, lines: np.ndarray) -> None:
    distinct = cells.dropna().drop_duplicates()
    for row, cell in zip(distinct.index, distinct, strict=True):
        if listed_names(str(cell).strip()) != listed_names(first):
            raise InputError(
                f"line {lines[row]} lists the joints {cell}, and the first row {first}: "
                "keep the rows with one list of joints, or read the bag itself"
            )


@contextmanager
def _open(path: Path) -> Iterator[io.TextIOWrapper]:
    with ExitStack() as stack:
        if path.suffix.lower() == ".zip":  # pandas would unpack it whole, before its size is checked
            archive = stack.enter_context(zipfile.ZipFile(path))
            names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
            if len(names) != 1:
                raise InputError(f"the archive must hold one table, but holds {len(names)} files: unpack it")
            stream = archive.open(names[0])
        else:
            stream = stack.enter_context(get_handle(path, "rb", compression="infer", is_text=False)).handle
        yield stack.enter_context(io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace"))


def _lines(path: Path, max_gb: float) -> Iterator[str]:
    return with_whole_lists(_written_lines(path, max_gb))


def _written_lines(path: Path, max_gb: float) -> Iterator[str]:
    """The lines of a file, as long as it keeps within the limits."""
    size = 0
    with _open(path) as file:
        for line in iter(partial(file.readline, MAX_LINE_LENGTH), ""):
            if size == 0 and "\0" in line:
                raise InputError("it is not UTF-8 text, nor an HDF5, MAT or NPZ file or a ROS bag")
            if len(line) == MAX_LINE_LENGTH:
                raise InputError(
                    f"a line has over {MAX_LINE_LENGTH:,} characters, but each line must hold one sample"
                )
            size += len(line)
            check_size(size, max_gb)
            yield line


def _find_rows(path: Path, dialect: Dialect, max_gb: float) -> tuple[np.ndarray, set[int]]:
    """The line number of each row, and those among them with the wrong number of fields."""
    numbers = array("q")
    ragged = {}
    last: deque[str] = deque(maxlen=20)
    separator = dialect.separator
    for number, line in islice(enumerate(_lines(path, max_gb), 1), dialect.first_line - 1, None):
        if line[0] not in "0123456789-" and is_blank_or_comment(line):
            continue
        if separator != " " and '"' not in line:
            width = line.count(separator) + 1
        else:  # an open quote would swallow the lines after it
            width = 0 if line.count('"') % 2 else len(split(line, separator))
        if width != dialect.width:
            ragged[number] = width
        numbers.append(number)
        last.append(line)
    if ragged.get(numbers[-1], np.inf) < dialect.width or _ends_early(list(last), separator):
        ragged.pop(cut := numbers.pop(), None)
        warn_about(path, f"dropped the last line ({cut}), which is cut off")
    if ragged:
        number, width = next(iter(ragged.items()))
        message = f"line {number} has {width} fields, not {dialect.width}"
        message += f", and {len(ragged) - 1} more lines do not fit" * (len(ragged) > 1)
        warn_about(path, f"{message}; such rows count as missing")
    return np.array(numbers), set(ragged)


def _ends_early(lines: list[str], separator: str) -> bool:
    """Is the last line unterminated, with a last field that is shorter than the table's format allows?"""
    if len(lines) < 5 or lines[-1].endswith("\n"):
        return False
    *earlier, final = (split(line, separator)[-1].strip() for line in lines)
    if final.endswith(("]", ")")):  # a list that was closed
        return False
    decimals = [len(re.split("[.,]", cell + ".")[1]) for cell in (*earlier, final)]
    if len(set(decimals[:-1])) == 1:
        return decimals[-1] < decimals[0] or (all(earlier) and not final)
    return all(earlier) and not final[-1:].isalnum()


def _rows(path: Path, dialect: Dialect, numbers: np.ndarray, ragged: set[int]) -> Iterator[str]:
    is_row = np.zeros(numbers[-1] + 1, bool)
    is_row[numbers] = True
    missing = dialect.separator.join(["nan"] * dialect.width) + "\n"
    with _open(path) as file:
        for number, line in compress(enumerate(with_whole_lists(file), 1), is_row[1:].tobytes()):
            yield missing if number in ragged else line


def _parse(block: list[str], dialect: Dialect, columns: list[int]) -> pd.DataFrame:
    return pd.read_csv(
        io.BytesIO("".join(block).replace("\0", "?").encode()),  # the parser would end a number at a NUL
        sep=r"\s+" if dialect.separator == " " else dialect.separator,
        decimal=dialect.decimal,
        header=None,
        usecols=columns,
        skipinitialspace=True,
        low_memory=False,
    )


def _numbers(texts: pd.Series, name: str, lines: np.ndarray, decimal: str) -> np.ndarray:
    marks = str.maketrans(",.−", ".,-") if decimal == "," else str.maketrans("−", "-")
    values = pd.to_numeric(texts.str.translate(marks), errors="coerce").to_numpy(np.float64, na_value=np.nan)
    for row, text in zip(texts.index[np.isnan(values)], texts[np.isnan(values)], strict=True):
        if _GROUPED_NUMBER.fullmatch(text) and not _RUN_TOGETHER.fullmatch(text):
            raise InputError(
                f"line {lines[row]}, column {name}: {text!r} is not a plain number with the decimal mark "
                f"{decimal!r}: save the table with one decimal mark, and without thousands separators"
            )
    return values
