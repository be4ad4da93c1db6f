"""`learn`: episodes of acting and learning, with progress and a checkpoint after each."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

import gymnasium
import torch
from tqdm import tqdm

from robodyn import defaults
from robodyn.bayes.arrays import usable_device
from robodyn.control.agent import Agent
from robodyn.control.checkpoint import read_checkpoint, write_checkpoint
from robodyn.control.problem import Cost
from robodyn.control.settings import Settings
from robodyn.errors import InputError
from robodyn.forward.dynamics import require_counts
from robodyn.forward.learned import LearnedDynamics
from robodyn.sim.environment import RobotEnv, make_environment
from robodyn.storage.atomic import PathArg


def learn(
    env: gymnasium.Env | str,
    episodes: int = defaults.EPISODES,
    *,
    cost: Cost | Literal["rewards"] | None = None,
    checkpoint: PathArg | None = None,
    device: str | torch.device = "cpu",
    progress: bool = False,
    after_episode: Callable[[Agent], object] | None = None,
    **settings: Any,
) -> Agent:
    """Learn a task by planning with a model that is learned on the way.

    Args:
        env: a Gymnasium environment with bounded continuous actions, or its id.
        episodes: in all, counting those in the checkpoint.
        cost: of next states (rows, size) and actions (rows, size), returning (rows,). By default the
            built-in one of a robodyn environment; for any other, or with "rewards", it is learned.
        checkpoint: a file that is written after each episode, and resumed from if it exists.
            Settings that are not given then come from it, and one that differs is refused.
        progress: whether to show a progress bar on standard error.
        after_episode: called with the agent, once the checkpoint is written.
        settings: `planner` ("mppi", "cem"), `risk` ("mean", "cvar", "penalty", "bonus"), `horizon`,
            `samples`, `particles`, `random_steps`, `max_steps` and `seed`.
    """
    require_counts(episodes=episodes)
    known = [field.name for field in fields(Settings)]
    if unknown := set(settings) - set(known):
        raise InputError(f"unknown setting {unknown.pop()!r}: choose from {', '.join(known)}")
    env, device = make_environment(env) if isinstance(env, str) else env, usable_device(device)
    if checkpoint is not None and Path(checkpoint).exists():
        agent, task = _resume(checkpoint, env, cost, settings, device)
    else:
        function, task = _task(env, cost, device)
        agent = Agent(env, function, Settings(**settings), device)
        if checkpoint is not None:
            write_checkpoint(checkpoint, agent, task)  # a folder that is missing shows before the robot moves
    steps = min(
        agent.settings.max_steps, (env.spec and env.spec.max_episode_steps) or agent.settings.max_steps
    )
    for number in range(len(agent.episodes), episodes):
        title = f"Episode {number + 1} of {episodes}"
        with tqdm(desc=title, total=steps, unit="step", leave=False, disable=not progress) as bar:
            agent.run_episode(env, bar.update)
        if checkpoint is not None:
            write_checkpoint(checkpoint, agent, task)
        if after_episode is not None:
            after_episode(agent)
    agent.refit_if_due()
    agent.planner.reset()
    return agent


def _resume(
    path: PathArg, env: gymnasium.Env, cost: Cost | str | None, given: dict[str, Any], device: torch.device
) -> tuple[Agent, dict[str, str]]:
    """The agent that wrote a checkpoint, and its task."""
    header, episodes, dynamics, reward = read_checkpoint(path)
    function, task = _task(env, "rewards" if cost is None and reward is not None else cost, device)
    recorded = header.task | header.settings

    def require_same(name: str, found: Any, wanted: Any) -> None:
        if found != wanted:
            raise InputError(
                f"{path} is of a run with the {name} {found}, not {wanted}: "
                "ask for the same to resume it, or choose another place for this run"
            )

    def model(*sizes: int) -> LearnedDynamics:
        require_same("state and action sizes", (dynamics.state_size, dynamics.action_size), sizes)
        return dynamics

    for name, wanted in (task | given).items():
        require_same(name, recorded.get(name, wanted), wanted)  # an older run may not have had this setting
    agent = Agent(env, function, Settings(**header.settings | given), device, model)
    agent.episodes, agent.fitted_rows = episodes, header.fitted_rows
    agent.reward = None if reward is None else reward.to(device)
    return agent, task


def _task(
    env: gymnasium.Env, cost: Cost | str | None, device: torch.device
) -> tuple[Cost | None, dict[str, str]]:
    """The cost function, and the names of the environment and the cost."""
    function, name = _cost(env, cost, device)
    return function, {"environment": _describe(env), "cost": name}


def _cost(env: gymnasium.Env, cost: Cost | str | None, device: torch.device) -> tuple[Cost | None, str]:
    """The function, or None if it is to be learned, and a name for it."""
    if callable(cost):
        return cost, getattr(cost, "__qualname__", type(cost).__name__)
    if cost not in (None, "rewards"):
        raise InputError(f"cost must be a function or 'rewards', not {cost!r}")
    inner = env.unwrapped
    # A wrapper that changes the spaces would give the built-in cost something else than it expects.
    spaces = [(each.observation_space, each.action_space) for each in (env, inner)]
    if cost is None and isinstance(inner, RobotEnv) and spaces[0] == spaces[1]:
        return type(inner.task)(inner.robot).to(device).cost, "built-in"
    return None, "rewards"


def _describe(env: gymnasium.Env) -> str:
    name = type(env.unwrapped).__name__ if env.spec is None else env.spec.id
    payload = env.unwrapped.robot.payload if isinstance(env.unwrapped, RobotEnv) else 0
    return f"{name} with a payload of {payload:g} kg" if payload else name
