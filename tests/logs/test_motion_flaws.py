"""Simulated motion of two joints, spoiled in the ways that plans and recordings are."""

import numpy as np
import pytest
from scipy.signal import lfilter

from robodyn import Log, Preparation, RobodynWarning, read_log
from robodyn.logs.consistency import DriftTest, FreezeTest
from robodyn.logs.motion_flaws import motion_flaws
from robodyn.logs.prepare import prepare

RATES = pytest.mark.parametrize("rate", [25, 100, 1000])
OMITTED = pytest.mark.parametrize("omitted", ["", "tau", "t", "t tau", "qdd"])


def waves(rate, seconds=8):
    t = np.arange(seconds * rate) / rate
    omega = np.array([[0.9, 1.3], [2.1, 2.9]])
    phase = omega * t[:, None, None] + [[0, 1], [2, 4]]
    q, qd, qdd = (0.3 * (omega**n * np.sin(phase + n * np.pi / 2)).sum(1) for n in range(3))
    return {"t": t, "q": q, "qd": qd, "qdd": qdd, "tau": qdd + np.cos(q)}


def moves(rate, acceleration):
    """Trapezoids of velocity, with rests between them."""
    t, ramp = np.arange(8 * rate)[:, None] / rate, 1 / acceleration
    corners = [(0.513, 1), (0.513 + ramp, -1), (2.207, -1), (2.207 + ramp, 1)]
    corners += [(at + 3.5, -sign) for at, sign in corners]
    q, qd, qdd = (
        sum(sign * acceleration * (t > at) * (t - at) ** n / max(n, 1) for at, sign in corners).round(9)
        * [1, 0.3]
        for n in (2, 1, 0)
    )
    return {"t": t[:, 0], "q": q, "qd": qd, "qdd": qdd, "tau": qdd + np.cos(q)}


def measured(m, seed=0):
    """With an encoder's steps, a late and noisy velocity, a smoothed acceleration and a jittery clock."""
    rng, period = np.random.default_rng(seed), m["t"][1]

    def late(x, seconds):
        gain = -np.expm1(-period / seconds)
        return lfilter([gain], [1, gain - 1], x - x[0], axis=0) + x[0]

    return {
        "t": m["t"] + rng.uniform(0, 0.4 * period, len(m["t"])),
        "q": np.round(m["q"] / 0.0015) * 0.0015,
        "qd": rng.normal(late(m["qd"], 0.02), 0.03),
        "qdd": late(m["qdd"], 0.04),
        "tau": rng.normal(m["tau"], 0.05),
    }


def found(m, omitted=""):
    log = Log(**{name: values for name, values in m.items() if name not in omitted.split()})
    return " ".join(flaw.text for flaw in motion_flaws(log))


def frozen(m, joints, names, start=3.0, stop=np.inf):
    rows = np.flatnonzero((m["t"] >= start) & (m["t"] < stop))
    m = {name: values.copy() for name, values in m.items()}
    for name in names.split():
        m[name][rows[:, None], joints] = m[name][rows[0], joints]
    return m


def jolt(m, size, seconds, at=3.0):
    u = np.clip((m["t"] - at) / seconds, 0, 1)[:, None] * [0, 1]
    return size * u**3 * (10 - 15 * u + 6 * u**2), 30 * size / seconds * u**2 * (1 - u) ** 2


@RATES
@pytest.mark.filterwarnings("error")
def test_healthy_plans_and_recordings_have_none(rate):
    for plan in (waves(rate), moves(rate, 2), moves(rate, 10)):
        differenced = plan | {"qd": (qd := np.diff(plan["q"], axis=0, prepend=plan["q"][:1]) * rate)}
        differenced["qdd"] = np.gradient(qd, axis=0) * rate
        rounded = {name: values.round(3) for name, values in plan.items()}
        wrapped = plan | {"q": plan["q"] % (2 * np.pi)}
        tail = {name: values[3:] for name, values in differenced.items()}
        for m in (plan, tail, rounded, wrapped, measured(plan)):
            assert [found(m, omitted) for omitted in ("", "tau", "t", "qd qdd")] == [""] * 4
        for m in (plan, measured(plan)):
            for names in (["t", "q"], ["t", "q", "qd", "tau"]):
                log = prepare(Log(**{name: m[name] for name in names})).log
                assert (log.flaws, motion_flaws(log)) == ((), [])


@RATES
@OMITTED
def test_derivatives_that_contradict_the_positions(rate, omitted):
    for m in (waves(rate), measured(waves(rate))):
        for factor in (0, 0.5, -1, 57.3):
            assert found(m | {"qd": m["qd"] * [1, factor], "qdd": m["qdd"] * [1, factor]}, omitted)
        assert found(m | {"qd": 0 * m["q"], "qdd": 0 * m["q"]}, omitted)
        assert found(m | {"q": m["q"] + 0.3 * (m["t"] > 3)[:, None]}, omitted)
        if omitted != "qdd":
            assert "qdd is not the derivative of qd for joint2" in found(
                m | {"qdd": m["qdd"] * [1, 0]}, omitted
            )


@OMITTED
@pytest.mark.parametrize(("rate", "at"), [(25, 3), (100, 0.02), (100, 3), (100, 7.85), (1000, 3)])
def test_one_jolt_with_stale_derivatives(rate, omitted, at):
    m = waves(rate)
    q, qd = jolt(m, 0.08, 0.1, at)
    assert "qd is not the derivative of q for joint2" in found(m | {"q": m["q"] + q}, omitted)
    if omitted != "qdd":
        assert "qdd is not" in found(m | {"q": m["q"] + q, "qd": m["qd"] + qd}, omitted)


@RATES
@pytest.mark.parametrize("joints", [[0], [0, 1]])
@pytest.mark.parametrize("omitted", ["", "t", "qd qdd", "qd qdd tau"])
@pytest.mark.parametrize("stop", [3.5, np.inf])
def test_a_frozen_bus(rate, joints, omitted, stop):
    m = frozen(waves(rate), joints, "q qd qdd tau", 2.0, stop)
    assert f"joint{joints[-1] + 1} freezes in motion at row {round(2.0 * rate)}" in found(m, omitted)
    assert "freezes" in found(
        frozen(measured(waves(min(rate, 100))), joints, "q qd qdd tau", 2.0, stop), omitted
    )


def test_a_frozen_encoder_whose_velocity_drops_to_zero():
    m = frozen(waves(100), [0], "q", 2.0)
    m["qd"][201:, 0] = 0
    assert "joint1 freezes" in found(m, "qdd")


@pytest.mark.parametrize(("rate", "unit"), [(100, 1e3), (1000, 1e3), (4000, 1e3), (10_000, 1e3), (1000, 1e6)])
def test_a_clock_in_another_unit(rate, unit):
    m = waves(rate, 2)
    assert "--time-unit" in found(m | {"t": m["t"] * unit}, "qd qdd")
    assert "--time-unit" in found(m | {"t": m["t"] * unit, "qd": m["qd"] / unit}, "qdd")


def test_a_clock_that_is_a_quarter_too_fast():
    assert "1.33 times as fast" in found(waves(100) | {"t": waves(100)["t"] * 0.75})


def test_a_few_lost_samples_are_no_flaw_but_a_long_pause_in_motion_is():
    m = measured(waves(100))
    short, long = ({name: np.delete(x, np.s_[250:end], 0) for name, x in m.items()} for end in (262, 320))
    assert not found(short) and "jumps after row 249" in found(long)


def test_neither_preparing_nor_thinning_nor_saving_hides_a_flaw(tmp_path):
    m = waves(100)
    late = m["t"] > 4
    jump = Log(t=m["t"] + late, q=m["q"] + 0.3 * late[:, None])
    thinned = Log(**frozen(m, [0, 1], "q qd qdd tau")).select(slice(0, None, 2))
    for log, text in ((prepare(jump).log, "jumps after row 400"), (thinned, "freezes in motion at row 300")):
        log.save(tmp_path / "log.h5", overwrite=True)
        assert read_log(tmp_path / "log.h5").flaws == log.flaws and text in log.flaws[0].text
        assert not log.select(slice(50)).flaws


def test_a_jolt_that_the_filter_flattens_in_a_long_plan():
    m = waves(100, 120)
    log = Log(t=m["t"], q=m["q"] + jolt(m, 0.1, 0.1)[0], preparation=Preparation(cutoff=2))
    assert "qd is not the derivative of q for joint2" in motion_flaws(prepare(log).log)[0].text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cutoff", [None, 3, 10, 25])
def test_noise_is_not_taken_for_fast_motion(cutoff):
    m, rng = waves(200), np.random.default_rng(0)
    white = rng.normal(0, [0, 1.5], m["q"].shape)
    q = m["q"] + 0.003 * white
    for signals in (
        {"qd": m["qd"] + white},
        {"qd": m["qd"] + lfilter([0.3], [1, -0.7], white, axis=0)},
        {"qd": m["qd"] + 30 * (rng.random(white.shape) < [0, 0.005]) * np.sign(white)},
        {"q": q, "qd": np.gradient(q, axis=0) * 200},
        {"q": q, "qd": None},
    ):
        log = prepare(Log(**m | {"qdd": None} | signals, preparation=Preparation(cutoff))).log
        assert (log.flaws, motion_flaws(log)) == ((), [])


def test_a_period_that_contradicts_the_files_clock(tmp_path, recwarn):
    m, path = waves(1000, 1), tmp_path / "plan.csv"
    for unit in (1, 1000):
        np.savetxt(path, np.c_[unit * m["t"], m["q"]], delimiter=",", header="t,q1,q2", comments="")
        assert not read_log(path, period=0.001).flaws and not read_log(path, period=0.01, t="").flaws
        assert not recwarn.list
        with pytest.warns(RobodynWarning, match="contradicts the clock t"):
            log = read_log(path, period=0.01)
        assert log.t[1] == 0.01 and "contradicts" in log.flaws[0].text


def test_the_tests_give_the_same_in_blocks_of_any_size():
    m = frozen(frozen(measured(waves(100)), [0], "q qd tau", 2.0, 4), [0, 1], "q qd", 6)
    states, samples = (np.stack([m["q"], m["qd"], m[last]], 1) for last in ("qdd", "tau"))
    results = []
    for size in (1, 7, 800):
        drift, freeze = DriftTest(0.01, np.zeros(2)), FreezeTest(0.01, 2)
        blocks = [slice(row, row + size) for row in range(0, 799, size)]
        ratio = np.concatenate([drift(states[:-1][rows], states[1:][rows], 0.01)[0] for rows in blocks])
        results.append(
            np.c_[ratio.reshape(799, -1), np.concatenate([freeze(samples[1:][b]) for b in blocks])]
        )
    assert results[0][:, -2:].any(axis=0).all()
    np.testing.assert_allclose(results[1:], [results[0]] * 2, atol=1e-9)
