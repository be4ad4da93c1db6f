"""Peers that know mechanics: least squares on a URDF, a GP on its residual, and a Lagrangian network.

Each has one untuned setting, and gives a Gaussian.
"""

from pathlib import Path

import baselines
import numpy as np
import torch
from tasks import Split
from torch import Tensor, nn

from robodyn import Log, Prediction
from robodyn.logs.log import build_log, signals_of
from robodyn.rigid.chain import Chain
from robodyn.rigid.dynamics import regressor
from robodyn.rigid.urdf import read_urdf

LEAST_SQUARES, WITH_GP, LAGRANGIAN = NAMES = "least squares", "least squares + GP", "deep Lagrangian network"
SLIDING = 0.02  # of a joint's typical speed: Coulomb friction is a tanh of this width


def columns(chain: Chain, log: Log, speed: np.ndarray) -> Tensor:
    """(rows, joints, weights): the links, and each motor's offset, Coulomb and viscous friction and rotor."""
    q, qd, qdd = (torch.tensor(signal) for signal in (log.q, log.qd, log.qdd))
    gears = torch.eye(len(speed)).to(q) if log.transmission is None else torch.tensor(log.transmission)
    gears = gears / gears.abs().amax(1, keepdim=True)
    rate = qd @ gears.T
    motors = torch.ones_like(q), (rate / (SLIDING * torch.tensor(speed))).tanh(), rate, qdd @ gears.T
    links = regressor(chain, q, qd, qdd).permute(2, 0, 1)
    return torch.cat([links, *(each[:, None] * gears.T for each in motors)], -1)


def least_squares(split: Split, urdf: Path) -> tuple[np.ndarray, Prediction]:
    """The training rows' errors, and the test rows' prediction. Each joint is weighted by its own noise."""
    chain, speed = read_urdf(urdf, split.train.joint_names).chain, split.train.qd.std(0)
    (train, test), tau = (columns(chain, log, speed) for log in split), torch.tensor(split.train.tau)
    noise = tau.std(0)
    for _ in range(3):
        inverse = torch.linalg.pinv((train / noise[:, None]).flatten(0, 1), rtol=1e-6)
        weights = inverse @ (tau / noise).flatten()
        noise = (tau - train @ weights).square().mean(0).sqrt()
    epistemic = ((test @ (inverse @ inverse.T)) * test).sum(-1).relu().sqrt()
    moments = (values.numpy() for values in (test @ weights, epistemic, noise.expand_as(epistemic)))
    return (tau - train @ weights).numpy(), Prediction(*moments, (np.inf,) * len(noise))


class LagrangianNetwork(nn.Module):
    """After Lutter et al. 2019: a network for the mass matrix's factor and the potential, plus friction."""

    def __init__(self, joints: int) -> None:
        super().__init__()
        self.network = baselines.perceptron(2 * joints, 64, 64).append(nn.Linear(64, joints**2 + 1))
        self.friction = nn.Parameter(torch.zeros(2, joints))

    def lagrangian_and_momentum(self, q: Tensor, qd: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.network(torch.cat([q.sin(), q.cos()], 1))
        square = outputs[:, 1:].unflatten(1, 2 * q.shape[1:])
        root = 0.1 * square.tril(-1) + torch.diag_embed(nn.functional.softplus(square.diagonal(0, 1, 2) - 2))
        momentum = (root @ (root.mT @ qd[..., None]))[..., 0]
        return (momentum * qd).sum(1) / 2 - outputs[:, 0], momentum

    @torch.enable_grad()
    def forward(self, q: Tensor, qd: Tensor, qdd: Tensor, speed: Tensor, spread: Tensor) -> Tensor:
        """The momentum's rate is a central difference over ±5 ms: quicker than a second derivative."""
        q, steps = q.detach().requires_grad_(), q.new_tensor([0.0, 0.005, -0.005])[:, None, None]
        moved = (q + steps * qd).flatten(0, 1), (qd + steps * qdd).flatten(0, 1)
        lagrangian, momentum = (each.unflatten(0, (3, -1)) for each in self.lagrangian_and_momentum(*moved))
        (force,) = torch.autograd.grad(lagrangian[0].sum(), q, create_graph=True)
        friction = self.friction[0] * (qd / (SLIDING * speed)).tanh() + self.friction[1] * qd / speed
        return (momentum[1] - momentum[2]) / 0.01 - force + friction * spread


def lagrangian_network(split: Split, seed: int, device: str, steps: int = 3000) -> Prediction:
    """It has no uncertainty of its own, so its variance is its squared error on the last tenth of the log."""
    torch.manual_seed(seed)
    train, test = (
        torch.tensor(np.stack([log.q, log.qd, log.qdd, log.tau]), dtype=torch.float32, device=device)
        for log in split
    )
    spread, speed, seen = train[3].std(0), train[1].std(0), 9 * train.shape[1] // 10
    spread = torch.where(spread > 0, spread, spread.max() / 10)  # a passive joint's effort is zero
    unit, network = spread.log().mean().exp(), LagrangianNetwork(len(speed)).to(device)

    def effort(rows: Tensor) -> Tensor:
        return unit * network(*rows[:3], speed, spread / unit)

    def loss(batch: Tensor) -> Tensor:
        return ((effort(train[:, batch]) - train[3, batch]) / spread).square().mean()

    baselines.descend(network.parameters(), loss, torch.randint(seen, (steps, 64), device=device), 1e-2)
    mean, std = effort(test), (effort(train[:, seen:]) - train[3, seen:]).square().mean(0).sqrt()
    mean, std = (values.detach().cpu().double().numpy() for values in (mean, std.expand_as(mean)))
    return Prediction(mean, 0 * std, std, (np.inf,) * len(speed))


def predict(name: str, split: Split, urdf: Path | None, seed: int, device: str) -> Prediction | None:
    """None where the peer needs a URDF, and there is none."""
    if name == LAGRANGIAN:
        return lagrangian_network(split, seed, device)
    if urdf is None:
        return None
    errors, fitted = least_squares(split, urdf)
    if name == LEAST_SQUARES:
        return fitted
    leftover = build_log(signals_of(split.train) | {"tau": errors}, split.train.episode, split.train.joints)
    residual = baselines.predict("GP, RBF", Split(leftover, split.test), seed, device)
    return Prediction(fitted.mean + residual.mean, fitted.epistemic_std, residual.std, fitted.dof)
