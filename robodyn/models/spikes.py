"""The robust part of the likelihood: a row is ordinary, or a spike that says nothing of the robot."""

import numpy as np
import torch
from scipy.ndimage import median_filter
from torch import Tensor

from robodyn.models.rows import Rows

WINDOW = 9  # rows, of which a spike may last fewer than half
JUMPS, ERRORS, MOTIONS = 10, 4, 3  # how many usual jumps, errors or motions a spike must exceed


def spike_rows(rows: Rows, predicted: Tensor) -> Tensor:
    """A mask of the rows in which a signal sticks out from its neighbours for no reason.

    An effort must also stick out from the `predicted` one (rows, joints). So a sharp command that did move
    the robot is no spike, and neither is a step of friction that the prediction has missed.
    """
    qd, qdd, tau, error = (x.cpu().numpy() for x in (rows.qd, rows.qdd, rows.effort, rows.effort - predicted))
    found = _sticks_out(error, ERRORS) & (_jump(tau) > _jump(error) / 2)
    # A real jolt is also a spike of the acceleration, but the effort then goes with it.
    found |= _sticks_out(qd, MOTIONS) | (_sticks_out(qdd, MOTIONS) & ~_sticks_out(tau, 0))
    return torch.as_tensor(found.any(1), device=rows.q.device)


def _sticks_out(signal: np.ndarray, sizes: float) -> np.ndarray:
    jump, size = _jump(signal), _usual(signal - np.median(signal, axis=0))
    # A signal that mostly rests has no usual size, so whatever it does at length counts too.
    lasting = np.ptp(median_filter(signal, (WINDOW, 1), mode="mirror"), axis=0) / 2
    return jump > np.maximum(JUMPS * _usual(jump), np.maximum(sizes * size, lasting) + 1e-3)


def _jump(signal: np.ndarray) -> np.ndarray:
    return np.abs(signal - median_filter(signal, (WINDOW, 1), mode="mirror"))


def _usual(values: np.ndarray) -> np.ndarray:
    return np.quantile(np.abs(values), 0.9, axis=0)
