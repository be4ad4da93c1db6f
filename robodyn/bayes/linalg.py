"""Cholesky factors that fail with a message."""

import torch
from torch import Tensor

from robodyn.errors import FitError


def cholesky(matrix: Tensor) -> Tensor:
    """Lower factors of positive-definite matrices (..., m, m), with jitter where rounding spoiled one."""
    root, failed = torch.linalg.cholesky_ex(matrix)
    for jitter in (1e-10, 1e-8, 1e-6):
        if not failed.any():
            break
        diagonal = torch.diag_embed(matrix.detach().diagonal(dim1=-2, dim2=-1))
        root, failed = torch.linalg.cholesky_ex(matrix + jitter * diagonal)
    if failed.any() or not root.isfinite().all():
        raise FitError(
            "the fit broke down numerically (a covariance matrix is not positive definite): "
            "look for extreme values in the data, or lower the learning rate if you set one"
        )
    return root


def whiten(root: Tensor, columns: Tensor) -> Tensor:
    """L⁻¹ columns, for a lower factor L."""
    return torch.linalg.solve_triangular(root, columns, upper=False)


def log_determinant(root: Tensor) -> Tensor:
    """log |L Lᵀ|."""
    return 2 * root.diagonal(dim1=-2, dim2=-1).log().sum(-1)


def identity(size: int, like: Tensor) -> Tensor:
    return torch.eye(size, dtype=like.dtype, device=like.device)
