"""How well a model foresaw an episode. Each step is judged before the model learns from it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robodyn.control.episodes import Episode, Steps
from robodyn.control.objective import Objective
from robodyn.control.planner import Planner
from robodyn.control.problem import ForwardProblem
from robodyn.evaluation.metrics import aligned
from robodyn.forward.dynamics import ForwardDynamics
from robodyn.rigid.angles import short_way

LEVEL = 0.95
FORESIGHT = 10  # steps of a plan that count towards the predicted return, before the next plan is asked
STILL = 1e-9  # of its size: an entry that changes less is a constant
POOR_ERROR = 0.5
POOR_ERROR_IN_DOUBT = 0.15  # where no mechanism explains the transitions, so noise is not the likely cause
POOR_COVERAGE = 0.75
POOR_RETURN = 0.5  # of the larger of the two returns, by which they may differ


class Scorecard:
    """Of one episode. Only the planned steps count, which follow all random ones."""

    def __init__(self, objective: Objective, problem: ForwardProblem) -> None:
        self._objective = objective
        self._problem = problem
        self._believed: list[Tensor] = []  # the whole state at each step that is not judged yet
        self._promised: list[float] = []  # the rewards, for each step and perhaps some more
        self._errors: list[np.ndarray] = []
        self._covered: list[np.ndarray] = []
        self._wrapping: list[int] = []  # by the latest model, since an earlier one may not have seen a jump
        self._planned = 0

    @torch.no_grad()
    def note(self, planner: object, observation: np.ndarray, action: np.ndarray) -> None:
        """What the planner believed and promised when it chose this action."""
        like = self._problem.low
        state = planner.start if isinstance(planner, Planner) else like.new_tensor(observation)
        self._believed.append(state.clone())
        if len(self._promised) == self._planned:
            later = planner.plan[:-1] if isinstance(planner, Planner) else like.new_zeros(0, len(like))
            plan = torch.cat([like.new_tensor(action)[None], later])[:FORESIGHT]
            states = self._problem.model(state).simulate(state, plan)[0][:, : len(observation)]
            self._promised += (-self._objective.task_cost(states, plan)).flatten().tolist()
        self._planned += 1

    @torch.no_grad()
    def judge(self, so_far: Episode, dynamics: object) -> None:
        """The steps since the last call."""
        if not self._believed:
            return
        states = torch.stack(self._believed)
        actions = states.new_tensor(so_far.actions[-len(states) :])
        reached = so_far.observations[-len(states) :]

        def visible(values: Any) -> np.ndarray:
            return values[:, : reached.shape[1]].cpu().numpy()

        model = dynamics if isinstance(dynamics, ForwardDynamics) else self._problem.model(states[0])
        self._wrapping = model.wrapping
        missed = visible(model(states, actions)) - reached
        self._errors.append(missed)
        reached = reached + (missed - short_way(missed, self._wrapping))  # in the turn of the prediction
        with suppress(NotImplementedError):  # a user's own model may have no intervals
            low, high = map(visible, model.predict(states, actions).interval(LEVEL))
            self._covered.append((low <= reached) & (reached <= high))
        self._believed.clear()

    @torch.no_grad()
    def filled_in(self, episode: Episode, earlier: Sequence[Episode]) -> Episode:
        if not self._planned:
            return episode
        rewards = -self._objective.real_costs(Steps.of([episode]))[-self._planned :]
        episode = episode._replace(
            predicted_return=_finite(np.sum(self._promised[: self._planned])),
            real_return=_finite(rewards.sum()),
        )
        steps = Steps.of([*earlier, episode])
        change = np.abs(short_way(steps.next_states - steps.states, self._wrapping)).mean(0)
        moving = change > STILL * np.abs(steps.states).mean(0)
        if not self._errors or not moving.any():
            return episode
        error = np.abs(short_way(np.concatenate(self._errors), self._wrapping)).mean(0)
        return episode._replace(
            error=_finite((error[moving] / change[moving]).mean()),
            coverage=float(np.concatenate(self._covered)[:, moving].mean()) if self._covered else None,
        )


def episode_line(episode: Episode) -> str:
    kind = "planned" if episode.planned else "random"
    line = f"return {episode.rewards.sum():.1f} in {len(episode.actions)} {kind} steps"
    if episode.real_return is not None:
        line += f"; the plans promised {_shown(episode.predicted_return, '.1f')}"
        line += f" and earned {episode.real_return:.1f}"
    if episode.error is not None:
        line += f"; prediction error {episode.error:.0%}, coverage {_shown(episode.coverage, '.0%')}"
    return line


def episode_table(episodes: Sequence[Episode]) -> str:
    rows = [["episode", "steps", "return", "predicted", "real", "error", "coverage"]]
    for number, each in enumerate(episodes, 1):
        returns = each.rewards.sum(), each.predicted_return, each.real_return
        shares = each.error, each.coverage
        figures = [*(_shown(value, ".1f") for value in returns), *(_shown(value, ".0%") for value in shares)]
        rows.append([str(number), str(len(each.actions)), *figures])
    return aligned(rows)


def faults(episode: Episode, in_doubt: bool) -> list[str]:
    """What the episode's figures have against the model, in words."""
    found = []
    if episode.error is not None and episode.error > (POOR_ERROR_IN_DOUBT if in_doubt else POOR_ERROR):
        found.append(f"it missed {episode.error:.0%} of a step's change, sensor noise included")
    if episode.coverage is not None and episode.coverage < POOR_COVERAGE:
        found.append(f"its {LEVEL:.0%} intervals held only {episode.coverage:.0%}")
    predicted, real = episode.predicted_return, episode.real_return
    if real is not None:
        if predicted is None:
            found.append("it diverged along its own plans")
        elif predicted - real > POOR_RETURN * max(abs(predicted), abs(real)):
            found.append(f"its plans promised a return of {predicted:.1f} and earned {real:.1f}")
    return found


def _finite(value: float) -> float | None:
    """A checkpoint's header has no place for NaN."""
    return float(value) if np.isfinite(value) else None


def _shown(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)
