"""Positive-definite matrices (..., n, n), handled with no check that would wait for the device."""

import torch
from torch import Tensor


def solve_definite(matrix: Tensor, columns: Tensor) -> Tensor:
    """matrix⁻¹ columns, for columns (..., n, count)."""
    root = torch.linalg.cholesky_ex(matrix).L
    half = torch.linalg.solve_triangular(root, columns, upper=False)
    return torch.linalg.solve_triangular(root.mT, half, upper=True)


def missing_diagonal(matrix: Tensor, least: Tensor) -> Tensor:
    """What to add (..., n) to a symmetric matrix's diagonal, to raise its Cholesky pivots to `least`.

    It is zero if they are already. This is a modified Cholesky factorisation after Gill and Murray.
    """
    size = matrix.diagonal(dim1=-2, dim2=-1).abs().maximum(least)
    added = []
    for index in range(len(least)):
        found, column = matrix[..., 0, 0], matrix[..., 1:, 0]
        # A small pivot under a large column would wreck the later ones. A definite matrix has none.
        bounds = torch.cat([found.abs()[..., None], column.square() / size[..., index + 1 :]], -1)
        pivot = bounds.amax(-1).maximum(least[index])
        added.append(pivot - found)
        matrix = matrix[..., 1:, 1:] - column[..., None] * (column / pivot[..., None])[..., None, :]
    return torch.stack(added, -1)
