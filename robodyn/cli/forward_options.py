"""Opening a file of either kind of model, for the commands that take inverse and forward ones."""

from typing import TYPE_CHECKING

import click

from robodyn.errors import InputError

if TYPE_CHECKING:
    from robodyn.forward.dynamics import ForwardDynamics
    from robodyn.forward.twin.dynamics import Twin
    from robodyn.models.inverse import InverseDynamics

FORWARD_KINDS = ("dynamics", "simulator", "twin")

dt_option = click.option(
    "--dt", type=float, metavar="SECONDS", help="Use MODEL as a simulator with steps of this length."
)


def open_model(path: str, dt: float | None, device: str = "cpu") -> "InverseDynamics | ForwardDynamics":
    import robodyn
    from robodyn.storage.kinds import kind_of

    if kind_of(path) not in FORWARD_KINDS:  # `load` says what is wrong with any other file
        model = robodyn.load(path, device=device)
        return model if dt is None else robodyn.forward_model(model, dt)
    if dt is not None:
        raise InputError(f"{path} holds a forward model, whose step is fixed: leave out --dt")
    return robodyn.load_forward(path, device=device)


def open_model_or_twin(path: str, device: str) -> "InverseDynamics | Twin":
    """Either has a prediction for every row of a log."""
    import robodyn
    from robodyn.storage.kinds import kind_of

    return open_twin(path, device) if kind_of(path) == "twin" else robodyn.load(path, device=device)


def open_twin(path: str, device: str = "cpu") -> "Twin":
    from robodyn.bayes.arrays import usable_device
    from robodyn.forward.twin.dynamics import Twin

    return Twin.read(path).to(usable_device(device))
