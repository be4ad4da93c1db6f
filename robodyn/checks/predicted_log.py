"""A log with the model's prediction for it: what every finding of a check starts from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from robodyn.bayes.prediction import Prediction
from robodyn.checks.findings import Event
from robodyn.logs.log import Log
from robodyn.logs.prepare import Prepared
from robodyn.models.baseline import Standardiser
from robodyn.models.inverse import InverseDynamics

EVENT_GAP = 0.1  # s: a shorter pause does not end an event


@dataclass(frozen=True)
class Timeline:
    """The rows that a check judges, and how they make events."""

    log: Log
    rows: np.ndarray  # each one's index in the given log
    period: float  # s
    stretch: np.ndarray  # per row: the same number for rows that follow each other without a pause

    def runs(self, mask: np.ndarray) -> list[slice]:
        """The runs of true rows, with short pauses bridged. None reaches from one stretch into the next."""
        rows = np.flatnonzero(mask)
        apart = (np.diff(rows) > 1 + EVENT_GAP / self.period) | (np.diff(self.stretch[rows]) != 0)
        groups = np.split(rows, np.flatnonzero(apart) + 1)
        return [slice(int(group[0]), int(group[-1]) + 1) for group in groups if len(group)]

    def event(
        self, run: slice, kind: str, joint: int, size: float, causes: tuple[tuple[str, str], ...] = ()
    ) -> Event:
        t = self.log.t
        first = run.start
        last = run.stop - 1
        start, end = (None if t is None else float(t[row]) for row in (first, last))
        rows = int(self.rows[first]), int(self.rows[last])
        return Event(kind, *rows, start, end, self.log.joint_names[joint], float(size), causes)

    def names(self, mask: ArrayLike) -> str:
        return ", ".join(
            name for name, chosen in zip(self.log.joint_names, np.asarray(mask), strict=True) if chosen
        )


@dataclass(frozen=True)
class PredictedLog(Timeline):
    model: InverseDynamics
    standardiser: Standardiser
    prepared: Prepared
    prediction: Prediction
