"""Positive-definite matrices (..., n, n), handled with no check that would wait for the device."""

import torch
from torch import Tensor


def solve_definite(matrix: Tensor, columns: Tensor) -> Tensor:
    """matrix⁻¹ columns, for columns (..., n, count)."""
    root = torch.linalg.cholesky_ex(matrix).L
    half = torch.linalg.solve_triangular(root, columns, upper=False)
    return torch.linalg.solve_triangular(root.mT, half, upper=True)
