"""Gymnasium wrappers whose results cannot be learned from."""

import gymnasium

from robodyn.errors import InputError

RUNNING_STATISTICS = {"observations": "obs_rms", "rewards": "return_rms"}  # as Gymnasium's wrappers call them


def refuse_rescaling(env: gymnasium.Env, signal: str) -> None:
    """Under running statistics of the "observations" or the "rewards", no two steps have the same units."""
    while isinstance(env, gymnasium.Wrapper):
        if hasattr(env, RUNNING_STATISTICS[signal]) and getattr(env, "update_running_mean", True):
            raise InputError(
                f"{type(env).__name__} normalises the {signal} anew at every step, so no model can hold for "
                "them: leave that wrapper out. robodyn scales its data itself"
            )
        env = env.env
