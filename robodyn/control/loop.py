"""`learn`: episodes of acting and learning, with progress and a checkpoint after each. And `load_agent`."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, Literal

import gymnasium
import msgspec
import numpy as np
import torch
from tqdm import tqdm

from robodyn import defaults
from robodyn.bayes.arrays import usable_device
from robodyn.control.agent import Agent, Parts
from robodyn.control.checkpoint import read_checkpoint
from robodyn.control.fingerprints import unchanged
from robodyn.control.planner import Planner
from robodyn.control.problem import Cost, TerminalCost
from robodyn.control.settings import OWN, Settings
from robodyn.control.task import (
    Spaces,
    Task,
    cost_of,
    environment_arguments,
    environment_name,
    name_of,
    spaces_of,
)
from robodyn.errors import InputError
from robodyn.forward.dynamics import require_counts
from robodyn.sim import ENVIRONMENTS
from robodyn.sim.environment import make_environment
from robodyn.storage.atomic import PathArg
from robodyn.storage.kinds import kind_of

MOST_ILQR_INPUTS = 64  # of a state and an action together: its work grows with their cube
OBJECTS = ("planner", "risk", "dynamics")  # the settings that may be objects
SAME_OR_ELSEWHERE = "ask for the same to resume it, or choose another place for this run"


def learn(
    env: gymnasium.Env | str,
    episodes: int = defaults.EPISODES,
    *,
    cost: Cost | Literal["rewards"] | None = None,
    terminal_cost: TerminalCost | None = None,
    checkpoint: PathArg | None = None,
    overwrite: bool = False,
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
        terminal_cost: of a plan's last states (rows, size), returning (rows,).
        checkpoint: a file that is written after each episode, and resumed from if it exists.
            Settings that are not given then come from it, and one that differs is refused.
        overwrite: whether a file there that is no checkpoint may be replaced.
        progress: whether to show a progress bar on standard error.
        after_episode: called with the agent, once the checkpoint is written. Returning True ends the run.
        settings: `horizon`, `samples`, `particles`, `random_steps`, `max_steps`, `terminal_weight`,
            `mechanism`, `explore`, `avoid_failure`, `refit_in_episodes` and `seed` (see the manual),
            and:

            - `planner`: "ilqr", "mppi", "cem", or a function that makes one from a `ForwardProblem`.
            - `risk`: "mean", "cvar", "penalty", "bonus", or a function as for `ForwardProblem`.
            - `dynamics`: a model to start from, which learns on in place, or a known function.
    """
    require_counts(episodes=episodes)
    env = make_environment(env) if isinstance(env, str) else env
    device = usable_device(device)
    spaces = spaces_of(env)
    if checkpoint is not None and kind_of(checkpoint) == "checkpoint":
        agent = load_agent(checkpoint, env, cost=cost, terminal_cost=terminal_cost, device=device, **settings)
    else:
        function, name = cost_of(env, cost, device)
        settings, objects = _split(settings)
        task = Task(
            environment_name(env), name, terminal_cost and name_of(terminal_cost), environment_arguments(env)
        )
        if spaces.state_size + len(spaces.low) > MOST_ILQR_INPUTS:
            settings.setdefault("planner", "mppi")
        agent = Agent(task, spaces, Settings(**settings), Parts(function, terminal_cost, **objects), device)
        if checkpoint is not None:
            agent.save(checkpoint, overwrite=overwrite)  # a refusal comes before the robot moves
    steps = min(
        agent.settings.max_steps, (env.spec and env.spec.max_episode_steps) or agent.settings.max_steps
    )
    for number in range(len(agent.episodes), episodes):
        title = f"Episode {number + 1} of {episodes}"
        with tqdm(desc=title, total=steps, unit="step", leave=False, disable=not progress) as bar:
            agent.run_episode(env, bar.update)
        if checkpoint is not None:
            # An attribute that has changed meanwhile is a state of the environment, and no argument.
            now = environment_arguments(env)
            agent.task.arguments = {
                key: value for key, value in agent.task.arguments.items() if now.get(key, value) == value
            }
            agent.save(checkpoint)
        if after_episode is not None and _is_true(after_episode(agent)):
            break
    agent.refit_if_due()
    agent.reset()
    return agent


def load_agent(
    path: PathArg,
    env: gymnasium.Env | None = None,
    *,
    cost: Cost | Literal["rewards"] | None = None,
    terminal_cost: TerminalCost | None = None,
    device: str | torch.device = "cpu",
    **settings: Any,
) -> Agent:
    """The agent of a checkpoint or of `agent.save`, ready to `act`.

    A file holds no code, so pass again whatever `learn` was given as a function or an object. With `env`, it
    must be the run's own environment. The other arguments are those of `learn`, and must be as they were.
    """
    saved = read_checkpoint(path, None if env is None else spaces_of(env))
    device = usable_device(device)
    settings, objects = _split(settings)
    task = saved.task
    own = task.environment.partition(" ")[0]
    if env is not None:
        _require_same(path, {"environment": task.environment}, {"environment": environment_name(env)})
        _require_same(path, _labelled(task.arguments), _labelled(environment_arguments(env)))
        _require_same(path, _sizes(saved.spaces), _sizes(spaces_of(env)))
    elif task.cost == "built-in" and own in ENVIRONMENTS:
        env = make_environment(own)
    if cost is None and task.cost not in ("built-in", "rewards") and env is None:
        raise InputError(f"{path} is of a run with the function {task.cost} as the cost: pass that again")
    function, name = cost_of(env, "rewards" if cost is None and saved.reward is not None else cost, device)
    costs = {"cost": name, "terminal cost": terminal_cost and name_of(terminal_cost)}
    _require_same(
        path, {"cost": task.cost, "terminal cost": task.terminal_cost} | saved.settings, costs | settings
    )
    if saved.dynamics is not None:
        objects["dynamics"] = saved.dynamics
    for key in OBJECTS:
        if str(saved.settings.get(key)).startswith(OWN) and key not in objects:
            raise InputError(
                f"{path} is of a run with its {saved.settings[key]} as the {key}: pass that again"
            )
    parts = Parts(function, terminal_cost, **objects)
    agent = Agent(task, saved.spaces, Settings(**saved.settings), parts, device)
    agent.restore(saved)
    if other := saved.fingerprints.keys() - unchanged(saved.fingerprints, agent.fingerprints()):
        raise InputError(
            f"{path} is of a run with another {min(other)}, which had this one's name but gave other values: "
            f"{SAME_OR_ELSEWHERE}"
        )
    return agent


def _split(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings as plain data, with a name for each object; and those objects."""
    known = [field.name for field in fields(Settings)]
    if unknown := set(given) - set(known):
        raise InputError(f"unknown setting {unknown.pop()!r}: choose from {', '.join(known)}")
    given = {key: value for key, value in given.items() if value is not None or key not in OBJECTS}
    objects = {key: given[key] for key in OBJECTS if callable(given.get(key))}
    if isinstance(objects.get("planner"), Planner):
        raise InputError(
            "the loop makes the problem, so pass the planner's class, or `lambda problem: MPPI(problem, ...)`"
        )
    if "dynamics" in given.keys() - objects:
        raise InputError(
            f"dynamics must be a forward model or a function, not {given['dynamics']!r}: see load_forward"
        )
    if isinstance(mechanism := given.get("mechanism"), dict):
        given["mechanism"] = msgspec.json.decode(
            msgspec.json.encode(mechanism, enc_hook=lambda array: array.tolist())
        )
    return given | {key: OWN + name_of(value) for key, value in objects.items()}, objects


def _labelled(arguments: dict[str, Any]) -> dict[str, Any]:
    return {f"argument {name}": value for name, value in arguments.items()}


def _sizes(spaces: Spaces) -> dict[str, Any]:
    return {
        "state and action sizes": (spaces.state_size, len(spaces.low)),
        "bounds of the actions": (spaces.low, spaces.high),
    }


def _is_true(answer: object) -> bool:
    """Not merely truthy: a callback that ends in `file.write` must not end the run."""
    value = answer.tolist() if isinstance(answer, np.generic | np.ndarray | torch.Tensor) else answer
    return value is True


def _require_same(path: PathArg, recorded: dict[str, Any], wanted: dict[str, Any]) -> None:
    """What a run has not recorded may be anything."""
    for name, value in wanted.items():
        if recorded.get(name, value) != value:
            raise InputError(
                f"{path} is of a run with the {name} {recorded[name]}, not {value}: {SAME_OR_ELSEWHERE}"
            )
