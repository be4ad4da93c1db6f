"""Compiling C for this processor and loading it. Libraries are kept in the user's cache."""

import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import platformdirs
import torch

from robodyn.errors import InputError
from robodyn.storage.atomic import atomic_path

# The flags for each kind of processor, and how many floats its vectors hold. Naming the kind, where
# -march=native would not, keeps the cache right in a home folder that several machines share.
_TARGETS = {
    "AVX512": (["-mavx512f", "-mavx512dq", "-mfma", "-mprefer-vector-width=512"], 16),
    "AVX2": (["-mavx2", "-mfma"], 8),
}
# With traps, loops with a root or a choice stay scalar.
_OPTIMISE = ["-O2", "-ftree-vectorize", "-fno-math-errno", "-fno-trapping-math"]
_FLAGS, LANES = _TARGETS.get(torch.backends.cpu.get_cpu_capability(), ([], 4))


def load_library(source: str) -> ctypes.CDLL:
    """Raises an InputError that says what is missing, if the source cannot be compiled here."""
    compiler = os.environ.get("CC") or "cc"

    def build(path: Path) -> None:
        subprocess.run(
            [*command, "-o", str(path), "-lm"], input=source, text=True, capture_output=True, check=True
        )

    try:
        command = [*_words(compiler), *_OPTIMISE, "-shared", "-fPIC", *_FLAGS, "-x", "c", "-"]
        return ctypes.CDLL(str(cached((command, platform.machine(), source), ".so", build)))
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        reason = (getattr(error, "stderr", None) or str(error.__cause__ or error)).strip()[:300]
        raise InputError(
            f"compiling the model with {compiler!r} failed ({reason}). It needs GCC or Clang, as `cc` or "
            "named by the variable CC (on Debian and Ubuntu: apt install gcc), and a writable cache folder"
        ) from error


def _words(compiler: str) -> list[str]:
    """A program's path, which may hold spaces, or a command line. Backslashes separate folders on Windows."""
    if shutil.which(compiler):
        return [compiler]
    words = shlex.shlex(compiler, posix=True)
    words.whitespace_split = True
    words.commenters = ""
    words.escape = "\\" if "\\ " in compiler else ""
    return list(words)


def cached(recipe: tuple, suffix: str, build: Callable[[Path], object]) -> Path:
    """The file in the user's cache that `build` writes, or wrote earlier for the same recipe.

    Its name ends in a hash of its content, because loading a damaged library would kill the process.
    """
    folder = platformdirs.user_cache_path("robodyn", ensure_exists=True)
    name = _hash(repr(recipe).encode())
    for path in folder.glob(f"{name}-*{suffix}"):
        with suppress(OSError):  # another process may have deleted it
            if path.stem == f"{name}-{_hash(path.read_bytes())}":
                return path
            path.unlink()
    with TemporaryDirectory(dir=folder) as workshop:
        build(built := Path(workshop, name + suffix))
        path = folder / f"{name}-{_hash(built.read_bytes())}{suffix}"
        with atomic_path(path) as scratch:
            shutil.copy(built, scratch)
    return path


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
