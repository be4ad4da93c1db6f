import numpy as np
import pytest
import torch
from scipy.optimize import lsq_linear

from robodyn import InputError
from robodyn.control import ILQR, MPPI, ForwardProblem

A, B = torch.tensor([[1.0, 0.1], [0.3, 1.0]]), torch.tensor([[0.0, 0.05], [0.1, 0.02]])


def linear(state, action):
    return state @ A.T + action @ B.T


def quadratic(state, action):
    return state.square().sum(1) + 0.1 * action.square().sum(1)


@pytest.mark.parametrize(("unit", "bound"), [(1e-6, 10.0), (1e6, 0.6)])
def test_it_finds_the_optimum_of_a_bounded_quadratic_program_in_any_unit(unit, bound):
    horizon, start, weight = 8, np.array([1.0, -0.5]), 5.0
    problem = ForwardProblem(
        linear,
        lambda s, a: unit * quadratic(s, a),
        [-bound] * 2,
        [bound] * 2,
        terminal_cost=lambda s: unit * weight * s.square().sum(1),
    )
    planner = ILQR(problem, horizon=horizon, samples=8, iterations=2)
    plan = np.r_[planner(start)[None], planner.plan[:-1]]

    power = [np.linalg.matrix_power(A.numpy(), k) for k in range(horizon + 1)]
    response = np.block(
        [[power[t - k] @ B.numpy() * (k <= t) for k in range(horizon)] for t in range(horizon)]
    )
    roots = np.r_[np.ones(2 * horizon - 2), [(1 + weight) ** 0.5] * 2]
    design = np.r_[roots[:, None] * response, 0.1**0.5 * np.eye(2 * horizon)]
    target = np.r_[-roots * (np.concatenate(power[1:]) @ start), np.zeros(2 * horizon)]
    best = lsq_linear(design, target, (-bound, bound)).x
    assert (np.abs(best).max() > 0.99 * bound) == (bound < 1)
    np.testing.assert_allclose(plan.ravel(), best, atol=0.02)


def test_it_catches_a_pole_that_every_open_loop_plan_drops():
    def pole(state, action):
        spin = state[:, 1] + 0.05 * (200 * state[:, 0].sin() + 100 * action[:, 0])
        return torch.stack([state[:, 0] + 0.05 * spin, spin], 1)

    planner = ILQR(ForwardProblem(pole, lambda s, a: s[:, 0].square(), [-1], [1]), samples=8, iterations=1)
    state = torch.tensor([[0.2, 0.5]])
    for action in (planner(state[0]), *planner.plan[:9]):
        state = pole(state, action[None])
    assert state[0, 0].abs() < 0.02


def test_restarts_leave_a_local_minimum():
    def two_wells(state, action):
        return (10 * state[:, 0].square()).minimum((state[:, 0] - 1.5).square() - 3)

    assert (
        ILQR(ForwardProblem(torch.add, two_wells, [-1], [1]), horizon=4, iterations=1)(np.array([-0.5]))[0]
        > 0.9
    )


@pytest.mark.parametrize(
    "cost", [lambda s, a: (s[:, 0] < 1).float(), lambda s, a: torch.from_numpy(-s.numpy()[:, 0])]
)
def test_a_cost_without_a_gradient_is_left_to_the_samples(cost):
    assert ILQR(ForwardProblem(torch.add, cost, [-1], [1]), horizon=3, iterations=1)(np.array([0.6]))[0] > 0.4


def test_a_terminal_cost_counts_for_sampling_planners_too():
    problem = ForwardProblem(torch.add, lambda s, a: 0 * s[:, 0], [-1], [1], terminal_cost=lambda s: s[:, 0])
    assert MPPI(problem, horizon=2, iterations=3)(np.zeros(1))[0] < -0.8


def test_bad_input_is_refused():
    problem = ForwardProblem(torch.add, quadratic, [-1], [1])
    for call, cause in (
        (lambda: ILQR(torch.add), "ForwardProblem"),
        (lambda: ILQR(problem, iterations=0), "iterations"),
        (lambda: ILQR(problem).capture(torch.zeros(1)), "use MPPI or CEM"),
        (lambda: ForwardProblem(torch.add, quadratic, [-1], [1], terminal_cost=1), "callable"),
    ):
        with pytest.raises(InputError, match=cause):
            call()
