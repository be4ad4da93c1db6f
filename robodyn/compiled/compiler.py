"""Compiling C for this processor and loading it. Libraries are kept in the user's cache."""

import ctypes
import hashlib
import os
import platform
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path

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
    command = [*shlex.split(compiler), *_OPTIMISE, "-shared", "-fPIC", *_FLAGS, "-x", "c", "-"]

    def build(path: Path) -> None:
        subprocess.run(
            [*command, "-o", str(path), "-lm"], input=source, text=True, capture_output=True, check=True
        )

    try:
        return ctypes.CDLL(str(cached((command, platform.machine(), source), ".so", build)))
    except (OSError, InputError, subprocess.CalledProcessError) as error:
        reason = (getattr(error, "stderr", None) or str(error.__cause__ or error)).strip()[:300]
        raise InputError(
            f"compiling the model with {compiler!r} failed ({reason}). It needs GCC or Clang, as `cc` or "
            "named by the variable CC (on Debian and Ubuntu: apt install gcc), and a writable cache folder"
        ) from error


def cached(recipe: tuple, suffix: str, build: Callable[[Path], object]) -> Path:
    """The file in the user's cache that `build` writes, or wrote earlier for the same recipe."""
    name = hashlib.sha256(repr(recipe).encode()).hexdigest()[:32]
    path = platformdirs.user_cache_path("robodyn", ensure_exists=True) / f"{name}{suffix}"
    if not path.exists():
        with atomic_path(path) as scratch:
            build(scratch)
    return path
