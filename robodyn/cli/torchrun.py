"""Commands that `torchrun` starts once per process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

import torch
import torch.distributed as dist

from robodyn.bayes.arrays import usable_device
from robodyn.errors import InputError

TIMEOUT = timedelta(hours=6)  # to wait for a process with more to read; one that dies is noticed at once


class Share(NamedTuple):
    """This process's part of the job."""

    paths: Sequence[str]
    device: str
    distributed: bool
    is_first: bool  # rank 0, which prints and writes the results


@contextmanager
def process_share(paths: Sequence[str], device: str) -> Iterator[Share]:
    """All of the files, or under torchrun every n-th of them."""
    if not (dist.is_available() and dist.is_torchelastic_launched()):
        yield Share(paths, device, distributed=False, is_first=True)
        return
    if device == "cuda":
        device = f"cuda:{dist.get_node_local_rank()}"
    if on_gpu := usable_device(device).type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if on_gpu else "gloo", timeout=TIMEOUT)
    try:
        rank, size = dist.get_rank(), dist.get_world_size()
        if len(paths) < size:
            raise InputError(f"{size} processes need at least {size} log files, and there are {len(paths)}")
        yield Share(paths[rank::size], device, distributed=True, is_first=rank == 0)
    finally:
        dist.destroy_process_group()
