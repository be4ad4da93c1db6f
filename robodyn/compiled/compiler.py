"""Compiling C for this processor and loading it. Libraries are kept in the user's cache."""

import ctypes
import hashlib
import os
import platform
import shlex
import subprocess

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
_NO_TRAPS = ["-fno-math-errno", "-fno-trapping-math"]  # or loops with a root or a choice stay scalar
_FLAGS, LANES = _TARGETS.get(torch.backends.cpu.get_cpu_capability(), ([], 4))


def load_library(source: str) -> ctypes.CDLL:
    """Raises an InputError that says what is missing, if the source cannot be compiled here."""
    compiler = os.environ.get("CC") or "cc"
    command = [*shlex.split(compiler), "-O2", *_NO_TRAPS, "-shared", "-fPIC", *_FLAGS, "-x", "c", "-"]
    digest = hashlib.sha256(repr((command, platform.machine(), source)).encode()).hexdigest()
    try:
        path = platformdirs.user_cache_path("robodyn", ensure_exists=True) / f"{digest[:32]}.so"
        if not path.exists():
            with atomic_path(path) as scratch:
                arguments = [*command, "-o", str(scratch), "-lm"]
                subprocess.run(arguments, input=source, text=True, capture_output=True, check=True)
        return ctypes.CDLL(str(path))
    except (OSError, InputError, subprocess.CalledProcessError) as error:
        reason = (getattr(error, "stderr", None) or str(error.__cause__ or error)).strip()[:300]
        raise InputError(
            f"compiling the model with {compiler!r} failed ({reason}). It needs GCC or Clang, as `cc` or "
            "named by the variable CC (on Debian and Ubuntu: apt install gcc), and a writable cache folder"
        ) from error
