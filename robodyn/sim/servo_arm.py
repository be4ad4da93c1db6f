"""A simulated arm of position servos without torque sensors. MuJoCo moves it, so no fit shares its code."""

import math
from collections.abc import Callable

import numpy as np
import tomli

from robodyn.logs.log import Log
from robodyn.rigid.mjcf_linkage import import_mujoco
from robodyn.sim.motion import random_waves
from robodyn.storage.shipped import ROBOTS

FOLDER = ROBOTS / "servo-arm"
SUBSTEP = 0.002  # s, at most
LONGEST_HOLD = 1.5  # s between two steps of a random target


class ServoArm:
    """`servos` holds the true parameters, as in envs/servo-arm/servos.toml."""

    urdf = FOLDER / "robot.urdf"

    def __init__(self) -> None:
        self.servos = tomli.loads((FOLDER / "servos.toml").read_text(encoding="utf-8"))
        self.period = 1 / self.servos["rate"]
        self._substeps = math.ceil(self.period / SUBSTEP)
        mujoco = import_mujoco()
        self._model = model = mujoco.MjModel.from_xml_path(str(self.urdf))
        model.opt.timestep = self.period / self._substeps
        model.dof_damping = self.servos["damping"]
        model.dof_armature = self.servos["armature"]
        model.dof_solimp[:, :2] = 0.999  # so that friction sticks
        mujoco.mj_setConst(model, mujoco.MjData(model))
        self.names = [model.joint(number).name for number in range(model.njnt)]

    def random_targets(self, seconds: float, rng: np.random.Generator, step: float = 0.15) -> np.ndarray:
        """(rows, joints): waves, with random steps of up to `step` rad to either side on top."""
        t = np.arange(round(seconds / self.period)) * self.period
        waves = random_waves(self._model.jnt_range, 0.55, 0.45, rng)(t)[0]
        changes = rng.random(waves.shape) < 2 * self.period / LONGEST_HOLD
        levels = rng.uniform(-step, step, waves.shape)
        return waves + np.take_along_axis(levels, np.cumsum(changes, axis=0), axis=0)

    def record(self, targets: np.ndarray, pushes: np.ndarray | None = None) -> Log:
        """From rest at the first target. `pushes` (rows, joints) are efforts from outside, in N m."""
        upcoming = iter(targets)
        return self.control(lambda _: next(upcoming), targets[0], len(targets), pushes)

    def control(
        self,
        controller: Callable[[np.ndarray], np.ndarray],
        start: np.ndarray,
        rows: int,
        pushes: np.ndarray | None = None,
    ) -> Log:
        """From rest at `start` (joints,), with the target that `controller` gives for each reading."""
        mujoco, model, servos = import_mujoco(), self._model, self.servos
        data = mujoco.MjData(model)
        data.qpos = start
        gain, friction = np.array(servos["gain"]), np.array(servos["friction"])
        late = round(servos["delay"] / model.opt.timestep)
        count = 2 * np.pi / servos["encoder_counts"]
        q, targets = np.empty((2, rows, len(start)))
        for row in range(rows):
            q[row] = np.round(data.qpos / count) * count
            targets[row] = controller(q[row].copy())
            for substep in range(row * self._substeps, (row + 1) * self._substeps):
                target = start if substep < late else targets[(substep - late) // self._substeps]
                effort = (gain * (target - data.qpos)).clip(-servos["effort_limit"], servos["effort_limit"])
                model.dof_frictionloss = friction + servos["load_friction"] * np.abs(effort)
                data.qfrc_applied = effort if pushes is None else effort + pushes[row]
                mujoco.mj_step(model, data)
        t = np.arange(len(q)) * self.period
        log = Log(t=t, q=q, target=targets, joint_names=self.names)
        log.origin = "simulation"
        return log
