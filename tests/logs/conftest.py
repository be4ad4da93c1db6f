import os
import warnings
from pathlib import Path

import numpy as np
import pytest

from robodyn.errors import RobodynWarning


@pytest.fixture(autouse=True)
def no_unexpected_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", RobodynWarning)
        warnings.simplefilter("error", RuntimeWarning)
        yield


@pytest.fixture
def motion():
    """Simulated sine waves with exact derivatives, and the effort of a mass on a spring with damping."""

    def make(rows=200, joints=3, rate=100.0, t=None, speed=1.0):
        t = np.arange(rows) / rate if t is None else t
        omega = speed * np.linspace(2.0, 4.0, joints)
        phase = omega * t[:, None] + np.arange(joints)
        q, qd, qdd = np.sin(phase), omega * np.cos(phase), -(omega**2) * np.sin(phase)
        return {"t": t, "q": q, "qd": qd, "qdd": qdd, "tau": 2 * qdd + 0.5 * qd + 3 * q}

    return make


@pytest.fixture
def assert_signals():
    """Assert that a log has exactly the expected signals."""

    def check(log, expected, without=(), atol=1e-9):
        for name in ("t", "q", "qd", "qdd", "tau"):
            if name in expected and name not in without:
                np.testing.assert_allclose(
                    getattr(log, name), expected[name], atol=atol, rtol=0, err_msg=name
                )
            else:
                assert getattr(log, name) is None, name

    return check


@pytest.fixture
def write_table(tmp_path):
    """Write named columns as text."""

    def write(columns, name="log.csv", separator=","):
        rows = np.column_stack(list(columns.values()))
        np.savetxt(tmp_path / name, rows, "%.12f", separator, header=separator.join(columns), comments="")
        return tmp_path / name

    return write


@pytest.fixture
def columns_of():
    """Signals as columns, each named by a pattern that takes the joint's number."""

    def name(signals, first=1, **patterns):
        return {
            pattern.format(joint): column
            for signal, pattern in patterns.items()
            for joint, column in enumerate(np.atleast_2d(signals[signal].T), first)
        }

    return name


@pytest.fixture
def real_logs():
    if not os.environ.get("ROBODYN_DATA"):
        pytest.skip("ROBODYN_DATA does not name a folder of real logs")
    return Path(os.environ["ROBODYN_DATA"])
