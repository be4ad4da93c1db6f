import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree

import robodyn
from robodyn import InputError, Log, RobodynWarning
from robodyn.motion.retiming.path import Path, tolerance_for
from tests import mujoco_arm

U = np.linspace(0, 1, 801)
CURVE = CubicSpline(np.linspace(0, 1, 4), np.random.default_rng(1).uniform(-1, 1, (4, 4)))(U)
LIMITS = np.array([15.0, 40, 15, 5])


def rates(log):
    """Speed, acceleration and jerk as a controller would find them in the positions."""
    return [np.diff(log.q, order, axis=0) / log.t[1] ** order for order in (1, 2, 3)]


@pytest.mark.parametrize(
    ("limits", "seconds"),
    [({"speeds": 1, "accelerations": 2, "jerks": 10}, 1 + 1 / 2 + 2 / 10), ({"jerks": 1}, 32 ** (1 / 3))],
)
def test_a_straight_line_takes_the_textbook_time(model, limits, seconds):
    fast = robodyn.retime(model, Log(q=[[0, 0], [1, 0.5]]), **limits)
    assert seconds <= fast.t[-1] <= 1.015 * seconds
    for name, values in zip(("speeds", "accelerations", "jerks"), rates(fast), strict=True):
        assert np.abs(values).max() <= 1.001 * limits.get(name, np.inf)


def test_the_motion_keeps_the_path_and_uses_the_true_limits_without_breaking_them(described):
    fast = robodyn.retime(described, Log(t=U, q=CURVE.round(4)), LIMITS, risk=0.01, speeds=5)
    assert fast.t[1] == pytest.approx(1 / 800) and np.abs([fast.qd[[0, -1]], fast.qdd[[0, -1]]]).max() < 1e-6
    dense = CubicSpline(U, CURVE)(np.linspace(0, 1, 40_000))
    assert KDTree(dense).query(fast.q)[0].max() < 5e-4 and np.allclose(fast.q[-1], CURVE[-1], atol=1e-4)
    np.testing.assert_allclose(rates(fast)[1], fast.qdd[1:-1], atol=1)
    load = np.abs(mujoco_arm.torques(mujoco_arm.arm(), fast.q, fast.qd, fast.qdd)) / LIMITS
    # The fastest motion is at some limit all the time.
    assert load.max() < 1 and (np.maximum(load, np.abs(fast.qd) / 5).max(1) > 0.85).mean() > 0.85
    result = robodyn.check(described, fast, LIMITS, speeds=5, max_risk=0.01)
    assert result.findings["limits"].passed and result.findings["coverage"].passed
    assert robodyn.retime(described, Log(q=CURVE), LIMITS, risk=1e-5, speeds=5).t[-1] > fast.t[-1]


def test_corners_and_reversals_are_stops_and_pauses_are_not():
    corners = np.array([[0, 0], [1, 0], [1, 1], [2, 2.0]])
    lines = np.column_stack([np.interp(2.999 * U, range(4), x) for x in corners.T])
    paused = np.repeat(CURVE, 1 + 50 * (U == 0.5), axis=0)
    for q, stops in [(corners, 4), (lines, 4), (np.outer(np.sin(12 * U), [1, 0.5]), 6), (paused, 2)]:
        assert len(Path(q, 2e-4).stops) == stops


@pytest.mark.parametrize(
    "q", [np.random.default_rng(0).normal(CURVE, 2e-4), CURVE.round(3)], ids=["noise", "rounding"]
)
def test_a_noisy_path_is_timed_like_the_clean_one(described, q):
    clean = robodyn.retime(described, Log(q=CURVE), accelerations=3, jerks=50)
    with pytest.warns(RobodynWarning, match="smoothed with a tolerance"):
        noisy = robodyn.retime(described, Log(q=q), accelerations=3, jerks=50)
    assert noisy.t[-1] < 1.15 * clean.t[-1]


@pytest.mark.filterwarnings("error")
def test_clean_paths_and_waypoints_keep_the_default_tolerance():
    assert {tolerance_for(CURVE[::step]) for step in (1, 10, 40, 200, 800)} == {2e-4}
    assert (
        tolerance_for(np.c_[np.linspace(0, 0.02, 11), 0.002 * (np.arange(11) % 2)]) == 2e-4
    )  # a small zigzag


def test_noise_beyond_a_few_milliradians_is_left_to_the_user():
    with pytest.warns(RobodynWarning, match="raise the tolerance to 0.0"):
        assert tolerance_for(np.random.default_rng(0).normal(CURVE, 2e-3)) == 2e-4


@pytest.mark.parametrize("t", [None, [0, 3, 6, 9]])
def test_a_check_of_waypoints_leads_to_retime(described, t):
    with pytest.raises(InputError, match="waypoints, `retime`"):
        robodyn.check(described, Log(t=t, q=CURVE[::250]), LIMITS)


def test_an_angle_that_wraps_goes_on(model):
    fast = robodyn.retime(
        model, Log(q=np.c_[0 * U, (U + 2.6 + np.pi) % (2 * np.pi) - np.pi]), accelerations=4
    )
    assert fast.q[-1, 1] == pytest.approx(3.6)


@pytest.mark.parametrize(
    ("plan", "settings", "message"),
    [
        (Log(q=CURVE), {"limits": [15, 8, 15, 5]}, r"held even at rest: near row \d+ of the plan .*, lift"),
        (Log(q=np.outer(U, [1, 0, 0, 0])), {"limits": [15, 40, 15, 0.7]}, "near row .* leave wrist no room"),
        (Log(q=CURVE), {"limits": LIMITS, "positions": {"wrist": (-0.1, 0.1)}}, "wrist leaves its range"),
        (Log(q=CURVE), {"speeds": 1}, "give limits"),
        (Log(q=CURVE), {"jerks": -1}, "jerks: the limit of pan"),
        (Log(q=CURVE), {"limits": LIMITS, "rate": 0}, "rate must be"),
        (Log(q=0 * CURVE), {"limits": LIMITS}, "does not move"),
        (Log(q=CURVE, episode=U > 0.5), {"limits": LIMITS}, "several episodes"),
        (Log(q=np.random.default_rng(0).normal(CURVE, 0.01)), {"limits": LIMITS}, "raise the tolerance"),
    ],
)
def test_what_cannot_be_timed_is_explained(described, plan, settings, message):
    with pytest.raises(InputError, match=message):
        robodyn.retime(described, plan, **settings)
