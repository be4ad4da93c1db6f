"""Samples of a robot's motion, as tensors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from robodyn.logs.log import Log

LARGEST_SIGNAL = 1e7  # no robot's is larger, and powers of one that is would overflow float32
CHUNK_ROWS = 1024


class Rows(NamedTuple):
    """Each signal is (rows, joints), in rad or m and seconds.

    Rows that are fitted or updated on have all fields. Those to be predicted have only the first three.
    """

    q: Tensor
    qd: Tensor
    qdd: Tensor
    tau: Tensor | None = None
    t: Tensor | None = None  # (rows,) in float64, and NaN in a log without a clock
    episode: Tensor | None = None  # (rows,), the same number throughout an unbroken recording

    @classmethod
    def of(cls, log: Log, like: Tensor, tau: np.ndarray | None = None) -> "Rows":
        """Of a prepared log, with the type and device of `like`. `tau` replaces the log's own effort."""
        signals = log.q, log.qd, log.qdd, log.tau if tau is None else tau
        clock = np.full(len(log), np.nan) if log.t is None else log.t
        q, qd, qdd, *effort = (like.new_tensor(np.array(signal)) for signal in signals if signal is not None)
        t, episode = (torch.tensor(values, device=like.device) for values in (clock, log.episode))
        return cls(q, qd, qdd, effort[0] if effort else None, t, episode)

    @property
    def effort(self) -> Tensor:
        """`tau`, of rows that are known to have it."""
        assert self.tau is not None
        return self.tau

    @property
    def signals(self) -> tuple[Tensor, ...]:
        return self.q, self.qd, self.qdd, self.effort

    @property
    def size(self) -> int:
        return self.q.shape[0]

    def take(self, index: Tensor | slice) -> "Rows":
        signals: Any = (None if signal is None else signal[index] for signal in self)
        return Rows(*signals)

    def chunks(self, size: int = CHUNK_ROWS) -> list["Rows"]:
        """By default, pieces small enough for their features to stay in the cache."""
        return [self.take(slice(start, start + size)) for start in range(0, max(self.size, 1), size)]

    def in_chunks(self, function: Callable[["Rows"], Tensor]) -> Tensor:
        """A function's results (rows, ...) for all rows, in bounded memory."""
        return torch.cat([function(chunk) for chunk in self.chunks()])

    def at_most(self, count: int) -> "Rows":
        """Evenly spaced rows."""
        return self if self.size <= count else self.take(evenly(self.size, count, self.q.device))

    def vectorised(self) -> "Rows":
        return self._replace(q=rows_last(self.q), qd=rows_last(self.qd), qdd=rows_last(self.qdd))


def on_arrays(function: Callable[[Rows], Tensor], like: Tensor) -> Callable[..., np.ndarray]:
    """The function for NumPy arrays q, qd and qdd, which become tensors `like` this one."""

    def call(*state: np.ndarray) -> np.ndarray:
        rows = Rows(*(like.new_tensor(np.array(signal)) for signal in state))
        return function(rows).numpy(force=True).astype(np.float64)

    return call


def evenly(rows: int, count: int, device: torch.device) -> Tensor:
    """`count` evenly spaced indices into `rows`."""
    return torch.arange(count, device=device) * rows // count


def rows_last(values: Tensor) -> Tensor:
    """The same (rows, ...), with the rows last in memory. Results inherit that, and vectorise over them."""
    return values.transpose(0, -1).contiguous().transpose(0, -1)
