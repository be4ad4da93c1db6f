"""Selectors such as "tau", "actual_q_*" and "state[0:7]", and the columns that they pick from a file."""

import re
from collections.abc import Collection
from typing import NamedTuple

from robodyn.errors import InputError
from robodyn.logs.layout import LayoutNeeded, Selector
from robodyn.logs.names import natural_key
from robodyn.logs.units import split_unit

_COLUMNS = re.compile(r"(.*?)\[\s*(?:(-?\d+)|(-?\d+)?\s*:\s*(-?\d+)?(?:\s*:\s*([1-9]\d*))?)\s*\]")


class Pick(NamedTuple):
    """Some columns of one array."""

    array: str
    columns: slice = slice(None)

    def indices(self, width: int) -> range:
        _check_range(self.columns, width, self.array)
        return range(width)[self.columns]


def resolve(selector: Selector, names: Collection[str], *, table: bool) -> list[Pick]:
    """What a selector picks among the arrays with these names, which in a table are its columns."""
    if not isinstance(selector, str):
        return [pick for part in selector for pick in resolve(part, names, table=table)]
    if found := matching(selector, names):
        return [Pick(name) for name in found]
    if match := _COLUMNS.fullmatch(selector.strip()):
        single, *bounds = (None if text is None else int(text) for text in match.groups()[1:])
        columns = slice(*bounds) if single is None else slice(single, single + 1 or None)
        if match[1]:
            found = matching(match[1], names)
        elif table:
            _check_range(columns, len(names), "the table")
            return [Pick(name) for name in list(names)[columns]]
        elif len(names) == 1:
            found = list(names)
        else:
            raise LayoutNeeded(
                f"{selector} needs the name of an array before it, as the file has {len(names)}"
            )
    if not found:
        raise LayoutNeeded(f"it has no signal {selector}")
    return [Pick(name, columns) for name in found]


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """The names that fit a pattern, in numerical order. Letter case and a unit in the name do not count."""
    if (pattern := pattern.strip()) in names:
        return [pattern]
    fits = re.compile("/?" + wildcards(pattern.lstrip("/")), re.IGNORECASE).fullmatch
    found = [name for name in names if fits(name) or fits(split_unit(name)[0])]
    return sorted(found, key=natural_key)


def wildcards(pattern: str) -> str:
    """The regular expression for a pattern in which only * is special. It stays within one group."""
    return "[^/]*".join(map(re.escape, pattern.split("*")))


def _check_range(columns: slice, width: int, owner: str) -> None:
    ends = [abs(end) for end in (columns.start, columns.stop) if end is not None]
    if not range(width)[columns] or any(end > width for end in ends):
        asked = ":".join("" if end is None else str(end) for end in (columns.start, columns.stop))
        raise InputError(f"{owner} has {width} columns, counted from 0, so it has no columns [{asked}]")
