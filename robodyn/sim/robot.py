"""A simulated robot: a URDF's rigid bodies, drives with friction and cogging, and noisy sensors."""

import tomllib

import numpy as np
import torch

from robodyn.files import shipped
from robodyn.logs.log import Log
from robodyn.rigid.dynamics import torques
from robodyn.rigid.urdf import read_urdf
from robodyn.sim.motion import Motion


class SimulatedRobot:
    """The robot in the folder `envs/<name>`. It follows any motion exactly."""

    def __init__(self, name: str) -> None:
        folder = shipped("envs") / name
        self.urdf = folder / "robot.urdf"
        self.mechanism = read_urdf(self.urdf)
        settings = tomllib.loads((folder / "robot.toml").read_text(encoding="utf-8"))
        self.drive = {key: np.asarray(value) for key, value in settings["drive"].items()}
        self.sensors = settings["sensors"]

    def effort(self, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray) -> np.ndarray:
        """The true torque (rows, joints), in N m."""
        drive, state = self.drive, map(torch.from_numpy, (q, qd, qdd))
        rigid = torques(self.mechanism.chain, self.mechanism.inertial, *state).numpy()
        sticking = (drive["breakaway"] - drive["coulomb"]) * np.exp(-((qd / drive["stribeck_speed"]) ** 2))
        friction = (drive["coulomb"] + sticking) * np.tanh(qd / drive["presliding_speed"]) + drive[
            "viscous"
        ] * qd
        return (
            rigid
            + drive["rotor_inertia"] * qdd
            + friction
            + drive["cogging"] * np.sin(drive["cogging_order"] * q)
        )

    def record(self, motion: Motion, seconds: float, rng: np.random.Generator) -> Log:
        """What the sensors log during the motion. Like real ones, they measure no acceleration."""
        t = np.arange(0, seconds, 1 / self.sensors["rate"])
        q, qd, qdd = motion(t)
        step = self.sensors["encoder_step"]
        return Log(
            t=t,
            q=np.round(q / step) * step,
            qd=rng.normal(qd, self.sensors["velocity_noise"]),
            tau=rng.normal(self.effort(q, qd, qdd), self.sensors["effort_noise"]),
            joint_names=self.mechanism.names,
        )
