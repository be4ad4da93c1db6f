"""Splitting the lines of a text table into cells."""

import csv
import re

SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars", ",": "commas", " ": "spaces"}
COMMENT_MARKS = ("#", "%", "//")
_DATE = r"\d\d?\.\d\d?\.\d{4}$"
NUMBER = re.compile(rf"(?!{_DATE})[-+]?(\d[\d.,]*(?<!,)|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)


def split(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(None if separator == " " else separator)
    return next(csv.reader([line.strip("\r\n ")], delimiter=separator, skipinitialspace=True))


def cells_of(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in split(line, separator)]


def is_blank_or_comment(line: str) -> bool:
    text = line.lstrip(' \t\r\n,;|"')
    return not text or (text.startswith(COMMENT_MARKS) and not text.startswith(("#N/A", "#DIV", "#VALUE")))


def counts_columns(row: list[str]) -> bool:
    """Is it the header that pandas gives to unnamed columns?"""
    return len(row) > 2 and row == [str(column) for column in range(len(row))]
