"""A traced function, compiled, and run over a batch and through time."""

import ctypes
import struct
from collections.abc import Container, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import torch
from torch import Tensor

from robodyn.compiled.c_source import Program, c_program
from robodyn.compiled.compiler import LANES, load_library
from robodyn.compiled.cuda import MOST_THREADS, WARP, CudaLibrary
from robodyn.compiled.cuda_source import cuda_program
from robodyn.compiled.graph import Trace

THREAD_COST = 3_000_000  # operations on vectors, about half a millisecond: fewer do not pay for a thread
LONG_COST = 200 * THREAD_COST  # about a tenth of a second: Ctrl-C does not wait for more
MOST_PLACES = 50_000  # vectors on a thread's stack

Batch = tuple[int, int, int]  # particles, rows, horizon
Work = tuple[int, int, int, int]  # and the substeps of each step


class Kernel:
    """With `recurrent`, each step's first output is the next step's first input.

    Inputs and outputs are float32 tensors (particles, rows, horizon, size). An input may have a 1 in place of
    any of the first three, or be a number, which stands for all its entries.
    """

    def __init__(self, trace: Trace, program: Program) -> None:
        self.input_sizes = [nodes.size for nodes in trace.inputs]
        self.output_sizes = [nodes.size for nodes in trace.outputs]
        self.source = program.source
        self.used = program.recipe.used_weights
        self._places = program.places
        self._cost = program.cost
        self._constants = torch.from_numpy(program.recipe.constants)
        self._index = torch.from_numpy(program.recipe.entries)
        self._job_format = "=Q4q" + "Q3qf4x" * (len(trace.inputs) + len(trace.outputs))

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
        *,
        summed: Container[int] = (),
        dropped: Container[int] = (),
    ) -> list[Tensor]:
        """The first so many outputs. Each step runs the function `substeps` times on the same inputs.

        The outputs whose numbers are in `summed` have their sum in place of the horizon, and those in
        `dropped` are left out.
        """
        results = [
            0.0 if at in dropped else table.new_empty(*batch[:2], 1 if at in summed else batch[2], size)
            for at, size in enumerate(self.output_sizes[:outputs])
        ]
        arrays = [a.contiguous() if isinstance(a, Tensor) and a.stride(3) != 1 else a for a in inputs]
        if batch[0] * batch[1]:
            self._run(table, (*batch, substeps), self._described(batch, [*arrays, *results]))
        return [result for result in results if isinstance(result, Tensor)]

    def _described(self, batch: Batch, arrays: Sequence[Tensor | float]) -> list[float]:
        """The fields of `arrays` in job.h."""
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

    def _packed(self, table: Tensor, batch: Work, arrays: list[float]) -> bytes:
        """A `struct job` of job.h."""
        return struct.pack(self._job_format, table.data_ptr(), *batch, *arrays)

    def _prepare(self, values: Tensor) -> None:
        raise NotImplementedError

    def _run(self, table: Tensor, batch: Work, arrays: list[float]) -> None:
        raise NotImplementedError


class CpuKernel(Kernel):
    """The batch fills the vector lanes, and as many threads as torch may use."""

    def __init__(self, trace: Trace, recurrent: bool, lanes: int = LANES) -> None:
        super().__init__(trace, c_program(trace, recurrent, lanes))
        if self._places > MOST_PLACES:
            raise NotImplementedError(f"it holds more than {MOST_PLACES:,} numbers at once")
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
        job, members = self._packed(table, batch, arrays), batch[0] * batch[1]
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
        super().__init__(trace, cuda_program(trace, recurrent))
        self._library = CudaLibrary(self.source, device)
        self._constants, self._index = self._constants.to(device), self._index.to(device)

    def _prepare(self, values: Tensor) -> None:
        self._library.launch("prepare", 1, MOST_THREADS, 0, struct.pack("=Q", values.data_ptr()))

    def _run(self, table: Tensor, batch: Work, arrays: list[float]) -> None:
        members = batch[0] * batch[1]
        shared = 4 * WARP * self._places  # bytes for each warp
        # The warps of a block share the fetching of code and weights, but a small batch should spread out.
        spread = -(-members // (WARP * self._library.processors))
        warps = min(MOST_THREADS // WARP, self._library.most_shared // max(shared, 1), spread)
        blocks = -(-members // (WARP * warps))
        self._library.launch("run", blocks, WARP * warps, shared * warps, self._packed(table, batch, arrays))
