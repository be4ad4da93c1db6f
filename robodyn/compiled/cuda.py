"""Compiling CUDA source with NVRTC, and launching it on torch's current stream."""

import ctypes
from pathlib import Path
from typing import Any, NamedTuple

import torch

from robodyn.compiled.compiler import cached
from robodyn.errors import InputError

WARP = 32
MOST_THREADS = 256  # in a block, as loops.cu says
# Division and roots are good to two units in the last place. Exact ones cost calls and registers.
ARITHMETIC = "--prec-div=false", "--prec-sqrt=false", "--ftz=true"
OPTIONS = "--device-as-default-execution-space", "--ptxas-options=-v", *ARITHMETIC


class Compiled(NamedTuple):
    cubin: bytes
    report: str  # the compiler's own: registers, stack and spills


def compile_source(source: str, architecture: int) -> Compiled:
    """Machine code for an architecture such as 90. This needs no GPU."""
    nvrtc = _nvrtc()
    if architecture not in (known := _checked(nvrtc.nvrtcGetSupportedArchs())[0]):
        age = "older" if architecture < min(known) else "newer"
        raise InputError(
            f"NVRTC {'.'.join(map(str, _checked(nvrtc.nvrtcVersion())))} compiles for sm_{min(known)} to "
            f"sm_{max(known)}, and not for this GPU's sm_{architecture}: install torch and cuda-bindings for "
            f"a CUDA version that is {age}"
        )
    options = [option.encode() for option in (f"--gpu-architecture=sm_{architecture}", *OPTIONS)]
    (program,) = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"step.cu", 0, [], []))
    try:
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = bytes(*_checked(nvrtc.nvrtcGetProgramLogSize(program)))
        _checked(nvrtc.nvrtcGetProgramLog(program, log))
        report = log.rstrip(b"\0").decode(errors="replace").strip()
        if failed:
            raise InputError(f"NVRTC did not compile the model ({report[:300]})")
        cubin = bytes(*_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, cubin))
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    return Compiled(cubin, report)


def cached_cubin(source: str, architecture: int) -> bytes:
    recipe = OPTIONS, architecture, _checked(_nvrtc().nvrtcVersion()), source

    def build(path: Path) -> None:
        path.write_bytes(compile_source(source, architecture).cubin)

    try:
        return cached(recipe, ".cubin", build).read_bytes()
    except OSError as error:
        raise InputError(f"compiling the model for CUDA needs a writable cache folder ({error})") from error


class CudaLibrary:
    """The entry points `prepare` and `run` of loops.cu, on one device.

    Attributes:
        processors: how many blocks of the largest kind the device runs at once.
        most_shared: the bytes of shared memory that a block of `run` may have.
    """

    def __init__(self, source: str, device: torch.device) -> None:
        _nvrtc()
        from cuda.bindings import driver

        properties = torch.cuda.get_device_properties(device)
        cubin = cached_cubin(source, 10 * properties.major + properties.minor)
        self._driver = driver
        self._device = device
        self.processors = properties.multi_processor_count
        self.most_shared = getattr(properties, "shared_memory_per_block_optin", 48 * 1024)  # torch 2.6 tells
        with torch.cuda.device(device):
            torch.cuda.current_stream().query()  # makes torch's context the current one of this thread
            (module,) = _checked(driver.cuModuleLoadData(cubin))
            self._functions = {
                name: _checked(driver.cuModuleGetFunction(module, name.encode()))[0]
                for name in ("prepare", "run")
            }
            shared = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            _checked(driver.cuFuncSetAttribute(self._functions["run"], shared, self.most_shared))

    def launch(self, name: str, blocks: int, threads: int, shared: int, argument: bytes) -> None:
        """Returns at once. The driver copies the argument, so a CUDA graph can record the launch."""
        value = ctypes.create_string_buffer(argument)
        pointers = ctypes.c_void_p(ctypes.addressof(value))
        with torch.cuda.device(self._device):
            stream = self._driver.CUstream(torch.cuda.current_stream().cuda_stream)
            shape = blocks, 1, 1, threads, 1, 1
            address = ctypes.addressof(pointers)
            _checked(self._driver.cuLaunchKernel(self._functions[name], *shape, shared, stream, address, 0))


def _nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # loads the library
    except (ImportError, OSError, RuntimeError) as error:
        raise InputError(
            f"compiling the model for CUDA needs cuda-bindings and NVRTC ({str(error).strip()[:200]}): "
            "pip install 'robodyn[cuda]'"
        ) from error
    return nvrtc


def _checked(returned: tuple) -> list[Any]:
    status, *results = returned
    if status:
        raise InputError(f"CUDA refused the compiled model ({status.name})")
    return results
