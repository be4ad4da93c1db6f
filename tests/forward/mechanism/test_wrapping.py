"""An angle that jumps from 2π to 0 has moved a little, for feedback and for every score."""

from copy import deepcopy

import numpy as np
import pytest

from robodyn.control import ILQR, ForwardProblem, learn
from tests.forward.mechanism.test_fitting import fitted
from tests.rigs import RIGS, transitions

TURN = np.array([2 * np.pi, 0])


@pytest.fixture
def wheel():
    return fitted("wrapping wheel", 150)


def test_feedback_takes_the_short_way(wheel):
    gains = np.full((1, 1, 2), -2.0)
    _, action = wheel.simulate([0.05, 0], np.zeros((1, 1)), reference=[TURN - [0.05, 0]], gains=gains)
    assert action.item() == pytest.approx(-0.2, abs=1e-4)


def test_a_policy_holds_the_wheel_on_either_side_of_the_jump(wheel):
    problem = ForwardProblem(wheel, lambda x, u: 1 - x[:, 0].cos() + 0.1 * u[:, 0].square(), [-1], [1])
    planner = ILQR(problem, horizon=8, iterations=1)
    planner(np.array([0.01, -1.0]))
    policy = planner.policy()
    assert np.ptp(policy.states[:2, 0]) > 6
    halfway = (policy.states[0] + policy.states[1] - TURN) / 2
    for state in (halfway, halfway + TURN):
        assert policy(state, 0.5) == pytest.approx(policy.actions[0], abs=1e-4)
    assert abs(policy.actions[0]) < 1


def test_forecasts_count_the_turns(wheel):
    states, actions, reached = transitions("wrapping wheel", 100, seed=1)
    change = np.angle(np.exp(1j * (reached - states)[:, 0]))
    assert np.abs(reached - states)[:, 0].max() > 5
    step, later = wheel.evaluate(states, actions, reached, horizons=[1, 5]).horizons
    assert step.unchanged_rmse[0] == pytest.approx(np.sqrt(np.mean(change**2)))
    assert later.rmse[0] < 0.1 * later.unchanged_rmse[0]


def test_an_episodes_error_is_a_share_of_the_short_way(wheel):
    def spinning(state, action):
        return (state[:, 1] - 8).square()

    options = {"planner": "mppi", "horizon": 2, "max_steps": 30, "explore": False}
    agent = learn(RIGS["wrapping wheel"](), 1, cost=spinning, dynamics=deepcopy(wheel), **options)
    (episode,) = agent.episodes
    change = np.diff(episode.observations, axis=0)
    assert change[:, 0].min() < -5
    errors = wheel(episode.observations[:-1], episode.actions) - episode.observations[1:]
    for values in (change, errors):
        values[:, 0] = np.angle(np.exp(1j * values[:, 0]))
    assert episode.error == pytest.approx((np.abs(errors).mean(0) / np.abs(change).mean(0)).mean(), rel=0.5)
