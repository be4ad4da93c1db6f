"""Opening a file of either kind of model, for the commands that take inverse and forward ones."""

from contextlib import suppress
from typing import TYPE_CHECKING

import click

from robodyn.errors import InputError

if TYPE_CHECKING:
    from robodyn.forward.dynamics import ForwardDynamics
    from robodyn.models.inverse import InverseDynamics

dt_option = click.option(
    "--dt", type=float, metavar="SECONDS", help="Use MODEL as a simulator with steps of this length."
)


def open_model(path: str, dt: float | None, device: str = "cpu") -> "InverseDynamics | ForwardDynamics":
    import h5py

    import robodyn
    from robodyn.storage.versioned import stored_kind

    kind = None
    with suppress(OSError, LookupError), h5py.File(path, "r") as file:  # `load` says what is wrong
        kind = stored_kind(file)
    if kind != "dynamics":
        model = robodyn.load(path, device=device)
        return model if dt is None else robodyn.forward_model(model, dt)
    if dt is not None:
        raise InputError(
            f"{path} holds a forward model, whose step is that of its transitions: leave out --dt"
        )
    return robodyn.load_forward(path, device=device)
