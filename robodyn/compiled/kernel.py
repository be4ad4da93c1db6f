"""A traced function, compiled, and run over a batch and through time."""

import ctypes
import struct
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import torch
from torch import Tensor

from robodyn.compiled.c_source import Trace, c_file, c_program, defines
from robodyn.compiled.compiler import LANES, load_library
from robodyn.compiled.cuda import WARP, CudaLibrary

THREAD_COST = 3_000_000  # operations on vectors, about half a millisecond: fewer do not pay for a thread
LONG_COST = 200 * THREAD_COST  # about a tenth of a second: Ctrl-C does not wait for more
MOST_PLACES = 50_000  # vectors on a thread's stack
MOST_CUDA_THREADS, MOST_CUDA_WORKSPACE = 2**17, 2**26  # floats

Batch = tuple[int, int, int]  # particles, rows, horizon
Work = tuple[int, int, int, int]  # and the substeps of each step


class Kernel:
    """With `recurrent`, each step's first output is the next step's first input.

    Inputs and outputs are float32 tensors (particles, rows, horizon, size). An input may have a 1 in place of
    any of the first three, or be a number, which stands for all its entries.
    """

    def __init__(self, trace: Trace, recurrent: bool, lanes: int) -> None:
        program = c_program(trace, lanes)
        if program.places > MOST_PLACES:
            raise NotImplementedError(f"it holds more than {MOST_PLACES:,} numbers at once")
        self.input_sizes, self.output_sizes = (
            [a.size for a in each] for each in (trace.inputs, trace.outputs)
        )
        sizes = {
            "INPUT_ARRAYS": len(trace.inputs),
            "OUTPUT_ARRAYS": len(trace.outputs),
            "SIZES": ", ".join(map(str, self.input_sizes + self.output_sizes)),
            "INPUTS": sum(self.input_sizes),
            "OUTPUTS": sum(self.output_sizes),
            "CARRIED": self.input_sizes[0] if recurrent else 0,
        }
        self.source = program.source + defines(sizes) + c_file("loops.c")
        self.used, self._places, self._cost = program.used_weights, program.places, program.cost
        self._constants, self._index = map(torch.from_numpy, (program.constants, program.table_index))
        self._job_format = "=2Q4q" + "Q3qd" * (len(trace.inputs) + len(trace.outputs))

    def table(self, weights: Sequence[Tensor]) -> Tensor:
        """All that the kernel needs to know, from the trace's weights with the numbers in `used`."""
        with torch.no_grad():
            values = torch.cat([*(tensor.reshape(-1) for tensor in weights), self._constants]).float()
        self._prepare(values)
        return values.index_select(0, self._index)

    def __call__(
        self,
        table: Tensor,
        batch: Batch,
        inputs: Sequence[Tensor | float],
        outputs: int | None = None,
        substeps: int = 1,
    ) -> list[Tensor]:
        """The first so many outputs. Each step runs the function `substeps` times on the same inputs."""
        results = [table.new_empty(*batch, size) for size in self.output_sizes[:outputs]]
        arrays = [a.contiguous() if isinstance(a, Tensor) and a.stride(3) != 1 else a for a in inputs]
        if batch[0] * batch[1]:
            self._run(table, (*batch, substeps), self._described(batch, [*arrays, *results]))
        return results

    def _described(self, batch: Batch, arrays: Sequence[Tensor | float]) -> list[float]:
        """The fields of `arrays` in loops.c."""
        fields: list[float] = []
        sizes = self.input_sizes + self.output_sizes
        for array, size in zip([*arrays, *[0.0] * (len(sizes) - len(arrays))], sizes, strict=True):
            if isinstance(array, Tensor):
                (particles, rows, horizon, width), strides = array.shape, array.stride()
                fits = particles in (1, batch[0]) and rows in (1, batch[1]) and horizon in (1, batch[2])
                if not (fits and width == size and array.dtype == torch.float32):  # C would read past its end
                    raise ValueError(f"a kernel for {(*batch, size)} floats was given {array.shape}")
                steps = strides[0] * (particles > 1), strides[1] * (rows > 1), strides[2] * (horizon > 1)
                fields += [array.data_ptr(), *steps, 0.0]
            else:
                fields += [0, 0, 0, 0, array]
        return fields

    def _packed(self, table: Tensor, workspace: int, batch: Work, arrays: list[float]) -> bytes:
        """A `struct job` of loops.c."""
        return struct.pack(self._job_format, table.data_ptr(), workspace, *batch, *arrays)

    def _prepare(self, values: Tensor) -> None:
        raise NotImplementedError

    def _run(self, table: Tensor, batch: Work, arrays: list[float]) -> None:
        raise NotImplementedError


class CpuKernel(Kernel):
    """The batch fills the vector lanes, and as many threads as torch may use."""

    def __init__(self, trace: Trace, recurrent: bool, lanes: int = LANES) -> None:
        super().__init__(trace, recurrent, lanes)
        self._lanes, self._row_sizes = lanes, (sum(self.input_sizes), sum(self.output_sizes))
        self._load()

    def __getstate__(self) -> dict:
        return {name: value for name, value in vars(self).items() if name != "_library"}

    def __setstate__(self, state: dict) -> None:
        vars(self).update(state)
        self._load()

    def row(self, table: Tensor, inputs: np.ndarray) -> tuple[np.ndarray, bool]:
        """All outputs of one row side by side, in float64 like the inputs, and whether they are finite."""
        (size, results), given = self._row_sizes, inputs.tobytes()
        assert len(given) == 8 * size
        outputs = np.empty(results)
        address = ctypes.addressof(ctypes.c_char.from_buffer(outputs.data))  # quicker than `outputs.ctypes`
        return outputs, self._library.run_row(table.data_ptr(), given, address) != 0

    def row_address(self) -> int:
        """Of `run_row` in loops.c, for other C to call."""
        return ctypes.cast(self._library.run_row, ctypes.c_void_p).value or 0

    def _load(self) -> None:
        self._library = load_library(self.source)
        self._library.prepare.argtypes = [ctypes.c_void_p]
        self._library.run.argtypes = [ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p]
        self._library.run_row.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p]

    def _prepare(self, values: Tensor) -> None:
        self._library.prepare(values.data_ptr())

    def _run(self, table: Tensor, batch: Work, arrays: list[float]) -> None:
        job, members = self._packed(table, 0, batch, arrays), batch[0] * batch[1]
        vectors = -(-members // self._lanes)
        cost = vectors * batch[2] * batch[3] * self._cost
        threads = max(min(torch.get_num_threads(), vectors, cost // THREAD_COST), 1)
        is_long = cost > LONG_COST
        if threads == 1 and not is_long:
            self._library.run(job, 0, members, None)
            return
        # Small pieces, so that a thread on a busy core holds nobody up.
        piece = self._lanes * -(-vectors // (4 * threads))
        firsts = iter(range(0, members, piece))
        cancelled = ctypes.c_int(0)

        def work() -> None:
            for first in firsts:
                self._library.run(job, first, min(first + piece, members), ctypes.byref(cancelled))

        # Python notices Ctrl-C only outside of C, so during long work this thread only waits.
        helpers = threads if is_long else threads - 1
        with ThreadPoolExecutor(helpers) as pool:
            try:
                running = [pool.submit(work) for _ in range(helpers)]
                if not is_long:
                    work()
                while wait(running, timeout=0.1).not_done:
                    pass
            finally:
                cancelled.value = 1


class CudaKernel(Kernel):
    """A thread for each member of the batch. Nothing waits for the device, or copies to it."""

    def __init__(self, trace: Trace, recurrent: bool, device: torch.device) -> None:
        super().__init__(trace, recurrent, lanes=1)
        self._library = CudaLibrary(self.source, device)
        self._constants, self._index = self._constants.to(device), self._index.to(device)

    def _prepare(self, values: Tensor) -> None:
        self._library.launch("prepare", 1, 1, struct.pack("=Q", values.data_ptr()))

    def _run(self, table: Tensor, batch: Work, arrays: list[float]) -> None:
        threads = min(batch[0] * batch[1], MOST_CUDA_THREADS, MOST_CUDA_WORKSPACE // self._places)
        blocks = -(-threads // WARP)
        # Freed memory goes only to later work on the same stream, so the kernel may outlive this tensor.
        workspace = table.new_empty(blocks * WARP * self._places)
        job = self._packed(table, workspace.data_ptr(), batch, arrays)
        self._library.launch("run", blocks, WARP, job)
