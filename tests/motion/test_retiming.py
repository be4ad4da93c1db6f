from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree

import robodyn
from robodyn import InputError, Log, RobodynWarning
from robodyn.cli.outputs import save_motion
from robodyn.motion.interpolation import controller_curves, extremes
from robodyn.motion.retiming import path as paths
from robodyn.motion.retiming.path import Path, tolerance_for
from robodyn.motion.retiming.polyline import Polyline
from tests import mujoco_arm
from tests.motion.oracles import assert_follows, interpolations, random_waypoints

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


@pytest.mark.parametrize(("seed", "rate"), list(enumerate([100, 1000, 10, 2, 333])))
def test_a_controller_keeps_the_path_and_the_limits_of_random_waypoints(model, seed, rate):
    q = random_waypoints(np.random.default_rng(seed), 2)
    plan = Log(q=q, t=np.arange(len(q)) if seed % 2 else None)
    touched = np.c_[q.min(0), q.max(0)]
    fast = robodyn.retime(model, plan, positions=touched, speeds=1.5, accelerations=8, rate=rate)
    t = np.linspace(0, fast.t[-1], 10_001)
    for curve in interpolations(fast):
        assert_follows(curve(t), q, 2e-4)
        assert (curve(t) >= q.min(0) - 1e-6).all() and (curve(t) <= q.max(0) + 1e-6).all()
        assert np.abs(curve(t, 1)).max() <= 1.5 + 1e-9 and np.abs(curve(t, 2)).max() <= 8 + 1e-6


@pytest.mark.parametrize("tolerance", [1e-6, 2e-4, 0.02])
def test_the_geometry_follows_any_waypoints_in_order(tolerance):
    rng = np.random.default_rng(0)
    plans = [random_waypoints(rng, joints) for joints in rng.integers(1, 8, 12)]
    plans += [np.array([[-1.2, 0], [-1.19, 0], [-1.18, 0.001], [1.2, 0]]), CURVE[::40]]
    for q in plans:
        path = Path(q, tolerance)
        u = np.union1d(np.linspace(path.nodes[:-1], path.nodes[1:], 40), path.stops)
        assert_follows(path(u)[0], q, tolerance)


@pytest.mark.parametrize("rate", [10, 100])
def test_the_true_effort_keeps_its_limits_between_the_rows(described, rate):
    fast = robodyn.retime(described, Log(q=CURVE[::400]), LIMITS, risk=0.01, rate=rate)
    t = np.linspace(0, fast.t[-1], 1501)
    for curve in interpolations(fast):
        state = {"q": curve(t), "qd": curve(t, 1), "qdd": curve(t, 2)}
        assert 0.75 < (np.abs(mujoco_arm.torques(mujoco_arm.arm(), *state.values())) / LIMITS).max() < 1
        assert robodyn.check(described, Log(t=t, **state), LIMITS).risk < 0.012


def test_a_motion_that_leaves_its_path_is_never_returned(model, monkeypatch):
    def without_the_detour(arc, points, *rest):
        return fit(arc[[0, -1]], points[[0, -1]], *rest)

    fit = paths._spline
    monkeypatch.setattr(paths, "_spline", without_the_detour)
    monkeypatch.setattr(Polyline, "__init__", cornerless(Polyline.__init__))
    for q in ([[0, 0], [0.5, 0.001], [1, 0]], [[0, 0], [0.6, 0], [0.59, 0], [1, 0]]):
        with pytest.raises(InputError, match="keeps to the path"):
            robodyn.retime(model, Log(q=q), accelerations=50)


def cornerless(build):
    def built(self, *arguments):
        build(self, *arguments)
        self.corners = self.corners[[0, -1]]

    return built


def test_the_bounds_of_an_interpolation_are_safe_and_tight():
    q, qd, qdd = np.random.default_rng(0).normal(size=(3, 20, 2))
    log = Log(t=np.arange(20), q=q, qd=qd, qdd=qdd)
    t = log.t[:-1] + np.linspace(0, 1 - 1e-12, 400)[:, None]
    for curve, oracle in zip(controller_curves(log.t, q, qd, qdd), interpolations(log), strict=True):
        (lowest, highest), values = extremes(curve), oracle(t)
        slack = np.array([values.min(0) - lowest, highest - values.max(0)])
        assert slack.min() > -1e-9 and slack.max() < 0.02


def test_a_csv_file_holds_the_motion_exactly(tmp_path):
    t = np.arange(50) / 3000
    fast = Log(t=t, q=np.c_[2 + t**2], qd=np.c_[2 * t], qdd=np.c_[2 + 0 * t])
    save_motion(fast, str(tmp_path / "fast.csv"), False)
    written = np.loadtxt(tmp_path / "fast.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(written, np.c_[t, fast.q, fast.qd, fast.qdd], rtol=0, atol=1e-15)


def test_corners_and_reversals_are_stops_and_pauses_are_not():
    corners = np.array([[0, 0], [1, 0], [1, 1], [2, 0.5]])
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
    assert {tolerance_for(CURVE[::step]) for step in (1, 4, 40, 200, 800)} == {2e-4}
    assert (
        tolerance_for(np.c_[np.linspace(0, 0.02, 11), 0.002 * (np.arange(11) % 2)]) == 2e-4
    )  # a small zigzag


def test_a_coarse_curve_is_smoothed_with_a_warning_and_within_what_it_says():
    with pytest.warns(
        RobodynWarning, match="noisy or coarse: the path is smoothed with a tolerance of 0.0004"
    ):
        path = Path(CURVE[::10], tolerance_for(CURVE[::10]))
    assert_follows(path(np.linspace(0, path.length, 5000))[0], CURVE[::10], 4e-4)
    assert path.roughness < 1.05 * Path(CURVE, 2e-4).roughness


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


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ends", [(-2.9, 2.9), (0, np.radians(350))])
def test_a_long_move_goes_the_way_that_was_asked(model, ends):
    q = robodyn.retime(model, Log(q=np.c_[[0, 0], ends]), accelerations=4).q[:, 1]
    assert tuple(q[[0, -1]]) == ends and (np.diff(q) > 0).all()


def test_a_slide_goes_where_its_numbers_say(model):
    sliding = deepcopy(model)
    sliding.joints = replace(model.joints, types=("revolute", "prismatic"))
    q = np.c_[0 * U, (U - 0.5) % (2 * np.pi)][::20]
    fast = robodyn.retime(sliding, Log(q=q, joint_types=sliding.joints.types), accelerations=9)
    assert_follows(fast.q, q, 2e-4)


def test_a_move_that_might_be_a_wrap_goes_as_written_with_a_warning(model):
    with pytest.warns(RobodynWarning, match="after row 2, elbow goes the long way from 3.14 to -3.12"):
        fast = robodyn.retime(
            model, Log(q=np.c_[np.zeros(5), [3.1, 3.12, 3.14, -3.12, -3.1]]), accelerations=9
        )
    assert fast.q[-1, 1] == -3.1


def test_a_recording_from_0_to_360_degrees_is_timed_within_its_range(model):
    q = np.c_[U - 0.5, -0.5 - U / 2]
    fast = robodyn.retime(model, Log(q=q % (2 * np.pi)), positions=[[-3, 3]] * 2, accelerations=4)
    assert_follows(fast.q, q[[0, -1]], 2e-4)
    with pytest.raises(InputError, match=r"shoulder leaves its range of -3 to 0\.3"):
        robodyn.retime(model, Log(q=q % (2 * np.pi)), positions=[[-3, 0.3]] * 2, accelerations=4)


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
