"""Delimited text, plain or compressed. One pass finds the rows, and a second parses the wanted columns."""

import bz2
import gzip
import io
import lzma
import re
import warnings
import zipfile
from array import array
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.formats.dialect import SEPARATORS, Dialect, is_blank_or_comment, sniff, split
from robodyn.logs.formats.source import Source, check_size

SNIFFED_LINES = 1000
MAX_LINE_LENGTH = 1_000_000
BLOCK_CELLS = 200_000
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DATE = r"\d{4}-\d\d-\d\d"
_GROUPED_NUMBER = re.compile(r"[-+−]?\d+([.,'’\s]\d+)+(e[-+]?\d+)?", re.IGNORECASE)
_RUN_TOGETHER = re.compile(r"-?\d+(\.\d+){2,}")  # a lost separator is damage, not a way of writing


def text_source(path: Path, decimal: str | None, max_gb: float) -> Source:
    check_size(path.stat().st_size, max_gb)
    dialect = sniff(list(islice(_lines(path, max_gb), SNIFFED_LINES)), decimal)
    numbers, ragged = _find_rows(path, dialect, max_gb)
    columns = {name: column for column, name in enumerate(_column_names(dialect))}

    def load(names: Collection[str]) -> dict[str, np.ndarray]:
        wanted = {columns[name]: name for name in names}
        values = {name: np.empty(len(numbers)) for name in names}
        rows, start = _rows(path, dialect, numbers, ragged), 0
        while block := list(islice(rows, BLOCK_CELLS // dialect.width + 1)):
            for name, parsed in _parse(block, numbers[start:], dialect, wanted).items():
                values[name][start : start + len(block)] = parsed
            start += len(block)
        return values

    format = f"text, {dialect.width} columns separated by {SEPARATORS[dialect.separator]}"
    format += ", with decimal commas" * (dialect.decimal == ",")
    remarks = [dialect.remark] if dialect.remark else []
    return Source(format, dict.fromkeys(columns, (len(numbers),)), load, lines=numbers, remarks=remarks)


def _open(path: Path) -> io.TextIOWrapper:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
            if len(names) != 1:
                raise InputError(f"the archive must hold one table, but holds {len(names)} files: unpack it")
            stream = archive.open(names[0])
    else:
        stream = _OPENERS.get(path.suffix.lower(), open)(path, "rb")
    return io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")


def _lines(path: Path, max_gb: float) -> Iterator[str]:
    """The lines of a file, as long as it keeps within the limits."""
    size, limit = 0, max_gb * 1e9
    with _open(path) as file:
        for line in iter(partial(file.readline, MAX_LINE_LENGTH), ""):
            if size == 0 and "\0" in line:
                raise InputError("it is not UTF-8 text, nor an HDF5, MAT or NPZ file or a ROS bag")
            if (length := len(line)) == MAX_LINE_LENGTH:
                raise InputError(
                    f"a line has over {MAX_LINE_LENGTH:,} characters, but each line must hold one sample"
                )
            if (size := size + length) > limit:
                check_size(size, max_gb)
            yield line


def _find_rows(path: Path, dialect: Dialect, max_gb: float) -> tuple[np.ndarray, set[int]]:
    """The line number of each row, and those among them with the wrong number of fields."""
    numbers, ragged = array("q"), {}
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
        warnings.warn(
            f"{path}: dropped the last line ({cut}), which is cut off", RobodynWarning, stacklevel=2
        )
    if ragged:
        number, width = next(iter(ragged.items()))
        message = f"line {number} has {width} fields, not {dialect.width}"
        message += f", and {len(ragged) - 1} more lines do not fit" * (len(ragged) > 1)
        warnings.warn(f"{path}: {message}; such rows count as missing", RobodynWarning, stacklevel=2)
    return np.array(numbers), set(ragged)


def _ends_early(lines: list[str], separator: str) -> bool:
    """Is the last line unterminated, with a last field that is shorter than the table's format allows?"""
    if len(lines) < 5 or lines[-1].endswith("\n"):
        return False
    *earlier, final = (split(line, separator)[-1].strip() for line in lines)
    decimals = [len(re.split("[.,]", cell + ".")[1]) for cell in (*earlier, final)]
    if len(set(decimals[:-1])) == 1:
        return decimals[-1] < decimals[0] or (all(earlier) and not final)
    return all(earlier) and not final[-1:].isalnum()


def _column_names(dialect: Dialect) -> list[str]:
    """The header's names. A column without one goes by its number, which also tells equal names apart."""
    names = dialect.names or [""] * dialect.width
    count = Counter(names)
    return [
        f"[{k}]" if not name or name.isdecimal() else name if count[name] == 1 else f"{name} #{k}"
        for k, name in enumerate(names)
    ]


def _rows(path: Path, dialect: Dialect, numbers: np.ndarray, ragged: set[int]) -> Iterator[str]:
    is_row = np.zeros(numbers[-1] + 1, bool)
    is_row[numbers] = True
    missing = dialect.separator.join(["nan"] * dialect.width) + "\n"
    with _open(path) as file:
        for number, line in compress(enumerate(file, 1), is_row[1:].tobytes()):
            yield missing if number in ragged else line


def _parse(
    block: list[str], lines: np.ndarray, dialect: Dialect, wanted: dict[int, str]
) -> dict[str, np.ndarray]:
    """The wanted columns of some rows. A cell that holds no number becomes NaN."""
    table = pd.read_csv(
        io.BytesIO("".join(block).replace("\0", "?").encode()),  # the parser would end a number at a NUL
        sep=r"\s+" if dialect.separator == " " else dialect.separator,
        decimal=dialect.decimal,
        header=None,
        usecols=list(wanted),
        skipinitialspace=True,
        low_memory=False,
    )
    return {name: _numbers(table[column], name, lines, dialect.decimal) for column, name in wanted.items()}


def _numbers(cells: pd.Series, name: str, lines: np.ndarray, decimal: str) -> np.ndarray:
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(np.float64)
    texts = cells.astype(str).str.strip()
    if texts.str.match(_DATE).any():
        moments = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        return (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(np.float64)
    marks = str.maketrans(",.−", ".,-") if decimal == "," else str.maketrans("−", "-")
    values = pd.to_numeric(texts.str.translate(marks), errors="coerce").to_numpy(np.float64, na_value=np.nan)
    for row in np.flatnonzero(np.isnan(values) & texts.notna()):
        if _GROUPED_NUMBER.fullmatch(text := texts.iloc[row]) and not _RUN_TOGETHER.fullmatch(text):
            raise InputError(
                f"line {lines[row]}, column {name}: {text!r} is not a plain number with the decimal mark "
                f"{decimal!r}: save the table with one decimal mark, and without thousands separators"
            )
    return values
