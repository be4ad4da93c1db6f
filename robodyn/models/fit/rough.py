"""A rough model that needs no geometry. It finds spikes before they spoil the search for the chain."""

import torch
from torch import Tensor

from robodyn.bayes.arrays import seeded
from robodyn.bayes.linalg import identity
from robodyn.models.rows import Rows
from robodyn.models.scales import Scales

FITTED_ROWS, POSE_FEATURES, RIDGE, ROUNDS = 3000, 4, 1e-3, 4  # features per joint; rounds of reweighting


def rough_effort(rows: Rows, scales: Scales) -> Tensor:
    """(rows, joints): a regression on the state and on random features of the pose, with Cauchy errors."""
    pose, speed, generator = scales.pose(rows.q), rows.qd / scales.speed, seeded(0)
    count = POSE_FEATURES * speed.shape[1]
    mix, shift = (torch.randn(size, count, generator=generator).to(pose) for size in (pose.shape[1], 1))
    bent = (pose @ mix / pose.shape[1] ** 0.5 + shift).tanh()
    signals = [
        rows.qdd / scales.acceleration,
        speed,
        (20 * speed).tanh(),
        pose,
        bent,
        torch.ones_like(pose[:, :1]),
    ]
    features, stride = torch.cat(signals, 1).double(), 1 + rows.size // FITTED_ROWS
    x, y = features[::stride], rows.effort[::stride].double().T[..., None]
    weight = torch.ones_like(y)
    for _ in range(ROUNDS):
        weighted = (weight * x).mT
        solution = torch.linalg.solve(weighted @ x + RIDGE * len(x) * identity(x.shape[1], x), weighted @ y)
        error = (y - x @ solution).abs()
        weight = 1 / (1 + (error / (4 * error.median(1, keepdim=True).values + 1e-12)).square())
    return (features @ solution[..., 0].T).to(pose)
