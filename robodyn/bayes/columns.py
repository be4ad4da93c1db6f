"""Matching a data frame's columns to those of a fit, by their names."""

from typing import Any

from robodyn.errors import InputError

Columns = list[str] | None


def columns_of(table: Any) -> Columns:
    """None for an array."""
    return [str(label) for label in getattr(table, "columns", ())] or None


def column_order(name: str, table: Any, fitted: Columns) -> list[int] | slice:
    """The index that puts a table's columns in the fit's order. Without names on both sides, they stay."""
    given = columns_of(table)
    if given is None or fitted is None or given == fitted:
        return slice(None)
    if sorted(given) == sorted(fitted) and len(set(given)) == len(given):
        return [given.index(column) for column in fitted]
    if [str(number) for number in range(len(given))] in (given, fitted):  # numbers are no names
        return slice(None)
    raise InputError(f"{name} has the columns {given}, and the fit had {fitted}")
