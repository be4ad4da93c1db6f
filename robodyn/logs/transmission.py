"""The matrix between a robot's joints and its motors: motor angles = transmission @ joint angles."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from robodyn.errors import InputError

Transmission = tuple[tuple[float, ...], ...]  # a row per motor, a column per joint


def checked_transmission(given: ArrayLike, names: Sequence[str], actuated: Sequence[bool]) -> Transmission:
    """From a matrix (joints, joints) or a ratio per joint. A passive joint's ratio becomes 1."""
    matrix = square_matrix("transmission", given, len(names))
    for joint in np.flatnonzero(np.logical_not(actuated)).tolist():
        matrix[joint, joint] = 0
        if matrix[joint].any() or matrix[:, joint].any():
            raise InputError(f"{names[joint]} is passive, so the transmission cannot couple it to a motor")
        matrix[joint, joint] = 1
    if idle := [name for name, column in zip(names, matrix.T, strict=True) if not column.any()]:
        raise InputError(f"in the transmission no motor turns with {', '.join(idle)}")
    if np.linalg.cond(matrix / np.abs(matrix).max(axis=0)) > 1e8:
        raise InputError("the transmission has no inverse: some motion of the joints would turn no motor")
    return tuple(map(tuple, matrix.tolist()))


def square_matrix(what: str, given: ArrayLike, count: int) -> np.ndarray:
    """A finite matrix (count, count), from one, from its diagonal, or from one ratio for all."""
    try:
        matrix = np.asarray(given).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{what} must hold real numbers, in rows of one length, not {given!r}") from error
    if matrix.shape not in ((), (count,), (count, count)):
        raise InputError(
            f"{what} must be a ({count}, {count}) matrix or a ratio per joint, but has shape {matrix.shape}"
        )
    if not np.isfinite(matrix).all():
        raise InputError(f"{what} must be finite, not {matrix.tolist()}")
    return matrix if matrix.ndim == 2 else np.diag(np.broadcast_to(matrix, count))


def transmission_of(columns: Sequence[int], whole: Transmission, names: Sequence[str]) -> Transmission:
    """That of these joints alone, in this order. Joints that share a motor cannot be parted."""
    matrix = np.array(whole)
    motors = np.flatnonzero(matrix[:, list(columns)].any(axis=1)).tolist()
    for motor in motors:
        group = np.flatnonzero(matrix[motor]).tolist()
        if not set(group) <= set(columns):
            raise InputError(
                f"one motor turns with {' and '.join(names[joint] for joint in group)}, so its friction and "
                "inertia act on each of them: choose all of these joints, or none"
            )
    rows = columns if set(motors) == set(columns) else motors  # a motor stays in its joint's place
    return tuple(map(tuple, matrix[np.ix_(rows, columns)].tolist()))
