"""A model as a CasADi function, for MPC."""

from pathlib import Path

from robodyn.compiled.casadi_source import casadi_function
from robodyn.compiled.modules import trace
from robodyn.deploy.forward_step import traced_step
from robodyn.forward.dynamics import ForwardDynamics
from robodyn.models.compiled_prediction import MOMENTS, moments, row_function
from robodyn.models.inverse import InverseDynamics, core_of
from robodyn.storage.atomic import atomic_path


def write_casadi(model: InverseDynamics | ForwardDynamics, path: Path) -> list[Path]:
    """The function gives the four MOMENTS in float64. CasADi can differentiate it to any order."""
    if isinstance(model, ForwardDynamics):
        function = casadi_function("forward_dynamics", traced_step(model), ["state", "action"], MOMENTS)
    else:
        traced = trace(core_of(model), row_function(moments, len(model.joints)), frozen=True)
        function = casadi_function("inverse_dynamics", traced, ["q", "qd", "qdd"], MOMENTS)
    with atomic_path(path) as scratch:
        function.save(str(scratch))
    return [path]
