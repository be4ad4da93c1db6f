"""Reasons why a log does not show the real motion. They stay with it, and a check never calls it clear."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

MOST_PLACES = 100  # of damage; more are merged
MOST_LISTED = 3


class Flaw(NamedTuple):
    text: str
    first: int  # its first and last source row
    last: int
    dropped_rows: int = 0


def listed(flaws: Sequence[Flaw]) -> str:
    """For a message."""
    dropped = sum(flaw.dropped_rows for flaw in flaws)
    texts = [f"{dropped:,} rows of the file were damaged"] * bool(dropped)
    texts += dict.fromkeys(flaw.text for flaw in flaws if not flaw.dropped_rows)
    more = [f"and {len(texts) - MOST_LISTED} more"] * (len(texts) > MOST_LISTED)
    return "; ".join(texts[:MOST_LISTED] + more)


def damage_flaws(dropped: np.ndarray) -> tuple[Flaw, ...]:
    """From the rising source rows that were left out as damaged."""
    runs = np.split(dropped, np.flatnonzero(np.diff(dropped) > 1) + 1)
    return tuple(
        Flaw(f"damaged rows were dropped from row {rows[0]}", int(rows[0]), int(rows[-1]), len(rows))
        for rows in (runs if len(runs) <= MOST_PLACES else np.array_split(dropped, MOST_PLACES))
        if len(rows)
    )


def within_selection(flaws: Iterable[Flaw], source_rows: np.ndarray, kept: np.ndarray) -> tuple[Flaw, ...]:
    """All but the flaws in what was cut off before the first `kept` source row, and after the last."""
    before = source_rows.max(where=source_rows < kept.min(), initial=-1)
    after = source_rows.min(where=source_rows > kept.max(), initial=np.iinfo(np.int64).max)
    return tuple(flaw for flaw in flaws if flaw.last > before and flaw.first < after)
