"""CasADi's instructions as C statements.

CasADi's own generator writes scalar code only. These statements also compile when `real` is a vector of rows.
"""

import casadi

_OPERATORS = {
    casadi.OP_ADD: "{0} + {1}",
    casadi.OP_SUB: "{0} - {1}",
    casadi.OP_MUL: "{0} * {1}",
    casadi.OP_DIV: "{0} / {1}",
    casadi.OP_NEG: "-{0}",
    casadi.OP_SQ: "{0} * {0}",
    casadi.OP_TWICE: "{0} + {0}",
    casadi.OP_INV: "1.0f / {0}",
    casadi.OP_FMIN: "real_min({0}, {1})",
    casadi.OP_FMAX: "real_max({0}, {1})",
    **{
        getattr(casadi, f"OP_{name.upper()}"): f"real_{name}({{0}})"
        for name in ("sin", "cos", "tanh", "exp", "log", "sqrt", "sign")
    },
}


def c_function(function: casadi.Function) -> str:
    """A static function with an array for each input and output. The first input is common to all rows."""
    inputs, outputs, lines = function.name_in(), function.name_out(), []
    for number in range(function.n_instructions()):
        operation = function.instruction_id(number)
        given, result = function.instruction_input(number), function.instruction_output(number)
        if operation == casadi.OP_OUTPUT:
            lines.append(f"{outputs[result[0]]}[{result[1]}] = r{given[0]};")
            continue
        if operation == casadi.OP_CONST:
            value = f"SPLAT({function.instruction_constant(number):.9e}f)"
        elif operation == casadi.OP_INPUT:
            value = f"{inputs[given[0]]}[{given[1]}]"
            value = value if given[0] else f"SPLAT({value})"
        else:
            value = _OPERATORS[operation].format(*(f"r{register}" for register in given))
        lines.append(f"r{result[0]} = {value};")
    arrays = [f"const float *{inputs[0]}", *(f"const real *{name}" for name in inputs[1:])]
    arrays += [f"real *restrict {name}" for name in outputs]
    registers = [f"real r{register};" for register in range(function.sz_w())]
    body = "".join(f"    {line}\n" for line in registers + lines)
    return f"static void {function.name()}({', '.join(arrays)})\n{{\n{body}}}\n"
