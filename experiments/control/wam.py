"""Models of the simulated WAM, fitted without its URDF on 60 s of slow motion."""

from functools import cache

import numpy as np
from runs import fitted

import robodyn
from robodyn.sim.motion import random_waves
from robodyn.sim.robot import SimulatedRobot

ROBOT = SimulatedRobot("wam")
RANGES, LIMITS = ROBOT.mechanism.position_limits, ROBOT.mechanism.effort_limits
KP, KD = np.array([100.0, 150, 20, 20]), np.array([8.0, 12, 1.5, 1.5])  # N m/rad, N m s/rad
LEAD = ROBOT.plant.delay + ROBOT.plant.period / 2


@cache
def slow_model(seed: int) -> robodyn.InverseDynamics:
    rng = np.random.default_rng(seed)
    return fitted(
        "slow-wam", ROBOT.record(random_waves(RANGES, reach=0.5, hertz=0.2, rng=rng), 60, rng), seed
    )
