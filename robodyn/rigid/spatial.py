"""Spatial vector algebra (Featherstone, "Rigid Body Dynamics Algorithms"), as constant tables.

A motion is (angular, linear) and a wrench is (moment, force), both at the origin of a joint's frame. A link's
ten inertial parameters are its mass, its first moment (x, y, z) and its inertia (xx, yy, zz, xy, xz, yz)
about that origin.
"""

import numpy as np

MOMENT_ORDERS = (0, 1, 1, 1, 2, 2, 2, 2, 2, 2)  # the power of length in each inertial parameter
LINK_PARAMETERS = len(MOMENT_ORDERS)
MASSIVE = 4  # the first parameters, mass and first moment, are the only ones that give a force
TURN, SLIDE = 2, 5  # the entry of a motion that each kind of joint drives

SKEW = np.cross(np.eye(3)[:, None], np.eye(3)).swapaxes(1, 2)  # a × b = Σ aᵢ SKEW[i] b

# For motions, u × v = Σ uᵢ CROSS[i] v. Against a wrench, the matrices are negated and transposed.
CROSS = np.concatenate([np.kron(np.eye(2), SKEW), np.kron([[0, 0], [1, 0]], SKEW)])


def _inertias() -> np.ndarray:
    inertia = np.zeros((LINK_PARAMETERS, 6, 6))
    inertia[0, 3:, 3:] = np.eye(3)
    inertia[1:4, :3, 3:], inertia[1:4, 3:, :3] = SKEW, -SKEW
    for parameter, (row, column) in enumerate([(0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)], 4):
        inertia[parameter, row, column] = inertia[parameter, column, row] = 1
    return inertia


INERTIAS = _inertias()  # the 6 × 6 inertia that one unit of each parameter gives


def _wrenches() -> np.ndarray:
    quadratic = -np.einsum("iks,pkj->psij", CROSS, INERTIAS)
    # Products of two linear velocities cancel, and the mixed ones are counted once.
    quadratic[..., :3, 3:] += quadratic[..., 3:, :3].swapaxes(-1, -2)
    return np.concatenate([INERTIAS, quadratic[..., :3, :].reshape(LINK_PARAMETERS, 6, 18)], -1)


# The wrench I a + v × I v is linear in the parameters and in the 24 numbers (a, ω ⊗ v): (10, 6, 24).
WRENCHES = _wrenches()
