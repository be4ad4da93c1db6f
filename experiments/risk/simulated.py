"""The simulated WAM and the log that it is fitted on, for the experiments on risk checks."""

import numpy as np

import robodyn
from robodyn.sim.motion import random_waves
from robodyn.sim.robot import SimulatedRobot

ROBOT = SimulatedRobot("wam")


def training_log(seed: int) -> robodyn.Log:
    """Four slow motions of 20 s in the middle half of each joint's range."""
    rng = np.random.default_rng([seed, 0])
    runs = [
        ROBOT.record(random_waves(ROBOT.mechanism.position_limits, 0.5, 0.25, rng), 20, rng) for _ in range(4)
    ]
    signals = {name: np.concatenate([getattr(run, name) for run in runs]) for name in ("t", "q", "qd", "tau")}
    return robodyn.Log(
        **signals, episode=np.repeat(np.arange(4), len(runs[0])), joint_names=runs[0].joint_names
    )
