"""Time fitting, rollouts and planning, on a GPU if there is one. The data are simulated."""

import time
from collections.abc import Callable

import click
import gymnasium
import numpy as np
import torch
from runs import print_table

import robodyn
from control.ensemble import Ensemble
from control.wam import LIMITS, slow_model
from robodyn.control import CEM, MPPI, AccelerationProblem, ForwardProblem
from robodyn.forward.simulator.building import forward_model


def milliseconds(call: Callable[[], object], device: str, repeats: int = 7) -> str:
    """The median, after a first call that may set things up. On the CPU, other programs do not count."""
    clock, times = time.process_time if device == "cpu" else time.perf_counter, []
    for _ in range(1 + repeats):
        start = clock()
        call()
        torch.get_device_module(device).synchronize()
        times.append(clock() - start)
    return f"{1000 * np.median(times[1:]):,.1f}"


def transitions(env: gymnasium.Env, rows: int) -> list[np.ndarray]:
    env.action_space.seed(0)
    state, steps = env.reset(seed=0)[0], []
    for _ in range(rows):
        following, _, *ended, _ = env.step(action := env.action_space.sample())
        steps.append((state, action, following))
        state = env.reset()[0] if any(ended) else following
    return [np.array(values) for values in zip(*steps, strict=True)]


@click.command(help=__doc__)
@click.option("--device", default="cuda" if torch.cuda.is_available() else "cpu", show_default=True)
def main(device: str) -> None:
    torch.set_num_threads(1)
    env = gymnasium.make("robodyn/QuanserCartpoleSwingUp-v0")
    data, task, space = transitions(env, 600), env.unwrapped.task.float().to(device), env.action_space
    learned, inverse = robodyn.fit_forward(*data, device=device), slow_model(0).to(device)
    solved = forward_model(inverse, 0.02)
    cartpole, arm = torch.tensor(data[0][0], device=device), torch.zeros(8, device=device)
    volts, torques = (torch.randn(128, 20, size, device=device) for size in (1, 4))
    calls = {
        "`fit_forward`, 600 cartpole transitions": (lambda: robodyn.fit_forward(*data, device=device), 1),
        "`update`, 10 transitions": (lambda: learned.update(*(values[:10] for values in data)), 7),
        "`rollout` of that model, 5 × 128 × 20 steps": (lambda: learned.rollout(cartpole, volts, 5), 7),
        "`rollout` of the WAM's `forward_model`, the same": (lambda: solved.rollout(arm, torques, 5), 3),
    }
    rows = [[name, milliseconds(call, device, repeats)] for name, (call, repeats) in calls.items()]

    def on_cartpole(dynamics: Callable) -> ForwardProblem:
        return ForwardProblem(dynamics, task.cost, space.low, space.high).to(device)

    reach = AccelerationProblem(
        inverse, lambda s, a: s.norm(dim=1), dt=0.06, max_acceleration=50, effort_limits=LIMITS
    )
    for name, planner, state in (
        ("`MPPI`, learned cartpole", MPPI(on_cartpole(learned)), cartpole),
        ("`MPPI`, PETS-style ensemble", MPPI(on_cartpole(Ensemble(6, 1))), cartpole),
        ("`CEM`, learned cartpole", CEM(on_cartpole(learned)), cartpole),
        ("`CEM` over the WAM's accelerations", CEM(reach), arm),
    ):
        rows.append([name, milliseconds(lambda p=planner, s=state: p(s), device)])
        if state.is_cuda:
            planner.capture(state)
            rows.append([f"{name}, as a CUDA graph", milliseconds(lambda p=planner, s=state: p(s), device)])
    print_table([f"On {torch.cuda.get_device_name(device) if arm.is_cuda else device}", "ms"], rows)


if __name__ == "__main__":
    main()
