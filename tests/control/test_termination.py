import numpy as np
import pytest
import torch

from robodyn.control.termination import Failure, failure_stake


def test_a_few_failures_show_which_entry_ends_an_episode():
    states = np.random.default_rng(0).normal(size=(70, 3)) * [5, 0.1, 1]
    ended = np.abs(states[:, 1]) > 0.17
    failure = Failure(states[~ended], states[ended], stake=2.0)
    middle, near, beyond, elsewhere = failure(
        torch.tensor([[0, 0, 0], [0, 0.1, 0], [0, -0.25, 0], [10.0, 0, 2]])
    )
    assert 3 <= ended.sum() <= 8
    assert middle < near < 0.5 and elsewhere < 0.5 and beyond > 2


@pytest.mark.parametrize(
    ("costs", "from_rewards", "stake"),
    [
        ([-1, -1, 0], True, 1),  # a reward for staying alive
        ([-1, -1, -1], True, 1),  # which the last step still gets
        ([0.1, 0.1, -100], True, 0),  # a goal
        ([-1, -1, -100], True, 0),
        ([1, 1, 4], False, 3),
        ([1, 1, 0], False, 0),
    ],
)
def test_ending_is_a_failure_only_where_it_loses_something(costs, from_rewards, stake):
    assert failure_stake(np.array(costs, float), np.array([False, False, True]), from_rewards) == stake
