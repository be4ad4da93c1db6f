import casadi
import numpy as np
import pytest
import torch

from robodyn.compiled.tracing import Tracer

CONSTANT = torch.arange(12.0, dtype=torch.float64).view(4, 3) - 5


def through_views_and_in_place(x):
    product = CONSTANT @ x
    product[:, 1:3].addcmul_(x[:, :2].sin(), CONSTANT[0, :2])
    return torch.cat([product.mT.flatten(), CONSTANT[1].expand_as(x[..., 0]).flatten()])


def through_reductions(x):
    bounded = x.clamp(-CONSTANT[2, :2], CONSTANT[3, :2] / 9)
    return torch.nn.functional.pad(1 / (2 - bounded.mean(1, keepdim=True)) + x.square().sum(0) ** 0.5, (1, 0))


@pytest.mark.parametrize("function", [through_views_and_in_place, through_reductions])
def test_a_traced_function_gives_what_torch_does(function):
    tracer = Tracer()
    x, values = tracer.symbols("x", 2, 3, 2), np.random.default_rng(0).normal(size=(2, 3, 2))
    with tracer:
        result = function(x)
    traced = casadi.Function("f", [tracer.expression(x)], [tracer.expression(result)])
    np.testing.assert_allclose(traced(values.ravel()).elements(), function(torch.tensor(values)).flatten())


def test_arithmetic_without_a_rule_is_refused_and_not_applied_to_the_numbering():
    with Tracer() as tracer, pytest.raises(NotImplementedError, match="cumsum"):
        tracer.symbols("x", 3).cumsum(0)
