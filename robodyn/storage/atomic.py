"""Writing a file so that it is either complete or as it was."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike, fsync
from pathlib import Path

from robodyn.errors import InputError

PathArg = str | PathLike[str]


@contextmanager
def atomic_path(path: PathArg) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` only if the block completes."""
    target = Path(path).resolve()
    scratch = target.with_name(f".{secrets.token_hex(8)}{Path(path).suffix[:16]}")
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"cannot write {path}: it is not a regular file")
        scratch.touch()
        yield scratch
        with scratch.open("rb+") as written:
            fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            scratch.unlink()
