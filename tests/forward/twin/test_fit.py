"""A twin of a two-joint arm of known servos. MuJoCo simulates the arm, and is the oracle."""

import copy
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from mujoco import rollout

import robodyn
from robodyn.errors import InputError, RobodynWarning
from robodyn.forward.twin.recording import recording_of
from tests.simulated_device import simulated_device

ARM = """<mujoco><option timestep="0.001" integrator="implicitfast"/>
<default><geom type="capsule" size="0.015" contype="0"/><position kp="12" forcerange="-3 3"/>
<joint axis="0 1 0" damping="0.6" armature="0.02" frictionloss="0.1"
solimpfriction="0.9999 0.9999 0.001" solreffriction="0.002 1"/></default>
<worldbody><body><joint name="shoulder"/><geom fromto="0 0 0 0.2 0 0" mass="0.2"/>
<body pos="0.2 0 0"><joint name="elbow"/><geom fromto="0 0 0 0.2 0 0" mass="0.25"/></body></body></worldbody>
<actuator><position joint="shoulder"/><position joint="elbow"/></actuator></mujoco>"""
TRUTH = {"delay": 0.033, "position_gain": 12, "viscous_friction": 0.6, "coulomb_friction": 0.1}
NAMES, PERIOD, COUNT = ["shoulder", "elbow"], 0.02, 2 * np.pi / 4096
ZEROS = np.array([0.0, 0.2])  # the description's position where the log's is zero


def recorded(targets, first=None):
    model = mujoco.MjModel.from_xml_string(ARM)
    late = (np.arange(20 * len(targets)) - round(1000 * TRUTH["delay"])).clip(0) // 20
    start = np.r_[0, (targets[0] if first is None else first) + ZEROS, 0, 0]
    states = rollout.rollout(model, mujoco.MjData(model), start, targets[late] + ZEROS)[0][0]
    q = np.r_[start[None], states[19:-1:20]][:, 1:3] - ZEROS
    return {"t": PERIOD * np.arange(len(q)), "q": np.round(q / COUNT) * COUNT, "target": targets}


def waves(seconds, seed):
    rng, t = np.random.default_rng(seed), np.arange(0, seconds, PERIOD)[:, None]
    return 0.4 * np.cos(rng.uniform(0.3, 3.5, (4, 1, 2)) * t + np.pi * rng.integers(2, size=(4, 1, 2))).sum(0)


def as_log(signals, **changes):
    return robodyn.Log(**{**signals, "joint_names": NAMES, **changes})


@pytest.fixture(scope="module")
def signals():
    targets = waves(20, 0)
    return recorded(targets + 0.06 * np.sign(np.sin(np.arange(len(targets))[:, None] / [17, 23])))


@pytest.fixture(scope="module")
def twin(signals, tmp_path_factory):
    """From a log with encoder spikes and held samples."""
    (path := tmp_path_factory.mktemp("twin") / "arm.xml").write_text(ARM)
    q = signals["q"].copy()
    q[57::131, 0] = -np.pi
    q[30::41] = q[29:-1:41]
    return robodyn.fit_forward(as_log(signals, q=q), urdf=path)


def test_the_servos_lie_within_narrow_intervals(twin):
    samples = twin.sample_values(2000)
    for name, truth in TRUTH.items():
        low, high = np.quantile(samples[name], [0.002, 0.998], axis=0)
        assert (low < truth).all() and (truth < high).all() and (high - low < 0.5 * truth).all(), name


def test_only_the_parts_that_exist_are_kept(twin):
    shoulder, elbow = (set(names) - {*TRUTH, "rotor_inertia", "offset"} for names in twin.spec.fitted)
    assert shoulder == {"effort_limit", "derivative_share"} and not elbow  # whose limit was not reached
    assert twin.values["effort_limit"][0] == pytest.approx(3, rel=0.05)
    assert "never reached: speed limit" in twin.summary() and "Record next" in twin.summary()


def test_the_descriptions_zeros_are_corrected(twin):
    zeros = {each.name: each.zero for each in twin.description.conventions}
    np.testing.assert_allclose([zeros.get(name, 0) for name in NAMES], ZEROS, atol=0.04)


def test_it_replays_other_motion_within_tight_bands(twin):
    test = recorded(waves(6, 1))
    particles = twin.rollout(np.r_[test["q"][0], 0, 0], test["target"][:-1], 39)[..., :2]
    low, high, q = particles.min(0), particles.max(0), test["q"][1:]
    assert np.abs(np.median(particles, 0) - q).mean() < COUNT
    assert ((low <= q) & (q <= high)).mean() > 0.9 and (high - low).mean() < 5 * COUNT


def test_bands_widen_beyond_what_the_log_reached(twin):
    def width(step):
        particles = twin.rollout(np.zeros(4), np.full((25, 2), step), 200)[..., :2]
        return np.ptp(particles, axis=0).max() / step

    assert width(2.0) > 2 * width(0.2)


def test_feedforward_makes_the_arm_follow(twin):
    plan = waves(5, 2)
    aimed = robodyn.feedforward(twin, robodyn.Log(t=PERIOD * np.arange(len(plan)), q=plan, joint_names=NAMES))
    before, after = (np.abs(recorded(each, plan[0])["q"] - plan)[25:].mean() for each in (plan, aimed.target))
    assert after < 0.03 * before
    np.testing.assert_array_equal(aimed.q, plan)


def test_feedforward_warns_of_a_plan_that_is_too_fast(twin):
    plan = waves(8, 2)[::8]
    with pytest.warns(RobodynWarning, match="cannot follow the plan"):
        robodyn.feedforward(twin, robodyn.Log(t=PERIOD * np.arange(len(plan)), q=plan, joint_names=NAMES))


def test_a_saved_twin_is_the_same(twin, tmp_path):
    twin.save(path := tmp_path / "twin.h5")
    given = np.zeros(4), waves(1, 3), 4
    np.testing.assert_array_equal(robodyn.load_forward(path).rollout(*given), twin.rollout(*given))


def test_it_runs_on_another_device(twin):
    given = np.zeros(4), waves(0.04, 3)
    with simulated_device() as device:
        moved = copy.deepcopy(twin).to(device)
        np.testing.assert_allclose(moved.simulate(*given)[0], twin.simulate(*given)[0], atol=1e-4)
        assert np.isfinite(moved.rollout(*given, 2)).all() and moved.summary() == twin.summary()


def test_logged_torques_give_the_gain_without_a_description(signals):
    late = np.column_stack(
        [np.interp(signals["t"] - 0.033, signals["t"], each) for each in signals["target"].T]
    )
    elbow = {name: signals[name][:, 1:] for name in ("q", "target")}
    tau = 12 * (late - signals["q"])[:, 1:]
    twin = robodyn.fit_forward(robodyn.Log(t=signals["t"], tau=tau, **elbow))
    assert twin.spec.scale == "effort" and twin.values["position_gain"] == pytest.approx(12, rel=0.1)


def test_a_speed_limit_is_not_exported_as_a_weak_motor(tmp_path):
    steps = np.random.default_rng(3).uniform(-0.4, 0.4, (16, 1)).repeat(25, 0)
    ramps = np.zeros((len(steps), 2))
    for row in range(1, len(steps)):
        ramps[row, 1] = ramps[row - 1, 1] + (steps[row, 0] - ramps[row - 1, 1]).clip(-0.04, 0.04)
    signals = recorded(ramps)
    twin = robodyn.fit_forward(robodyn.Log(t=signals["t"], q=signals["q"][:, 1:], target=steps))
    assert "speed_limit" in twin.spec.fitted[0] and "effort_limit" not in twin.spec.fitted[0]
    with pytest.warns(RobodynWarning, match="lever"):
        path, _ = robodyn.export(twin, tmp_path / "arm.xml")
    assert not mujoco.MjModel.from_xml_path(str(path)).actuator_forcelimited.any()

    lost = copy.deepcopy(twin)
    lost.spec = replace(twin.spec, held_out_error=(1.0,))
    assert "no better than the target" in lost.summary() and "no better" not in twin.summary()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (np.degrees, "may be in degrees"),
        (np.radians, "positions' unit"),
        (lambda target: 2048 + target / COUNT, "positions' unit"),
        (lambda target: target[:, ::-1], "follows that of elbow"),
        (np.negative, "the other way"),
        (np.zeros_like, "never change"),
        (lambda target: np.random.default_rng(0).normal(0, 0.5, target.shape), "unrelated"),
        (lambda target: None, "needs a log with `target`"),
    ],
)
def test_wrong_targets_are_refused_with_the_cause(signals, change, cause):
    with pytest.raises(InputError, match=cause):
        robodyn.fit_forward(as_log(signals, target=change(signals["target"])))


def test_messages_name_numbered_joints_as_the_description_does(signals, tmp_path):
    (tmp_path / "arm.xml").write_text(ARM)
    log = as_log(signals, joint_names=None, target=signals["target"] * [1, -1])
    with pytest.raises(InputError, match="elbow does not follow"):
        robodyn.fit_forward(log, urdf=tmp_path / "arm.xml")


def test_a_joint_that_friction_holds_is_no_mismatch(signals):
    small = recorded(signals["target"][:300] * [1, 0.01] + [0, 1.4])
    assert recording_of(as_log(small), NAMES).driven.all()


def test_targets_that_copy_the_positions_are_refused(signals):
    with pytest.raises(InputError, match="a copy of the positions"):
        robodyn.fit_forward(as_log(signals, target=signals["q"]))
