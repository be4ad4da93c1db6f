"""The learning loop beside a PETS-style ensemble and the true dynamics, under one planner.

python experiments/control/learning.py                    # everything, then the tables and the plot
python experiments/control/learning.py reacher ensemble   # only these runs
"""

import sys
import time
from functools import partial

import gymnasium
import numpy as np
import torch
from ensemble import Ensemble
from matplotlib.figure import Figure
from results import FOLDER, SEEDS, kept, table
from truth import TrueReacher, reacher_cost, true_cartpole

from robodyn.control.agent import Agent, Episode, episode_seeds
from robodyn.control.mppi import MPPI
from robodyn.control.settings import Settings
from robodyn.forward.learned import LearnedDynamics

ENVIRONMENTS = {"cartpole": "robodyn/QuanserCartpoleSwingUp-v0", "reacher": "Reacher-v5"}
STEPS = {"cartpole": 1500, "reacher": 750}  # 60 s and 15 s
METHODS = {"cartpole": ["robodyn", "ensemble", "true"], "reacher": ["robodyn", "ensemble", "true", "idle"]}
REFERENCES = ("true", "idle")  # which do not learn
LABELS = {"ensemble": "PETS-style ensemble", "true": "true dynamics", "idle": "no action"}
COLOURS = {"robodyn": "#08519c", "ensemble": "#e6550d", "true": "#555555", "idle": "#bbbbbb"}


def solved(task: str, episode: Episode) -> bool:
    """The pole within 10° of upright for the last 3 s, or the fingertip within 2 cm for the last 0.2 s."""
    if task == "reacher":
        return bool(np.linalg.norm(episode.observations[-10:, 8:], axis=1).max() < 0.02)
    _, cos, sin, *_ = episode.observations[-76:].T
    return len(episode.actions) == 200 and bool(np.abs(np.arctan2(sin, cos)).max() < np.radians(10))


def summary(task: str, episode: Episode) -> dict:
    return {
        "steps": len(episode.actions),
        "return": float(episode.rewards.sum()),
        "solved": solved(task, episode),
        "planning": episode.planning_seconds if episode.planned else None,
        "fitting": episode.fitting_seconds,
    }


def run(task: str, method: str, seed: int) -> list[dict]:
    torch.manual_seed(seed)
    env = gymnasium.make(ENVIRONMENTS[task])
    if method in REFERENCES:
        problem = true_cartpole(env) if task == "cartpole" else TrueReacher(env)
        planner = MPPI(problem, seed=seed) if method == "true" else None
        # Reacher's return depends on the target, so these are the targets of the learners' last episodes.
        numbers = range(10, 15) if task == "reacher" else [0]
        return [summary(task, play(env, planner, seed, number)) for number in numbers]
    cost = env.unwrapped.task.cost if task == "cartpole" else reacher_cost
    agent = Agent(env, cost, Settings(seed=seed), model=Ensemble if method == "ensemble" else LearnedDynamics)
    while sum(len(e.actions) for e in agent.episodes) + env.spec.max_episode_steps <= STEPS[task]:
        agent.run_episode(env)
    return [summary(task, episode) for episode in agent.episodes]


def play(env: gymnasium.Env, planner: MPPI | None, seed: int, number: int) -> Episode:
    reset_seed = episode_seeds(seed, number).reset
    observations, actions, rewards, seconds, ended = [env.reset(seed=reset_seed)[0]], [], [], 0.0, [False]
    if planner:
        planner.reset()
    while not any(ended):
        start = time.process_time()
        actions.append(planner(observations[-1]) if planner else np.zeros(env.action_space.shape))
        seconds += time.process_time() - start
        observation, reward, *ended, _ = env.step(actions[-1])
        observations.append(observation)
        rewards.append(reward)
    return Episode(np.array(observations), np.array(actions), np.array(rewards), True, seconds, 0.0)


def row(task: str, method: str, runs: list[list[dict]]) -> list[str]:
    dt, last = (0.04, 3) if task == "cartpole" else (0.02, 5)
    firsts = [next((n for n, e in enumerate(episodes, 1) if e["solved"]), None) for episodes in runs]
    seconds = [
        n and f"{dt * sum(e['steps'] for e in run[:n]):.0f}" for n, run in zip(firsts, runs, strict=True)
    ]
    final = [episode for episodes in runs for episode in episodes[-last:]]
    planned = [episode for episodes in runs for episode in episodes if episode["planning"]]
    return [
        LABELS.get(method, method),
        *(
            "" if method in REFERENCES else ", ".join(str(v or "never") for v in vs)
            for vs in (firsts, seconds)
        ),
        f"{sum(e['solved'] for e in final)} of {len(final)}",
        f"{np.mean([e['return'] for e in final]):.1f}",
        f"{1000 * sum(e['planning'] for e in planned) / sum(e['steps'] for e in planned):.0f}",
        f"{np.mean([sum(e['fitting'] for e in episodes) for episodes in runs]):.0f}",
        f"{np.mean([sum(e['fitting'] + (e['planning'] or 0) for e in episodes) for episodes in runs]):.0f}",
    ]


def plot(results: dict[str, dict[str, list]]) -> None:
    figure = Figure(figsize=(10, 6), layout="constrained")
    for (task, methods), panels in zip(results.items(), figure.subplots(2, 2, sharey="row"), strict=True):
        for method, runs in methods.items():
            style = {"color": COLOURS[method], "label": LABELS.get(method, method)}
            if method in REFERENCES:
                for panel in panels:
                    panel.axhline(np.mean([e["return"] for run in runs for e in run]), ls="--", **style)
                continue
            runs = [run[: min(map(len, runs))] for run in runs]
            returns = np.array([[e["return"] for e in run] for run in runs])
            seconds = np.mean(
                [[e["fitting"] + (e["planning"] or 0) for e in run] for run in runs], 0
            ).cumsum()
            for panel, x in zip(panels, (np.arange(len(seconds)) + 1, seconds), strict=True):
                panel.plot(x, returns.mean(0), ".-", **style)
                panel.fill_between(x, returns.min(0), returns.max(0), color=style["color"], alpha=0.12, lw=0)
        panels[0].set(ylabel=f"return, simulated {task}", xlabel="episode")
        panels[1].set(xlabel="seconds of fitting and planning")
        panels[1].legend(frameon=False, loc="lower right")
        for panel in panels:
            panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(FOLDER / "learning.png", dpi=80)


def main(wanted: set[str]) -> None:
    torch.set_num_threads(1)
    time.perf_counter = time.process_time  # the agent's clock: a busy machine must not count
    header = ["Model", "First solved in episode", "After, s", "Last episodes solved", "Their return"]
    header += ["Planning, ms a step", "Fitting, s", "Whole run, s"]
    results: dict[str, dict[str, list]] = {}
    for task, methods in METHODS.items():
        results[task] = {
            method: [kept(f"{task}-{method}-{seed}", partial(run, task, method, seed)) for seed in SEEDS]
            for method in methods
            if wanted <= {task, method}
        }
        print(task, end="\n\n")
        table(header, [row(task, method, runs) for method, runs in results[task].items()])
    if not wanted:
        plot(results)


if __name__ == "__main__":
    main(set(sys.argv[1:]))
