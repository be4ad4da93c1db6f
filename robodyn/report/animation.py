"""An episode as a GIF."""

import math
from typing import Any

import gymnasium
import numpy as np
from PIL import Image

from robodyn.storage.atomic import PathArg
from robodyn.storage.kinds import PICTURE_MARK
from robodyn.storage.replacing import result_path

MAX_FRAMES, MAX_FPS, MAX_PIXELS = 300, 25, 320


def write_replay(
    path: PathArg, env: gymnasium.Env, seed: int, actions: np.ndarray, overwrite: bool = False
) -> None:
    """Take the actions (steps, size) again from a seeded reset, and play them back in real time.

    The environment must render "rgb_array", and repeat itself for a seed, as Gymnasium asks.
    """
    fps = env.metadata.get("render_fps") or MAX_FPS
    space = env.action_space
    stride = math.ceil(max(fps / MAX_FPS, len(actions) / MAX_FRAMES))
    env.reset(seed=seed)
    frames = [_frame(env.render())]
    for step, action in enumerate(actions, 1):
        env.step(action.astype(space.dtype).reshape(space.shape))
        if step % stride == 0:
            frames.append(_frame(env.render()))
    with result_path(path, overwrite) as scratch:
        frames[0].save(
            scratch,
            "GIF",
            save_all=True,
            append_images=frames[1:],
            duration=1000 * stride / fps,
            loop=0,
            comment=PICTURE_MARK,
        )


def _frame(pixels: Any) -> Image.Image:
    picture = Image.fromarray(pixels)
    picture.thumbnail((MAX_PIXELS, MAX_PIXELS))
    return picture.quantize(64, Image.Quantize.FASTOCTREE)
