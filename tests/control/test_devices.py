"""Planning stays on its device. The meta device holds no values, so reading one back fails there."""

import copy

import numpy as np
import pytest
import torch

import robodyn
from robodyn.control import CEM, MPPI, AccelerationProblem, CVaR, ForwardProblem
from robodyn.forward.simulator.building import forward_model

STATE = torch.tensor([-1.0, 0.3, 0.2, 0.0])
KINDS = ["learned", "solved", "accelerations"]


def cost(state, action):
    return state.square().sum(1) + 1e-3 * action.square().sum(1)


@pytest.fixture
def planner(request, model):
    small = {"horizon": 2, "samples": 16, "iterations": 1}
    if request.param == "accelerations":
        problem = AccelerationProblem(
            copy.deepcopy(model), cost, dt=0.05, max_acceleration=9, effort_limits=15
        )
        return CEM(problem, **small)
    if request.param == "solved":
        return MPPI(ForwardProblem(forward_model(model, 0.02), cost, [-9, -9], [9, 9]), **small)
    states, actions = np.split(np.random.default_rng(0).normal(size=(40, 6)), [4], 1)
    dynamics = robodyn.fit_forward(states, actions, states + actions.repeat(2, 1))
    return MPPI(ForwardProblem(dynamics, cost, [-1, -1], [1, 1], risk=CVaR()), **small)


@pytest.mark.parametrize("planner", KINDS, indirect=True)
def test_a_step_reads_nothing_back_and_makes_nothing_on_the_host(planner):
    action = planner.to("meta")(STATE.to("meta"))
    assert (action.device.type, action.shape) == ("meta", (2,))


@pytest.mark.parametrize("planner", ["learned", "accelerations"], indirect=True)
@torch.no_grad()
def test_a_step_traces_as_one_graph(planner):
    planner(STATE)
    traced = copy.deepcopy(planner)
    action = torch.compile(traced.step, fullgraph=True, backend="eager")(STATE)
    torch.testing.assert_close((action, traced.plan), (planner.step(STATE), planner.plan))


@pytest.mark.gpu
@pytest.mark.parametrize("planner", KINDS, indirect=True)
def test_the_gpu_matches_the_cpu_without_synchronising(planner):
    planner(STATE)
    on_gpu, state = copy.deepcopy(planner).cuda(), STATE.cuda()
    torch.cuda.set_sync_debug_mode("error")
    try:
        action = on_gpu.step(state)
        on_gpu(state)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(action.cpu(), planner.step(STATE), atol=0.02, rtol=0.02)


@pytest.mark.gpu
@pytest.mark.parametrize("planner", KINDS, indirect=True)
def test_a_cuda_graph_replays_what_the_planner_does(planner):
    eager, captured, state = copy.deepcopy(planner).cuda(), planner.cuda(), STATE.cuda()
    captured.capture(torch.zeros_like(state))
    for _ in range(3):
        torch.testing.assert_close(captured(state), eager(state), atol=1e-3, rtol=1e-3)
