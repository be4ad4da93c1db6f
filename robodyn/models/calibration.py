"""How far to trust each residual, and how large the error is, learned from held-out regions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from robodyn.bayes.prediction import Prediction
from robodyn.models.blocks import Parts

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
        mean, variances = _moments(parts, self.trust, self.fading, self.coefficients)
        aleatoric, epistemic = (
            v.sum(-1).sqrt() for v in variances.split([len(ALEATORIC), len(EPISTEMIC)], -1)
        )
        return Prediction(mean, epistemic, aleatoric, self.dof)

    def fit(self, held_out: Sequence[tuple[Parts, Tensor]], counted: Sequence[int]) -> None:
        """Maximise the posterior, given parts and true efforts of rows that their blocks never saw."""
        parts = Parts(*map(torch.cat, zip(*(parts for parts, _ in held_out), strict=True)))
        tau = torch.cat([tau for _, tau in held_out])
        stride = math.ceil(len(tau) / FITTED_ROWS)
        parts, tau = Parts(*(part[::stride].contiguous() for part in parts)), tau[::stride]
        draws = tau.new_zeros(1 + tau.shape[1], len(_PRIOR), requires_grad=True)
        optimiser = torch.optim.LBFGS([draws], max_iter=40, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            trust, fading, coefficients, dof = _settings(draws)
            mean, variances = _moments(parts, trust, fading, coefficients)
            scale = (variances.sum(-1) * (1 - 2 / dof)).sqrt()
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


def _moments(parts: Parts, trust: Tensor, fading: Tensor, coefficients: Tensor) -> tuple[Tensor, Tensor]:
    """The mean (rows, joints), and the variance from each of TERMS (rows, joints, terms)."""
    joint_strangeness, robot_strangeness = parts.strangeness.unbind(-1)
    within_reach = torch.stack([torch.ones_like(robot_strangeness), _below(robot_strangeness, HOPELESS)], -1)
    odds = (trust - fading * (parts.strangeness + 0.5).log()).exp() * within_reach
    total = 1 + odds.sum(-1)
    shares = odds / total[..., None]
    blend = (shares * parts.residual).sum(-1)
    disagreement = (shares * (parts.residual - blend[..., None]).square()).sum(-1) + blend.square() / total
    noise, squared_acceleration = parts.noise, parts.acceleration.square()
    logged_pose = 1 / (1 + (parts.overreach / NEW_POSE).square().sum(-1, keepdim=True))
    caution = NEW_POSE_FACTOR + (1 - NEW_POSE_FACTOR) * logged_pose
    terms = [
        noise,
        parts.static_friction.square() * _below(parts.speed, REST_SPEED),
        noise * _below(parts.speed, REVERSAL_SPEED),
        noise * squared_acceleration,
        noise * squared_acceleration.mean(-1, keepdim=True),
        caution * parts.physics_variance,
        noise * joint_strangeness,
        noise * (robot_strangeness + 1e-6).sqrt(),
        caution * noise * (1 - _below(robot_strangeness, FAR)),
        disagreement,
    ]
    return parts.physics + blend, torch.stack(terms, -1) * coefficients


def _below(values: Tensor, threshold: float) -> Tensor:
    """A smooth step from 1 at zero, through 1/2 at ± the threshold, to 0."""
    return 1 / (1 + (values / threshold).square())
