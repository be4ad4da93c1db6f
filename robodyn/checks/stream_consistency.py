"""The consistency tests of logs, fed a sample at a time."""

import numpy as np

from robodyn.logs.consistency import DriftTest, FreezeTest, nearest_turn

AVERAGED_SECONDS, MOST_AVERAGED = 0.04, 16


class StreamConsistency:
    """The drift test sees means of a few samples, which keep the relation of a signal and its derivative.

    That spares most steps its cost.
    """

    def __init__(self, period: float, revolute: np.ndarray) -> None:
        self._count, self._turn = (
            int(np.clip(AVERAGED_SECONDS / period, 1, MOST_AVERAGED)),
            2 * np.pi * revolute,
        )
        self._seconds, self._filtered = self._count * period, False
        self._drift, self._freeze = DriftTest(self._seconds, self._turn), FreezeTest(period, len(revolute))
        self.restart()

    def restart(self) -> None:
        self._freeze.restart()
        self.interrupt()

    def interrupt(self) -> None:
        """After a lost sample. A frozen joint stays frozen."""
        self._drift.restart()
        self._pending: list[np.ndarray] = []
        self._before: np.ndarray | None = None
        self._drifting = np.zeros(len(self._turn), bool)

    def __call__(self, latest: np.ndarray, states: np.ndarray | None, filtered: bool) -> np.ndarray:
        """Which joints are frozen, or have signals that contradict each other.

        Args:
            latest: q, qd and tau, (3, joints).
            states: q, qd and perhaps qdd, if there is a velocity.
            filtered: whether those come from the filter, and so are of an earlier sample.
        """
        if filtered != self._filtered:
            self._filtered, self._pending, self._before = filtered, [], None
        if states is not None:
            self._pending.append(states)
        if len(self._pending) == self._count:
            self._test_pending()
        return self._freeze(latest[None])[0] | self._drifting

    def _test_pending(self) -> None:
        signals = min(map(len, self._pending))
        block, self._pending = np.array([states[:signals] for states in self._pending]), []
        block[:, 0] -= nearest_turn(block[:, 0] - block[0, 0], self._turn)
        before, after = self._before, block.sum(axis=0) / self._count
        if before is not None:
            both = min(len(before), signals)
            ratio = self._drift(before[None, :both], after[None, :both], self._seconds)[0][0]
            self._drifting = np.maximum(ratio[0], ratio[-1]) > 1
        self._before = after
