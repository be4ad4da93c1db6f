"""The model as a CasADi function, for MPC."""

from pathlib import Path

import casadi
from casadi import MX

from robodyn.models.heads import Head
from robodyn.models.inverse import InverseDynamics, internals
from robodyn.models.kernel.stages import MOMENTS, parameter_vector, trace
from robodyn.storage.atomic import atomic_path

_ACTIVATIONS = {"tanh": casadi.tanh, "silu": lambda x: x * (1 + casadi.tanh(x / 2)) / 2}  # never overflows


def write_casadi(model: InverseDynamics, path: Path) -> list[Path]:
    function = casadi_function(model)
    with atomic_path(path) as scratch:
        function.save(str(scratch))
    return [path]


def casadi_function(model: InverseDynamics) -> casadi.Function:
    """(q, qd, qdd) to the four MOMENTS, in float64. CasADi can differentiate it to any order."""
    (blocks, calibration), joints = internals(model), len(model.joints)
    stages, parameters = trace(blocks.structure), casadi.DM(parameter_vector(blocks, calibration).tolist())
    signals = {name: MX.sym(name, joints) for name in ("q", "qd", "qdd")}
    state = casadi.vertcat(*signals.values())
    inputs, outputs, read = stages.before_heads(parameters, state), [], 0
    for head in blocks.heads:
        for member in range(head.batch):
            outputs.append(_head(head, member, inputs[read : (read := read + head.inputs)]))
    moments = casadi.vertsplit(stages.after_heads(parameters, state, casadi.vertcat(*outputs)), joints)
    return casadi.Function(
        "inverse_dynamics", [*signals.values()], moments[: len(MOMENTS)], [*signals], [*MOMENTS]
    )


def _head(head: Head, member: int, x: MX) -> MX:
    *layers, (readout, offset) = (
        (casadi.sparsify(casadi.DM(dense.weight[member].tolist())), casadi.DM(dense.bias[member].tolist()))
        for dense in head.dense
    )
    hidden = x
    for weight, bias in layers:
        hidden = _ACTIVATIONS[head.activation](weight @ hidden + bias)
    product = readout @ (casadi.vertcat(hidden, x) if layers else x) + offset
    return casadi.vertcat(product[: head.outputs], casadi.sumsqr(product[head.outputs :]))
