"""The tracer against eager torch. CasADi evaluates the graphs in float64, so nothing is compiled."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from robodyn.compiled.casadi_source import casadi_function
from robodyn.compiled.modules import Function, trace
from robodyn.compiled.tracing import Tracer

CONSTANT = torch.arange(9.0, dtype=torch.float64).view(3, 3) - 5
WIDE = torch.randn(3, 20, 20, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) / 4


def through_views_and_in_place(a, b):
    product = CONSTANT @ a
    product[:, 1:3].addcmul_(b[:, :2].sin(), CONSTANT[0, :2])
    product[0] += b[1]
    product[2, 1:] = 3.0
    return torch.cat([product.mT.flatten(), CONSTANT[1].expand_as(b[..., 0])])


def through_layers(a, b):
    x = torch.cat([a, b, torch.ones_like(a)]).flatten()[:20]
    hidden = functional.silu(functional.linear(x, WIDE[0], WIDE[1, 0]), inplace=True)
    return torch.baddbmm(WIDE[:1, :1], hidden[None, None], WIDE[2:].triu()).tanh_()


def through_solves(a, b):
    root = torch.linalg.cholesky_ex(a @ a.mT + torch.eye(3).to(a)).L
    upper = torch.linalg.solve_triangular(torch.linalg.cholesky(root @ root.T).mT, b, upper=True)
    return torch.cholesky_solve(b, root) + upper


# Each takes two matrices (3, 3). Those that also return one can be chained.
SQUARE = [
    lambda a, b: (1 - a) * b + 3 / (2 + a.square()) - 2 ** b.tanh() + np.float64(2) * -b,
    lambda a, b: a.sin() ** 2 - (b.cos() + 2) ** -1.5 + (a.abs() + 1) ** 0.5 + b.sigmoid().log().exp(),
    lambda a, b: torch.atan2(a, b + 0.1) + a.atan() + (a.tanh() / 2).tan() + torch.hypot(a, b + 0.1),
    lambda a, b: a.clamp(max=0.5, min=-0.2) + b.clamp(0.1) + a.clip(None, b) + b.clamp_min(0).clamp_max(1),
    lambda a, b: torch.where((a > 0) & (b <= 0.3) | ~(a >= b), a, 2.0) + a.where(CONSTANT != 0, b),
    lambda a, b: a.maximum(b) - torch.minimum(a, CONSTANT) + b.relu() * (a < b).to(a) * a.sign().detach(),
    lambda a, b: functional.softplus(40 * a, beta=2) / 40 + a.lerp(b, 0.3) + a.masked_fill(b > 0, 1.5),
    lambda a, b: a.amax(0) + b.amin(-1, keepdim=True) + a.sum((0, 1)) + b.mean() + a.cumsum(1),
    lambda a, b: a * (b > 1).any(0) + a * (b.isfinite() & (b < 1)).all(-1, keepdim=True) + a.nan_to_num(),
    lambda a, b: functional.normalize(a + 3, dim=0) * (b + 3).norm(dim=1) / torch.linalg.vector_norm(a + 3),
    lambda a, b: a @ b / 3 + a[0] @ b + (a @ b[1])[:, None] + torch.outer(a[0], b[2]) + a[0] @ b[0],
    lambda a, b: torch.linalg.cross(a, b) + torch.cross(a, b, dim=0) + a[None].bmm(b[None])[0],
    lambda a, b: a.tril() + b.diagonal().diag_embed() + a.roll(1, 0).flip(1) + a[[2, 0, 0]] + b.T.clone(),
    lambda a, b: functional.pad(a[1:], (0, 0, 1, 0)) + a.new_tensor([1, 2, 3]) * torch.full_like(b, 2),
    lambda a, b: torch.remainder(a, 0.7) + b.floor() + a.round() + a.new_ones(3) * (b * b + 1).rsqrt(),
    through_solves,
]


def assigned(target, values):
    target[0] = values[0]
    return target


REFUSED = {
    "alpha": lambda a, b: torch.add(a, b, alpha=2),
    "value": lambda a, b: torch.addcmul(a, a, b, value=3),
    "beta": lambda a, b: torch.baddbmm(a, a[None], b[None], beta=2),
    "rounding": lambda a, b: torch.div(a, b, rounding_mode="floor"),
    "decimals": lambda a, b: a.round(decimals=1),
    "keyword operand": lambda a, b: torch.sub(a, other=b),
    "keyword input": lambda a, b: torch.sin(input=a),
    "out": lambda a, b: torch.mul(a, b, out=a),
    "out of a rule": lambda a, b: torch.clamp(a, 0, 1, out=b),
    "out of a move": lambda a, b: torch.cat([a, b], out=torch.zeros(6, 3)),
    "into a constant": lambda a, b: CONSTANT.clone().add_(a),
    "assigned to a constant": lambda a, b: assigned(CONSTANT.clone(), a),
    "assigned to truth values": lambda a, b: assigned(a > 0, b),
    "integers": lambda a, b: a.to(torch.int64),
    "cast like integers": lambda a, b: a.to(torch.arange(3)),
    "summed as integers": lambda a, b: a.sum(0, dtype=torch.int64),
    "bits": lambda a, b: a.view(torch.int64),
    "padding with a value": lambda a, b: functional.pad(a, (1, 1), "constant", 2.0),
    "traced index": lambda a, b: a[b > 0],
    "traced index of a constant": lambda a, b: CONSTANT[b > 0],
    "traced index of an assignment": lambda a, b: a.__setitem__(b > 0, 1.0),
    "copied": lambda a, b: torch.tensor([a[0, 0], b[0, 0]]),
    "copied whole": lambda a, b: torch.as_tensor(a),
    "to NumPy": lambda a, b: a.numpy(),
    "branch": lambda a, b: a if a[0, 0] > 0 else b,
    "sum of truth values": lambda a, b: (a > 0) + (b > 0),
    "traced exponent": lambda a, b: a**b,
    "another norm": lambda a, b: a.norm(p=1),
    "upper factor": lambda a, b: torch.linalg.cholesky(a, upper=True),
    "no rule": lambda a, b: a.sort(),
    "random": lambda a, b: torch.randn_like(a),
}


def traced(function):
    described = Function(lambda _, a, b: [function(a, b)], ((3, 3), (3, 3)), differentiated=True)
    return casadi_function("f", trace(nn.Module(), described, frozen=True), ["a", "b", "along"], ["y", "dy"])


def assert_like_torch(function, seed):
    generator = torch.Generator().manual_seed(seed)
    values, along = torch.randn(2, 2, 3, 3, dtype=torch.float64, generator=generator)
    expected = torch.autograd.functional.jvp(lambda x: function(*x), values, along)
    found = traced(function)(*values.flatten(1).tolist(), along.flatten().tolist())
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours.elements(), theirs.flatten(), rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("function", [*SQUARE, through_views_and_in_place, through_layers])
def test_values_and_derivatives_are_those_of_torch(function):
    for seed in range(3):
        assert_like_torch(function, seed)


@pytest.mark.parametrize("seed", range(20))
def test_random_chains_of_calls_are_too(seed):
    first, second, third = np.random.default_rng(seed).choice(SQUARE, 3)
    assert_like_torch(lambda a, b: third(second(first(a, b).T / 3, a) / 3, b.flip(0)), seed)


def test_at_a_kink_the_slope_is_that_of_autograd():
    def kinked(a, b):
        return torch.stack([a.clamp(0, 1), a.abs(), a.relu(), a.maximum(b), functional.softplus(a)])

    along = torch.stack([CONSTANT, CONSTANT.T])
    expected = torch.autograd.functional.jvp(lambda x: kinked(*x), torch.zeros_like(along), along)[1]
    expected[0] = CONSTANT  # so that an action can leave its bound. From torch 2.14, autograd's is 0 there.
    np.testing.assert_allclose(
        traced(kinked)(0, 0, along.flatten().tolist())[1].elements(), expected.flatten()
    )


@pytest.mark.parametrize("name", REFUSED)
def test_a_call_that_no_rule_takes_as_it_is_written_is_refused(name):
    with pytest.raises(NotImplementedError, match="no rule traces"):
        traced(REFUSED[name])


def test_arithmetic_outside_the_tracer_is_refused():
    with pytest.raises(NotImplementedError, match="mul"):
        Tracer().symbols("input", 2) * 2
