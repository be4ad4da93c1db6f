import copy

import numpy as np
import pytest

from robodyn.models.compiled_prediction import MOMENTS


@pytest.fixture(scope="package")
def state(arm):
    """(3, rows, joints): familiar motion, far faster and wider motion, and rest."""
    runs = arm(rows=20, seed=3), arm(rows=20, hertz=3, reach=4, seed=4)
    signals = [
        np.concatenate([*(run[name] for run in runs), np.zeros((1, 2))]) for name in ("q", "qd", "qdd")
    ]
    return np.float32(signals)


@pytest.fixture(scope="package")
def expected(model, state):
    """The four moments (4, rows, joints) from torch in float64, which shares no compiled code."""
    prediction = copy.deepcopy(model).double().predict(*state)
    return np.stack([getattr(prediction, name) for name in MOMENTS])
