"""Rest is familiar in any pose that the fitted log passed through, even if it never stopped there.

A model keeps no rows of its log. So familiar states are found again, by descending the novelty from random
ones, and a resting robot is scored as if it moved like those whose poses are nearest to its own.
"""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy.spatial import KDTree

from robodyn.models.model import Model
from robodyn.models.rows import Rows

STATES = 2048
STEPS = 60
NEIGHBOURS = 4
START_WIDTHS = (2.0, 1.0, 1.0)  # of the random q, qd and qdd, relative to the log's
FIRST_STEP = 0.4  # on that scale too
FAMILIAR_ENOUGH = 0.15  # a novelty: lower still, all states would gather where the log is densest
RANGE_MARGIN = 0.05  # of a joint's logged range
REST_SHARES = [[0.25], [1.0]]  # of the typical qd and qdd
REST_FLOORS = [[0.05], [0.5]]  # rad or m, per s and per s²
SAME_POSE = 0.01  # of a joint's spread

Novelty = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # from q, qd and qdd (rows, joints)
_found: WeakKeyDictionary[Model, tuple[int, "KnownPoses"]] = WeakKeyDictionary()


def is_resting(core: Model, qd: np.ndarray, qdd: np.ndarray) -> np.ndarray:
    """From (rows, joints) to (rows,)."""
    typical = np.array([core.scales.speed.tolist(), core.scales.acceleration.tolist()])
    speed, acceleration = np.maximum(REST_SHARES * typical, REST_FLOORS)
    return np.asanyarray(((np.abs(qd) <= speed) & (np.abs(qdd) <= acceleration)).all(axis=1))


def known_poses(core: Model) -> "KnownPoses":
    if core not in _found or _found[core][0] != core.revision:
        _found[core] = core.revision, KnownPoses(core)
    return _found[core][1]


class KnownPoses:
    """`resolution` is, per joint, a change of position that hardly changes the novelty."""

    def __init__(self, core: Model) -> None:
        scales = core.scales
        self._spread, lowest, highest = (
            np.array(values.tolist()) for values in (scales.spread, scales.lowest, scales.highest)
        )
        margin = RANGE_MARGIN * (highest - lowest) + self._spread / 10
        self._lowest, self._highest = lowest - margin, highest + margin
        self._states = _familiar_states(core)
        self.resolution = SAME_POSE * self._spread
        self._tree = KDTree(self.place(self._states[0]))

    def novelty(self, q: np.ndarray, score: Novelty) -> np.ndarray:
        """Of rest in the poses (rows, joints). It is infinite outside the logged range."""
        nearest = self._tree.query(self.place(q), NEIGHBOURS)[1].T
        least = np.min([score(q, *self._states[1:, each]) for each in nearest], axis=0)
        return np.where(self.is_logged(q), least, np.inf)

    def is_logged(self, q: np.ndarray) -> np.ndarray:
        return np.asanyarray(((q >= self._lowest) & (q <= self._highest)).all(axis=1))

    def table(self) -> np.ndarray:
        """(states, 4 × joints): each familiar state's `place`, qd and qdd, for a search without the tree."""
        return np.hstack([self._tree.data, *self._states[1:]])

    def place(self, q: np.ndarray) -> np.ndarray:
        """A whole turn is no distance."""
        return np.concatenate([np.sin(q) / self._spread, np.cos(q) / self._spread], axis=1)


@torch.inference_mode(False)
@torch.enable_grad()
def _familiar_states(core: Model) -> np.ndarray:
    """q, qd and qdd, (3, states, joints)."""
    scales, like = core.scales, core.anchor
    unit = torch.stack([scales.spread, scales.speed, scales.acceleration])[:, None]
    origin = torch.stack([scales.centre, 0 * like, 0 * like])[:, None]
    widths = np.reshape(START_WIDTHS, (3, 1, 1))
    x = like.new_tensor(np.random.default_rng(0).normal(0, widths, (3, STATES, len(like))))
    momentum = torch.zeros_like(x)
    for step in range(STEPS):
        scores = core.novelty(Rows(*origin + unit * x.requires_grad_()))
        (slope,) = torch.autograd.grad(scores.clamp_min(FAMILIAR_ENOUGH).log().sum(), x)
        momentum = momentum / 2 + slope / (torch.linalg.vector_norm(slope, dim=(0, 2), keepdim=True) + 1e-9)
        x = x.detach() - FIRST_STEP * (1 - step / STEPS) ** 1.5 * momentum
    states = (origin + unit * x).cpu().double().numpy()
    reached = scores.detach().cpu().double().numpy()
    return states[:, reached <= max(1, np.sort(reached)[NEIGHBOURS])]
