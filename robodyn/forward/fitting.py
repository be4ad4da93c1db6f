"""`robodyn.fit_forward`: from transitions to a forward model."""

import torch

from robodyn.bayes.arrays import usable_device
from robodyn.bayes.prediction import Array
from robodyn.forward.learned import LearnedDynamics, checked_transitions


def fit_forward(
    states: Array, actions: Array, next_states: Array, seed: int = 0, *, device: str | torch.device = "cpu"
) -> LearnedDynamics:
    """Learn the dynamics of any continuous-control environment.

    Args:
        states, next_states: (rows, state size), in the order of time. Give an angle that wraps around as
            its cosine and sine.
        actions: (rows, action size).
        seed: the same seed gives the same model on the same machine.
        device: where to fit, and where the model is afterwards.
    """
    states, actions, next_states = checked_transitions(states, actions, next_states)
    dynamics = LearnedDynamics(states.shape[1], actions.shape[1]).to(usable_device(device))
    dynamics.refit(states, actions, next_states, seed)
    return dynamics
