"""`robodyn learn`: model-based reinforcement learning on a Gymnasium environment."""

import json
import sys
import warnings
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from robodyn import defaults
from robodyn.cli.options import device_option, json_option, progress_option, seed_option
from robodyn.cli.outputs import check_output, files_in_folder, force_option, may_write_beside
from robodyn.cli.simulate import payload_option
from robodyn.errors import InputError, RobodynWarning

if TYPE_CHECKING:
    from robodyn.control.agent import Agent

FILES = {
    "checkpoint": "checkpoint.h5",
    "dynamics": "dynamics.h5",
    "curve": "learning-curve.png",
    "gif": "last-episode.gif",
}


def _count(name: str, default: int, meaning: str) -> Any:
    return click.option(name, type=click.IntRange(1), default=default, help=meaning)


@click.command()
@click.argument("environment")
@click.option(
    "-o", "--output", type=click.Path(file_okay=False), help="A folder [robodyn-learn/ENVIRONMENT]."
)
@_count("--episodes", defaults.EPISODES, "In all, counting those of a run that is resumed.")
@click.option(
    "--cost",
    metavar="MODULE:FUNCTION",
    help="Of tensors of next states and actions. By default it is built in for robodyn's robots, and for "
    "others learned from the rewards, which 'rewards' asks for on any.",
)
@click.option("--planner", type=click.Choice(["ilqr", "mppi", "cem"]), default=defaults.PLANNER)
@click.option(
    "--risk",
    type=click.Choice(["mean", "cvar", "penalty", "bonus"]),
    default=defaults.RISK,
    help="Plan for the mean cost or its worst quarter, or avoid or seek what the model does not know.",
)
@_count("--horizon", defaults.HORIZON, "Steps in a plan.")
@_count("--samples", defaults.SAMPLES, "Plans tried in each iteration.")
@_count("--particles", defaults.PARTICLES, "Posterior samples that each plan is tried on.")
@_count("--random-steps", defaults.RANDOM_STEPS, "Actions are random until there are this many transitions.")
@_count("--max-steps", defaults.MAX_STEPS, "End an episode that has not ended by then.")
@click.option(
    "--mechanism/--no-mechanism", default=True, help="Look for links and joints, or learn a black box."
)
@click.option(
    "--explore/--no-explore", default=True, help="Plan each episode on one posterior sample of the physics."
)
@click.option("--avoid-failure/--no-avoid-failure", default=True, help="Learn where episodes terminate.")
@click.option(
    "--refit-in-episodes/--no-refit-in-episodes",
    default=True,
    help="Let the environment wait for a refit whenever the transitions have doubled.",
)
@click.option(
    "--dynamics", "start", type=click.Path(dir_okay=False), help="Start from this file of a forward model."
)
@payload_option
@click.option("--gif/--no-gif", default=True, help="Draw the last episode.")
@seed_option
@device_option
@progress_option
@force_option
@json_option
def learn(
    environment: str,
    output: str | None,
    episodes: int,
    cost: str | None,
    start: str | None,
    payload: float,
    gif: bool,
    progress: bool,
    force: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Learn a task in a few episodes, by planning with a learned model. Run it again to resume.

    ENVIRONMENT is QuanserCartpoleSwingUp, WAMReach, WAMTrack, SarcosStandInReach, SarcosStandInTrack, or the
    id of any Gymnasium environment with continuous actions.
    """
    from robodyn.control import loop
    from robodyn.control.scores import episode_line
    from robodyn.forward.loading import load_forward
    from robodyn.report.learning_curve import plot_learning_curve
    from robodyn.sim.environment import make_environment
    from robodyn.storage.kinds import kind_of

    # A resumed run supplies the settings that were not typed.
    source = click.get_current_context().get_parameter_source
    settings = {
        name: value for name, value in settings.items() if source(name) is not ParameterSource.DEFAULT
    }
    function: Any = cost if cost is None or cost == "rewards" else _imported(cost)
    if start is not None:
        settings["dynamics"] = load_forward(start)
    with make_environment(environment, payload) as env:
        name = env.spec.id if env.spec else environment
        paths = files_in_folder(output or Path("robodyn-learn", name.rpartition("/")[2]), FILES)
        for kind in ("checkpoint", "dynamics"):
            check_output(paths[kind], kind)
        if not may_write_beside(paths["curve"], "picture", force):
            del paths["curve"]
        if kind_of(paths["checkpoint"]) == "checkpoint":
            click.echo(f"Resuming from {paths['checkpoint']}", err=True)

        def plot(agent: "Agent") -> None:
            if "curve" in paths:
                plot_learning_curve(paths["curve"], agent.episodes, name, force)

        def report(agent: "Agent") -> None:
            click.echo(f"Episode {len(agent.episodes)}: {episode_line(agent.episodes[-1])}", err=as_json)
            plot(agent)

        agent = loop.learn(
            env,
            episodes,
            cost=function,
            checkpoint=paths["checkpoint"],
            overwrite=force,
            progress=progress,
            after_episode=report,
            **settings,
        )
    plot(agent)
    planned = any(episode.planned for episode in agent.episodes)
    if not planned:
        steps = sum(len(episode.actions) for episode in agent.episodes)
        needed = agent.settings.random_steps
        warnings.warn(
            f"the run ended before any planning: all its {steps} steps were random, and planning starts "
            f"with the first episode after {needed}. Run it again with more --episodes",
            RobodynWarning,
            stacklevel=1,
        )
    if agent.can_plan:
        agent.dynamics.save(paths["dynamics"], overwrite=force)
    else:
        del paths["dynamics"]
    gif = gif and may_write_beside(paths["gif"], "picture", force)
    if not (gif and _animate(paths["gif"], environment, payload, agent, force)):
        del paths["gif"]
    if as_json:
        facts = {"episodes": _episode_facts(agent), "planned": planned, "mechanism": agent.dynamics.structure}
        click.echo(json.dumps({"environment": name, "files": paths, "summary": agent.summary()} | facts))
    else:
        if agent.can_plan:
            click.echo(f"\n{agent.summary()}")
        click.echo(f"\nWrote {', '.join(paths.values())}")


def _imported(reference: str) -> Any:
    module, _, function = reference.partition(":")
    if not module or not function:
        raise InputError(
            f"--cost must be 'rewards' or MODULE:FUNCTION, such as costs:reach, not {reference!r}"
        )
    sys.path.insert(0, str(Path.cwd()))  # as `python -m` would
    try:
        return attrgetter(function)(import_module(module))
    except Exception as error:
        raise InputError(f"cannot load the cost {reference}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(Path.cwd()))


def _animate(path: str, environment: str, payload: float, agent: "Agent", overwrite: bool) -> bool:
    """Replay the last episode. An environment that cannot draw costs only the picture."""
    from robodyn.control.episodes import episode_seeds
    from robodyn.report.animation import write_replay
    from robodyn.sim.environment import make_environment

    seed = episode_seeds(agent.settings.seed, len(agent.episodes) - 1).reset
    try:
        with make_environment(environment, payload, "rgb_array") as env:
            write_replay(path, env, seed, agent.episodes[-1].actions, overwrite)
    except Exception as error:
        warnings.warn(f"there is no GIF, because drawing failed: {error}", RobodynWarning, stacklevel=1)
        return False
    return True


def _episode_facts(agent: "Agent") -> list[dict]:
    return [
        {
            "return": total,
            "steps": len(episode.actions),
            "planned": episode.planned,
            "terminated": episode.terminated,
            "error": episode.error,
            "coverage": episode.coverage,
            "predicted_return": episode.predicted_return,
            "real_return": episode.real_return,
            "planning_seconds": round(episode.planning_seconds, 2),
            "fitting_seconds": round(episode.fitting_seconds, 2),
        }
        for episode, total in zip(agent.episodes, agent.returns, strict=True)
    ]
