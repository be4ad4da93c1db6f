"""Simulated raw logs give the arm's true inertia, whatever the encoders add that the links do not feel."""

import re

import numpy as np
import pytest

import robodyn
from robodyn import Log, RobodynWarning
from robodyn.logs.diagnose import flaws
from robodyn.logs.prepare import prepare
from robodyn.sim.motion import random_waves
from tests.conftest import two_link_effort

pytestmark = [
    pytest.mark.filterwarnings("error::robodyn.RobodynWarning"),
    pytest.mark.usefixtures("linear_terms_only"),
]
RANGES = np.array([[-3.0, 3.0]] * 2)


def run(seed, hertz=0.5, ripple=0.0, seconds=16, rate=250):
    """With a ripple of this size in rad/s at 30 Hz, which the torques know nothing of."""
    rng, t = np.random.default_rng(seed), np.arange(seconds * rate) / rate
    q, qd, qdd = random_waves(RANGES, 0.5, hertz, rng)(t)
    phase = (omega := 2 * np.pi * 30) * t[:, None] + [0, 2]
    return {
        "t": t,
        "q": q + ripple / omega * np.sin(phase),
        "qd": qd + ripple * np.cos(phase),
        "qdd": qdd - ripple * omega * np.sin(phase),
        "tau": rng.normal(two_link_effort(q, qd, qdd), 0.05),
    }


def raw(signals, *kept):
    return Log(**{name: signals[name] for name in ("t", "q", "tau", *kept)})


def inertia_ratios(model):
    """Each joint's ∂τ/∂q̈ over the true one."""
    q, qd, qdd = (run(9)[name][::20] for name in ("q", "qd", "qdd"))
    slopes = [
        [(effort(q, qd, qdd + push) - effort(q, qd, qdd)).mean(0) @ push for push in np.eye(2)]
        for effort in (model.predict_mean, two_link_effort)
    ]
    return np.divide(*slopes)


@pytest.mark.parametrize(
    ("kept", "hertz", "ripple"), [(("qd",), 0.5, 0.02), ((), 0.5, 0.02), ((), 0.2, 0.08)]
)
def test_gear_ripple_does_not_shrink_the_inertia(kept, hertz, ripple):
    log = raw(run(0, hertz, ripple, seconds=round(8 / hertz)), *kept)
    model = robodyn.fit(log)
    np.testing.assert_allclose(inertia_ratios(model), 1, atol=0.06)
    assert model.preparation.cutoff < 15 and f"{model.preparation.cutoff:g} Hz" in str(model.summary)


def test_a_given_cutoff_stays_and_what_it_costs_is_said():
    log = raw(run(0, ripple=0.02), "qd")
    log.preparation = robodyn.Preparation(cutoff=60)
    with pytest.warns(RobodynWarning) as caught:
        model = robodyn.fit(log)
    said = re.search(r"60 Hz lets through noise .* inertia by (\d+)% or more", str(caught[0].message))
    assert inertia_ratios(model).mean() < 1 - int(said[1]) / 100 < 0.5
    assert "60 Hz, as given" in str(model.summary)


def test_a_later_recording_gets_a_higher_cutoff_only_for_faster_motion():
    model = robodyn.fit(raw(run(0, ripple=0.02), "qd"))
    assert model.evaluate(raw(run(1, 0.1, ripple=0.02), "qd")).rmse < 0.2  # nearly all of its speed is ripple
    fast = run(1, hertz=4, ripple=0.02)
    prepared = model.prepare(raw(fast, "qd"))
    truth = run(1, hertz=4)["qdd"][prepared.source_rows]
    assert np.std(prepared.qdd - truth) < 0.02 * truth.std()


def test_noisy_logged_accelerations_are_computed_anew_but_not_those_of_a_plan(tmp_path):
    with pytest.warns(RobodynWarning, match="accelerations are so noisy"):
        robodyn.fit(Log(**run(0, ripple=0.02))).save(tmp_path / "arm.h5")
    model = robodyn.load(tmp_path / "arm.h5")
    np.testing.assert_allclose(inertia_ratios(model), 1, atol=0.06)
    prepared = model.prepare(Log(**run(1, ripple=0.02)))
    assert model.evaluate(prepared).rmse < 0.12
    prepared.save(tmp_path / "prepared.h5")
    np.testing.assert_array_equal(model.prepare(robodyn.read_log(tmp_path / "prepared.h5")).qdd, prepared.qdd)
    plan = Log(**run(1) | {"tau": None})
    np.testing.assert_array_equal(model.prepare(plan).qdd, plan.qdd)


@pytest.mark.parametrize("rows", [30, -12])
@pytest.mark.parametrize("kept", [("qd",), ("qd", "qdd")])
def test_velocities_out_of_step_are_found_and_shifted(rows, kept):
    signals = run(0)
    shifted = {name: np.roll(x, rows * (name in kept), axis=0)[40:-40] for name, x in signals.items()}
    log = raw(shifted, *kept)
    assert f"velocities are logged {abs(rows) * 4} ms {'after' if rows > 0 else 'before'}" in flaws(log)[0]
    prepared = prepare(log)
    for name in ("qd", "qdd"):
        assert np.abs(getattr(prepared.log, name) - signals[name][40:-40][prepared.rows]).max() < 0.02
    assert not prepared.log.flaws and not flaws(raw(signals, *kept))


def test_a_fit_says_that_the_velocities_were_late():
    signals = run(0)
    late = {name: x[:-30] if name == "qd" else x[30:] for name, x in signals.items()}
    with pytest.warns(RobodynWarning, match="velocities are logged 120 ms after"):
        model = robodyn.fit(raw(late, "qd"))
    assert model.preparation.velocity_delay == pytest.approx(0.12, abs=0.001)
    np.testing.assert_allclose(inertia_ratios(model), 1, atol=0.03)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise", [0.05, 0.5])
def test_the_weight_of_the_links_is_right_beyond_the_logged_poses(arm, seed, noise):
    signals = arm(seed=seed, noise=noise)
    q = np.array([signals["q"].min(0) - 0.5, signals["q"].max(0) + 0.5])
    still = np.zeros_like(q)
    found = robodyn.fit(Log(**signals)).predict_mean(q, still, still)
    np.testing.assert_allclose(found, two_link_effort(q, still, still), atol=0.2 + noise)
