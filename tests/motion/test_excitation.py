from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import robodyn
from robodyn import InputError, RobodynWarning
from robodyn.models.rows import Rows
from robodyn.motion.excitation import search as excitation_search
from robodyn.motion.excitation.constraints import ranges_and_start
from robodyn.motion.excitation.design import set_up
from robodyn.motion.excitation.information import Information
from robodyn.motion.excitation.spline import Bounds, sample, variations
from robodyn.sim.robot import SimulatedRobot
from tests.motion.oracles import interpolations

RANGES, START = np.array([[-2.5, 2.0], [-1.0, 2.5]]), [1.0, 0.5]
NO_STOPS = np.tile([-np.inf, np.inf], (2, 1))
EFFORTS, SPEEDS = [14.0, 8.0], [2.0, 1.5]
SETTINGS = {"seconds": 6, "positions": RANGES, "speeds": SPEEDS, "start": START}


@pytest.fixture(scope="module", autouse=True)
def short_search():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(excitation_search, "SWEEPS", 2)
        yield


@pytest.fixture(scope="module")
def design(model):
    return robodyn.excite(model, EFFORTS, **SETTINGS)


def test_variations_keep_their_ends_and_the_limits_between_the_samples_too():
    rng, bounds = np.random.default_rng(0), Bounds(*RANGES.T, np.array([0.8, 0.1]))
    points = np.tile([2.0, 0.0], (12, 1))
    for _ in range(30):
        pool = variations(points, bounds, 20, rng)
        q, qd, _ = sample(pool, 0.4, np.linspace(0, 3.6, 500))
        assert (pool[0] == points).all() and (pool[:, [0, 1, 2, -3, -2, -1]] == points[0]).all()
        assert (q >= RANGES[:, 0] - 1e-12).all() and (q <= RANGES[:, 1] + 1e-12).all()
        assert (np.abs(qd) <= bounds.stride / 0.4 + 1e-12).all()
        points = pool[np.abs(pool - [2, 0]).sum((1, 2)).argmax()]
    assert np.abs(qd).max((0, 1)) == pytest.approx(bounds.stride / 0.4)


def test_the_motion_is_smooth_and_rests_at_both_ends(design):
    log, t = design.log, np.linspace(-1, 7, 80_001)
    q, qd, qdd = design.at(t)
    np.testing.assert_allclose(np.gradient(q, t, axis=0), qd, atol=1e-4)
    np.testing.assert_allclose(np.gradient(qd, t, axis=0), qdd, atol=1e-2)
    assert np.abs(np.diff(qdd, axis=0)).max() < 0.01
    assert log.q[[0, -1]] == pytest.approx(np.array([START, START]), abs=1e-12)
    assert np.r_[log.qd[[0, -1]], log.qdd[[0, -1]], qd[[0, -1]]] == pytest.approx(0, abs=1e-12)
    assert (len(log), log.joint_names, log.tau) == (601, ("shoulder", "elbow"), None)
    assert np.array_equal(design.at(log.t)[0], log.q)


def test_the_motion_uses_its_limits_and_keeps_them(model, design):
    q, qd, _ = design.at(np.linspace(0, 6, 6001))
    assert (q >= RANGES[:, 0] - 1e-12).all() and (q <= RANGES[:, 1] + 1e-12).all()
    assert np.abs(qd).max(0) == pytest.approx(SPEEDS, rel=0.4) and (np.abs(qd) <= np.add(SPEEDS, 1e-12)).all()
    assert design.risk == pytest.approx(robodyn.check(model, design.log, EFFORTS).risk, rel=1e-3)
    assert design.risk <= 0.05
    assert robodyn.check(model, robodyn.excite(model, 100, **SETTINGS).log, EFFORTS).risk > 0.5


def test_a_controller_makes_the_same_motion_of_far_rows(model):
    design = robodyn.excite(model, EFFORTS, **SETTINGS | {"seconds": 2.7}, rate=10)
    t = np.linspace(0, 2.7, 271)
    for curve in interpolations(design.log):
        np.testing.assert_allclose([curve(t, order) for order in range(3)], design.at(t), atol=1e-9)
    q, qd, qdd = design.at(t)
    assert robodyn.check(model, robodyn.Log(t=t, q=q, qd=qd, qdd=qdd), EFFORTS).risk <= 1.01 * design.risk


def test_a_range_for_one_joint_leaves_the_others_within_their_stops(model):
    stops = np.array([[-0.2, 0.1], [-np.inf, np.inf]])
    assert ranges_and_start({"elbow": (0, 1)}, None, stops, model)[0].tolist() == [[-0.2, 0.1], [0, 1]]


def test_a_motion_that_is_too_risky_as_a_whole_is_drawn_in(model, monkeypatch):
    monkeypatch.setattr(excitation_search.Search, "_allowed", lambda self, pool: list(range(len(pool[0]))))
    design = robodyn.excite(model, EFFORTS, **SETTINGS, max_risk=0.01)
    assert robodyn.check(model, design.log, EFFORTS).risk <= 0.01
    assert np.ptp(design.log.q, axis=0).min() > 0.1


def test_the_information_is_the_fall_in_entropy_when_the_rows_are_absorbed(model, arm):
    def entropy(terms):
        return -terms.posterior.solve(terms.posterior.linear_moments()).root.diagonal().log().sum().item()

    signals = arm(rows=60, hertz=1.0, reach=0.9, seed=5)
    rows = Rows(*(torch.tensor(signals[name]).float() for name in Rows._fields[:4]))
    before, after = model.core.term_sum, deepcopy(model.core.term_sum)
    after.absorb(rows)
    information = Information(model, 1 / 25, rows[:3])
    assert information.total == pytest.approx(entropy(before) - entropy(after), rel=1e-3)

    # Replacing the first 20 rows: a copy of other rows adds less than new, faster ones.
    pool = tuple(
        torch.stack([s[:20], s[20:40], factor * s[:20]])
        for s, factor in zip(rows[:3], (1, -2, 3), strict=True)
    )
    assert information.choose(pool) == 2
    changed = tuple(torch.cat([new[2], old[20:]]) for new, old in zip(pool, rows[:3], strict=True))
    assert information.total == pytest.approx(Information(model, 1 / 25, changed).total, rel=1e-3)


def test_the_design_teaches_more_than_random_motions_within_the_same_limits(model, design):
    search = set_up(model, EFFORTS, **SETTINGS, accelerations=None, max_risk=0.05, rate=100)
    rng = np.random.default_rng(0)
    for _ in range(3):
        points = search.run(lambda pool: rng.integers(len(pool[0])), rng)
        assert Information(model, 0.1, search.states(points)).total < 0.9 * design.information


def test_by_default_it_keeps_to_the_logged_range_and_a_seed_decides_it(model, arm):
    signals = arm()
    first, again, other = (robodyn.excite(model, 50, seconds=2, seed=seed).log for seed in (0, 0, 1))
    assert (first.q >= signals["q"].min(0) - 1e-6).all() and (first.q <= signals["q"].max(0) + 1e-6).all()
    assert first.q[0] == pytest.approx(signals["q"].mean(0), abs=1e-4)
    assert np.array_equal(first.q, again.q) and not np.array_equal(first.q, other.q)


@pytest.mark.parametrize("seconds", [2, 9])
def test_limits_by_name_hold_a_joint_still_and_bound_an_acceleration(model, seconds):
    named = {"positions": {"elbow": (0.3, 0.3)}, "speeds": 1, "accelerations": {"shoulder": 1.5}}
    log = robodyn.excite(model, 50, seconds=seconds, rate=250, **named).log
    assert (log.q[:, 1] == 0.3).all() and len(log) == 250 * seconds + 1
    assert 0.03 * seconds < np.abs(log.qdd).max() <= 1.5 + 1e-9


def test_ranges_come_from_a_urdf_by_name(model):
    joints = replace(model.joints, names=("elbow", "base_yaw"))
    ranges, _ = ranges_and_start(
        SimulatedRobot("wam").urdf,
        None,
        NO_STOPS,
        SimpleNamespace(joints=joints, core=model.core, description=None),
    )
    assert ranges.tolist() == [[-0.9, 3.14159], [-2.6, 2.6]]


def test_an_angle_that_wraps_keeps_to_the_arc_that_was_logged(arm, quick, tmp_path):
    signals = arm(rows=200, reach=0.2)
    low, high = np.sort(signals["q"][:, 1])[[0, -1]] + np.pi
    signals["q"][:, 1] = signals["q"][:, 1] % (2 * np.pi) - np.pi
    robodyn.fit(robodyn.Log(**signals), physics=False).save(tmp_path / "model.h5")
    for start, turns in ((None, 0), ([0, -3.1], -1)):
        q = robodyn.excite(robodyn.load(tmp_path / "model.h5"), 500, seconds=3, start=start).log.q[:, 1]
        assert low - 1e-5 <= q.min() - 2 * np.pi * turns < q.max() - 2 * np.pi * turns <= high + 1e-5
    model, stops = robodyn.load(tmp_path / "model.h5"), np.array([[-9, 9], [-6.0, 0]])
    ranges, _ = ranges_and_start(None, None, stops, model)
    assert ranges[1] + 2 * np.pi == pytest.approx([low, high], abs=1e-5)


def test_a_released_model_warns_that_it_lacks_the_range_of_a_continuous_joint():
    model = robodyn.load(Path(__file__).parents[1] / "released" / "a65d598" / "model-v2-cartpole.h5")
    with pytest.warns(RobodynWarning, match="logged range of pole"):
        ranges, _ = ranges_and_start(None, None, NO_STOPS, model)
    assert np.ptp(ranges[1]) == pytest.approx(2 * np.pi)


def test_a_model_without_a_chain_is_led_by_its_network(arm, quick):
    model = robodyn.fit(robodyn.Log(**arm(rows=200)), physics=False)
    design = robodyn.excite(model, 500, seconds=4, speeds=2)
    assert design.information > 1 and (np.ptp(design.log.q, axis=0) > 0.5).all()


def test_no_room_to_move_is_a_warning(model, monkeypatch):
    monkeypatch.setattr(excitation_search.Search, "_allowed", lambda self, pool: [0])
    with pytest.warns(RobodynWarning, match="no room to move shoulder, elbow"):
        robodyn.excite(model, 50, seconds=2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"limits": None}, "shoulder needs a limit"),
        ({"limits": {"shoulder": 30}}, "elbow needs a limit"),
        ({"limits": 3}, "even resting"),
        ({"seconds": 1e6}, "seconds must be a number from 2 to 120"),
        ({"rate": np.nan}, "rate must be"),
        ({"max_risk": 1}, "probability"),
        ({"seed": -1}, "seed must"),
        ({"speeds": [1, -1]}, "speeds: the limit of elbow"),
        ({"speeds": "arm.urdf"}, "not read from a URDF"),
        ({"positions": [[0, 1]]}, r"shape \(2, 2\)"),
        ({"positions": [[0, 1], [1, 0]]}, "elbow must give its lower end first"),
        ({"positions": {"knee": (0, 1)}}, "range for 'knee'"),
        ({"positions": {"elbow": 1}}, "real numbers"),
        ({"positions": torch.full((2, 2), torch.nan)}, "nan"),
        ({"start": [0, 9]}, "elbow would start at 9"),
    ],
)
def test_bad_settings_are_named(model, settings, message):
    with pytest.raises(InputError, match=message):
        robodyn.excite(model, **{"limits": 50} | settings)


def test_what_cannot_follow_a_motion_is_refused(model):
    passive = deepcopy(model)
    passive.joints = replace(model.joints, actuated=(True, False))
    with pytest.raises(InputError, match="passive joint"):
        robodyn.excite(passive, 50)
    with pytest.raises(InputError, match="expected a model"):
        robodyn.excite("arm.h5", 50)
