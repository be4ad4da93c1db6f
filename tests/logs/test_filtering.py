import numpy as np
import pytest
from scipy.signal import butter, sosfiltfilt

from robodyn.logs.filtering import choose_cutoff, low_pass


@pytest.mark.parametrize("cutoff", [0.2, 5.0, 30.0])
def test_it_agrees_with_butterworth_run_both_ways(cutoff):
    t = np.arange(60_000) / 1000
    x = np.sin(2 * np.pi * cutoff * np.array([0.3, 1.0, 2.0]) * t[:, None]) + 100
    expected = sosfiltfilt(butter(3, cutoff, fs=1000, output="sos"), x, axis=0)
    np.testing.assert_allclose(low_pass(t, x, cutoff)(t)[20_000:40_000], expected[20_000:40_000], atol=2e-3)


@pytest.mark.parametrize(("rows", "cutoff"), [(8, 20.0), (8, 0.01), (500, 900.0), (5003, 0.1)])
def test_a_constant_acceleration_passes_up_to_the_edges(rows, cutoff):
    t = np.r_[0, np.cumsum(np.random.default_rng(0).uniform(0.005, 0.015, rows - 1))]
    smooth = low_pass(t, (1 + t + 1.5 * t**2)[:, None], cutoff)
    np.testing.assert_allclose(np.c_[smooth(t, 1), smooth(t, 2)], np.c_[1 + 3 * t, 3 + 0 * t], atol=1e-4)


@pytest.mark.parametrize(("rate", "hertz", "tick"), [(100, 1, 1e-3), (1000, 0.1, 6e-3), (1000, 5, 1e-4)])
def test_the_chosen_cutoff_is_close_to_the_best_one(rate, hertz, tick):
    t = np.arange(20 * rate / max(hertz, 1)) / rate
    omega = 2 * np.pi * hertz * np.array([0.71, 0.93, 1.07])
    q = np.sin(omega * t[:, None])
    resting = np.random.default_rng(0).normal(0, tick, (len(t), 4))  # most joints, but they have no say
    encoders = np.round(np.c_[q, resting] / tick) * tick

    def error(cutoff):
        qdd = low_pass(t, encoders[:, :3], cutoff)(t, 2)
        return np.std((qdd + omega**2 * q)[len(t) // 5 : -len(t) // 5]) / np.std(omega**2 * q)

    best = min(map(error, hertz * np.geomspace(1.5, 10, 10)))
    assert error(choose_cutoff([(t, encoders)], 2, 1 / rate)) < min(5 * best, 0.03)
