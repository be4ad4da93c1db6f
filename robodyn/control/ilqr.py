"""The iterative linear-quadratic regulator (Li and Todorov, 2004), restarted from sampled plans."""

from typing import NamedTuple

import torch
from torch import Tensor

from robodyn.control.mppi import weighted_plan
from robodyn.control.planner import FINEST, Planner, require_positive, shifted
from robodyn.control.problem import ForwardProblem
from robodyn.control.regulator import half_range, radius_among, regulator
from robodyn.errors import InputError
from robodyn.forward.arguments import require_counts
from robodyn.forward.stepping import Feedback, run_steps

STEP_SIZES = (1.0, 0.4, 0.1)
FIRST_CALL = 4  # times the iterations, where there is no plan yet
CONVERGED = 0.02  # an iteration's gain, as a share of the lead over the best new plan
ALIKE = 0.1  # half ranges, within which two plans are one
TEMPERATURE = 0.1


class _Plans(NamedTuple):
    """Plans with their feedback. The first two axes are (plans, horizon)."""

    actions: Tensor
    reference: Tensor  # the state before each action
    gains: Tensor

    def take(self, index: Tensor | slice | list[int]) -> "_Plans":
        return _Plans(*(values[index] for values in self))

    def later(self, steps: int) -> "_Plans":
        return _Plans(*(shifted(values, steps, 1) for values in self))

    def plus(self, other: "_Plans") -> "_Plans":
        return _Plans(*map(torch.cat, zip(self, other, strict=True)))


class _Followed(NamedTuple):
    """Plans as the mean model carries them out."""

    plans: _Plans
    states: Tensor  # after each action
    costs: Tensor

    def take(self, index: Tensor) -> "_Followed":
        return _Followed(self.plans.take(index), self.states[index], self.costs[index])

    def plus(self, other: "_Followed") -> "_Followed":
        return _Followed(self.plans.plus(other.plans), *map(torch.cat, zip(self[1:], other[1:], strict=True)))


class ILQR(Planner):
    """Improves a few plans on the mean model, and acts on the one that posterior samples favour.

    The plans are the last one, its best rival, the best of some sampled ones, and a regulator around the
    present state. Each is judged under its own feedback, without which the samples of an unstable robot would
    all fall.

    Args:
        horizon: steps in a plan.
        samples: plans that are drawn in each call, to restart from.
        iterations: of the regulator in each call, at most. They end once the best plan has converged.
        noise: the largest standard deviation of the sampled plans, as a share of half the action's range.
        correlation: of that noise from one step to the next.
    """

    problem: ForwardProblem
    sizes: Tensor  # of each sampled plan's perturbation, (samples, 1, 1)

    def __init__(
        self,
        problem: ForwardProblem,
        *,
        horizon: int = 20,
        samples: int = 64,
        iterations: int = 3,
        noise: float = 0.8,
        correlation: float = 0.8,
        seed: int = 0,
    ) -> None:
        if not isinstance(problem, ForwardProblem):
            raise InputError(f"ILQR needs a ForwardProblem, not a {type(problem).__name__}: use MPPI or CEM")
        require_counts(iterations=iterations)
        require_positive(noise=noise)
        super().__init__(problem, horizon, samples, 1, correlation, seed)
        sizes = noise * FINEST ** torch.linspace(1, 0, samples).square()
        sizes[0] = 0
        self.register_buffer("sizes", sizes[:, None, None].to(self.centre))
        self.iterations = iterations

    def reset(self, seed: int | None = None) -> None:
        super().reset(seed)
        self._kept: _Plans | None = None

    def capture(self, state: Tensor) -> None:
        raise InputError("ILQR computes partly on the host, so it cannot be a CUDA graph: use MPPI or CEM")

    def skip(self, steps: int) -> None:
        super().skip(steps)
        self._kept = self._kept and self._kept.later(steps)

    def _improve(self, state: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        self._compiled_cost = self.problem.compiled_cost(noise)
        is_first = self._kept is None
        (plans, states, costs), radius = self._starts(state, self._warm_starts(state), noise[0])
        lead = costs[-1] - costs[0]
        # One more plan pretends that the state stays as it is. Its regulator catches a robot that every
        # sampled plan would drop.
        staying = state.expand_as(states[:1])
        held = plans.actions[:1, :1].expand_as(plans.actions[:1])
        plans = plans.plus(_Plans(held, staying, plans.gains[:1]))
        states = torch.cat([states, staying])
        for iteration in range(self.iterations * (FIRST_CALL if is_first else 1)):
            before = costs.min()
            plans, states, costs = self._iterate(state, plans, states, radius, pretending=iteration == 0)
            if not is_first and before - costs.min() < CONVERGED * lead < torch.inf:
                break
        judged = self._judged(state, plans)
        order = (judged if judged.isfinite().any() else costs).argsort(stable=True)
        plans, sound = plans.take(order), costs[order[0]].isfinite()
        scaled = self._scaled(plans.actions)
        rivals = [i for i in range(1, len(order)) if (scaled[i] - scaled[0]).square().mean() > ALIKE**2]
        self._kept = plans.take([0, *rivals[:1]]).later(1) if sound else None
        self._chosen = plans.actions[0], states[order[0]], plans.gains[0]
        return scaled[0], sound

    def _with_gains(self, problem: ForwardProblem) -> tuple[Tensor, Tensor, Tensor]:
        return super()._with_gains(problem) if self.diverged else self._chosen

    def _warm_starts(self, state: Tensor) -> _Plans:
        """The last call's plan and its rival, or the base class's plan without feedback."""
        if self._kept is not None and self._kept.reference.shape[-1] == len(state):
            return _Plans(*(values.to(state) for values in self._kept))
        actions = self.plan[None]
        return _Plans(
            actions,
            state.new_zeros(*actions.shape[:2], len(state)),
            state.new_zeros(*actions.shape, len(state)),
        )

    def _starts(self, state: Tensor, kept: _Plans, noise: Tensor) -> tuple[_Followed, Tensor]:
        """The kept plans and sampled ones, three in all, and the regulator's radius.

        Half of the samples perturb the plan, and half are new. The best of the new ones can find another way,
        and the weighted mean of all helps where the cost has no slope.
        """
        new = torch.arange(len(noise), device=noise.device) % 2 == 1
        old = ~new[:, None, None]
        actions = self._actions((self._scaled(kept.actions[:1]) * old + self.sizes * noise).clamp(-1, 1))
        reference = kept.reference[:1].expand(len(noise), -1, -1)
        drawn = self._follow(state, _Plans(actions, reference, kept.gains[:1] * old[..., None]))
        mean = weighted_plan(drawn.plans.actions, drawn.costs, TEMPERATURE, quantile=0.5)
        best = drawn.take(drawn.costs.argmin()[None])
        averaged = _Plans(mean[None].nan_to_num(), best.plans.reference, 0 * best.plans.gains)
        # Of the best sample, the mean and the plan, the best goes on. So does the rival.
        near = best.plus(self._follow(state, averaged.plus(kept)))
        chosen = torch.arange(2, len(near.costs), device=noise.device)
        chosen[0] = 2 - near.costs[:3].flip(0).argmin()  # the plan, in a tie
        fresh = drawn.take(drawn.costs.where(new, torch.inf).argsort()[: 3 - len(chosen)])
        return near.take(chosen).plus(fresh), radius_among(self.problem, drawn.states)

    def _iterate(
        self, state: Tensor, plans: _Plans, states: Tensor, radius: Tensor, pretending: bool
    ) -> _Followed:
        """One backward pass, and a line search over cautions and step sizes in one rollout.

        With `pretending`, the last plan's actions will not be taken as they are, so they have no bounds.
        """
        count = len(states)
        changes, gains = regulator(self.problem, plans.reference, plans.actions, states, radius, pretending)
        # The last step size is zero, which keeps the plan and gives it the new gains.
        sizes = state.new_tensor([*STEP_SIZES, 0.0])[:, None, None, None, None]
        actions = plans.actions + sizes * changes
        tried = actions, plans.reference.expand(*actions.shape[:4], -1), gains.expand(*actions.shape, -1)
        trials = self._follow(state, _Plans(*(values.flatten(0, 2) for values in tried)))
        best = trials.costs.view(-1, count).argmin(0)
        return trials.take(best * count + torch.arange(count, device=state.device))

    def _follow(self, state: Tensor, plans: _Plans) -> _Followed:
        states, actions = (values[0] for values in self._simulate(state, plans))
        reference = torch.cat([state.expand(len(states), 1, -1), states[:, :-1]], 1)
        costs = self.problem.total(states, actions, self._compiled_cost)
        followed = _Plans(actions.nan_to_num(), reference.nan_to_num(), plans.gains)
        return _Followed(followed, states, costs.nan_to_num(torch.inf, torch.inf, torch.inf))

    def _judged(self, state: Tensor, plans: _Plans) -> Tensor:
        """The risk of each plan over the particles."""
        sample = self.problem.model(state)._posterior_sample(self.draws)
        states, actions = self._simulate(state, plans, sample)
        costs = self.problem.total(states, actions, self._compiled_cost)
        return self.problem.risk(costs).nan_to_num(torch.inf, torch.inf, torch.inf)

    def _simulate(self, state: Tensor, plans: _Plans, sample: Tensor | None = None) -> tuple[Tensor, ...]:
        """The next states and the applied actions, (particles, plans, horizon, size)."""
        low, high = (bound.view(1, 1, 1, -1) for bound in (self.problem.low, self.problem.high))
        law = Feedback(plans.reference[None], plans.gains.flatten(2)[None], low, high)
        start = state[None, None, None]
        return run_steps(self.problem.model(state), start, plans.actions[None], sample, None, law)

    def _scaled(self, actions: Tensor) -> Tensor:
        return (actions - (self.problem.high + self.problem.low) / 2) / half_range(self.problem)
