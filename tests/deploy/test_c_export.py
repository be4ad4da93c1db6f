"""What a controller calls besides the prediction, compiled as C++."""

import copy
import ctypes
import re
import subprocess

import numpy as np
import pytest

import robodyn
from robodyn.models.compiled_prediction import MOMENTS

STRICT = ["-pedantic", "-Wall", "-Wextra", "-Werror"]


@pytest.fixture(scope="module")
def library(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    robodyn.export(model, folder / "arm.c")
    command = ["c++", "-x", "c++", "-std=c++11", *STRICT, "-shared", "-fPIC", "arm.c", "-o", "arm.so"]
    subprocess.run(command, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "arm.so"))


def call(function, *arguments):
    """Arrays go by their address, and numbers as doubles."""
    return function(
        *(
            ctypes.c_void_p(a.ctypes.data) if isinstance(a, np.ndarray) else ctypes.c_double(a)
            for a in arguments
        )
    )


def predicted(library, sample):
    prediction = np.zeros(9, np.float32)
    assert call(library.arm_predict, *np.float32(sample), prediction) == 0
    return prediction


@pytest.mark.parametrize("level", [0.001, 0.5, 0.95, 0.99, 0.999999])
def test_intervals_are_those_of_python(library, model, state, level):
    prediction, ends = predicted(library, state[:, 3]), np.zeros((2, 2), np.float32)
    assert call(library.arm_interval, prediction, level, *ends) == 0
    expected = model.predict(*state[:, 3].astype(float))
    np.testing.assert_allclose(ends - prediction[:2], expected.interval(level) - expected.mean, 2e-3, 2e-6)
    assert [call(library.arm_interval, prediction, bad, *ends) for bad in (0, 1, 95, np.nan)] == [1] * 4


def test_gravity_and_the_mass_matrix_are_the_mechanisms(library, model, state):
    gravity, mass, arm = np.zeros(2, np.float32), np.zeros((2, 2), np.float32), model.mechanism
    for q in state[0, ::5]:
        assert call(library.arm_gravity, q, gravity) == call(library.arm_mass_matrix, q, mass) == 0
        np.testing.assert_allclose(gravity, arm.gravity(q), atol=1e-4)
        np.testing.assert_allclose(mass, arm.mass_matrix(q), atol=1e-5)
    assert call(library.arm_gravity, np.float32([0, np.nan]), gravity) == 1


def test_the_callers_own_denormal_numbers_are_left_alone(library, model):
    sample = np.array([[0.3, 0.2], [1e-40, -1e-22], [1e-44, 0]])
    np.testing.assert_allclose(predicted(library, sample), predicted(library, sample * [[1], [0], [0]]))
    robodyn.realtime(model)(*sample)
    assert np.float32(1e-30) * np.float32(1e-10) > 0


def test_the_hash_survives_saving_and_changes_with_the_model(library, model, arm, tmp_path):
    def exported_hash(each):
        return re.search(r'HASH "(\w{64})"', robodyn.export(each, tmp_path / "arm.c")[1].read_text())[1]

    linked = (ctypes.c_char * 65).in_dll(library, "arm_model_hash").value.decode()
    model.save(tmp_path / "arm.h5")
    assert exported_hash(robodyn.load(tmp_path / "arm.h5")) == linked
    assert exported_hash(copy.deepcopy(model).update(robodyn.Log(**arm(rows=50, seed=9)))) != linked


def test_the_tracker_follows_a_drift_like_pythons_and_learns_nothing_from_bad_input(
    library, model, arm, monkeypatch
):
    monkeypatch.setenv("ROBODYN_COMPILE", "0")
    signals, memory, found = arm(rows=40, seed=5), np.zeros(1000, np.float32), np.zeros(9, np.float32)
    signals["tau"] += 0.1
    library.arm_tracker_observe.argtypes = [ctypes.c_void_p] * 5 + [ctypes.c_float, ctypes.c_void_p]
    library.arm_tracker_predict.argtypes = [ctypes.c_void_p] * 4 + [ctypes.c_float, ctypes.c_void_p]

    def run(function, rows, elapsed):
        return function(memory.ctypes.data, *(row.ctypes.data for row in rows), elapsed, found.ctypes.data)

    call(library.arm_tracker_init, memory)
    for sample in np.stack([signals[name] for name in ("q", "qd", "qdd", "tau")], 1).astype(np.float32):
        assert run(library.arm_tracker_observe, sample, 0.04) == 0
        for effort, elapsed in ((np.nan, 0.04), (1e20, 0.04), (1, -1), (1, np.nan)):
            assert run(library.arm_tracker_observe, sample * np.float32([[1], [1], [1], [effort]]), elapsed)
    tracker = robodyn.Tracker(model).observe(robodyn.Log(**signals))
    assert run(library.arm_tracker_predict, sample[:3], 0.5) == 0
    expected = tracker.predict(*sample[:3], t=tracker.time + 0.5)
    np.testing.assert_allclose(found[:8].reshape(4, 2), [getattr(expected, name) for name in MOMENTS], 1e-3)
    assert np.abs(expected.mean - model.predict(*sample[:3]).mean).min() > 0.02


def test_the_tracker_reports_a_stuck_signal_and_a_wrong_clock(library, arm):
    library.arm_tracker_observe.argtypes = [ctypes.c_void_p] * 5 + [ctypes.c_float, ctypes.c_void_p]
    signals = arm(rows=200, seed=4)
    samples = np.stack([signals[name] for name in ("q", "qd", "qdd", "tau")], 1).astype(np.float32)

    def codes(samples, elapsed):
        memory, found = np.zeros(1000), np.zeros(9, np.float32)
        library.arm_tracker_init(ctypes.c_void_p(memory.ctypes.data))
        rows = ([memory.ctypes.data, *(row.ctypes.data for row in sample)] for sample in samples)
        return {library.arm_tracker_observe(*each, elapsed, found.ctypes.data) for each in rows}

    assert codes(samples, 0.04) == {0}
    assert 2 in codes(samples, 40) and 2 in codes(samples, 0.4)
    for signal in range(4):
        assert 2 in codes(samples * (np.arange(4) != signal)[:, None].astype(np.float32), 0.04)
