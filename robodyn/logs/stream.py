"""Logs that are read a piece at a time, because all of them would not fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

from robodyn.defaults import MAX_GB
from robodyn.logs.extract import sliceable_rows
from robodyn.logs.formats.source import Source
from robodyn.logs.layout import Layout
from robodyn.logs.log import Log
from robodyn.logs.read import check_arguments, read_each
from robodyn.storage.atomic import PathArg

PIECE_ROWS = 100_000


@dataclass(frozen=True)
class LogStream:
    """Each pass over it reads the files anew."""

    paths: tuple[PathArg, ...]
    layout: PathArg | None
    max_gb: float
    keys: dict[str, Any]

    def __iter__(self) -> Iterator[Log]:
        return (log for _, log in self.with_paths())

    def with_paths(self) -> Iterator[tuple[str, Log]]:
        return read_each(self.paths, self.layout, self.keys, self.max_gb, _pieces)


def stream_logs(
    *paths: PathArg, layout: PathArg | None = None, max_gb: float = MAX_GB, **keys: Any
) -> LogStream:
    """Like `read_log`, but for `robodyn.fit` on more than fits in memory: an iterable of logs.

    An HDF5 file whose signals have a row per sample comes in pieces of up to 100,000 rows. Any other file
    is one piece.
    """
    check_arguments("stream_logs", paths, max_gb)
    return LogStream(paths, layout, max_gb, keys)


def _pieces(source: Source, layout: Layout) -> Iterator[Source]:
    if source.load_rows is None or (rows := sliceable_rows(source, layout)) is None or rows <= PIECE_ROWS:
        yield source
        return
    count = -(-rows // PIECE_ROWS)
    for first, end in pairwise(rows * number // count for number in range(count + 1)):
        shapes = {name: (end - first, *s[1:]) if s[:1] == (rows,) else s for name, s in source.shapes.items()}
        load = partial(source.load_rows, rows=slice(first, end))
        yield replace(source, shapes=shapes, load=load, first_row=first)
