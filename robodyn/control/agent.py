"""An agent that plans with the models it learns."""

import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from torch import Tensor

from robodyn.bayes.arrays import seeded
from robodyn.bayes.prediction import Array
from robodyn.control.checkpoint import Checkpoint, write_checkpoint
from robodyn.control.episodes import Episode, Steps, episode_seeds, play
from robodyn.control.fingerprints import ROWS, Fingerprints, fingerprints, unchanged
from robodyn.control.objective import Objective
from robodyn.control.planner import Planner
from robodyn.control.problem import Cost, ForwardProblem, TerminalCost
from robodyn.control.risk import Risk
from robodyn.control.scores import Scorecard, episode_table, faults
from robodyn.control.settings import PLANNERS, RISKS, Settings
from robodyn.control.task import Spaces, Task, spaces_of
from robodyn.errors import InputError
from robodyn.forward.dynamics import ForwardDynamics, require_counts
from robodyn.forward.learned import HISTORY, LEAST_ROWS, LearnedDynamics
from robodyn.sim.motion import correlated_commands
from robodyn.storage.atomic import PathArg

UPDATE_EVERY = 10  # steps between updates of the posteriors
BRIEF = 10  # steps: random actions that end an episode sooner were too strong
GENTLEST = 0.25  # of the actions' range
GROWTH = 1.1  # a refit is due at this many times the transitions that the last one saw
GROWTH_IN_EPISODE = 2.0
GROWTH_AFTER_FAILURE = 2.0  # likewise for the search for a mechanism, if the last one found none
GROWTH_AFTER_VERDICT = 10.0  # and if that had so many rows, and left a black box:
CONCLUSIVE_ROWS = 100


class Parts(NamedTuple):
    """What a user may pass as objects. None stands for what the settings name, or for a learned cost."""

    cost: Cost | None = None
    terminal_cost: TerminalCost | None = None
    planner: Callable[[ForwardProblem], Any] | None = None
    risk: Risk | None = None
    dynamics: ForwardDynamics | Cost | None = None


class Agent:
    """Learns one environment. Made by `robodyn.control.learn` or `robodyn.control.load_agent`.

    Attributes:
        dynamics: the forward model, as `robodyn.fit_forward` returns it unless it was given.
        planner: `planner(observation)` is the next action.
        episodes: all so far, each with its `observations`, `actions` and `rewards`, and with the model's
            `error`, `coverage`, `predicted_return` and `real_return`.
    """

    def __init__(
        self, task: Task, spaces: Spaces, settings: Settings, parts: Parts, device: torch.device
    ) -> None:
        self.task, self.spaces, self.settings = task, spaces, settings
        self._parts = parts
        self._steady: Fingerprints | None = None  # of the functions that have not changed during the run
        self.episodes, self.fitted_rows = list[Episode](), 0  # the transitions at the last refit
        size, actions = spaces.state_size, len(spaces.low)
        self.dynamics: Any = parts.dynamics
        if self.dynamics is None:
            self.dynamics = LearnedDynamics(size, actions, mechanism=settings.mechanism)
        if isinstance(self.dynamics, ForwardDynamics) and self.dynamics.to(device).state_size != size:
            raise InputError(
                f"the model has states of {self.dynamics.state_size} entries, and the environment of {size}"
            )
        # A model that cannot be refitted is taken as complete.
        self.given_rows = getattr(self.dynamics, "rows", 0) if hasattr(self.dynamics, "refit") else np.inf
        self.objective = Objective(
            parts.cost, size + actions, getattr(self.dynamics, "anchor", torch.zeros(0, device=device))
        )
        self.problem = ForwardProblem(
            self.dynamics,
            self.objective,
            spaces.low,
            spaces.high,
            particles=settings.particles,
            risk=parts.risk or RISKS[settings.risk],
            terminal_cost=parts.terminal_cost or (self._staying_cost if settings.terminal_weight else None),
        ).to(device)
        _try_cost(self.problem, size)
        make: Any = parts.planner or PLANNERS[settings.planner]
        built_in = isinstance(make, type) and issubclass(make, Planner)
        self.planner = make(
            self.problem, **{"horizon": settings.horizon, "samples": settings.samples} if built_in else {}
        )
        if not callable(self.planner) or not hasattr(self.planner, "reset"):
            raise InputError("a planner must be callable on an observation, and have a method reset(seed)")

    @property
    def returns(self) -> list[float]:
        """Each episode's summed reward."""
        return [float(episode.rewards.sum()) for episode in self.episodes]

    @property
    def can_plan(self) -> bool:
        """Whether it has a model and a cost yet."""
        return self.fitted_rows > 0 or (self.given_rows > 0 and self.objective.reward is None)

    def summary(self) -> str:
        """The episodes, what the model has found, and what the last episode has against it."""
        parts = [episode_table(self.episodes)]
        if self.can_plan and isinstance(self.dynamics, LearnedDynamics):
            parts.append(self.dynamics.summary())
        in_doubt = getattr(self.dynamics, "failure", None) is not None
        if self.episodes and (found := faults(self.episodes[-1], in_doubt)):
            parts.append(f"The model is a poor one. In the last episode, {'; '.join(found)}.")
        return "\n\n".join(parts)

    def act(self, observation: Array) -> Array:
        """The action (actions,) for this step, without learning. Call `reset` before each episode."""
        if not self.can_plan:
            raise InputError(
                "the agent has no model yet, because all its steps were random: let it learn for longer"
            )
        return self.planner(observation if np.ndim(observation) == 1 else np.reshape(observation, -1))

    def reset(self, seed: int | None = None) -> None:
        """Forget the plan. A seed also restarts the planner's random numbers."""
        self.planner.reset(seed)

    def evaluate(self, env: gymnasium.Env, episodes: int = 5, *, seed: int = 0) -> list[float]:
        """The returns of episodes from `seed`, `seed` + 1 and so on. It neither learns nor explores."""
        require_counts(episodes=episodes)
        if (found := spaces_of(env)) != self.spaces:
            raise InputError(
                f"the agent has learned an environment with {self.spaces}, and this one has {found}"
            )
        returns = []
        for number in range(seeded(seed).initial_seed(), seed + episodes):
            self.reset(number)
            returns.append(float(play(env, number, self.settings.max_steps, self._planned).rewards.sum()))
        self.reset()
        return returns

    def save(self, path: PathArg, *, overwrite: bool = False) -> None:
        """Write a checkpoint, which `load_agent` opens and `learn` resumes. It holds no code.

        Only `overwrite` replaces a file that is no earlier one.
        """
        dynamics = self.dynamics if isinstance(self.dynamics, LearnedDynamics) else None
        rows = self.fitted_rows, int(self.given_rows) if dynamics else 0
        if self.episodes:
            now = self.fingerprints()
            self._steady = now if self._steady is None else unchanged(self._steady, now)
        write_checkpoint(
            path,
            Checkpoint(
                self.task,
                self.spaces,
                asdict(self.settings),
                self.episodes,
                *rows,
                dynamics,
                self.objective.reward,
                self._steady or {},
            ),
            overwrite,
        )

    def fingerprints(self) -> Fingerprints:
        """Of the user's functions, which a file cannot hold."""
        cost, terminal_cost, _, risk, dynamics = self._parts
        functions: dict[str, Any] = {}
        if cost is not None and self.task.cost != "built-in":
            functions["cost"] = cost
        if terminal_cost is not None:
            functions["terminal cost"] = lambda states, _: terminal_cost(states)
        if risk is not None:  # any numbers serve as the costs of particles and plans
            particles = min(self.settings.particles, ROWS)
            functions["risk"] = lambda states, _: risk(states[:, 0].unfold(0, particles, 1).T)
        learns = hasattr(dynamics, "refit") or hasattr(dynamics, "update")
        if dynamics is not None and not isinstance(dynamics, ForwardDynamics) and not learns:
            functions["dynamics"] = dynamics
        return fingerprints(functions, self.episodes[0], self.problem.low) if self.episodes else {}

    def restore(self, saved: Checkpoint) -> None:
        """Go on from a checkpoint, whose model this agent was made with if it holds one."""
        self.episodes = saved.episodes
        self._steady = saved.fingerprints if saved.episodes else None
        if saved.reward is not None:
            self.objective.reward = saved.reward.to(self.problem.low.device)
        if saved.dynamics is not None:
            self.given_rows = saved.given_rows
        if saved.dynamics is not None or self.given_rows:  # or else a user's own model must be fitted again
            self.fitted_rows = saved.fitted_rows
        self._learn_failures()

    def run_episode(self, env: gymnasium.Env, after_step: Callable[[], object] = lambda: None) -> Episode:
        """Act and learn for one more episode."""
        seeds = episode_seeds(self.settings.seed, len(self.episodes))
        planning = _Stopwatch()
        fitting = _Stopwatch()
        scorecard = Scorecard(self.objective, self.problem)
        with fitting:
            self.refit_if_due()
        random_actions = self._excitation(seeds.actions)
        earlier = sum(len(episode.actions) for episode in self.episodes)
        absorbed = 0

        def policy(observation: np.ndarray) -> np.ndarray:
            if not self.can_plan:
                return next(random_actions)
            with planning:
                action = self._planned(observation)
            scorecard.note(self.planner, observation, action)
            return action

        def learn(so_far: Callable[[], Episode], steps: int, over: bool) -> None:
            nonlocal absorbed
            due = max(GROWTH_IN_EPISODE * max(self.fitted_rows, self.settings.random_steps), LEAST_ROWS)
            refit = earlier + steps >= due and self.settings.refit_in_episodes and not over
            if refit or (self.can_plan and (over or steps % UPDATE_EVERY == 0)):
                episode = so_far()
                with fitting:
                    scorecard.judge(episode, self.dynamics)
                    if refit:
                        self._refit([*self.episodes, episode], absorbed)
                        self._catch_up(episode)
                    else:
                        self._update(episode, absorbed)
                    self._explore(seeds.fit)
                absorbed = steps
            after_step()

        try:
            self._explore(seeds.fit)
            self.reset(seeds.actions)
            episode = play(env, seeds.reset, self.settings.max_steps, policy, learn)
        finally:
            self.problem.dynamics = self.dynamics
        self.episodes.append(
            scorecard.filled_in(episode, self.episodes)._replace(
                planned=planning.used, planning_seconds=planning.seconds, fitting_seconds=fitting.seconds
            )
        )
        self._learn_failures()
        return self.episodes[-1]

    def refit_if_due(self) -> None:
        """Fit the models again, if the transitions have grown enough since the last time."""
        rows = sum(len(episode.actions) for episode in self.episodes)
        if rows >= max(self.settings.random_steps, LEAST_ROWS, GROWTH * self.fitted_rows):
            self._refit(self.episodes, None)

    def _refit(self, episodes: list[Episode], absorbed: int | None) -> None:
        """`absorbed` counts the steps of the last episode that the posteriors hold; None stands for all."""
        steps, seed = Steps.of(episodes), episode_seeds(self.settings.seed, len(self.episodes)).fit
        # A refit would forget the logs that a given model was fitted on, so it waits until it has more rows.
        if len(steps.states) > self.given_rows:
            options = {} if self._search_is_due(len(steps.states)) else {"search": False}
            self.dynamics.refit(*steps[:3], seed, **options)
        elif not self.can_plan:
            self._update_dynamics(steps, 0)
        elif absorbed is not None:
            self._update_dynamics(Steps.of(episodes[-1:]), absorbed)
        self.objective.refit(steps, seed)
        self.fitted_rows = len(steps.states)

    def _catch_up(self, episode: Episode) -> None:
        """Tell the planner the hidden state of a model that is new in the middle of an episode."""
        model = self.dynamics
        if isinstance(self.planner, Planner) and isinstance(model, LearnedDynamics) and model.hidden_size:
            states, actions, next_states = (values[-HISTORY:] for values in Steps.of([episode])[:3])
            last = model.whole_states(states, actions, next_states)[-1], actions[-1]
            self.planner.estimate.take_over(model, *map(self.problem.low.new_tensor, last))

    def _search_is_due(self, rows: int) -> bool:
        """A search takes far longer than a black box's fit, and what it finds must be compiled."""
        if not isinstance(self.dynamics, LearnedDynamics) or (failure := self.dynamics.failure) is None:
            return True
        conclusive = self.dynamics.mechanism is None and failure.rows >= CONCLUSIVE_ROWS
        return rows >= (GROWTH_AFTER_VERDICT if conclusive else GROWTH_AFTER_FAILURE) * failure.rows

    def _update(self, episode: Episode, absorbed: int) -> None:
        steps = Steps.of([episode])
        self._update_dynamics(steps, absorbed)
        self.objective.update(Steps(*(values[absorbed:] for values in steps)))

    def _update_dynamics(self, steps: Steps, first: int) -> None:
        if isinstance(self.dynamics, LearnedDynamics):
            start = max(first - HISTORY, 0)
            self.dynamics.update(*(values[start:] for values in steps[:3]), known=first - start)
        elif hasattr(self.dynamics, "update"):
            self.dynamics.update(*(values[first:] for values in steps[:3]))

    def _learn_failures(self) -> None:
        """A given cost is trusted to keep the robot from failing, until a planned episode has ended early."""
        learned = self.objective.reward is not None
        has_failed = any(each.terminated and (each.planned or learned) for each in self.episodes)
        if self.settings.avoid_failure and has_failed:
            self.objective.learn_failures(Steps.of(self.episodes))

    def _excitation(self, seed: int) -> Iterator[np.ndarray]:
        """Random actions. They are gentler after episodes that they ended at once, which teach little."""
        falls = sum(each.terminated and len(each.actions) < BRIEF for each in self.episodes)
        low, high = np.array(self.spaces.low), np.array(self.spaces.high)
        margin = (high - low) / 2 * (1 - max(0.5 ** (falls * self.settings.avoid_failure), GENTLEST))
        return correlated_commands(low + margin, high - margin, np.random.default_rng(seed))

    def _explore(self, seed: int) -> None:
        """Posterior sampling: act as if one plausible robot were true, and find out where it is not."""
        if self.settings.explore and isinstance(self.dynamics, LearnedDynamics):
            self.problem.dynamics = self.dynamics.guess(seed)

    def _staying_cost(self, state: Tensor) -> Tensor:
        """As if the robot stayed where a plan ends. Without it, a plan lets slow drifts go on."""
        idle = torch.zeros_like(self.problem.low).clamp(self.problem.low, self.problem.high)
        return self.settings.terminal_weight * self.objective(state, idle.expand(len(state), -1))

    def _planned(self, observation: np.ndarray) -> np.ndarray:
        action = self.act(observation)
        action = np.asarray(action.detach().cpu() if isinstance(action, Tensor) else action, np.float64)
        if action.size != len(self.spaces.low) or not np.isfinite(action).all():
            raise InputError(
                f"the planner must return {len(self.spaces.low)} finite numbers, and returned {action}"
            )
        return action.reshape(-1).clip(self.spaces.low, self.spaces.high)


class _Stopwatch:
    seconds, used = 0.0, False

    def __enter__(self) -> None:
        self._start, self.used = time.perf_counter(), True

    def __exit__(self, *error: object) -> None:
        self.seconds += time.perf_counter() - self._start


def _try_cost(problem: ForwardProblem, state_size: int) -> None:
    """Fail now, and not after the robot has moved."""
    action_size = len(problem.low)
    try:
        problem.total(problem.low.new_ones(2, 3, state_size), problem.low.new_ones(2, 3, action_size))
    except InputError:
        raise
    except Exception as error:
        given = f"tensors of states (rows, {state_size}) and actions (rows, {action_size})"
        raise InputError(f"the cost fails on {given}: {type(error).__name__}: {error}") from error
