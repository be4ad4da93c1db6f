"""Fitting linkages to accelerations by Levenberg-Marquardt, many side by side.

The error is that of the acceleration and not that of the effort: a joint without a drive would meet its
equation of effort by having no mass. Its likelihood is a Student-t, which impacts and glitches hardly pull.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from robodyn.bayes.linalg import identity
from robodyn.forward.mechanism.linkage import (
    FRICTION,
    GEOMETRY,
    NUDGE,
    Linkage,
    Motion,
    Topology,
    chain_of,
    effort_columns,
    prior,
    weight_tangents,
    weights_of,
)
from robodyn.rigid.definite import solve_definite

DOF = 3.0
DAMPINGS = (0.1, 0.6, 5.0)  # relative to the last one
DELAY_STD = 0.5  # steps
CONVERGED = 0.05  # nats


class Candidates(NamedTuple):
    """Linkages of one topology. Every tensor has their number as its first axis."""

    table: Tensor
    delay: Tensor  # the share of a step for which the previous action acts
    noise: Tensor  # (joints,), the scale of the errors
    cost: Tensor  # the negative log posterior
    mass: Tensor  # (rows, joints, joints)
    error: Tensor  # (rows, joints), measured less predicted acceleration

    def take(self, index: Tensor | slice) -> "Candidates":
        return Candidates(*(values[index] for values in self))


@dataclass(frozen=True)
class Fit:
    """What the linkages are fitted to.

    Attributes:
        motion: halfway through each transition, with the new action.
        previous: (rows, actions), the action before it.
        units, slip: see `linkage.weights_of` and `linkage.Linkage`.
        least_noise: (joints,), below which the accelerations cannot be trusted.
        free: (joints × columns + 1,), which entries of a table may move, and whether the delay may.
    """

    motion: Motion
    previous: Tensor
    units: Tensor
    slip: Tensor
    least_noise: Tensor
    free: Tensor

    def linkage(self, topology: Topology, table: Tensor) -> Linkage:
        return Linkage(chain_of(table, topology), weights_of(table, topology, self.units), self.slip)

    def improve(self, topology: Topology, table: Tensor, delay: Tensor, steps: int) -> Candidates:
        """The candidates after at most this many steps, the best first."""
        best, count = self.evaluate(topology, table, delay), len(table)
        damping = torch.full_like(best.cost, 10.0)
        for _ in range(steps):
            # Derivatives cost far more than a trial, so each step tries several dampings.
            curvature, slope, _ = self.normal_equations(topology, best)
            dampings = damping * damping.new_tensor(DAMPINGS)[:, None]
            damped = curvature + dampings[..., None, None] * identity(slope.shape[1], slope)
            step = solve_definite(damped, -slope[..., None])[..., 0]
            table = best.table + step[..., :-1].unflatten(-1, table.shape[-2:])
            table[..., FRICTION].clamp_(min=0)
            trials = self.evaluate(
                topology, table.flatten(0, 1), (best.delay + step[..., -1]).clamp(0, 1).flatten()
            )
            options = Candidates(*map(torch.cat, zip(best, trials, strict=True)))
            chosen = options.cost.view(-1, count).argmin(0) * count + torch.arange(count)
            gain, best = best.cost - options.cost[chosen], options.take(chosen)
            damping = torch.cat([30 * dampings[-1], dampings.flatten()])[chosen].clamp(0.1, 1e12)
            if ((gain < CONVERGED) & ((chosen >= count) | (damping > 1e6))).all():
                break
        return best.take(best.cost.argsort())

    def evaluate(self, topology: Topology, table: Tensor, delay: Tensor) -> Candidates:
        linkage = self.linkage(topology, table)
        mass, imbalance = linkage.mass_and_imbalance(self.motion)
        imbalance = imbalance + delay[:, None, None] * self._withheld(linkage)
        error = solve_definite(mass, imbalance[..., None])[..., 0]
        squares, floor = error.square().nan_to_num(1e30), self.least_noise.square()
        variance = squares.median(1, keepdim=True).values + floor
        for _ in range(4):
            variance = ((DOF + 1) * squares / (DOF + squares / variance)).mean(1, keepdim=True) + floor
        misfit = variance.log() + floor / variance + (DOF + 1) * (squares / variance / DOF).log1p()
        distance, std = prior(table)
        cost = misfit.sum((1, 2)) + (distance / std).square().sum((1, 2)) + (delay / DELAY_STD) ** 2
        return Candidates(table, delay, variance[:, 0].sqrt(), (cost / 2).nan_to_num(torch.inf), mass, error)

    def normal_equations(self, topology: Topology, at: Candidates) -> tuple[Tensor, Tensor, Tensor]:
        """The cost's curvature and slope by the table and the delay, and the prior's precision."""
        trust = robust_precision(at.error, at.noise).sqrt()
        jacobian = (trust[..., None] * self._jacobian(topology, at)).flatten(1, 2).nan_to_num(0, 0, 0)
        distance, std = prior(at.table)
        distance = torch.cat([distance.flatten(1), at.delay[:, None]], 1)
        precision = torch.nn.functional.pad(std.flatten(1), (0, 1), value=DELAY_STD) ** -2
        slope = ((trust * at.error).flatten(1)[:, None] @ jacobian)[:, 0] + precision * distance
        bounded = torch.zeros_like(at.table, dtype=torch.bool)
        bounded[..., FRICTION] = True
        bounded = torch.nn.functional.pad(bounded.flatten(1), (0, 1), value=True)
        free = self.free & ~(bounded & (distance <= 0) & (slope > 0))
        jacobian = jacobian * free[:, None]
        return jacobian.mT @ jacobian + precision.diag_embed(), slope * free, precision

    def _withheld(self, linkage: Linkage) -> Tensor:
        """The effort (candidates, rows, joints) that a delay of a whole step would take away."""
        gains = linkage.weights[..., -self.previous.shape[1] :]
        return (self.motion.action - self.previous) @ gains.mT

    def _jacobian(self, topology: Topology, at: Candidates) -> Tensor:
        """The error's derivatives, (candidates, rows, joints, entries).

        They are the imbalance's at the predicted acceleration, through the mass matrix.
        """
        joints = at.table.shape[1]
        linkage = self.linkage(topology, at.table)
        motion = self.motion._replace(
            qdd=self.motion.qdd - at.error.nan_to_num(0, 0, 0),
            action=self.motion.action.lerp(self.previous, at.delay[:, None, None]),
        )
        tangents = weight_tangents(at.table, topology, self.units)
        by_weights = torch.einsum(
            "crejw,kcjw->crejk", effort_columns(linkage.chain, self.slip, motion), tangents
        )
        tables = at.table[..., :GEOMETRY] + NUDGE * torch.eye(joints * GEOMETRY + 1).to(at.table)[:, 1:].view(
            -1, 1, joints, GEOMETRY
        )
        efforts = linkage._replace(chain=chain_of(tables, topology)).rigid_efforts(motion)
        by_geometry = ((efforts[1:] - efforts[:1]) / NUDGE).movedim(0, -1).unflatten(-1, (joints, GEOMETRY))
        slopes = torch.cat([by_geometry, by_weights], -1).flatten(-2)
        return torch.linalg.inv_ex(at.mass).inverse @ torch.cat(
            [slopes, self._withheld(linkage)[..., None]], -1
        )


def robust_precision(error: Tensor, noise: Tensor) -> Tensor:
    """What a Student-t makes of 1 / noise² (..., joints) for each error (..., rows, joints)."""
    return (DOF + 1) / (DOF * noise[..., None, :].square() + error.square())
