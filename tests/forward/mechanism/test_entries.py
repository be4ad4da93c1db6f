import numpy as np
import pytest

from robodyn.forward.mechanism.entries import find_entries
from robodyn.forward.mechanism.structure import Structure
from tests.rigs import transitions

# Each joint's position and velocity, and the constants.
EXPECTED = {
    "cartpole": ({(0, 1), ((2, 3), 4)}, ()),
    "rotary pendulum": ({((4, 1), 0), (3, 5)}, (2,)),
    "Reacher-v5": ({((0, 2), 6), ((1, 3), 7)}, (4, 5)),
    "InvertedDoublePendulum-v5": ({(0, 5), ((3, 1), 6), ((4, 2), 7)}, (8,)),
}


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("seed", range(3))
def test_thirty_transitions_show_the_joints_in_any_order(name, seed):
    states, actions, reached = transitions(name, 30, seed)
    order = np.random.default_rng(seed).permutation(states.shape[1])
    found = find_entries(states[:, order], actions, reached[:, order], Structure())
    joints = {(tuple(order[list(j.position_entries)]), order[j.velocity]) for j in found.joints}
    assert joints == {(tuple(np.atleast_1d(position)), velocity) for position, velocity in EXPECTED[name][0]}
    assert sorted(order[list(found.constants)]) == list(EXPECTED[name][1])


def test_a_moving_goal_is_no_joint_and_the_previous_command_is_known():
    found = find_entries(*transitions("robodyn/WAMTrack-v0", 60), Structure())
    assert [(joint.position, joint.velocity) for joint in found.joints] == [(j, 4 + j) for j in range(4)]
    assert found.previous_actions == tuple((8 + j, j) for j in range(4))


def test_wrapping_clipping_and_angles_to_the_vertical():
    (wheel,) = find_entries(*transitions("wrapping wheel", 150), Structure()).joints
    assert (wheel.wraps, wheel.centre, wheel.velocity_clip) == (True, np.pi, 12)
    shoulder, elbow = find_entries(*transitions("acrobot", 60), Structure()).joints
    assert (shoulder.measured_from, elbow.measured_from, elbow.position) == (None, (0, 1), (3, 1))


def test_noise_has_no_joints():
    states, actions = np.split(np.random.default_rng(0).normal(size=(101, 7)).cumsum(0), [5], 1)
    assert find_entries(states[:-1], actions[:-1], states[1:], Structure()) is None
