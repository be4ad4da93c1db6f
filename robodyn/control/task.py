"""What a run is of: the environment's spaces, its name and arguments, and the cost."""

import inspect
import os
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
import torch

from robodyn.control.problem import Cost
from robodyn.errors import InputError
from robodyn.sim.environment import RobotEnv
from robodyn.sim.wrappers import refuse_rescaling

# Arguments of Gymnasium's environments that change only how they are drawn.
DRAWING = {"render_mode", "width", "height", "screen_width", "screen_height", "max_geom", "visual_options"}
DRAWING |= {"camera_id", "camera_name", "default_camera_config"}


@dataclass
class Spaces:
    state_size: int
    low: list[float]  # of the action
    high: list[float]


@dataclass
class Task:
    """It tells one run from another."""

    environment: str
    cost: str
    terminal_cost: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)  # of the environment's constructor


def spaces_of(env: gymnasium.Env) -> Spaces:
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise InputError(
            f"this is a vector environment of {env.num_envs}, and the agent acts in a single one: "
            "use gymnasium.make, not gymnasium.make_vec"
        )
    if not all(hasattr(env, name) for name in ("observation_space", "action_space", "unwrapped")):
        raise InputError(
            f"the environment must be a Gymnasium environment or its id, not a {type(env).__name__}"
        )
    observed, acted = env.observation_space, env.action_space
    if not isinstance(acted, gymnasium.spaces.Box) or acted.dtype.kind != "f" or not acted.is_bounded():
        raise InputError(f"planning needs continuous actions between finite bounds, and these are {acted}")
    if not isinstance(observed, gymnasium.spaces.Box):
        raise InputError(f"observations must be a Box, not {observed}: try Gymnasium's FlattenObservation")
    refuse_rescaling(env, "observations")
    return Spaces(observed.low.size, acted.low.ravel().tolist(), acted.high.ravel().tolist())


def cost_of(
    env: gymnasium.Env | None, cost: Cost | str | None, device: torch.device
) -> tuple[Cost | None, str]:
    """The function, or None if it is to be learned, and a name for it."""
    if callable(cost):
        return cost, name_of(cost)
    if cost not in (None, "rewards"):
        raise InputError(f"cost must be a function or 'rewards', not {cost!r}")
    if cost is None and env is not None and isinstance(inner := env.unwrapped, RobotEnv):
        # A wrapper that changes the spaces would give the built-in cost something else than it expects.
        spaces = [(each.observation_space, each.action_space) for each in (env, inner)]
        if spaces[0] == spaces[1]:
            return type(inner.task)(inner.robot).to(device).cost, "built-in"
    if env is not None:
        refuse_rescaling(env, "rewards")
    return None, "rewards"


def name_of(value: Any) -> str:
    """By which a function or an object is known again in a later process."""
    return getattr(value, "__qualname__", type(value).__name__)


def environment_name(env: gymnasium.Env) -> str:
    name = type(env.unwrapped).__name__ if env.spec is None else env.spec.id
    payload = env.unwrapped.robot.payload if isinstance(env.unwrapped, RobotEnv) else 0
    return f"{name} with a payload of {payload:g} kg" if payload else name


def environment_arguments(env: gymnasium.Env) -> dict[str, Any]:
    """The constructor's arguments as plain data, with its defaults.

    Gymnasium records them for an environment that it has made. Of any other, they are the attributes of the
    same names, with or without an underscore.
    """
    inner = env.unwrapped
    parameters = [p for p in inspect.signature(type(inner).__init__).parameters.values() if p.name != "self"]
    if inner.spec is None:
        held = {name.lstrip("_"): value for name, value in vars(inner).items()}
        given = {p.name: held[p.name] for p in parameters if p.name in held}
    else:
        given = {p.name: p.default for p in parameters if p.default is not p.empty} | inner.spec.kwargs
    return {name: _plain(value) for name, value in given.items() if name not in DRAWING}


def _plain(value: Any) -> Any:
    """What JSON gives back unchanged. Any other object counts by its name."""
    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    is_nan = isinstance(value, float) and np.isnan(value)  # which would differ from itself
    if is_nan or isinstance(value, os.PathLike):
        return str(value)
    return value if value is None or isinstance(value, str | int | float) else name_of(value)
