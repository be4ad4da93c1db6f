"""One step of a linkage, and a Gaussian posterior over what its weights may be off by."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from robodyn.bayes.linalg import cholesky, identity, whiten
from robodyn.forward.mechanism.least_squares import robust_precision
from robodyn.forward.mechanism.linkage import (
    GEOMETRY,
    SPRING,
    VISCOUS,
    Motion,
    Topology,
    chain_of,
    drive_columns,
    effort_columns,
    prior,
    weight_tangents,
    weights_of,
)
from robodyn.forward.mechanism.observation import UNBOUNDED
from robodyn.rigid.bodies import Bodies
from robodyn.rigid.chain import Chain
from robodyn.rigid.definite import solve_definite
from robodyn.rigid.spatial import LINK_PARAMETERS


class Advance(NamedTuple):
    dq: Tensor  # (rows, joints)
    dqd: Tensor
    halfway: Motion
    mobility: Tensor  # (rows, joints, joints), the inverse of the mass matrix there
    stopped: Tensor  # (rows, joints), the velocity that a joint's stop took away


class Physics(nn.Module):
    """The rigid links, their drives and their stops. Made from a table: see `linkage`.

    A posterior sample is a deviation of the weights. It acts to first order, through the mean's mass matrix,
    so no sample has a negative mass. The geometry has no posterior: links that are free in all their inertial
    parameters stand in for it.
    """

    table: Tensor  # and its units: a later fit starts from them
    units: Tensor
    inertial: Tensor  # (joints, 10)
    drive: Tensor  # (joints, drive columns)
    slip: Tensor
    dt: Tensor
    lag: Tensor
    delay: Tensor
    stops: Tensor  # (2, joints)
    noise: Tensor  # (joints,), the scale of the accelerations' errors
    row_weight: Tensor  # what a row counts as, because neighbouring errors are alike
    correction: Tensor  # (weights,), the posterior mean of the deviation
    spread: Tensor  # (weights, weights), a root of its covariance

    def __init__(self, topology: Topology, table: Tensor, units: Tensor) -> None:
        super().__init__()
        weights = weights_of(table, topology, units)
        self.topology = topology
        # A term that the fit left out may still turn up later. A motor in a passive joint will not.
        std = prior(table)[1]
        std[:, SPRING:] *= table[:, SPRING:] != 0
        std[:, VISCOUS:SPRING] *= torch.where(table[:, VISCOUS:SPRING] > 0, 1.0, 0.1)
        spread = weight_tangents(table, topology, units).permute(1, 2, 0) * std[:, None, GEOMETRY:]
        ones, one = torch.ones_like(table[:, 0]), table.new_ones(())
        buffers = {
            "table": table,
            "units": units,
            "inertial": weights[:, :LINK_PARAMETERS],
            "drive": weights[:, LINK_PARAMETERS:],
            **dict.fromkeys(["slip", "noise"], ones),
            **dict.fromkeys(["dt", "row_weight"], one),
            **dict.fromkeys(["lag", "delay"], 0 * one),
            "stops": UNBOUNDED * torch.stack([-ones, ones]),
            "correction": torch.zeros_like(weights).flatten(),
            "spread": torch.block_diag(*spread),
        }
        for name, values in buffers.items():
            self.register_buffer(name, values.clone(memory_format=torch.contiguous_format))
        self.assemble(chain_of(table, topology))

    def assemble(self, chain: Chain) -> None:
        """Derive the bodies from the chain and the inertial parameters. Files hold only those."""
        self.bodies = Bodies(chain, self.inertial)
        for name, values in list(self.bodies.named_buffers(recurse=False)):
            self.bodies.register_buffer(name, values, persistent=False)

    def advance(self, q: Tensor, qd: Tensor, action: Tensor, previous: Tensor) -> Advance:
        """A Runge-Kutta-Nyström step with nodes at its start, middle and end. All are (rows, size)."""
        dt, action = self.dt, action.lerp(previous, self.delay)
        q = q - self.lag * dt * qd  # to the time of the velocities
        first, _ = self._acceleration(q, qd, action)
        middle = q + dt / 2 * qd + dt**2 / 8 * first, qd + dt / 2 * first
        second, mobility = self._acceleration(*middle, action)
        third, _ = self._acceleration(
            q + dt * qd + dt**2 / 2 * second, qd + dt * (2 * second - first), action
        )
        dq, dqd = dt * qd + dt**2 / 6 * (first + 2 * second), dt / 6 * (first + 4 * second + third)

        # A stop is an inelastic impulse, which the other joints feel through the mass matrix.
        below, above = (self.stops[0] - q - dq).relu(), (q + dq - self.stops[1]).relu()
        stopped = (2 * below / dt).minimum((-qd - dqd).relu()) - (2 * above / dt).minimum((qd + dqd).relu())
        kick = (mobility @ (stopped / mobility.diagonal(dim1=-2, dim2=-1))[..., None])[..., 0]
        dq = dq + self.lag * dt * dqd + self.travel(kick)
        return Advance(dq, dqd + kick, Motion(*middle, second, action), mobility, stopped)

    def travel(self, dqd: Tensor) -> Tensor:
        """How much further the joints get in a step that changes their velocities by this much more."""
        return (0.5 + self.lag) * self.dt * dqd

    def deviation(self, step: Advance, weights: Tensor) -> Tensor:
        """What deviations (particles, weights) add to the velocities, (particles, rows of each, joints)."""
        columns = effort_columns(self.bodies.chain, self.slip, step.halfway).flatten(-2)
        efforts = (columns.unflatten(0, (len(weights), -1)) * weights[:, None, None]).sum(-1)
        return -self.dt * (step.mobility.unflatten(0, (len(weights), -1)) @ efforts[..., None])[..., 0]

    def sensitivity(self, step: Advance) -> Tensor:
        """The velocities' derivatives by the deviation, (rows, joints, weights)."""
        return (
            -self.dt * step.mobility @ effort_columns(self.bodies.chain, self.slip, step.halfway).flatten(-2)
        )

    @torch.no_grad()
    def condition(self, step: Advance, dqd: Tensor, move: bool = True) -> None:
        """Narrow the posterior by the measured changes in velocity, and with `move` shift its mean."""
        slopes, spread = self.sensitivity(step).double(), self.spread.double()
        error = (dqd - step.dqd).double() - slopes @ self.correction.double()
        design, noise = slopes @ spread, (self.dt * self.noise).double()
        # An error that the posterior's own spread explains is no outlier.
        surprise = error * noise / (noise.square() + design.square().sum(-1)).sqrt() if move else error
        trust = (
            self.row_weight * robust_precision(surprise, noise) * (step.stopped == 0).all(1, keepdim=True)
        ).sqrt()
        design, error = (
            (trust[..., None] * design).flatten(0, 1).nan_to_num(),
            (trust * error).flatten().nan_to_num(),
        )
        root = cholesky(identity(len(spread), spread) + design.T @ design)
        spread = whiten(root, spread.T).T
        self.spread.copy_(spread)
        if move:
            self.correction += (spread @ whiten(root, design.T @ error[:, None])[:, 0]).to(self.correction)

    def _acceleration(self, q: Tensor, qd: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """And the inverse of the mass matrix."""
        mass, bias = self.bodies(q, qd)
        drive = (drive_columns(Motion(q, qd, torch.zeros_like(q), action), self.slip) * self.drive).sum(-1)
        mobility = solve_definite(mass + self.drive[:, 0].diag(), torch.ones_like(q).diag_embed())
        return -(mobility @ (bias + drive)[..., None])[..., 0], mobility
