"""The model as a CasADi function, for MPC."""

from pathlib import Path

import casadi
from casadi import MX

from robodyn.models.compiled_prediction.trace import MOMENTS, parameter_vector, trace
from robodyn.models.inverse import InverseDynamics, core_of
from robodyn.models.predictor import Predictor
from robodyn.storage.atomic import atomic_path

_ACTIVATIONS = {"tanh": casadi.tanh, "silu": lambda x: x * (1 + casadi.tanh(x / 2)) / 2}  # never overflows


def write_casadi(model: InverseDynamics, path: Path) -> list[Path]:
    function = casadi_function(model)
    with atomic_path(path) as scratch:
        function.save(str(scratch))
    return [path]


def casadi_function(model: InverseDynamics) -> casadi.Function:
    """(q, qd, qdd) to the four MOMENTS, in float64. CasADi can differentiate it to any order."""
    core, joints = core_of(model), len(model.joints)
    traced, parameters = trace(core.spec), casadi.DM(parameter_vector(core).tolist())
    signals = {name: MX.sym(name, joints) for name in ("q", "qd", "qdd")}
    state = casadi.vertcat(*signals.values())
    inputs, outputs, read = traced.before_predictors(parameters, state), [], 0
    for predictor in core.predictors:
        for member in range(predictor.batch):
            outputs.append(_predict(predictor, member, inputs[read : (read := read + predictor.inputs)]))
    moments = casadi.vertsplit(traced.after_predictors(parameters, state, casadi.vertcat(*outputs)), joints)
    return casadi.Function(
        "inverse_dynamics", [*signals.values()], moments[: len(MOMENTS)], [*signals], [*MOMENTS]
    )


def _predict(predictor: Predictor, member: int, x: MX) -> MX:
    *layers, (readout, offset) = (
        (casadi.sparsify(casadi.DM(dense.weight[member].tolist())), casadi.DM(dense.bias[member].tolist()))
        for dense in predictor.dense
    )
    hidden = x
    for weight, bias in layers:
        hidden = _ACTIVATIONS[predictor.activation](weight @ hidden + bias)
    product = readout @ (casadi.vertcat(hidden, x) if layers else x) + offset
    return casadi.vertcat(product[: predictor.outputs], casadi.sumsqr(product[predictor.outputs :]))
