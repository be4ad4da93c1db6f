"""How far to trust each residual, and how large the error is, learned from held-out regions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from robodyn.bayes.prediction import Prediction
from robodyn.models.blocks import Parts, rows_contiguous

REST_SPEED, REVERSAL_SPEED = 0.01, 0.1  # relative to the joint's typical speed
FAR = 5.0  # the strangeness at which the robot's residual has stopped explaining anything
HOPELESS = 15.0  # beyond this one it is switched off, however well it did on held-out rows
NEW_POSE = 0.1  # a distance outside the logged positions, as a share of their range
NEW_POSE_FACTOR = 2.25  # on variances there: held-out regions reach too little outside to learn it
LEAST_DOF = 3.0  # below this, a Student-t's standard deviation says little about its bulk
EVIDENCE = 100  # how many independent rows per joint the held-out errors count as against the priors
FITTED_ROWS = 2400


class Term(NamedTuple):
    """A source of variance, whose coefficient is `least` plus a part with a log-normal prior."""

    name: str
    typical: float
    least: float = 0.0


ALEATORIC = (
    Term("noise", 0.2, least=0.01),
    # A resting joint holds any effort within its static friction. Held-out rows seldom show this, because
    # a log has few independent rests.
    Term("rest", 0.1, least=0.15),
    Term("reversal", 0.1),
    Term("acceleration", 0.03),
    Term("shaking", 0.05),
)
EPISTEMIC = (
    Term("physics", 1.0, least=0.25),
    Term("joint strangeness", 0.03, least=0.002),
    Term("robot strangeness", 0.1),
    Term("unexplained", 0.3),
    Term("disagreement", 0.5),
)
TERMS = ALEATORIC + EPISTEMIC


class Calibration(nn.Module):
    """Turns the blocks' parts into a prediction. Before `fit`, it holds the priors' centres."""

    trust: Tensor  # (joints, 2): each residual's log weight against the physics alone, on the training rows
    fading: Tensor  # (joints, 2): the power of the strangeness by which that weight falls
    coefficients: Tensor  # (joints, terms)

    def __init__(self, joints: int) -> None:
        super().__init__()
        trust, fading, coefficients, dof = _settings(torch.zeros(1 + joints, len(_PRIOR)))
        self.register_buffer("trust", trust)
        self.register_buffer("fading", fading)
        self.register_buffer("coefficients", coefficients)
        self.dof = tuple(dof.tolist())  # on the host, where quantiles are computed

    def forward(self, parts: Parts) -> Prediction:
        mean, aleatoric, epistemic = _moments(parts, self.trust, self.fading, self.coefficients)
        return Prediction(mean, epistemic.sqrt(), aleatoric.sqrt(), self.dof)

    def mean(self, physics: Tensor, residual: Tensor, strangeness: Tensor) -> Tensor:
        """The prediction's mean, from these three of the parts."""
        return physics + _blend(residual, _shares(strangeness, self.trust, self.fading))

    def terms(self, parts: Parts) -> tuple[Tensor, Tensor]:
        """The mean (rows, joints), and the variance from each of TERMS (rows, joints, terms)."""
        mean, terms = _terms(parts, self.trust, self.fading)
        return mean, torch.stack(terms).permute(1, 2, 0) * self.coefficients

    def fit(self, held_out: Sequence[tuple[Parts, Tensor]], counted: Sequence[int]) -> None:
        """Maximise the posterior, given parts and true efforts of rows that their blocks never saw."""
        parts = Parts(*map(torch.cat, zip(*(parts for parts, _ in held_out), strict=True)))
        tau = torch.cat([tau for _, tau in held_out])
        stride = math.ceil(len(tau) / FITTED_ROWS)
        parts, tau = (
            Parts(*(rows_contiguous(part[::stride]) for part in parts)),
            rows_contiguous(tau[::stride]),
        )
        draws = tau.new_zeros(1 + tau.shape[1], len(_PRIOR), requires_grad=True)
        optimiser = torch.optim.LBFGS([draws], max_iter=40, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            trust, fading, coefficients, dof = _settings(draws)
            mean, aleatoric, epistemic = _moments(parts, trust, fading, coefficients)
            scale = ((aleatoric + epistemic) * (1 - 2 / dof)).sqrt()
            log_prob = torch.distributions.StudentT(dof, mean, scale, validate_args=False).log_prob(tau)
            value = draws.square().sum() / (2 * EVIDENCE) - log_prob.mean(0)[list(counted)].sum()
            value.backward()
            return value

        optimiser.step(loss)
        self.trust, self.fading, self.coefficients, dof = _settings(draws.detach())
        self.dof = tuple(dof.tolist())


# Each setting's centre, its spread between robots, and its spread between the joints of one robot.
_PRIOR = [
    *[(1.0, 2.0, 1.0)] * 2,  # trust
    (0.0, 0.4, 0.2),  # log fading of the joint's residual
    (math.log(2), 0.25, 0.15),  # and of the robot's
    *[(math.log(term.typical), 1.5, 0.7) for term in TERMS],
    (1.0, 0.7, 0.4),  # log of the degrees of freedom above the least
]


def _settings(draws: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Trust, fading, coefficients and dof from standard normal draws: the robot's row, then each joint's."""
    centre, between_robots, between_joints = draws.new_tensor(_PRIOR).T
    values = (centre + between_robots * draws[0] + between_joints * draws[1:]).clamp(-20, 12)
    coefficients = values[:, 4:-1].exp() + draws.new_tensor([term.least for term in TERMS])
    return values[:, :2].contiguous(), values[:, 2:4].exp(), coefficients, LEAST_DOF + values[:, -1].exp()


def _moments(
    parts: Parts, trust: Tensor, fading: Tensor, coefficients: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the aleatoric variance and the epistemic variance, each (rows, joints)."""
    (mean, terms), weights = _terms(parts, trust, fading), coefficients.unbind(-1)
    aleatoric = epistemic = torch.zeros_like(mean)
    for term, values, weight in zip(TERMS, terms, weights, strict=True):
        if term in ALEATORIC:
            aleatoric = torch.addcmul(aleatoric, values, weight)
        else:
            epistemic = torch.addcmul(epistemic, values, weight)
    return mean, aleatoric, epistemic


def _shares(strangeness: Tensor, trust: Tensor, fading: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The weights of the physics alone, of the joint's residual and of the robot's. They add up to 1."""
    joint, robot = ((trust[:, i] - fading[:, i] * (strangeness[..., i] + 0.5).log()).exp() for i in range(2))
    robot = robot * _below(strangeness[..., 1], HOPELESS)
    alone = (1 + joint + robot).reciprocal()
    return alone, joint * alone, robot * alone


def _blend(residual: Tensor, shares: tuple[Tensor, Tensor, Tensor]) -> Tensor:
    return torch.addcmul(shares[1] * residual[..., 0], shares[2], residual[..., 1])


def _terms(parts: Parts, trust: Tensor, fading: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The mean, and each of TERMS before its coefficient: (rows, joints)."""
    joint_strangeness, robot_strangeness = parts.strangeness.unbind(-1)
    shares = _shares(parts.strangeness, trust, fading)
    blend = _blend(parts.residual, shares)
    disagreement = shares[0] * blend.square()
    for share, residual in zip(shares[1:], parts.residual.unbind(-1), strict=True):
        disagreement = torch.addcmul(disagreement, share, (residual - blend).square())
    noise, squared_acceleration = parts.noise, parts.acceleration.square()
    logged_pose = 1 / (1 + (parts.overreach / NEW_POSE).square().sum(-1, keepdim=True))
    caution = NEW_POSE_FACTOR + (1 - NEW_POSE_FACTOR) * logged_pose
    terms = [
        noise,
        _below(parts.speed, REST_SPEED) * parts.static_friction * parts.static_friction,
        _below(parts.speed, REVERSAL_SPEED) * noise,
        squared_acceleration * noise,
        (squared_acceleration.T.mean(0) * noise.T).T,
        parts.physics_variance * caution,
        joint_strangeness * noise,
        (robot_strangeness + 1e-6).sqrt() * noise,
        (1 - _below(robot_strangeness, FAR)) * caution * noise,
        disagreement,
    ]
    return parts.physics + blend, terms


def _below(values: Tensor, threshold: float) -> Tensor:
    """A smooth step from 1 at zero, through 1/2 at ± the threshold, to 0."""
    return (1 + (values / threshold).square()).reciprocal()
