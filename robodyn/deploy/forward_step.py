"""What is exported of a forward model: the distribution of the next state."""

from torch import Tensor

from robodyn.compiled.graph import Trace
from robodyn.compiled.modules import Function, trace
from robodyn.errors import InputError
from robodyn.forward.dynamics import ForwardDynamics
from robodyn.models.compiled_prediction import MOMENTS


def traced_step(dynamics: ForwardDynamics) -> Trace:
    """From a whole state and an action to the MOMENTS of the next whole state."""
    return _traced(dynamics, Function(_moments, ((1, dynamics.whole_size), (1, dynamics.action_size))))


def traced_start(dynamics: ForwardDynamics) -> Trace:
    """From a visible state and an action to the whole state."""
    return _traced(dynamics, Function(_whole, ((1, dynamics.state_size), (1, dynamics.action_size))))


def _whole(dynamics: ForwardDynamics, state: Tensor, action: Tensor) -> list[Tensor]:
    return [dynamics._whole(state, action)]


def _traced(dynamics: ForwardDynamics, function: Function) -> Trace:
    try:
        return trace(dynamics, function, frozen=True)
    except NotImplementedError as error:
        raise InputError(f"this {type(dynamics).__name__} cannot be exported, because {error}") from error


def _moments(dynamics: ForwardDynamics, state: Tensor, action: Tensor) -> list[Tensor]:
    prediction = dynamics._predict(state, action)
    return [getattr(prediction, name) for name in MOMENTS]
