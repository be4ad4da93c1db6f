import inspect

import pytest

import robodyn
from robodyn.cli.main import main
from robodyn.control.settings import Settings

CALLED = {
    "fit": [robodyn.fit, robodyn.read_log, robodyn.stream_logs],
    "predict": [robodyn.load, robodyn.Prediction.interval],
    "update": [robodyn.InverseDynamics.update],
    "check": [robodyn.check],
    "excite": [robodyn.excite],
    "retime": [robodyn.retime],
    "learn": [robodyn.control.learn, Settings],
}


@pytest.mark.parametrize(("command", "function"), [(c, f) for c in CALLED for f in CALLED[c]])
def test_a_command_has_the_defaults_of_the_functions_that_it_calls(command, function):
    given = main.commands[command].make_context(command, [], resilient_parsing=True).params
    given = {name: tuple(value) if isinstance(value, list) else value for name, value in given.items()}
    parameters = inspect.signature(function).parameters
    expected = {
        name: p.default for name, p in parameters.items() if name in given and p.default is not p.empty
    }
    assert expected
    assert {name: given[name] for name in expected} == expected
