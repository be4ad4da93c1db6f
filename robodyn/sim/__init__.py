"""Simulated robots. Importing this registers their Gymnasium environments: docs/reference/simulation.md."""

import gymnasium

from robodyn.sim.recording import RecordLog

__all__ = ["RecordLog"]

# The robot's folder, its task, and the steps of an episode.
ENVIRONMENTS = {
    "robodyn/QuanserCartpoleSwingUp-v0": ("quanser-cartpole", "swing-up", 200),
    "robodyn/WAMReach-v0": ("wam", "reach", 100),
    "robodyn/WAMTrack-v0": ("wam", "track", 250),
    "robodyn/SarcosStandInReach-v0": ("sarcos-stand-in", "reach", 100),
    "robodyn/SarcosStandInTrack-v0": ("sarcos-stand-in", "track", 250),
}

for _name, (_robot, _task, _steps) in ENVIRONMENTS.items():
    gymnasium.register(
        _name,
        "robodyn.sim.environment:RobotEnv",
        max_episode_steps=_steps,
        kwargs={"robot": _robot, "task": _task},
    )
