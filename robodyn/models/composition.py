"""What a predicted effort is made of."""

import numpy as np
import torch

from robodyn.logs.log import Log
from robodyn.models.columns import DRIVE_COLUMNS, FRICTION, REVERSAL, ROTOR, VISCOUS, drive_columns
from robodyn.models.inverse import InverseDynamics, internals

MOST_ROWS = 20_000  # evenly spaced
PARTS = ("gravity", "inertia", "Coriolis", "friction", "offset and ripple", "learned residual")
UNEXPLAINED = "unexplained"


@torch.no_grad()
def composition(
    model: InverseDynamics, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray
) -> dict[str, np.ndarray]:
    """Efforts (rows, joints) for each of PARTS, which add up to the predicted mean."""
    blocks, calibration = internals(model)
    physics, scales = blocks.physics, blocks.scales
    position, speed, acceleration = (
        calibration.trust.new_tensor(np.array(signal)) for signal in (q, qd, qdd)
    )
    still = torch.zeros_like(position)
    gravity = physics.rigid_mean(position, still, still)
    drive = physics.weights[:, -DRIVE_COLUMNS:, None] * drive_columns(scales, position, speed, acceleration)
    friction = drive[:, VISCOUS] + drive[:, FRICTION].sum(1) + drive[:, REVERSAL].sum(1)
    parts = [
        gravity,
        physics.rigid_mean(position, still, acceleration) - gravity + drive[:, ROTOR].T,
        physics.rigid_mean(position, speed, still) - gravity,
        friction.T,
        (drive.sum(1) - friction - drive[:, ROTOR]).T,
    ]
    parts.append(model.predict_mean(position, speed, acceleration) - torch.stack(parts).sum(0))
    return {name: part.cpu().double().numpy() for name, part in zip(PARTS, parts, strict=True)}


def variance_shares(model: InverseDynamics, log: Log) -> dict[str, np.ndarray]:
    """Each part's covariance with the effort, over the effort's variance: (joints,), adding up to 1.

    The effort is the prepared log's, or without one the predicted. A part that works against the others has
    a negative share. A constant effort has none but zeros.
    """
    rows = slice(None, None, 1 + len(log) // MOST_ROWS)
    parts = composition(model, *(np.asarray(signal)[rows] for signal in (log.q, log.qd, log.qdd)))
    if log.tau is not None:
        parts[UNEXPLAINED] = log.tau[rows] - sum(parts.values())
    total = np.sum(list(parts.values()), axis=0)
    swing = (total - total.mean(0)) * (total.std(0) > 1e-6 * np.abs(total).max(0))
    variance = np.maximum(np.mean(swing**2, axis=0), 1e-300)
    return {name: np.mean(part * swing, axis=0) / variance for name, part in parts.items()}
