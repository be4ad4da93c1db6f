import json
from dataclasses import asdict

import numpy as np
import pytest

from robodyn import InputError
from robodyn.evaluation.forecast import score_forecasts


def random_walks(runs=400, steps=12):
    """Each step adds the action and standard normal noise. The runs start far apart."""
    rng = np.random.default_rng(0)
    actions = rng.normal(size=(runs, steps, 1))
    moves = np.concatenate([rng.normal(0, 100, (runs, 1, 1)), rng.normal(actions)], 1)
    return [values.reshape(-1, 1) for values in (moves.cumsum(1)[:, :-1], actions, moves.cumsum(1)[:, 1:])]


def rollout_with(spread):
    def rollout(state, actions, particles, seed):
        noise = spread * np.random.default_rng(seed).normal(size=(particles, *actions.shape))
        return state[:, None] + (actions + noise).cumsum(2)

    return rollout


def test_the_true_model_has_the_errors_and_the_coverage_of_theory_within_each_run():
    found = score_forecasts(rollout_with(1), random_walks(), ["x"], (9, 1, 13), seed=0).horizons
    assert [horizon.steps for horizon in found] == [1, 9]
    assert found[1].starts == pytest.approx(found[0].starts * 4 / 12, rel=0.1)
    for horizon in found:
        size = horizon.steps**0.5
        errors = [*horizon.rmse, *horizon.median_error, *horizon.unchanged_rmse]
        assert errors == pytest.approx([size, 0.674 * size, 2**0.5 * size], rel=0.15)
        assert horizon.coverage == pytest.approx([0.95], abs=0.035)


def test_an_overconfident_model_and_one_that_diverges_are_shown_as_such():
    assert score_forecasts(rollout_with(0.2), random_walks(), ["x"], [1], 0).horizons[0].coverage[0] < 0.4
    lost = score_forecasts(rollout_with(np.nan), random_walks(), ["x"], [1], 0)
    assert (lost.horizons[0].rmse, lost.horizons[0].diverged) == ((None,), 1)
    assert "diverged (0%)" in str(lost) and json.dumps(asdict(lost), allow_nan=False)


@pytest.mark.parametrize(
    ("horizons", "cause"), [([], "whole numbers"), ([0.5], "whole"), (5, "whole"), ([13], "no unbroken run")]
)
def test_unusable_horizons_are_refused(horizons, cause):
    with pytest.raises(InputError, match=cause):
        score_forecasts(rollout_with(1), random_walks(), ["x"], horizons, 0)
