"""Telling a run's functions from others of the same name, such as closures, by what they return."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from robodyn.control.episodes import Episode

ROWS = 32
SCALES = (1.0, -2.0, 5.0)  # of the visited states, so that what lies beyond them counts too
Fingerprints = dict[str, list[float]]


@torch.no_grad()
def fingerprints(
    functions: dict[str, Callable[[Tensor, Tensor], Tensor]], episode: Episode, like: Tensor
) -> Fingerprints:
    """Each function's values on some of an episode's next states and actions. A random function has none."""
    rows = np.linspace(0, len(episode.actions) - 1, ROWS).astype(int)
    states = np.concatenate([scale * episode.observations[rows + 1] for scale in SCALES])
    actions = np.tile(episode.actions[rows], (len(SCALES), 1))

    def values(function: Callable[[Tensor, Tensor], Tensor]) -> list[float]:
        result = function(torch.tensor(states).to(like), torch.tensor(actions).to(like))
        return result.flatten().nan_to_num().tolist()

    first, second = {}, {}
    for name, function in functions.items():
        with suppress(Exception):  # one that refuses such states must not cost the run its checkpoint
            first[name] = values(function)
            second[name] = values(function)
    return unchanged(first, second)


def unchanged(before: Fingerprints, now: Fingerprints) -> Fingerprints:
    """Those of `before` that still hold, up to the rounding of another machine."""
    return {
        name: values
        for name, values in before.items()
        if len(now.get(name, ())) == len(values)
        and np.allclose(now[name], values, rtol=1e-4, atol=1e-5 * np.median(np.abs(values)))
    }
