"""The one rule for writing over a file, in commands and in Python.

An earlier result of the same kind may be replaced. A recording or a foreign file needs `overwrite`, unless
the new file holds all that it held.
"""

import filecmp
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from robodyn.errors import InputError
from robodyn.storage.atomic import PathArg, atomic_path
from robodyn.storage.kinds import kind_of

_ADVICE = "choose another name, or replace it with --force (in Python, overwrite=True)"


@contextmanager
def result_path(path: PathArg, overwrite: bool) -> Iterator[Path]:
    """As `atomic_path`, but what the block writes replaces `path` only if the rule allows it."""
    with atomic_path(path) as scratch:
        yield scratch
        if overwrite or not _holds_something(path) or filecmp.cmp(path, scratch, shallow=False):
            return
        kind = kind_of(scratch)
        refuse_other_kind(path, kind)
        if kind == "recording" and not _continues(scratch, path):
            raise InputError(f"{path} holds another recording: {_ADVICE}")


def is_other_kind(path: PathArg, kind: str | None) -> bool:
    """Whether there is a file that a result of this kind may not replace, whatever it will hold."""
    return _holds_something(path) and (kind is None or kind_of(path) != kind)


def refuse_other_kind(path: PathArg, kind: str | None) -> None:
    """As much of the rule as is known before the result is made."""
    if is_other_kind(path, kind):
        other = f" but a {found}" if (found := kind_of(path)) else ""
        raise InputError(f"{path} exists and is not a robodyn {kind or 'result'}{other}: {_ADVICE}")


def _holds_something(path: PathArg) -> bool:
    try:
        return Path(path).is_file() and Path(path).stat().st_size > 0
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def _continues(new: PathArg, old: PathArg) -> bool:
    """Whether each array of the old log is the start of the new one's, as when it is saved again."""
    with h5py.File(new, "r") as now, h5py.File(old, "r") as before:
        return all(
            name in now
            and isinstance(rows := before.get(name), h5py.Dataset)
            and np.array_equal(now[name][: len(rows)], rows[:])
            for name in before
        )
