"""The physics block: a Bayesian last layer whose features are the chain's regressor and the drives' terms."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from robodyn.bayes.linalg import cholesky
from robodyn.models import joint_regression
from robodyn.models.columns import (
    DRIVE_COLUMNS,
    FRICTION,
    VISCOUS,
    chain_columns,
    drive_columns,
    drive_shapes,
)
from robodyn.models.heads import Head
from robodyn.models.scales import FRICTION_WIDTHS, Scales
from robodyn.models.structure import Structure
from robodyn.rigid.base_parameters import BASE_PARAMETERS, base_massive, base_wrenches, regrouping
from robodyn.rigid.chain import Chain
from robodyn.rigid.dynamics import regressor_blocks, torques
from robodyn.rigid.spatial import LINK_PARAMETERS, MOMENT_ORDERS

PRIOR_ROUNDS = 10
PINNED = 1e6  # a prior precision that holds a weight at zero
HYPERPRIOR_COUNT, HYPERPRIOR_VARIANCE = 1.0, 2e-2  # where a weight's prior rests if the log says nothing
BREAKAWAY_SPEED = 0.3  # relative to the typical one: friction at this speed stands for static friction


class PhysicsBlock(nn.Module):
    """Effort that is linear in p columns per joint. The chain's weights are shared by all joints."""

    gain: Tensor  # the log's effort per N m or N, (joints,)
    inertial_scale: Tensor  # SI units per unit of each shared weight
    precision: Tensor  # of each weight's prior
    row_weight: Tensor  # the share of an independent observation that one row is worth, (joints,)
    noise: Tensor  # variance of the residual, (joints,)
    weights: Tensor  # posterior mean, (joints, p)
    spread: Tensor  # transposed Cholesky factor of each joint's posterior covariance, (joints, p, p)
    static_friction: Tensor  # (joints,)
    payload_covariance: Tensor  # of the shared weights, added for a payload that an update has learned
    base_wrenches: Tensor

    def __init__(self, structure: Structure) -> None:
        super().__init__()
        joints = self.joints = structure.joints
        self.shared = LINK_PARAMETERS * joints if structure.rigid else 0
        self.size = self.shared + DRIVE_COLUMNS
        blank = torch.zeros(joints, 3, 3), torch.zeros(joints, 3)
        self.chain = Chain(*blank, structure.prismatic, structure.parents) if structure.rigid else None
        for name in ("gain", "row_weight", "noise", "static_friction"):
            self.register_buffer(name, torch.ones(joints))
        self.register_buffer("inertial_scale", torch.ones(self.shared))
        self.register_buffer("precision", torch.ones(self.shared + joints * DRIVE_COLUMNS))
        self.register_buffer("weights", torch.zeros(joints, self.size))
        self.register_buffer("spread", torch.zeros(joints, self.size, self.size))
        self.register_buffer("payload_covariance", torch.zeros(self.shared, self.shared))
        self.register_load_state_dict_pre_hook(_no_payload_by_default)
        chain, links = self.chain, range(joints)
        # A joint feels only the links that it carries.
        self._carried = [[link for link in links if chain and joint in chain.path(link)] for joint in links]
        self.heads = nn.ModuleList(
            Head(1, BASE_PARAMETERS * len(c) + DRIVE_COLUMNS, 1) for c in self._carried
        )
        self.register_buffer("base_wrenches", base_wrenches(chain) if chain else None, persistent=False)

    def columns(self, scales: Scales, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
        """(joints, p, rows)."""
        drive = drive_columns(scales, q, qd, qdd)
        if self.chain is None:
            return drive
        return torch.cat([chain_columns(self.chain, self.gain, self.inertial_scale, q, qd, qdd), drive], 1)

    def head_inputs(self, scales: Scales, q: Tensor, qd: Tensor, qdd: Tensor) -> Iterator[Tensor]:
        """For each joint's head, as few columns (1, inputs, rows) as give the same predictions."""
        blocks = {}
        if self.chain is not None:
            tables = list(zip(self.base_wrenches.unbind(), base_massive(self.chain), strict=True))
            blocks = regressor_blocks(self.chain, tables, q, qd, qdd)
        for joint, drive in enumerate(drive_shapes(scales, q, qd, qdd).unbind()):
            yield torch.cat([*(blocks.pop((joint, link)) for link in self._carried[joint]), drive])[None]

    def fold(self, scales: Scales) -> None:
        """Put the posterior into the heads."""
        rigid = regrouping(self.chain) * self.inertial_scale if self.chain else None
        drive = torch.eye(DRIVE_COLUMNS).to(self.weights.double())
        for joint, head in enumerate(self.heads):
            assert isinstance(head, Head)
            blocks = [] if rigid is None else [self.gain[joint] * rigid[self._carried[joint]].flatten(0, 1)]
            widen = nn.functional.pad(torch.block_diag(*blocks, scales.effort[joint] * drive).T, (0, 1))
            head.set_readout(self.weights[joint, None].double() @ widen, self.spread[joint].double() @ widen)

    def mean(self, scales: Scales, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
        """(rows, joints), without building the regressor."""
        weights = self.weights[:, None, self.shared :] * scales.effort[:, None, None]
        return (weights @ drive_shapes(scales, q, qd, qdd))[:, 0].T + self.rigid_mean(q, qd, qdd)

    def rigid_mean(self, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
        """The chain's part of the mean."""
        if self.chain is None:
            return torch.zeros_like(q)
        inertial = (self.weights[0, : self.shared] * self.inertial_scale).view(-1, LINK_PARAMETERS)
        return torques(self.chain, inertial, q, qd, qdd) * self.gain

    def condition(self, scales: Scales, moments: Tensor) -> joint_regression.Solution:
        """Set the posterior from the moments (joints, p + 1, p + 1) of the columns and the effort."""
        row_precision = (self.row_weight / self.noise).double()
        solution = joint_regression.solve(moments, self.shared, row_precision, self.precision.double())
        self.weights.copy_(joint_regression.per_joint(solution.weights, self.shared, self.joints))
        covariances = joint_regression.joint_covariances(solution.root, self.shared, self.joints)
        covariances[:, : self.shared, : self.shared] += self.payload_covariance
        self.spread.copy_(cholesky(covariances).mT)
        steps = (BREAKAWAY_SPEED / self.weights.new_tensor(FRICTION_WIDTHS)).tanh()
        self.static_friction.copy_(
            (self.weights[:, self.shared :][:, FRICTION] @ steps).abs() * scales.effort
        )
        return solution

    def learn_prior(self, scales: Scales, moments: Tensor, rows: int) -> None:
        """Set the prior precisions and the noise by MacKay's updates of the tempered evidence, and condition.

        Each drive weight has a precision of its own. Each link has one for its mass, one for its first
        moment and one for its inertia.
        """
        device = moments.device
        kind = torch.tensor(MOMENT_ORDERS, device=device)
        links = 3 * torch.arange(self.shared // LINK_PARAMETERS, device=device)[:, None] + kind
        group = torch.cat(
            [links.flatten(), self.shared + torch.arange(self.joints * DRIVE_COLUMNS, device=device)]
        )
        together = (group[:, None] == group).double()
        viscous = self.shared + VISCOUS + DRIVE_COLUMNS * torch.arange(self.joints, device=device)
        pinned = torch.zeros_like(viscous, dtype=torch.bool)
        self.precision.fill_(1.0)
        for round_ in range(PRIOR_ROUNDS):
            weights, root = self.condition(scales, moments)
            determined = 1 - self.precision * torch.cholesky_inverse(root).diagonal()
            size = together @ weights.square() + HYPERPRIOR_COUNT * HYPERPRIOR_VARIANCE
            self.precision.copy_((together @ determined.clamp_min(0) + HYPERPRIOR_COUNT) / size)
            # Friction may fall with speed for a while, but a falling line would soon drive the joint.
            if round_ >= PRIOR_ROUNDS // 2:
                pinned |= weights[viscous] < 0
                self.precision[viscous[pinned]] = PINNED
            error = joint_regression.squared_error(moments, self.weights.double()) / rows
            self.noise.copy_(scales.noise(error))
        self.condition(scales, moments)


def _no_payload_by_default(physics: PhysicsBlock, state: dict, prefix: str, *_: object) -> None:
    """A state from before format version 2 lacks this entry."""
    if (noise := state.get(f"{prefix}noise")) is not None:
        state.setdefault(f"{prefix}payload_covariance", noise.new_zeros(physics.shared, physics.shared))
