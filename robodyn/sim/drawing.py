"""A stick figure of a simulated robot. It needs no display and no OpenGL."""

import math

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from robodyn.sim.robot import SimulatedRobot

SIZE, OVERSAMPLING = 320, 2  # pixels of the square picture, and how much larger it is drawn for smooth edges
LINK, JOINT, GOAL, FRAME, PAYLOAD, CART = "#08519c", "#222222", "#a1d99b", "#cccccc", "#e6550d", "#888888"
AZIMUTH, ELEVATION = math.radians(35), math.radians(20)


def draw(robot: SimulatedRobot, q: Tensor, goal: Tensor) -> np.ndarray:
    """RGB (SIZE, SIZE, 3) of the robot at q, and in green at the goal's positions if there are any."""
    side, on_track = SIZE * OVERSAMPLING, robot.mechanism.chain.prismatic[0]
    reach = float(robot.mechanism.chain.translation.norm(dim=-1).sum() + robot.tool.norm())
    reach += robot.mechanism.position_limits[0, 1] / 2 if on_track else 0
    camera = _camera(0.0, 0.0) if on_track else _camera(AZIMUTH, ELEVATION)
    picture = Image.new("RGB", (side, side), "white")
    pen = ImageDraw.Draw(picture)

    def pixels(points: np.ndarray) -> list[tuple[float, float]]:
        return [(x, y) for x, y in side / 2 + points @ camera * (0.45 * side / reach)]

    def box(centre: tuple[float, float], half_width: float, half_height: float) -> list[float]:
        x, y = centre
        return [x - half_width, y - half_height, x + half_width, y + half_height]

    if on_track:
        pen.line(pixels(np.outer(robot.mechanism.position_limits[0], [1, 0, 0])), FRAME, 10)
    else:
        turn = np.linspace(0, 2 * np.pi, 60)
        pen.line(pixels(reach * np.c_[np.cos(turn) / 2, np.sin(turn) / 2, 0 * turn - 0.7]), FRAME, 3)
        pen.line(pixels(np.array([[0, 0, -0.7 * reach], [0, 0, 0], _skeleton(robot, q)[0]])), FRAME, 16)
    if len(goal):
        pen.line(pixels(_skeleton(robot, goal)), GOAL, 12, joint="curve")
    *joints, tool = points = pixels(_skeleton(robot, q))
    if on_track:
        pen.rectangle(box(joints[0], 30, 16), CART)
    pen.line(points, LINK, 12, joint="curve")
    for joint in joints:
        pen.ellipse(box(joint, 10, 10), JOINT)
    radius, colour = (14, PAYLOAD) if robot.payload else (6, LINK)
    pen.ellipse(box(tool, radius, radius), colour)
    return np.array(picture.reduce(OVERSAMPLING))


def _skeleton(robot: SimulatedRobot, q: Tensor) -> np.ndarray:
    """The joints' origins and then the tool, (joints + 1, 3) in m."""
    poses = robot.plant.bodies.poses(q)[:, :3]
    return torch.cat([poses[..., 3], (poses[-1, :, :3] @ robot.tool + poses[-1, :, 3])[None]]).numpy()


def _camera(azimuth: float, elevation: float) -> np.ndarray:
    """(3, 2): projects onto the picture's right and down."""
    (ca, sa), (ce, se) = ((math.cos(angle), math.sin(angle)) for angle in (azimuth, elevation))
    return np.array([[ca, sa * se], [sa, -ca * se], [0, -ce]])
