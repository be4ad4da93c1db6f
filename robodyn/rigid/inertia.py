"""A body's inertia in its three forms, and the bodies that can exist.

The ten parameters are those of `spatial`. The pseudo-inertia is the 4 × 4 matrix ∫ [r, 1][r, 1]ᵀ dm, which is
positive definite exactly if some distribution of mass has these parameters (Wensing, Kim and Slotine 2018).
"""

from typing import NamedTuple

import numpy as np

from robodyn.rigid.spatial import LINK_PARAMETERS

PARAMETER_NAMES = ("mass", "mx", "my", "mz", "ixx", "iyy", "izz", "ixy", "ixz", "iyz")
TENSOR_ENTRIES = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]  # the rows and the columns of the last six


class MassProperties(NamedTuple):
    mass: float  # kg
    center: np.ndarray  # (3,), in m
    inertia: np.ndarray  # (3, 3), about the centre, in kg m²

    @classmethod
    def of(cls, pseudo: np.ndarray) -> "MassProperties":
        mass, center = pseudo[3, 3], pseudo[:3, 3] / pseudo[3, 3]
        spread = pseudo[:3, :3] - mass * np.outer(center, center)
        return cls(float(mass), center, np.trace(spread) * np.eye(3) - spread)

    def pseudo_inertia(self) -> np.ndarray:
        point = np.r_[self.center, 1]
        spread = np.trace(self.inertia) / 2 * np.eye(3) - self.inertia
        return np.pad(spread, (0, 1)) + self.mass * np.outer(point, point)

    def possible(self, least_radius: float) -> "MassProperties":
        """The nearest body whose mass spreads at least this far, in m, along every axis."""
        moments, axes = np.linalg.eigh(np.trace(self.inertia) / 2 * np.eye(3) - self.inertia)
        spread = axes * np.maximum(moments, self.mass * least_radius**2) @ axes.T
        return self._replace(inertia=np.trace(spread) * np.eye(3) - spread)


def parameters_of(pseudo: np.ndarray) -> np.ndarray:
    """From (..., 4, 4) to (..., 10)."""
    spread = pseudo[..., :3, :3]
    inertia = np.trace(spread, axis1=-2, axis2=-1)[..., None, None] * np.eye(3) - spread
    rows, columns = TENSOR_ENTRIES
    return np.concatenate([pseudo[..., 3, [3, 0, 1, 2]], inertia[..., rows, columns]], -1)


def _pseudo_inertias() -> np.ndarray:
    units = np.zeros((LINK_PARAMETERS, 4, 4))
    for unit, row, column in zip(units, *np.triu_indices(4), strict=True):
        unit[row, column] = unit[column, row] = 1
    return np.tensordot(np.linalg.inv(parameters_of(units)), units, 1)


PSEUDO_INERTIAS = _pseudo_inertias()  # (10, 4, 4): that of one unit of each parameter


def pseudo_inertia(parameters: np.ndarray) -> np.ndarray:
    """From (..., 10) to (..., 4, 4)."""
    return np.tensordot(parameters, PSEUDO_INERTIAS, 1)


def change_of_frame(pose: np.ndarray) -> np.ndarray:
    """The matrix (10, 10) from parameters in a frame with this pose (4, 4) to those in its parent."""
    return parameters_of(pose @ PSEUDO_INERTIAS @ pose.T).T


def upper_root(pseudo: np.ndarray) -> np.ndarray:
    """The upper triangular U (..., 4, 4) with U Uᵀ = pseudo: it stretches and moves a unit body into this."""
    return np.linalg.cholesky(pseudo[..., ::-1, ::-1])[..., ::-1, ::-1]


def deformed(roots: np.ndarray, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Possible bodies from any numbers: log-Cholesky coordinates (Rucker and Wensing 2022).

    Args:
        roots: (links, 4, 4), the `upper_root` of the bodies that zero changes give.
        changes: (links, 10): the log of a factor on the mass, the logs of three stretches, three shears, and
            a shift of the centre in units of the body's own size.

    Returns:
        The parameters (links, 10), and their derivatives (links, 10, 10) by the changes.
    """
    rows, columns = [0, 1, 2, 0, 0, 1, 0, 1, 2], [0, 1, 2, 1, 2, 2, 3, 3, 3]
    shape, slopes = np.zeros((len(roots), 4, 4)), np.zeros((len(roots), LINK_PARAMETERS, 4, 4))
    shape[:, rows, columns], shape[:, 3, 3] = np.c_[np.exp(changes[:, 1:4]), changes[:, 4:]], 1
    slopes[:, 0] = shape / 2
    slopes[:, range(1, 10), rows, columns] = np.c_[np.exp(changes[:, 1:4]), np.ones_like(changes[:, 4:])]
    roots = roots * np.exp(changes[:, 0] / 2)[:, None, None]
    root = roots @ shape
    half = roots[:, None] @ slopes @ root.swapaxes(1, 2)[:, None]
    derivatives = parameters_of(half + half.swapaxes(2, 3)).swapaxes(1, 2)
    return parameters_of(root @ root.swapaxes(1, 2)), derivatives
