"""`robodyn.fit_forward`: from transitions, or from a log of position targets, to a forward model."""

from os import PathLike
from typing import Any, overload

import torch

from robodyn.bayes.arrays import usable_device
from robodyn.bayes.prediction import Array
from robodyn.errors import InputError
from robodyn.forward.learned import LearnedDynamics
from robodyn.forward.transitions import checked_transitions
from robodyn.forward.twin.dynamics import Twin
from robodyn.forward.twin.fitting import fit_twin
from robodyn.logs.log import Log
from robodyn.rigid.description import read_description
from robodyn.storage.atomic import PathArg


@overload
def fit_forward(
    states: Log, *, urdf: PathArg | None = None, seed: int = 0, device: str | torch.device = "cpu"
) -> Twin: ...
@overload
def fit_forward(
    states: Array,
    actions: Array,
    next_states: Array,
    seed: int = 0,
    *,
    urdf: PathArg | None = None,
    mechanism: bool | dict[str, Any] = True,
    previous_actions: Array | None = None,
    device: str | torch.device = "cpu",
) -> LearnedDynamics: ...
def fit_forward(
    states: Array | Log,
    actions: Array | None = None,
    next_states: Array | None = None,
    seed: int = 0,
    *,
    urdf: PathArg | None = None,
    mechanism: bool | dict[str, Any] = True,
    previous_actions: Array | None = None,
    device: str | torch.device = "cpu",
) -> LearnedDynamics | Twin:
    """Learn any environment's dynamics from transitions, or a `Twin` from a `Log` with position targets.

    `fit_forward(log, urdf=None)` fits a twin of a position-controlled robot to a log with `target`. Its
    state is q and q̇, its action the target, and its step the log's period. `summary()` says what was found.

    Args:
        states, next_states: (rows, state size), in the order of time.
        actions: (rows, action size).
        seed: the same seed gives the same model on the same machine.
        urdf: the robot's URDF or MJCF file, for its geometry and the scale of its masses. With a log, its
            zeros may be off.
        mechanism: whether to look for rigid links and joints. Without any, the model is a black box,
            which needs an angle that wraps around as its cosine and sine. A dictionary states what is
            known, in the form of the result's `structure`: see docs/how-to/forward-models.md.
        previous_actions: (rows, action size). By default the row before, where that led to this row's state.
        device: where the networks are trained, and where the model is afterwards.
    """
    if isinstance(states, Log):
        if isinstance(actions, str | PathLike) and urdf is None:
            actions, urdf = None, actions
        if (
            any(each is not None for each in (actions, next_states, previous_actions))
            or mechanism is not True
        ):
            raise InputError("with a log, fit_forward takes only `urdf`, `seed` and `device`")
        place = usable_device(device)
        return fit_twin(states, urdf, seed).to(place)
    if actions is None or next_states is None:
        raise InputError("give a Log with targets, or three arrays: states, actions and next_states")
    states, actions, next_states = checked_transitions(states, actions, next_states)
    description = None if urdf is None else read_description(urdf)
    dynamics = LearnedDynamics(
        states.shape[1], actions.shape[1], mechanism=mechanism, description=description
    )
    dynamics.to(usable_device(device))
    dynamics.refit(states, actions, next_states, seed, previous_actions=previous_actions)
    return dynamics
