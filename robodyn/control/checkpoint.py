"""The learning loop's state between episodes, as a file. See docs/control.md for the format."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from robodyn.bayes.arrays import checked_array, module_arrays
from robodyn.control.agent import Agent, Episode
from robodyn.forward.learned import DynamicsSpec, LearnedDynamics, dynamics_to_version_2
from robodyn.forward.regression import Regression, RegressionSpec
from robodyn.storage.atomic import PathArg
from robodyn.storage.versioned import Arrays, FileFormat

ARRAYS = ("observations", "actions", "rewards")


@dataclass
class Header:
    task: dict[str, str]  # the environment and the cost, which tell this run from others
    settings: dict[str, Any]
    dynamics: DynamicsSpec
    reward: RegressionSpec | None
    fitted_rows: int
    episodes: list[dict[str, Any]]  # `steps`, and the fields of an Episode that are no arrays


class Checkpoint(NamedTuple):
    header: Header
    episodes: list[Episode]
    dynamics: LearnedDynamics
    reward: Regression | None


def _to_version_2(header: dict, arrays: Arrays) -> tuple[dict, Arrays]:
    settings, states = header.pop("run"), len(arrays["change.y_scale"])
    task = {name: settings.pop(name) for name in ("environment", "cost")}
    sizes = {"state_size": states, "action_size": len(arrays["change.x_mean"]) - states}
    dynamics, arrays = dynamics_to_version_2(sizes, arrays)
    reward = dynamics["change"] if "reward.trend" in arrays else None
    return header | {"task": task, "settings": settings, "dynamics": dynamics, "reward": reward}, arrays


CHECKPOINT_FILE = FileFormat("checkpoint", Header, [_to_version_2], sha256_since=2)


def write_checkpoint(path: PathArg, agent: Agent, task: dict[str, str]) -> None:
    arrays, episodes = module_arrays(agent.dynamics), []
    for number, episode in enumerate(agent.episodes):
        fields = episode._asdict()
        arrays |= {f"episode{number}.{name}": fields.pop(name) for name in ARRAYS}
        episodes.append({"steps": len(episode.actions)} | fields)
    if agent.reward is not None:
        arrays |= module_arrays(agent.reward, "reward.")
    reward = None if agent.reward is None else agent.reward.spec
    header = Header(task, asdict(agent.settings), agent.dynamics.spec, reward, agent.fitted_rows, episodes)
    CHECKPOINT_FILE.write(path, header, arrays)


def read_checkpoint(path: PathArg) -> Checkpoint:
    with CHECKPOINT_FILE.read(path) as (header, arrays):
        dynamics, reward, episodes = LearnedDynamics.restored(header.dynamics, arrays), None, []
        states, actions = dynamics.state_size, dynamics.action_size
        if header.reward is not None:
            reward = Regression(states + actions, 1, header.reward)
            reward.restore(arrays, "reward.")
        for number, fields in enumerate(header.episodes):
            steps = fields.pop("steps")
            for name, shape in zip(ARRAYS, [(steps + 1, states), (steps, actions), (steps,)], strict=True):
                fields[name] = checked_array(arrays, f"episode{number}.{name}", shape)
            episodes.append(Episode(**fields))
    return Checkpoint(header, episodes, dynamics, reward)
