"""The learning loop's state between episodes, as a file. See docs/reference/files.md.

Its arrays are `episode<n>.observations`, `.actions` and `.rewards` from n = 0, those of a dynamics file, and
`reward.*` if the cost is learned.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from robodyn.bayes.arrays import checked_array, module_arrays
from robodyn.control.episodes import Episode
from robodyn.control.fingerprints import Fingerprints
from robodyn.control.settings import Settings
from robodyn.control.task import Spaces, Task
from robodyn.errors import InputError
from robodyn.forward.learned import LearnedDynamics
from robodyn.forward.learned_file import DynamicsSpec, dynamics_to_version_2, dynamics_to_version_3
from robodyn.forward.regression import Regression, RegressionSpec
from robodyn.storage.atomic import PathArg
from robodyn.storage.versioned import Arrays, FileFormat

ARRAYS = ("observations", "actions", "rewards")


@dataclass
class Header:
    task: Task
    spaces: Spaces
    settings: dict[str, Any]
    dynamics: DynamicsSpec | None  # None for a user's own class
    reward: RegressionSpec | None
    fitted_rows: int
    given_rows: int
    episodes: list[dict[str, Any]]  # `steps`, and the fields of an Episode that are no arrays
    fingerprints: Fingerprints = field(default_factory=dict)


class Checkpoint(NamedTuple):
    task: Task
    spaces: Spaces
    settings: dict[str, Any]
    episodes: list[Episode]
    fitted_rows: int  # the agent's own transitions at the last refit
    given_rows: int  # those that its model was fitted on beforehand
    dynamics: LearnedDynamics | None
    reward: Regression | None
    fingerprints: Fingerprints


def _to_version_2(header: dict, arrays: Arrays) -> tuple[dict, Arrays]:
    """Version 1 has a black box and none of the later features, and lacks the bounds and the arguments."""
    settings, states = header.pop("run"), len(arrays["change.y_scale"])
    task = {name: settings.pop(name) for name in ("environment", "cost")}
    settings |= dict.fromkeys(["mechanism", "explore", "avoid_failure", "refit_in_episodes"], False)
    settings["terminal_weight"] = 0.0
    sizes = {"state_size": states, "action_size": len(arrays["change.x_mean"]) - states}
    dynamics, arrays = dynamics_to_version_2(sizes, arrays)
    header |= {"task": task, "settings": settings, "dynamics": dynamics, "given_rows": 0}
    reward = dynamics["change"] if "reward.trend" in arrays else None
    actions = sizes["action_size"]
    unbounded = {"state_size": states, "low": [-math.inf] * actions, "high": [math.inf] * actions}
    return header | {"reward": reward, "spaces": unbounded}, arrays


def _with_bounds(path: PathArg, recorded: Spaces, present: Spaces | None) -> Spaces:
    """What the migration from version 1 cannot know, the environment must tell."""
    if math.isfinite(recorded.low[0]):
        return recorded
    if present is None:
        raise InputError(f"{path} does not hold the bounds of the actions: pass its environment")
    same_size = len(present.low) == len(recorded.low)
    return replace(recorded, low=present.low, high=present.high) if same_size else recorded


def _to_version_3(header: dict, arrays: Arrays) -> tuple[dict, Arrays]:
    if header["dynamics"] is not None:
        header["dynamics"], arrays = dynamics_to_version_3(header["dynamics"], arrays)
    return header, arrays


CHECKPOINT_FILE = FileFormat("checkpoint", Header, [_to_version_2, _to_version_3], sha256_since=2)


def write_checkpoint(path: PathArg, saved: Checkpoint, overwrite: bool) -> None:
    arrays = {} if saved.dynamics is None else module_arrays(saved.dynamics)
    episodes = []
    for number, episode in enumerate(saved.episodes):
        fields = episode._asdict()
        arrays |= {f"episode{number}.{name}": fields.pop(name) for name in ARRAYS}
        episodes.append({"steps": len(episode.actions)} | fields)
    if saved.reward is not None:
        arrays |= module_arrays(saved.reward, "reward.")
    dynamics = None if saved.dynamics is None else saved.dynamics.spec
    reward = None if saved.reward is None else saved.reward.spec
    rows = saved.fitted_rows, saved.given_rows
    header = Header(
        saved.task, saved.spaces, saved.settings, dynamics, reward, *rows, episodes, saved.fingerprints
    )
    CHECKPOINT_FILE.write(path, header, arrays, overwrite)


def read_checkpoint(path: PathArg, present: Spaces | None = None) -> Checkpoint:
    """`present` are the spaces of the environment at hand, if there is one."""
    with CHECKPOINT_FILE.read(path) as (header, arrays):
        dynamics = None if header.dynamics is None else LearnedDynamics.restored(header.dynamics, arrays)
        states = header.spaces.state_size
        actions = len(header.spaces.low)
        reward, episodes = None, []
        if header.reward is not None:
            reward = Regression(states + actions, 1, header.reward)
            reward.restore(arrays, "reward.")
        for number, fields in enumerate(header.episodes):
            steps = fields.pop("steps")
            for name, shape in zip(ARRAYS, [(steps + 1, states), (steps, actions), (steps,)], strict=True):
                fields[name] = checked_array(arrays, f"episode{number}.{name}", shape)
            episodes.append(Episode(**fields))
        Settings(**header.settings)  # here, an unknown one is blamed on the file
    rows = header.fitted_rows, header.given_rows
    spaces = _with_bounds(path, header.spaces, present)
    return Checkpoint(
        header.task, spaces, header.settings, episodes, *rows, dynamics, reward, header.fingerprints
    )
