"""Check a GPU from end to end: fit, predict, rollout, plan and learn, each compared with the CPU and timed.

All data are simulated. The exit status is 1 if a check fails. With --device cpu, it checks itself.
"""

import copy
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import click
import gymnasium
import numpy as np
import torch
from torch import Tensor

import robodyn
from robodyn.bayes.arrays import usable_device
from robodyn.compiled.modules import SWITCH
from robodyn.control import MPPI, ForwardProblem, learn
from robodyn.sim.motion import random_waves
from robodyn.sim.robot import SimulatedRobot
from robodyn.storage.atomic import atomic_path

CPU, DT = torch.device("cpu"), 0.02
FITTED: dict[torch.device, robodyn.InverseDynamics] = {}  # by the first check


class Check(NamedTuple):
    """`prepare(device)` returns the call to time, whose result must not differ by more than the tolerance."""

    name: str
    prepare: Callable[[torch.device], Callable[[], Tensor]]
    tolerance: float  # of the 99% quantile of the differences, relative to the largest result
    repeats: int = 5  # after a first call that may compile; with 0, that call is timed
    needs_cuda: bool = False


@cache
def wam_log(seed: int) -> robodyn.Log:
    robot, rng = SimulatedRobot("wam"), np.random.default_rng(seed)
    return robot.record(random_waves(robot.mechanism.position_limits, 0.5, 0.3, rng), 30, rng)


def wam_on(device: torch.device) -> tuple[robodyn.InverseDynamics, list[Tensor]]:
    """The CPU's model, and q, qd, qdd and tau of 4,096 new rows."""
    model = copy.deepcopy(FITTED[CPU])
    log = model.prepare(wam_log(1))
    signals = np.resize(np.stack([log.q, log.qd, log.qdd, log.tau], 1), (4096, 4, len(model.joints)))
    return model.to(device), list(torch.tensor(signals).float().to(device).unbind(1))


def fit(device: torch.device) -> Callable[[], Tensor]:
    def call() -> Tensor:
        model = FITTED[device] = robodyn.fit(wam_log(0), device=device)
        return torch.tensor([model.evaluate(wam_log(1)).rmse])

    return call


def predict(device: torch.device) -> Callable[[], Tensor]:
    model, (*state, _) = wam_on(device)
    return lambda: torch.stack([(found := model.predict(*state)).mean, found.std])


def rollout(plans: int, *, eager: bool = False, graph: bool = False) -> Callable:
    def prepare(device: torch.device) -> Callable[[], Tensor]:
        model, (q, qd, _, tau) = wam_on(device)
        dynamics, states = robodyn.forward_model(model, DT), torch.cat([q, qd], 1)[:plans]
        actions = tau[(torch.arange(plans)[:, None] + torch.arange(20)) % len(tau)]
        draws = torch.randn(5, dynamics.draw_size, generator=torch.manual_seed(0)).to(device)

        def call() -> Tensor:
            with patch.dict("os.environ", {SWITCH: "0" if eager else "1"}):
                return dynamics.simulate(states, actions, draws=draws)[0]

        return replayed(call) if graph and device.type == "cuda" else call

    return prepare


def replayed(call: Callable[[], Tensor]) -> Callable[[], Tensor]:
    call()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = call()

    def replay() -> Tensor:
        result.zero_()
        graph.replay()
        return result

    return replay


def linearise(device: torch.device) -> Callable[[], Tensor]:
    model, (q, qd, _, tau) = wam_on(device)
    dynamics, states = robodyn.forward_model(model, DT), torch.cat([q, qd], 1)
    return lambda: torch.cat(dynamics.linearise(states[:256], tau[:256])[1:], -1)


def plan(device: torch.device) -> Callable[[], Tensor]:
    model, (q, qd, _, _) = wam_on(CPU)
    state, limits = torch.cat([q[0], qd[0]]), SimulatedRobot("wam").mechanism.effort_limits
    problem = ForwardProblem(
        robodyn.forward_model(model, DT), lambda s, a: s.square().sum(1), -limits, limits
    )
    planner = MPPI(problem)
    planner(state)  # draws the random numbers, which `step` then keeps on either device
    planner, state = planner.to(device), state.to(device)

    def call() -> Tensor:
        planner.reset()
        return planner.step(state)

    return call


def learning(device: torch.device) -> Callable[[], Tensor]:
    """Devices draw other random numbers, and so act differently. Their models must still agree."""

    def call() -> Tensor:
        env = gymnasium.make("Pendulum-v1")
        agent = learn(env, 3, cost=lambda s, a: 0.1 * s[:, 2] ** 2 - s[:, 0], device=device, random_steps=400)
        assert agent.episodes[-1].planned, "no episode was planned"
        first = agent.episodes[0]
        return torch.tensor(agent.dynamics(first.observations[:-1], first.actions))

    return call


CHECKS = [
    Check("`fit`, 30 s of the WAM: its test RMSE", fit, 0.2, repeats=0),
    Check("`predict`, 4,096 rows", predict, 1e-3),
    Check("Rollout in torch, 5 × 128 × 20 steps", rollout(128, eager=True), 0.01, repeats=1),
    Check("Rollout, compiled, the same", rollout(128), 0.01),
    Check("Rollout, as a CUDA graph, the same", rollout(128, graph=True), 0.01, needs_cuda=True),
    Check("Rollout, compiled, 5 × 4,096 × 20 steps", rollout(4096), 0.01),
    Check("`linearise`, 256 rows", linearise, 0.01),
    Check("`MPPI` on the WAM, one action", plan, 0.05),
    Check("`learn`, 3 episodes of Pendulum-v1: its model", learning, 0.05, repeats=0),
]


@contextmanager
def without_waiting(device: torch.device) -> Iterator[None]:
    """Inside, whatever makes the host wait for a GPU is an error."""
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("default")


def timed(check: Check, device: torch.device) -> tuple[Tensor, float]:
    """The result, and the median time in ms."""
    call, times = check.prepare(device), []
    for repeat in range(1 + check.repeats):
        start = time.perf_counter()
        with without_waiting(device if repeat else CPU):
            result = call()
        torch.get_device_module(device).synchronize()
        times.append(time.perf_counter() - start)
    return result.cpu(), 1000 * float(np.median(times[1:] or times))


def row_of(check: Check, device: torch.device) -> list[str]:
    if check.needs_cuda and device.type != "cuda":
        return [check.name, "", "", "", "not run"]
    try:
        (expected, on_cpu), (found, on_device) = timed(check, CPU), timed(check, device)
    except Exception as error:  # the other checks may still say something
        return [check.name, "", "", "", f"FAILED: {' '.join(repr(error).replace('|', '/').split())[:300]}"]
    difference = float(((found - expected).abs() / expected.abs().max()).flatten().quantile(0.99))
    verdict = "passed" if difference <= check.tolerance else "FAILED"
    return [
        check.name,
        f"{on_cpu:,.1f}",
        f"{on_device:,.1f}",
        f"{difference:.1e} ({check.tolerance:g})",
        verdict,
    ]


@click.command(help=__doc__)
@click.option("--device", "name", default="cuda", show_default=True)
@click.option(
    "-o", "--output", default="build/gpu-check.md", show_default=True, type=click.Path(path_type=Path)
)
def main(name: str, output: Path) -> None:
    try:
        device = usable_device(name)
    except robodyn.InputError as error:
        sys.exit(str(error))
    label = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{device} again"
    warnings.filterwarnings("error", ".*falls back to torch")  # which would time the wrong code
    lines = [
        f"torch {torch.__version__}, {torch.get_num_threads()} CPU threads, simulated data\n",
        f"| Check | CPU, ms | {label}, ms | Difference (allowed) | Result |",
        "|---" * 5 + "|",
    ]
    print(*lines, sep="\n")
    for check in CHECKS:
        lines.append(f"| {' | '.join(row_of(check, device))} |")
        print(lines[-1], flush=True)
    output.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(output) as scratch:
        scratch.write_text("\n".join(lines) + "\n", encoding="utf-8")
    sys.exit(any("FAILED" in line for line in lines))


if __name__ == "__main__":
    main()
