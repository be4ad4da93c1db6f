import numpy as np
import pytest

from robodyn import Log
from robodyn.logs.wrapping import TURN, AngleStream, angles_for_ranges, jumps_in, unwrapped

T = np.arange(400) / 100
SWINGS = np.c_[1.2 * np.sin(3 * T + 1), -0.6 + 0.4 * np.sin(2 * T)]  # the second never passes zero
RANGES = np.array([[-3.0, 3], [-3, 3]])


def without_wraps(q, **signals):
    log = Log(q=np.reshape(q, (len(q), -1)), **signals)
    return unwrapped(log, jumps_in(log).wraps).reshape(np.shape(q))


def streamed(q, ranges=RANGES, from_zero=False):
    stream = AngleStream(Log(q=q).joints, ranges, from_zero)
    return np.array([stream(row) for row in q])


@pytest.mark.parametrize(
    "q",
    [
        [-2.9, 2.9],
        [0, np.radians(350)],
        [0, TURN],
        [0] * 100 + [TURN] * 100,
        [0, 0.02, 0.04, 0.06, 6.1, 6.12, 6.14],
        [*np.linspace(0, 0.1, 60), *np.linspace(6.1, 6.2, 60)],
        [*np.linspace(0, 0.6, 7), *np.linspace(6.5, 6.56, 7)],
        [-3.1, 3.1] * 40,
        [3.0, 3.1, 3.0, -3.0, -3.1, -3.0] * 20,
        np.random.default_rng(0).uniform(-np.pi, np.pi, 90),
    ],
)
def test_waypoints_count_as_written(q):
    assert np.array_equal(without_wraps(q), q)
    assert np.array_equal(without_wraps(q, t=np.arange(len(q)) / 100), q)


@pytest.mark.parametrize("lowest", [0, -np.pi])
def test_dense_rows_go_on_through_their_wraps(lowest):
    rng = np.random.default_rng(0)
    for _ in range(40):
        t = np.arange(rng.integers(15, 400)) * rng.choice([0.001, 0.01, 0.04])
        q = (
            lowest
            + rng.uniform(0, 3) * np.sin(rng.uniform(1, 3) * (t - rng.choice(t)))
            + rng.normal(0, 3e-4, len(t))
        )
        found = without_wraps((q - lowest) % TURN + lowest)
        np.testing.assert_allclose(found - found[0], q - q[0], atol=1e-9)


def test_rows_that_were_lost_at_a_wrap_are_told_by_the_clock_or_by_the_efforts():
    t = np.delete(T, range(195, 210))
    q = np.c_[t - 2]
    for signals in ({"t": t}, {"tau": 0 * q}):
        np.testing.assert_allclose(without_wraps(q % TURN, **signals), q + TURN)
    assert jumps_in(Log(q=q % TURN)).doubtful.sum() == 1


def test_a_slide_never_wraps():
    q = SWINGS % TURN
    assert np.array_equal(angles_for_ranges(Log(q=q, joint_types=["prismatic"] * 2), RANGES), q)


def test_angles_from_0_to_360_degrees_meet_their_range_in_its_own_turn():
    np.testing.assert_allclose(angles_for_ranges(Log(q=SWINGS % TURN, episode=T // 1.3), RANGES), SWINGS)
    np.testing.assert_allclose(streamed(SWINGS % TURN, from_zero=True), SWINGS)
    first_wrap = np.argmax(SWINGS[:, 0] < 0)
    np.testing.assert_allclose(streamed(SWINGS % TURN)[first_wrap:], SWINGS[first_wrap:])


def test_a_range_in_the_turn_of_the_log_is_met_as_written():
    q, ranges = SWINGS % TURN, np.array([[-3.0, 3], [5, 6.2]])
    for found in (angles_for_ranges(Log(q=q), ranges), streamed(q, ranges)):
        np.testing.assert_allclose(found, np.c_[SWINGS[:, 0], q[:, 1]])


@pytest.mark.parametrize(
    "q",
    [
        SWINGS[:, 0] + TURN,  # wound a turn too far
        5.8 + 0 * T,  # or logged from 0 to 360 degrees, which nothing shows
        1.5 * T,
        (1.7 * T) % TURN,  # round through the stop, and back to numbers that look right
        (-1.7 * T) % TURN,
        (1.7 * T + np.pi) % TURN - np.pi,
    ],
)
def test_a_joint_beyond_its_range_stays_beyond_it(q):
    q = np.c_[q, 0 * T]
    for found in (angles_for_ranges(Log(q=q), RANGES), streamed(q)):
        assert np.abs(found[-100:, 0]).min() > 3


def test_a_stream_starts_anew_after_a_pause():
    stream = AngleStream(Log(q=SWINGS).joints, RANGES, False)
    for row in np.c_[(1.7 * T) % TURN, 0 * T]:
        stream(row)
    stream.restart()
    np.testing.assert_allclose(stream(np.array([5.0, 0])), [5 - TURN, 0])
