"""`robodyn.load_forward`: a forward model from either kind of file."""

import torch

from robodyn.bayes.arrays import usable_device
from robodyn.forward.learned import LearnedDynamics, read_learned
from robodyn.forward.simulator.dynamics import Simulator
from robodyn.storage.atomic import PathArg
from robodyn.storage.kinds import kind_of


def load_forward(path: PathArg, *, device: str | torch.device = "cpu") -> LearnedDynamics | Simulator:
    """Read what a model from `fit_forward` or `forward_model` has saved."""
    dynamics = Simulator.read(path) if kind_of(path) == "simulator" else read_learned(path)
    return dynamics.to(usable_device(device))
