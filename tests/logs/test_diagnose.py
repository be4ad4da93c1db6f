import numpy as np
import pytest

from robodyn.logs.diagnose import flaws, misreadings
from robodyn.logs.log import Log


def findings(signals):
    log = Log(**signals)
    return misreadings(log) + flaws(log)


def test_a_noisy_but_sound_log_has_no_findings(motion):
    random, m = np.random.default_rng(0), motion(5000, rate=1000)
    m |= {name: m[name] + random.normal(0, 0.05, (5000, 3)) for name in ("qd", "qdd", "tau")}
    assert findings(m | {"q": np.round(m["q"], 2), "t": m["t"] + random.uniform(0, 4e-4, 5000)}) == []


@pytest.mark.parametrize(
    ("signal", "change", "expected"),
    [
        ("q", np.degrees, "looks like degrees"),
        ("qd", np.degrees, "qd may be in degrees"),
        ("qd", lambda x: x * [1, -1, 1], "for joint2: q changes -1 times"),
        ("qd", lambda x: x[:, [0, 2, 1]], "not the derivative of q for joint2, joint3"),
        ("qd", np.zeros_like, "not the derivative of q"),
        ("t", lambda t: t * 1e3, "t may be in ms"),
        ("t", lambda t: t * 1e3, "10 s apart"),
        ("t", lambda t: t + 0.01 * (t > 0.995), "samples were dropped at row 100"),
        ("t", lambda t: t + (t > 0.995), "pauses at row 100"),
        ("t", lambda t: t - 0.5 * (t > 0.995), "backwards at row 100"),
        ("t", lambda t: np.r_[t[0], t[:-1]], "repeated at row 1"),
        ("tau", lambda x: x + 40 * np.outer(np.arange(200) == 70, [0, 1, 0]), "tau of joint2 has spikes"),
        ("tau", lambda x: x.clip(-20, 20), "joint3 is saturated at 20"),
        ("tau", lambda x: x * [0, 1, 1], "joint1 is zero in every row"),
        ("tau", lambda x: np.abs(x).round(-1), "the efforts are never negative"),
        ("tau", lambda x: None, "there is no effort"),
        ("q", lambda x: x * [1, 1, 0.01], "hardly excited, with a travel under 0.05 rad or 5 mm: joint3"),
        ("q", lambda x: x * 0.01, "nothing moves"),
    ],
)
def test_faults_are_found(motion, signal, change, expected):
    m = motion()
    assert any(expected in finding for finding in findings(m | {signal: change(m[signal])}))


def test_episode_edges_and_single_rows_are_no_faults(motion):
    m = {name: np.concatenate([x, x]) for name, x in motion().items()}
    assert findings(m | {"episode": np.arange(400) // 200}) == []
    assert findings(m | {"episode": np.arange(400)}) == []
