import numpy as np
import pytest
import torch
from scipy import stats

from robodyn import InputError
from robodyn.control import CEM, MPPI, AccelerationProblem, ComputedTorque

DT, LIMITS = 0.08, np.array([14.0, 4.5])
START, GOAL = np.array([-1.5, 0, 0, 0]), torch.tensor([-0.9, 0.8])


def distance(state, acceleration):
    return (state[:, :2] - GOAL).norm(dim=1) + 0.02 * state[:, 2:].norm(dim=1)


def reaching(model, cost=distance, **options):
    return AccelerationProblem(
        model, cost, **{"dt": DT, "max_acceleration": 20, "effort_limits": LIMITS} | options
    )


def advance(state, qdd):
    return state + DT * np.r_[state[2:] + DT / 2 * qdd, qdd]


def test_the_cost_of_a_plan_is_that_of_stepping_through_it(model):
    problem, plan = reaching(model, violation=0.05), np.random.default_rng(0).normal(0, 8, (6, 2))
    state, cost, excess = START + [0, 0, 0.5, -1], 0, 0  # noqa: RUF005
    for qdd in plan:
        effort = problem.effort(state, qdd)
        quantile = stats.t.ppf(0.95, effort.dof, scale=effort.std * np.sqrt(1 - 2 / np.array(effort.dof)))
        excess += np.maximum((np.abs(effort.mean) + quantile) / LIMITS - 1, 0).sum()
        state = advance(state, qdd)
        cost += distance(torch.tensor(state)[None], None).item()
    found = problem(torch.tensor([-1.5, 0, 0.5, -1]), torch.tensor(plan).float()[None], torch.zeros(0))
    assert excess > 0
    assert found.item() == pytest.approx(cost + 1e4 * excess, rel=1e-3)


@pytest.mark.parametrize(("kind", "tolerance"), [(MPPI, 0.15), (CEM, 0.03)])
def test_it_reaches_the_goal_and_uses_but_keeps_the_limits(model, kind, tolerance):
    problem = reaching(model)
    planner, state, loads = kind(problem, horizon=8, iterations=4), START, []
    for _ in range(20):
        qdd = planner(state)
        loads.append(np.abs(problem.effort(state, qdd).interval(0.98)) / LIMITS)
        state = advance(state, qdd)
    assert state[:2] == pytest.approx(GOAL.numpy(), abs=tolerance)
    assert 0.8 < np.max(loads) < 1.005


def test_on_its_reference_the_tracker_gives_the_true_torque_a_lead_later(model, arm):
    signals = arm(rows=100, seed=5, noise=0)
    q, qd, qdd = (signals[name] for name in ("q", "qd", "qdd"))
    now, ahead = (ComputedTorque(model, 50, 5, lead=lead)(q, qd, q, qd, qdd) for lead in (0, 0.04))
    assert np.median(np.abs(now - signals["tau"])) < 0.03
    assert np.abs(ahead[:-1] - signals["tau"][1:]).mean() < 0.8 * np.abs(now[:-1] - signals["tau"][1:]).mean()


def test_the_gains_rise_with_the_uncertainty_up_to_their_cap(model):
    q, qd = np.zeros((3, 2)), np.array([[0.5], [3], [60]]).repeat(2, 1)
    tracker = ComputedTorque(model, 50, 5, max_gain=4)
    rest = tracker(q, qd, q, qd, q)
    stiffness, damping = tracker(q - 1, qd, q, qd, q) - rest, tracker(q, qd - 1, q, qd, q) - rest
    np.testing.assert_allclose(stiffness, np.minimum(50 + model.predict(q, qd, q).std / 0.01, 200), rtol=1e-3)
    np.testing.assert_allclose(damping, 5 * np.sqrt(stiffness / 50), rtol=1e-3)
    assert np.all(stiffness[0] < 75) and stiffness[2] == pytest.approx(200, rel=1e-3)


def test_the_tracker_never_commands_nan_or_more_than_the_limits(model):
    tracker = ComputedTorque(model, 50, 5, effort_limits=LIMITS)
    signals = torch.where(
        torch.eye(5, dtype=torch.bool)[..., None], torch.nan, torch.arange(10.0).view(5, 1, 2)
    )
    assert (tracker(*signals).abs().numpy() <= LIMITS).all()
    with pytest.raises(InputError, match="nan"):
        tracker(*signals.numpy())


def test_bad_input_is_refused(model):
    for call, cause in (
        (lambda: reaching(model, effort_limits=[1, 2, 3]), "effort_limits must be one positive number or 2"),
        (lambda: reaching(model, violation=0.99), "at most 0.5"),
        (lambda: reaching(None), "from robodyn.fit"),
        (lambda: CEM(reaching(model))(np.zeros(2)), r"shape \(4,\)"),
        (lambda: ComputedTorque(model, -1, 1), "kp"),
        (lambda: ComputedTorque(model, 1, 1)(*np.zeros((5, 3))), "2 joints"),
    ):
        with pytest.raises(InputError, match=cause):
            call()
