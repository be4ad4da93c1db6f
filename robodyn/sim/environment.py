"""The Gymnasium environment of a simulated robot and its task."""

from difflib import get_close_matches
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor

from robodyn.errors import InputError
from robodyn.sim import ENVIRONMENTS
from robodyn.sim.robot import SimulatedRobot
from robodyn.sim.tasks import Reach, SwingUp, Track

TASKS = {"swing-up": SwingUp, "reach": Reach, "track": Track}
OBSERVATION_BOUND = 1e3  # bounds the observation space; no signal comes near it


class RobotEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """Actions are in N m, or in V for the cartpole, and are clipped to the action space.

    Every `info` holds what the sensors read: "q" and "qd", and after a step "effort", its mean over the step.

    Attributes:
        task: the batched torch version, with `dynamics(observation, action)` and `cost(observation, action)`.
        dt: the control period, in s.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012 (Gymnasium's convention)
    _q: Tensor
    _qd: Tensor
    _previous: Tensor  # command
    _goal: Tensor

    def __init__(self, robot: str, task: str, payload: float = 0.0, render_mode: str | None = None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"the only render mode is 'rgb_array', not {render_mode!r}")
        self.robot, self.render_mode = SimulatedRobot(robot, payload), render_mode
        # Its own copy, so that moving `task` to another device or type leaves the simulation alone.
        self.task, self._task = TASKS[task](self.robot), TASKS[task](self.robot)
        self.dt = self.robot.plant.period
        self.metadata = self.metadata | {"render_fps": round(1 / self.dt)}
        limit = self.robot.plant.command_limit.float().numpy()
        self.action_space = gymnasium.spaces.Box(-limit, limit)
        self._start(*self._task.start(np.random.default_rng(0)))
        size = len(self._task.observe(self._q, self._qd, self._previous, self._goal))
        self.observation_space = gymnasium.spaces.Box(-OBSERVATION_BOUND, OBSERVATION_BOUND, (size,))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        """`options` may give the starting positions as "q", and an arm's "goal"."""
        super().reset(seed=seed)
        start = dict(zip(("q", "goal"), self._task.start(self.np_random), strict=True))
        for name, values in (options or {}).items():
            if name not in start:
                raise InputError(f"unknown option {name!r}: choose from {', '.join(start)}")
            start[name] = _checked(name, values, len(start[name]))
        self._start(**start)
        return self._sense()

    @torch.no_grad()
    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        plant, previous = self.robot.plant, self._previous
        command = torch.from_numpy(_checked("the action", action, len(previous)))
        command = command.clamp(-plant.command_limit, plant.command_limit)
        self._q, self._qd = plant(self._q, self._qd, previous, command)
        self._previous, self._goal = command, self._task.advance_goal(self._goal)
        observation, info = self._sense()
        acting = command.lerp(previous, plant.delay / plant.period) @ plant.driven
        info["effort"] = self.np_random.normal(acting.numpy(), self.robot.sensors["effort_noise"])
        sensed = torch.from_numpy(observation)
        reward = -float(self._task.cost(sensed, command))
        return observation, reward, bool(self._task.failed(sensed)), False, info

    def render(self) -> Any:
        from robodyn.sim.drawing import draw

        return draw(self.robot, self._q, self._goal[: len(self._q)]) if self.render_mode else None

    def _start(self, q: np.ndarray, goal: np.ndarray) -> None:
        """At rest, with the drives holding the robot's weight as far as they can."""
        plant = self.robot.plant
        self._q, self._qd, self._goal = map(torch.from_numpy, (q, np.zeros_like(q), goal))
        weight = plant.driven @ plant.robot.bias(self._q, self._qd)
        self._previous = weight.clamp(-plant.command_limit, plant.command_limit)

    def _sense(self) -> tuple[np.ndarray, dict]:
        q, qd = self.robot.sense(self._q.numpy(), self._qd.numpy(), self.np_random)
        sensed_q, sensed_qd = map(torch.from_numpy, (q, qd))
        observation = self._task.observe(sensed_q, sensed_qd, self._previous, self._goal)
        return observation.float().numpy(), {"q": q, "qd": qd}


def make_environment(name: str, payload: float = 0.0, render_mode: str | None = None) -> gymnasium.Env:
    """`gymnasium.make` with clear errors. robodyn's own ids may lack their "robodyn/" and their version."""
    own = [known for known in ENVIRONMENTS if f"robodyn/{name}" in (known, known.rpartition("-")[0])]
    name = own[0] if own else name
    if payload and name not in ENVIRONMENTS:
        raise InputError(f"only robodyn's own robots can carry a payload, and {name} is not one")
    options: dict[str, Any] = {"payload": payload, "render_mode": render_mode}
    try:
        return gymnasium.make(name, **{key: value for key, value in options.items() if value})
    except gymnasium.error.UnregisteredEnv as error:
        choices = get_close_matches(name, gymnasium.registry, 3) or ENVIRONMENTS
        raise InputError(f"unknown environment {name!r}: try {', '.join(choices)}") from error
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"cannot make the environment {name!r}: {error}") from error


def _checked(name: str, values: Any, size: int) -> np.ndarray:
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
    if array.shape != (size,) or not np.isfinite(array).all():
        raise InputError(f"{name} must be finite and of shape ({size},), and is {array}")
    return array
