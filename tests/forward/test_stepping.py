"""Compiled rollouts, feedback and derivatives against eager torch, autograd and plain loops."""

import copy
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

import robodyn
from robodyn import InputError, RobodynWarning
from robodyn.compiled import kernel, modules
from robodyn.forward.dynamics import ForwardDynamics
from tests.released.questions import stored

RELEASED = Path(__file__).parents[1] / "released" / "a65d598"
pytestmark = pytest.mark.filterwarnings("error:robodyn falls back")


class Spring(ForwardDynamics):
    """A mass on a spring of uncertain stiffness, stated once and with no further code."""

    def __init__(self):
        super().__init__(state_size=2, action_size=1, draw_size=1)
        self.register_buffer("stiffness", torch.tensor(4.0))

    def _step(self, state, action, sample=None, noise=None):
        stiffness = self.stiffness if sample is None else self.stiffness + sample[:, None]
        position, speed = state.chunk(2, -1)
        speed = speed + 0.1 * (action - stiffness * position**3)
        return torch.cat([position + 0.1 * speed, speed], -1)


@pytest.fixture(scope="module", params=["cartpole", "learned"])
def case(request):
    """A model, states and actions. The cartpole has a prismatic and a passive joint, rests and reverses."""
    if request.param == "learned":
        dynamics, rng = robodyn.load_forward(RELEASED / "dynamics-v1-cartpole.h5"), np.random.default_rng(0)
        centre, scale = dynamics.change.x_mean.numpy(), dynamics.change.x_scale.numpy()
        return dynamics, *np.split(rng.normal(centre, scale, (70, len(centre))), [dynamics.state_size], 1)
    model, given = robodyn.load(path := RELEASED / "model-v2-cartpole.h5"), stored(path, "inputs")
    assert model.joints.types[0] == "prismatic" and not model.joints.actuated[1]
    states, actions = np.c_[given["q"], given["qd"]][::4], given["tau"][::4, :1]
    states[:10, 2:], actions[:5] = 0, 0
    states[10:20, 2], actions[10:20] = 0.01, -np.abs(actions).max()
    return robodyn.forward_model(model, 0.02), states, actions


@pytest.mark.parametrize("noise", [False, True])
def test_compiled_and_eager_rollouts_agree_on_the_same_draws(case, noise, monkeypatch):
    dynamics, states, actions = case
    plans = actions[:, None] * np.cos(np.arange(8))[:, None]
    found = dynamics.rollout(states, plans, 3, noise=noise, seed=4)
    monkeypatch.setenv("ROBODYN_COMPILE", "0")
    expected = dynamics.rollout(states, plans, 3, noise=noise, seed=4)
    assert np.isfinite(expected).all() and not np.array_equal(found, expected)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


def test_the_mean_step_and_its_derivatives_agree_with_autograd(case):
    dynamics, states, actions = case
    precise, given = copy.deepcopy(dynamics).double(), (torch.tensor(states), torch.tensor(actions))
    slopes = torch.autograd.functional.jacobian(lambda *x: precise(*x).sum(0), given)
    expected = precise(states, actions), *(slope.transpose(0, 1) for slope in slopes)
    np.testing.assert_allclose(dynamics(states, actions), expected[0], atol=1e-4)
    for each, tolerance in ((dynamics, 3e-3), (precise, 1e-9)):  # the second falls back to torch
        for found, wanted in zip(each.linearise(states, actions), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)


def test_a_particle_without_error_takes_the_mean_step(case):
    dynamics, states, actions = case
    found = dynamics.simulate(states, actions[:, None], draws=np.zeros((1, dynamics.draw_size)))[0][0, :, 0]
    np.testing.assert_allclose(found, dynamics.predict(states, actions).mean, atol=1e-4)


@pytest.mark.parametrize("compiling", ["1", "0"])
def test_substeps_hold_the_action_in_rollouts_feedback_and_derivatives(compiling, monkeypatch):
    monkeypatch.setenv("ROBODYN_COMPILE", compiling)
    monkeypatch.setattr(Spring, "untraced", ("substeps",), raising=False)
    whole, part = Spring(), Spring()
    whole.substeps, state, action = 3, np.array([0.5, 0.2]), np.array([0.7])

    def thrice(x, u):
        return part(part(part(x, u), u), u)

    gains, expected = np.array([[-1.0, -0.5]]), [state]
    for _ in range(4):
        expected.append(thrice(expected[-1], action + gains @ expected[-1]))
    law = {"reference": np.zeros((4, 2)), "gains": np.tile(gains, (4, 1, 1))}
    np.testing.assert_allclose(whole.simulate(state, [action] * 4, **law)[0], expected[1:], atol=1e-6)
    slopes = torch.autograd.functional.jacobian(thrice, (torch.tensor(state), torch.tensor(action)))
    for found, wanted in zip(whole.linearise(state, action), (thrice(state, action), *slopes), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-6)


@pytest.mark.parametrize("compiling", ["1", "0"])
def test_feedback_is_the_plain_loop_for_the_mean_and_for_samples(compiling, monkeypatch):
    monkeypatch.setenv("ROBODYN_COMPILE", compiling)
    rng, draws = np.random.default_rng(0), np.array([[0.0], [1.5]])
    plans, reference, gains = (rng.normal(size=shape) for shape in ((3, 6, 1), (6, 2), (6, 1, 2)))
    law = {"reference": reference, "gains": gains, "low": [-0.8], "high": [np.inf]}
    states, applied = Spring().simulate([0.5, 0.0], plans, draws=draws, **law)
    for particle, plan in np.ndindex(2, 3):
        x = np.array([0.5, 0.0])
        for time in range(6):
            u = np.maximum(plans[plan, time] + gains[time] @ (x - reference[time]), -0.8)
            speed = x[1] + 0.1 * (u[0] - (4 + draws[particle, 0]) * x[0] ** 3)
            x = np.array([x[0] + 0.1 * speed, speed])
            assert [*states[particle, plan, time], *applied[particle, plan, time]] == pytest.approx(
                [*x, *u], abs=1e-5
            )
    assert (applied == np.float32(-0.8)).any()
    np.testing.assert_allclose(Spring().simulate([0.5, 0.0], plans, **law)[0], states[0], atol=1e-6)
    replayed, same = Spring().simulate([0.5, 0.0], applied[0, 1])
    np.testing.assert_allclose(np.c_[replayed, same], np.c_[states[0, 1], applied[0, 1]], atol=1e-6)


@pytest.mark.parametrize("compiling", ["1", "0"])
def test_a_diverging_particle_becomes_nan_and_harms_no_other(compiling, monkeypatch):
    monkeypatch.setenv("ROBODYN_COMPILE", compiling)
    draws, plan = np.array([[0.0], [-1e4], [1.0]]), np.zeros((20, 1))
    states = Spring().simulate([0.5, 0.0], plan, draws=draws)[0]
    lost = np.isnan(states[1])
    assert not lost[0].any() and lost[-1].all() and (np.diff(lost.all(1).astype(int)) >= 0).all()
    np.testing.assert_array_equal(states[::2], Spring().simulate([0.5, 0.0], plan, draws=draws[::2])[0])


def test_learning_more_is_followed_without_a_new_trace(monkeypatch):
    dynamics, rng = robodyn.load_forward(RELEASED / "dynamics-v1-cartpole.h5"), np.random.default_rng(0)
    states, actions = rng.normal(size=(20, dynamics.state_size)), rng.normal(size=(20, dynamics.action_size))
    before = dynamics(states, actions)
    monkeypatch.setattr(modules, "trace", None)
    for learn in (dynamics.update, dynamics.refit):
        learn(states, actions, states + np.sin(3 * states))
        after = dynamics(states, actions)
        assert np.abs(after - before).max() > 0.01
        np.testing.assert_allclose(before := after, dynamics.predict(states, actions).mean, atol=1e-4)


def test_gradients_go_through_torch_and_no_rows_give_no_rows():
    plan = torch.zeros(3, 1, requires_grad=True)
    Spring().rollout(torch.zeros(2), plan, 2)[:, -1, 1].mean().backward()
    assert plan.grad.flatten().tolist() == pytest.approx([0.1, 0.1, 0.1])
    assert Spring().rollout(np.zeros((0, 2)), np.zeros((3, 1)), 4).shape == (4, 0, 3, 2)
    assert Spring().linearise(np.zeros((0, 2)), [0.0])[1].shape == (0, 2, 2)


class Sorting(Spring):
    def _step(self, state, action, sample=None, noise=None):
        return super()._step(state, action, sample).sort(-1).values


@pytest.mark.parametrize(
    ("kind", "compiler", "cause"),
    [(Spring, "missing-cc", "missing-cc.*GCC or Clang"), (Sorting, "", "traces sort")],
)
def test_where_it_cannot_compile_it_warns_once_and_uses_torch(kind, compiler, cause, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    with pytest.warns(RobodynWarning, match=cause) as caught:
        found = kind()([0.0, 0.0], [1.0]), kind().simulate([0.0, 0.0], [[1.0]], draws=[[0.0]])[0][0, 0]
    assert len(caught) == 1
    np.testing.assert_allclose(found, [[0.01, 0.1]] * 2, rtol=1e-6)


def test_wrong_shapes_are_refused():
    dynamics, state, plan = Spring(), np.zeros(2), np.zeros((5, 1))
    law = {"reference": np.zeros((5, 2)), "gains": np.zeros((5, 1, 2))}
    for call, cause in (
        (lambda: dynamics.simulate(state, plan, gains=law["gains"]), "both a reference and gains"),
        (
            lambda: dynamics.simulate(state, plan, **law | {"gains": np.zeros((5, 2, 1))}),
            r"\(\.\.\., 5, 1, 2\)",
        ),
        (lambda: dynamics.simulate(state, plan, **law | {"reference": np.zeros((6, 2))}), r"\(6, 2\)"),
        (lambda: dynamics.simulate(np.zeros((3, 2)), np.zeros((4, 5, 1))), "broadcast"),
        (lambda: dynamics.simulate(state, plan, draws=np.zeros((3, 2))), r"\(particles, 1\)"),
        (lambda: dynamics.simulate(state, plan, low=[0, 0]), r"low must be \(1,\)"),
        (lambda: dynamics.simulate(state, plan, high=["a"]), "real numbers"),
        (lambda: dynamics.linearise(state, state), r"\(\.\.\., 1\)"),
        (
            lambda: dynamics.sample(torch.zeros(3, 1))(torch.zeros(2, 4, 2), torch.zeros(2, 4, 1)),
            "3 particles",
        ),
        (lambda: dynamics.sample(torch.zeros(1, 1))(*(torch.zeros(1, 4, n) for n in (2, 1, 3))), "noise"),
    ):
        with pytest.raises(InputError, match=cause):
            call()


@pytest.mark.gpu
def test_the_cuda_kernel_matches_the_cpu_without_waiting_and_replays_as_a_graph(case):
    dynamics, states, actions = case
    given = [torch.tensor(x).float() for x in (states, np.repeat(actions[:, None], 5, 1))]
    given.append(torch.randn(3, dynamics.draw_size, generator=torch.manual_seed(0)))
    on_gpu, (state, plans, draws) = copy.deepcopy(dynamics).cuda(), (x.cuda() for x in given)
    on_gpu.simulate(state, plans, draws=draws)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):  # which fails if anything waits for the device
        found = on_gpu.simulate(state, plans, draws=draws)[0]
    graph.replay()
    expected = dynamics.simulate(*given[:2], draws=given[2])[0]
    torch.testing.assert_close(found.cpu(), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("kind", [list, np.array, torch.tensor])
def test_a_lower_bound_above_the_upper_one_is_refused(kind):
    with pytest.raises(InputError, match="low must not be above high"):
        Spring().simulate(np.zeros(2), np.zeros((3, 1)), low=kind([1.0]), high=kind([-1.0]))
    applied = Spring().simulate(np.zeros(2), np.zeros((3, 1)), low=kind([1.0]), high=kind([1.0]))[1]
    assert (applied == 1).all()


def test_more_than_the_memory_holds_is_refused():
    states, plans = torch.zeros(2).expand(10**7, 1, 2), torch.zeros(1).expand(10**7, 5, 1)
    for call in (
        lambda: Spring().rollout(np.zeros(2), np.zeros((1000, 1)), np.int64(10**16)),
        lambda: Spring().simulate(states, plans),
        lambda: Spring().simulate(torch.zeros(2), plans, draws=torch.zeros(1).expand(10**7, 1)),
        lambda: Spring()(states, plans[:, 0]),
    ):
        with pytest.raises(InputError, match="GB: ask for fewer"):
            call()


def test_ctrl_c_ends_a_long_rollout(monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores the signal
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    spring, actions, run = Spring(), torch.zeros(1).expand(20_000_000, 1), kernel.CpuKernel._run
    spring(torch.ones(2), actions[0])  # compiles
    results = []

    def interrupted(self, table, batch, arrays):
        threading.Timer(0.01, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
        run(self, table, batch, arrays)

    monkeypatch.setattr(kernel, "LONG_COST", 0)
    monkeypatch.setattr(kernel.CpuKernel, "_run", interrupted)
    monkeypatch.setattr(
        torch.Tensor, "new_empty", lambda _, *shape: results.append(torch.zeros(shape)) or results[-1]
    )
    with pytest.raises(KeyboardInterrupt):
        spring.simulate(torch.ones(2), actions)
    assert not results[0][0, 0, -1].any()  # the last step was never taken
