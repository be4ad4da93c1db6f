"""What a predicted effort is made of."""

import numpy as np

from robodyn.logs.log import Log
from robodyn.models.inverse import InverseDynamics
from robodyn.models.rows import Rows

MOST_ROWS = 20_000  # evenly spaced
UNEXPLAINED = "unexplained"


def variance_shares(model: InverseDynamics, log: Log) -> dict[str, np.ndarray]:
    """Each part's covariance with the effort, over the effort's variance: (joints,), adding up to 1.

    The effort is the prepared log's, or without one the predicted. A part that works against the others has
    a negative share. A constant effort has none but zeros.
    """
    spaced = slice(None, None, 1 + len(log) // MOST_ROWS)
    rows = Rows.of(log, model.core.anchor).take(spaced)
    parts = {name: part.cpu().double().numpy() for name, part in model.core.effort_parts(rows).items()}
    if log.tau is not None:
        parts[UNEXPLAINED] = log.tau[spaced] - sum(parts.values())
    total = np.sum(list(parts.values()), axis=0)
    swing = (total - total.mean(0)) * (total.std(0) > 1e-6 * np.abs(total).max(0))
    variance = np.maximum(np.mean(swing**2, axis=0), 1e-300)
    return {name: np.mean(part * swing, axis=0) / variance for name, part in parts.items()}
