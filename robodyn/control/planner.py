"""Receding-horizon planning: what the planners share."""

import warnings

import numpy as np
import torch
from torch import Tensor, nn

from robodyn.bayes.arrays import as_tensor, seeded
from robodyn.bayes.prediction import Array
from robodyn.control.divergence import cause_of_divergence
from robodyn.control.estimate import StateEstimate
from robodyn.control.policy import Policy
from robodyn.control.problem import ForwardProblem, Problem
from robodyn.control.regulator import radius_among, regulator
from robodyn.errors import InputError, RobodynWarning
from robodyn.forward.arguments import require_counts

FINEST = 0.03  # the smallest perturbations, relative to the largest
MOST_STEPS = 20_000_000  # samples × horizon × particles, which is gigabytes of states


class Planner(nn.Module):
    """`planner(state)` improves the plan, and returns its first action. The rest starts the next call.

    It follows the model's hidden state as if its actions were applied. Pass a whole state to overrule that.

    Plans and noise are in units where the action's bounds are -1 and 1. All state is in buffers that are
    changed in place, and no step reads a value back, so that a step can be replayed as a CUDA graph.

    Attributes:
        diverged: a boolean tensor: no plan had a finite cost in the last step, so the old plan went on.
    """

    centre: Tensor  # the warm start, (horizon, actions)
    smoothing: Tensor  # (kinds, horizon, horizon): each correlates its share of the white noise
    perturbations: Tensor  # standard normal, (iterations, samples, horizon, actions)
    draws: Tensor  # standard normal, for the problem
    diverged: Tensor
    start: Tensor  # the whole state that the last call planned from

    def __init__(
        self, problem: Problem, horizon: int, samples: int, iterations: int, correlation: float, seed: int
    ) -> None:
        super().__init__()
        require_counts(horizon=horizon, samples=samples, iterations=iterations)
        if not isinstance(problem, Problem):
            raise InputError(f"a planner needs a ForwardProblem or an AccelerationProblem, not {problem!r}")
        if not 0 <= correlation < 1:
            raise InputError(f"correlation must be at least 0 and under 1, not {correlation}")
        if max(horizon, samples * max(problem.draw_shape[0], iterations)) * horizon > MOST_STEPS:
            raise InputError(f"a plan may simulate {MOST_STEPS:,} steps: lower the samples or the horizon")
        self.problem, like = problem, problem.low
        lag = (torch.arange(horizon)[:, None] - torch.arange(horizon)).abs()
        ridge = 1e-9 * (lag == 0)  # smooth noise has almost singular correlations
        roots = [
            torch.linalg.cholesky(each + ridge) for each in self._correlations(correlation, lag.double())
        ]
        self.register_buffer("smoothing", torch.stack([problem.shape_noise(root) for root in roots]).to(like))
        self.register_buffer("centre", like.new_zeros(horizon, len(like)))
        self.register_buffer("perturbations", like.new_zeros(iterations, samples, horizon, len(like)))
        self.register_buffer("draws", like.new_zeros(problem.draw_shape))
        self.register_buffer("diverged", like.new_zeros((), dtype=torch.bool))
        self.register_buffer("start", like.new_zeros(0), persistent=False)
        self.estimate = StateEstimate(like)
        self._graph: tuple[torch.cuda.CUDAGraph, Tensor, Tensor] | None = None
        self._weights = [problem.weights]  # in a list, or a module would become part of this one
        self.reset(seed)

    def reset(self, seed: int | None = None) -> None:
        """Forget the plan, as at the start of an episode. A seed also restarts the random numbers."""
        self.centre.zero_()
        self.estimate.reset()
        if seed is not None:
            self._generator = seeded(seed)

    @property
    def plan(self) -> Tensor:
        """The actions (horizon, actions) that are to follow the one last returned."""
        return self._actions(self.centre)

    @torch.no_grad()
    def policy(self) -> Policy:
        """The last call's whole plan with feedback gains, from the action that it returned."""
        if not isinstance(problem := self.problem, ForwardProblem):
            raise InputError(f"feedback gains need a ForwardProblem, not a {type(problem).__name__}")
        if not self.estimate.acted:
            raise InputError("there is no plan yet: call the planner with a state first")
        actions, states, gains = self._with_gains(problem)
        if not states.isfinite().all():
            raise InputError("the model diverges along the plan, so it has no feedback gains")

        def in_numpy(values: Tensor) -> np.ndarray:
            return values.cpu().double().numpy()

        return Policy(
            actions=in_numpy(actions),
            states=in_numpy(torch.cat([self.start[None], states])),
            gains=in_numpy(gains[..., : problem.state_size]),
            low=in_numpy(problem.low),
            high=in_numpy(problem.high),
            wrapping=tuple(problem.model(self.start).wrapping),
        )

    def skip(self, steps: int) -> None:
        """Drop the plan's next actions, if so many more steps pass before the next call."""
        self.centre.copy_(shifted(self.centre, steps, 0))

    @torch.no_grad()
    def forward(self, state: Array) -> Array:
        """The action (actions,) for a state (state size,). It is always finite and within the bounds."""
        given, size = as_tensor("state", state, self.centre), self.problem.state_size
        whole_size = getattr(self.problem.hidden_model, "whole_size", size)
        if given.ndim != 1 or (size is not None and len(given) not in (size, whole_size)):
            raise InputError(f"the state must have shape ({size or 'size'},), and has {tuple(given.shape)}")
        if self._weights[0] is not self.problem.weights:
            self._follow_model(given)
        self._draw()
        if self._graph is None:
            action = self.step(given)
        else:
            graph, captured_state, captured_action = self._graph
            captured_state.copy_(given)
            graph.replay()
            action = captured_action.clone()
        if isinstance(state, Tensor):
            return action
        if self.diverged:
            cause = cause_of_divergence(self.problem, self.start, self.plan, self.draws)
            message = f"no plan has a finite cost, so the old plan goes on: {cause}"
            warnings.warn(message, RobodynWarning, stacklevel=4)
        return action.cpu().numpy()

    def step(self, state: Tensor) -> Tensor:
        """`forward` for the present random numbers: tensor operations only, which can be compiled."""
        if (model := self.problem.hidden_model) is not None:
            state = self.estimate.observe(model, state, self._actions(self.centre[0]))
        self.start = state.clone()
        shares = self.perturbations.tensor_split(len(self.smoothing), 1)
        noise = torch.cat([root @ share for root, share in zip(self.smoothing, shares, strict=True)], 1)
        plan, sound = self._improve(state, noise)
        self.diverged.copy_(~(sound & plan.isfinite().all()))
        plan = torch.where(self.diverged, self.centre, plan)
        actions, low, high = self._actions(plan), self.problem.low, self.problem.high
        last = (2 * self.problem.extension(state, actions) - high - low) / (high - low)
        self.centre.copy_(torch.cat([plan[1:], last.nan_to_num().clamp(-1, 1)[None]]))
        self.estimate.advance(model, state, actions[0])
        return actions[0]

    @torch.no_grad()
    def capture(self, state: Tensor) -> None:
        """Record `step` as a CUDA graph, which later calls replay. `state` is an example."""
        if not self.centre.is_cuda:
            raise InputError(
                f"a CUDA graph needs the planner on a CUDA device, and it is on {self.centre.device}"
            )
        state = as_tensor("state", state, self.centre).clone()
        if (model := self.problem.hidden_model) is not None:  # gives the estimate its size
            self.estimate.observe(model, state, self.centre[0])
        kept = [(values, values.clone()) for values in (self.centre, *self.estimate.buffers())]
        graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream(self.centre.device)
        side.wait_stream(torch.cuda.current_stream(self.centre.device))
        with torch.cuda.stream(side):  # libraries set themselves up on first use, which cannot be recorded
            self.step(state)
        torch.cuda.current_stream(self.centre.device).wait_stream(side)
        with torch.cuda.graph(graph, stream=side):
            action = self.step(state)
        for values, before in kept:
            values.copy_(before)
        self._graph = graph, state, action

    def _follow_model(self, state: Tensor) -> None:
        """A refit has found another mechanism, with other tensors and perhaps another size."""
        self._weights, self.draws = [self.problem.weights], self.draws.new_zeros(self.problem.draw_shape)
        if self._graph is not None:
            self.capture(state)

    def _correlations(self, correlation: float, lag: Tensor) -> list[Tensor]:
        """Of each kind of noise, between steps that are `lag` (horizon, horizon) apart."""
        return [correlation**lag]

    def _improve(self, state: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """A better plan than `centre`, and whether any cost was finite. `noise` is like `perturbations`."""
        raise NotImplementedError

    def _with_gains(self, problem: ForwardProblem) -> tuple[Tensor, Tensor, Tensor]:
        """The last call's actions, the next states and the gains, each (horizon, ...)."""
        actions = torch.cat([self.estimate.action[None], self.plan[:-1]])
        states = problem.model(self.start).simulate(self.start, actions)[0]
        before = torch.cat([self.start[None], states[:-1]])
        radius = radius_among(problem, states)
        _, gains = regulator(problem, before[None], actions[None], states[None], radius)
        return actions, states, gains[1, 0]  # the middle caution

    def _costs(self, state: Tensor, plans: Tensor) -> Tensor:
        """(plans,), infinite for a plan that diverged."""
        costs = self.problem(state, self._actions(plans), self.draws).to(plans.dtype)
        return costs.nan_to_num(torch.inf, torch.inf, torch.inf)

    def _actions(self, plans: Tensor) -> Tensor:
        low, high = self.problem.low, self.problem.high
        return ((high + low) / 2 + (high - low) / 2 * plans).clamp(low, high)

    def _draw(self) -> None:
        device = self.centre.device
        if self._generator.device != device and not self.centre.is_meta:
            self._generator = torch.Generator(device).manual_seed(self._generator.initial_seed())
        self.perturbations.normal_(generator=self._generator)
        self.draws.normal_(generator=self._generator)


def shifted(values: Tensor, steps: int, axis: int) -> Tensor:
    """Without the first steps along this axis, and with the last one repeated in their place."""
    horizon = values.shape[axis]
    later = torch.arange(horizon, device=values.device) + steps
    return values.index_select(axis, later.clamp_max(horizon - 1))


def require_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < torch.inf:
            raise InputError(f"{name} must be a positive number, not {value!r}")
