"""Policies that move an environment through a useful range of states, for `robodyn simulate`."""

from collections.abc import Callable
from itertools import count
from typing import Any

import gymnasium
import numpy as np
import torch

from robodyn.logs.log import Log
from robodyn.sim.environment import RobotEnv
from robodyn.sim.motion import Motion, correlated_commands, from_rest, random_waves
from robodyn.sim.recording import RecordLog
from robodyn.sim.robot import SimulatedRobot

Policy = Callable[[float, dict], np.ndarray]  # seconds and the last `info` -> an action
BANDWIDTH = 15.0  # rad/s, of an arm's feedback
REACH = 0.55  # the share of each joint's range that the waves use
CART_GAIN = 40.0  # V/m


def explore(env: gymnasium.Env, seconds: float, hertz: float, seed: int) -> Log:
    """Record for this long, past the environment's time limit. An episode that ends is followed by another.

    robodyn's robots follow random waves of up to `hertz`. Any other environment gets random actions.
    """
    inner, rng = env.unwrapped, np.random.default_rng(seed)
    recorder = RecordLog(inner)
    steps = round(seconds / recorder.dt) + 1
    while steps > 0:
        policy, options = _policy(inner, hertz, rng)
        _, info = recorder.reset(seed=int(rng.integers(2**31)), options=options)
        for step in count():
            _, _, terminated, truncated, info = recorder.step(policy(step * recorder.dt, info))
            if (steps := steps - 1) == 0 or terminated or truncated:
                break
    log = recorder.log
    log.origin = "simulation"
    return log


def _policy(env: gymnasium.Env, hertz: float, rng: np.random.Generator) -> tuple[Policy, dict | None]:
    """The policy of one episode, and the options of its reset."""
    space: Any = env.action_space
    if not isinstance(env, RobotEnv):
        actions = correlated_commands(space.low.clip(min=-1e3), space.high.clip(max=1e3), rng)
        return lambda t, info: next(actions).astype(space.dtype), None
    limits = env.robot.mechanism.position_limits
    if all(env.robot.joints.actuated):
        motion = from_rest(random_waves(limits, REACH, hertz, rng))
        return _computed_torque(env.robot, motion), {"q": motion(np.zeros(1))[0][0]}
    # The cart's jolts swing the pole, and the feedback keeps it on its track.
    waves = random_waves(limits[:1], REACH, hertz, rng)
    jolts = correlated_commands(space.low, space.high, rng)
    return lambda t, info: CART_GAIN * (waves(np.array([t]))[0][0] - info["q"][:1]) + next(jolts), None


def _computed_torque(robot: SimulatedRobot, motion: Motion) -> Policy:
    """Computed torque from the true model, with feedback for what the delay and the sensors spoil."""
    plant = robot.plant

    def policy(t: float, info: dict) -> np.ndarray:
        q, qd, qdd = motion(np.array([t, t + plant.delay + plant.period / 2]))
        correction = BANDWIDTH**2 * (q[0] - info["q"]) + 1.4 * BANDWIDTH * (qd[0] - info["qd"])
        mass = plant.robot.mass_matrix(torch.from_numpy(q[1]))
        return robot.effort(q[1:], qd[1:], qdd[1:])[0] + mass.numpy() @ correction

    return policy
