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


def assigned(target, values):
    target[0] = values[0]
    return target


UNUSUAL = {
    "alpha": lambda a, b: torch.add(a, b, alpha=2),
    "value": lambda a, b: torch.addcmul(a, a, b, value=3),
    "rounding": lambda a, b: torch.div(a, b, rounding_mode="floor"),
    "keyword operand": lambda a, b: torch.sub(a, other=b),
    "keyword bounds": lambda a, b: a.clamp(max=0.5, min=-0.2),
    "one bound": lambda a, b: a.clamp(max=0.5) + b.clamp(0.1) + a.clamp(None, 0.2),
    "out": lambda a, b: [torch.mul(a, b, out=a), a][1],
    "moved out": lambda a, b: torch.cat([a, b], out=torch.zeros(6, 3)),
    "in place": lambda a, b: [a[1:].mul_(b[:2]), a][1],
    "in place, twice": lambda a, b: [a.add_(b).sin_(), a][1],
    "into a constant": lambda a, b: torch.ones(3, 3, dtype=torch.float64).add_(a),
    "assigned to a constant": lambda a, b: assigned(torch.ones(3, 3, dtype=torch.float64), a),
    "assigned": lambda a, b: assigned(a, b),
    "integers": lambda a, b: a.to(torch.int64),
    "summed as integers": lambda a, b: a.sum(0, dtype=torch.int64),
    "bits": lambda a, b: a.view(torch.int64),
    "padding with a value": lambda a, b: torch.nn.functional.pad(a, (1, 1), "constant", 2.0),
    "traced index": lambda a, b: a[b > 0],
    "traced index of a constant": lambda a, b: torch.eye(3)[b > 0],
    "copied": lambda a, b: torch.tensor([a[0, 0], b[0, 0]]),
    "branch": lambda a, b: a if a[0, 0] else b,
    "vectors": lambda a, b: a[0] @ b + a @ b[0],
    "reflected": lambda a, b: 2**a + (1 - b) + 3 / a + np.float64(2) * b,
    "two axes": lambda a, b: a.sum((0, 1)) + b.mean(),
    "truth values": lambda a, b: (a > 0) + (b > 0),
}


@pytest.mark.parametrize("name", UNUSUAL)
@pytest.mark.filterwarnings("ignore")
def test_a_call_is_refused_or_gives_what_torch_gives(name):
    tracer = Tracer()
    symbols = [tracer.symbols(letter, 3, 3) for letter in "ab"]
    inputs = [tracer.expression(each) for each in symbols]
    try:
        with tracer:
            result = UNUSUAL[name](*symbols)
    except NotImplementedError:
        return
    function = casadi.Function("traced", inputs, [tracer.expression(result)])
    for seed in range(10):
        values = torch.randn(2, 3, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
        found = function(*values.flatten(1).tolist()).full().ravel()
        assert found == pytest.approx(UNUSUAL[name](*values).double().flatten().numpy())


def test_arithmetic_outside_the_tracer_is_refused():
    with pytest.raises(NotImplementedError, match="mul"):
        Tracer().symbols("a", 2) * 2
