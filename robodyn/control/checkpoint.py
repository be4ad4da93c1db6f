"""The learning loop's state between episodes, as a file. See docs/control.md for the format."""

from dataclasses import asdict

from robodyn.control.agent import Agent, Episode
from robodyn.errors import InputError
from robodyn.forward import storage
from robodyn.forward.regression import Regression
from robodyn.storage.atomic import PathArg

FORMAT_VERSION = 1
ARRAYS = ("observations", "actions", "rewards")


def write_checkpoint(path: PathArg, agent: Agent, task: dict[str, str]) -> None:
    """`task` names the environment and the cost, to tell this run from others."""
    episodes = [
        {"steps": len(episode.actions)} | {k: v for k, v in episode._asdict().items() if k not in ARRAYS}
        for episode in agent.episodes
    ]
    header = {"run": task | asdict(agent.settings), "fitted_rows": agent.fitted_rows, "episodes": episodes}
    with storage.writing(path, "checkpoint", FORMAT_VERSION, header) as file:
        for number, episode in enumerate(agent.episodes):
            for name in ARRAYS:
                storage.write_array(file, f"episode{number}.{name}", getattr(episode, name))
        for name, regression in _regressions(agent).items():
            storage.write_module(file, name, regression)


def read_checkpoint(path: PathArg, agent: Agent, task: dict[str, str]) -> None:
    """Put a new agent where the file's was. The file must be of the same task and settings."""
    with storage.reading(path, "checkpoint", FORMAT_VERSION) as (file, header):
        for name, wanted in (task | asdict(agent.settings)).items():
            if (found := header["run"][name]) != wanted:
                raise InputError(
                    f"{path} is of a run with the {name} {found}, not {wanted}: "
                    "ask for the same to resume it, or choose another place for this run"
                )
        states, actions = agent.dynamics.state_size, agent.dynamics.action_size
        for number, facts in enumerate(header["episodes"]):
            steps = facts.pop("steps")
            shapes = zip(ARRAYS, [(steps + 1, states), (steps, actions), (steps,)], strict=True)
            arrays: dict = {
                name: storage.read_array(file, f"episode{number}.{name}", shape) for name, shape in shapes
            }
            agent.episodes.append(Episode(**arrays, **facts))
        agent.fitted_rows = int(header["fitted_rows"])
        for name, regression in _regressions(agent).items():
            storage.read_module(file, name, regression)


def _regressions(agent: Agent) -> dict[str, Regression]:
    return {"change": agent.dynamics.change} | ({} if agent.reward is None else {"reward": agent.reward})
