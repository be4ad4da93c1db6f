"""Compiling CUDA source with NVRTC, and launching it on torch's current stream."""

import ctypes
from pathlib import Path
from typing import Any

import torch

from robodyn.compiled.compiler import cached
from robodyn.errors import InputError

WARP = 32  # threads in a block


def compile_cubin(source: str, architecture: str) -> bytes:
    """Machine code for an architecture such as "sm_90". This needs no GPU."""
    options = [f"--gpu-architecture={architecture}".encode(), b"--device-as-default-execution-space"]

    def build(path: Path) -> None:
        (program,) = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"step.cu", 0, [], []))
        try:
            if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
                log = bytes(*_checked(nvrtc.nvrtcGetProgramLogSize(program)))
                _checked(nvrtc.nvrtcGetProgramLog(program, log))
                raise RuntimeError(log.rstrip(b"\0").decode(errors="replace"))
            cubin = bytes(*_checked(nvrtc.nvrtcGetCUBINSize(program)))
            _checked(nvrtc.nvrtcGetCUBIN(program, cubin))
        finally:
            nvrtc.nvrtcDestroyProgram(program)
        path.write_bytes(cubin)

    try:
        from cuda.bindings import nvrtc

        return cached((options, _checked(nvrtc.nvrtcVersion()), source), ".cubin", build).read_bytes()
    except (ImportError, OSError, RuntimeError) as error:
        raise InputError(
            f"compiling the model for CUDA failed ({str(error).strip()[:300]}). It needs "
            "cuda-bindings and NVRTC (pip install 'robodyn[cuda]'), and a writable cache folder"
        ) from error


class CudaLibrary:
    """The entry points `prepare` and `run` of loops.c, on one device."""

    def __init__(self, source: str, device: torch.device) -> None:
        cubin = compile_cubin(source, "sm_{}{}".format(*torch.cuda.get_device_capability(device)))
        from cuda.bindings import driver

        self._driver, self._device = driver, device
        try:
            with torch.cuda.device(device):
                torch.cuda.current_stream().query()  # makes torch's context the current one of this thread
                (module,) = _checked(driver.cuModuleLoadData(cubin))
                names = "prepare", "run"
                self._functions = {
                    n: _checked(driver.cuModuleGetFunction(module, n.encode()))[0] for n in names
                }
        except RuntimeError as error:
            raise InputError(f"the CUDA driver did not load the compiled model ({error})") from error

    def launch(self, name: str, blocks: int, threads: int, argument: bytes) -> None:
        """Returns at once. The driver copies the argument, so a CUDA graph can record the launch."""
        value = ctypes.create_string_buffer(argument)
        pointers = ctypes.c_void_p(ctypes.addressof(value))
        with torch.cuda.device(self._device):
            stream = self._driver.CUstream(torch.cuda.current_stream().cuda_stream)
            shape = blocks, 1, 1, threads, 1, 1
            function, address = self._functions[name], ctypes.addressof(pointers)
            _checked(self._driver.cuLaunchKernel(function, *shape, 0, stream, address, 0))


def _checked(returned: tuple) -> list[Any]:
    status, *results = returned
    if status:
        raise RuntimeError(status.name)
    return results
