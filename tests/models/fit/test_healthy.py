import numpy as np
import pytest
import torch

from robodyn.models.fit.healthy import position_ranges
from robodyn.models.rows import Rows

SWING = np.linspace(-1, 1, 101)


@pytest.mark.parametrize(
    ("episodes", "expected"),
    [
        ([2.6 * SWING], (-2.6, 2.6)),  # between end stops
        ([5 * SWING], (-5, 5)),  # over several turns
        ([SWING % (2 * np.pi) - np.pi], (np.pi - 1, np.pi + 1)),  # wraps at ±π
        ([SWING % (2 * np.pi)], (2 * np.pi - 1, 2 * np.pi + 1)),  # wraps at 0
        ([np.array([2.4, 2.9, -2.9, -2.4])], (2.4, 2 * np.pi - 2.4)),  # wraps between samples far apart
        ([SWING - np.pi, SWING + np.pi], (-np.pi - 1, -np.pi + 1)),  # unwrapped from either side
        ([SWING / 9 - 2.5, SWING / 9 + 2.5], (-2.5 - 1 / 9, 2.5 + 1 / 9)),  # never seen to pass ±π
    ],
)
def test_the_range_of_a_continuous_joint_is_where_it_was_logged(episodes, expected):
    q, episode = torch.tensor(np.concatenate(episodes))[:, None], torch.arange(len(episodes))
    rows = Rows(q, q, q, episode=episode.repeat_interleave(len(episodes[0])))
    assert position_ranges(rows, [True])[0] == pytest.approx(expected, abs=1e-6)
