"""The processes of a distributed fit. Only tensors pass between them, never pickles."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from robodyn.errors import FitError, InputError


class Processes:
    """Every process makes the same calls in the same order. With one process, they change nothing."""

    def __init__(self, distributed: bool = False, device: torch.device | None = None) -> None:
        if distributed and not dist.is_initialized():
            raise InputError("a distributed fit needs torch.distributed.init_process_group() first")
        self.rank, self.size = (dist.get_rank(), dist.get_world_size()) if distributed else (0, 1)
        self._device = device  # NCCL passes only tensors that are on a GPU

    def total(self, values: Tensor) -> Tensor:
        """The sum over all processes."""
        return self._shared(dist.all_reduce, values)

    def first(self, values: Tensor) -> Tensor:
        """Those of rank 0."""
        return self._shared(lambda sent: dist.broadcast(sent, 0), values)

    def first_json(self, value: Any) -> Any:
        text = torch.tensor(list(json.dumps(value).encode()), dtype=torch.uint8)
        length = int(self.first(torch.tensor([len(text)])))
        return json.loads(bytes(self.first(text.resize_(length)).tolist()))

    def pooled(self, rows: Tensor) -> Tensor:
        """Everyone's rows, in the order of the ranks."""
        counts = self.total(len(rows) * (torch.arange(self.size) == self.rank)).tolist()
        before, after = sum(counts[: self.rank]), sum(counts[self.rank + 1 :])
        return self.total(torch.nn.functional.pad(rows.T, (before, after)).T)

    def average(self, gradients: Sequence[Tensor]) -> None:
        """In place."""
        if self.size > 1:
            mean = self.total(torch.cat([gradient.flatten() for gradient in gradients])) / self.size
            for gradient, values in zip(gradients, mean.split([g.numel() for g in gradients]), strict=True):
                gradient.copy_(values.view_as(gradient))

    def _shared(self, collective: Callable[[Tensor], object], values: Tensor) -> Tensor:
        if self.size == 1:
            return values
        sent = values.to(self._device, copy=True).contiguous()
        try:
            collective(sent)
        except RuntimeError as error:
            raise FitError(f"another process of the fit has failed or does not answer: {error}") from error
        return sent.to(values.device)
