"""Models of the simulated WAM, fitted without its URDF on 60 s of slow motion."""

import numpy as np
from results import FOLDER

import robodyn
from robodyn.sim.motion import random_waves
from robodyn.sim.robot import SimulatedRobot

ROBOT = SimulatedRobot("wam")
RANGES, LIMITS = ROBOT.mechanism.position_limits, ROBOT.mechanism.effort_limits
KP, KD = np.array([100.0, 150, 20, 20]), np.array([8.0, 12, 1.5, 1.5])  # N m/rad, N m s/rad
LEAD = ROBOT.plant.delay + ROBOT.plant.period / 2


def slow_model(seed: int) -> robodyn.InverseDynamics:
    path = FOLDER / f"wam-{seed}.h5"
    if not path.exists():
        rng = np.random.default_rng(seed)
        FOLDER.mkdir(parents=True, exist_ok=True)
        robodyn.fit(ROBOT.record(random_waves(RANGES, reach=0.5, hertz=0.2, rng=rng), 60, rng), seed).save(
            path
        )
    return robodyn.load(path)
