"""How well a description explains a log, under any conventions. Costs are in nats per row.

Two things count. The links' inertial parameters are fitted freely, which tests the geometry alone. And the
description's own inertials are compared with the log, which tells apart what only negative masses could
explain, such as an arm on the ceiling. Those inertials may be far off, so they count less.
"""

from copy import deepcopy
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import null_space

from robodyn.models.fit.chain_search import EFFECTIVE_ROWS
from robodyn.models.fit.conventions import Conventions
from robodyn.models.rows import Rows
from robodyn.models.scales import Scales
from robodyn.models.terms.motor import ROTOR, MotorShapes, MotorSpec
from robodyn.models.terms.rigid_body import TYPICAL_LEVER, inertial_scale
from robodyn.rigid.chain import Chain
from robodyn.rigid.dynamics import regressor, torques
from robodyn.rigid.spatial import LINK_PARAMETERS, MOMENT_ORDERS

SCORED_ROWS = 300
PROBED_POSES = 4
# Less error is not worth a correction: of a joint's own typical effort, and of the largest of its kind.
# A wrist's sensor feels the bending of the arm, which some wrong geometry would explain.
LEAST_ERROR = 0.01
LEAST_ERROR_OF_ROBOT = 0.005
NOMINAL_ERROR = 0.15  # a description's usual error over the load
NOMINAL_WEIGHT = 0.3  # what that error counts
OFFSET_SIZE = 0.2  # its prior's width, as a share of the load
SPRING_SIZE = 0.1  # likewise, of the typical effort
GAIN_WIDTHS = {True: 0.1, False: 1.0}  # of a gain's logarithm, by whether the effort is a torque
ANGLE_WIDTH = 0.5  # rad or m: the damping of a step
NUDGE = 1e-3  # rad or m: the step of a finite difference
SOLVER_ROUNDS = 4
POLISH_ROUNDS = 5
MOUNTING = -1  # stands for the direction of gravity, among the numbers of the joints


class _Fit(NamedTuple):
    weights: np.ndarray
    gain: np.ndarray  # (joints,), with its sign
    variance: np.ndarray  # (joints,), of the error
    prior_cost: float


class DescriptionScore:
    """It works on the host, in float64. Arrays have an entry for each of the joints with an effort."""

    def __init__(
        self,
        chain: Chain,
        nominal: np.ndarray,
        rows: Rows,
        scales: Scales,
        noise: np.ndarray,
        is_torque: bool,
    ) -> None:
        """`nominal` has the description's inertials (links, 10), and `noise` each joint's rough error."""
        topology = scales.topology
        rows = rows.at_most(SCORED_ROWS)
        self.joints = joints = [joint for joint in topology.driven if joint not in topology.followers]
        self._chain = deepcopy(chain)
        self._nominal = nominal.ravel()
        self._is_torque = is_torque
        scales = deepcopy(scales).to("cpu", torch.float64)
        q, qd, qdd, tau = (signal.cpu().double().numpy() for signal in rows.signals)
        self._rows = len(q)
        self._tau = tau.T[joints]
        self._speed = qd.T[joints]
        self._load = scales.load.numpy()[joints]
        self._effort = scales.effort.numpy()[joints]
        slides = np.array(topology.prismatic)[joints]
        largest = np.max(self._effort * (slides[:, None] == slides), axis=1)
        self._least_variance = (LEAST_ERROR * self._effort) ** 2 + (LEAST_ERROR_OF_ROBOT * largest) ** 2
        self._state = np.concatenate([[q, qd, qdd], _pushes(q, scales.acceleration.numpy())], axis=1)

        described = np.outer(np.abs(nominal[:, 0]), TYPICAL_LEVER ** np.array(MOMENT_ORDERS)).ravel()
        self._scale = 2 * np.maximum(inertial_scale(scales).numpy(), described * is_torque)
        motors, self._is_friction = _motor_columns(qd, qdd, scales)
        self._motors = len(self._is_friction)
        ripple = np.sqrt(self._least_variance)[:, None, None] * _waves(q.T[joints])
        self._drives = np.concatenate([motors[joints], _pose_columns(q, scales)[joints], ripple], axis=1)
        self._rough_variance = noise[joints] ** 2 + self._least_variance
        ridge = self._rows / EFFECTIVE_ROWS * self._rough_variance
        gram = self._drives @ self._drives.swapaxes(1, 2)
        gram += ridge[:, None, None] * np.eye(gram.shape[-1])
        self._drive_solver = np.linalg.solve(gram, self._drives)
        self._drive_basis = np.linalg.solve(np.linalg.cholesky(gram), self._drives)
        self._columns = lru_cache(4)(self._rigid_columns)

    def cost(self, conventions: Conventions) -> float:
        columns = self._columns(replace(conventions, flipped=frozenset()))
        sign = self._signs(conventions)
        fit = self._solve(self._scaled_columns(conventions), sign)
        efforts = fit.gain[:, None] * (fit.weights * self._scale @ columns)
        variance = fit.variance + self._impossible(efforts, sign)
        nominal = self._nominal_variance(sign[:, None] * (self._nominal @ columns[..., : self._rows]))
        return float(np.sum(np.log(variance) + NOMINAL_WEIGHT * np.log(nominal)) / 2 + fit.prior_cost)

    def misfit(self, conventions: Conventions) -> float:
        """The typical joint's error with freely fitted links, over its rough error."""
        variance = self._solve(self._scaled_columns(conventions), self._signs(conventions)).variance
        return float(np.exp(np.log(variance / self._rough_variance).mean() / 2))

    def polished(self, conventions: Conventions, free: list[int]) -> Conventions:
        """With the best zeros for the `free` joints, which may include the MOUNTING. It is Gauss-Newton."""
        sign = self._signs(conventions)
        count = len(free) + (MOUNTING in free)
        for _ in range(POLISH_ROUNDS if free else 0):
            columns = self._scaled_columns(conventions)
            weights = self._solve(columns, sign).weights
            nudged = [
                self._efforts(_moved(conventions, free, step), weights) for step in NUDGE * np.eye(count)
            ]
            slopes = (np.stack(nudged, axis=1) - (weights @ columns)[:, None]) / NUDGE
            together = self._solve(np.concatenate([ANGLE_WIDTH * slopes, columns], axis=1), sign)
            step = np.clip(ANGLE_WIDTH * together.weights[:count], -ANGLE_WIDTH, ANGLE_WIDTH)
            conventions = _moved(conventions, free, step)
            if np.abs(step).max() < 5 * NUDGE:
                break
        return conventions

    def _signs(self, conventions: Conventions) -> np.ndarray:
        return np.where(np.isin(self.joints, list(conventions.flipped)), -1.0, 1.0)

    def _rigid_columns(self, conventions: Conventions) -> np.ndarray:
        """The regressor (joints, 10 × links, rows and pushes), as the log counts the joints."""
        direction, state = self._described_state(conventions)
        return (regressor(self._chain, *state).numpy() * direction[:, None, None])[self.joints]

    def _scaled_columns(self, conventions: Conventions) -> np.ndarray:
        """Of the logged rows, for weights of about 1."""
        columns = self._columns(replace(conventions, flipped=frozenset()))
        return columns[..., : self._rows] * self._scale[:, None]

    def _efforts(self, conventions: Conventions, weights: np.ndarray) -> np.ndarray:
        """`weights @ _scaled_columns`, at far less cost."""
        direction, state = self._described_state(conventions)
        links = torch.from_numpy(weights * self._scale).view(-1, LINK_PARAMETERS)
        return (torques(self._chain, links, *state).numpy() * direction).T[self.joints, : self._rows]

    def _described_state(self, conventions: Conventions) -> tuple[np.ndarray, torch.Tensor]:
        """Each joint's direction, and q, qd and qdd as the description counts them. It sets the gravity."""
        direction = np.where(np.isin(range(len(conventions.order)), list(conventions.reversed)), -1.0, 1.0)
        state = torch.from_numpy(direction * self._state)
        state[0] += state.new_tensor(conventions.zeros)
        self._chain.gravity = state.new_tensor(conventions.gravity if conventions.has_gravity else (0, 0, 0))
        self._chain.weightless = conventions.partly_weightless
        self._chain.relieved = state.new_tensor([j in self._chain.weightless for j in range(len(direction))])
        return direction, state

    def _solve(self, columns: np.ndarray, sign: np.ndarray) -> _Fit:
        """The weights of these columns, the gains and the noise, with the drives' weights eliminated."""
        stacked = np.concatenate([columns, self._tau[:, None]], axis=1)
        explained = stacked @ self._drive_basis.swapaxes(1, 2)
        moments = (stacked @ stacked.swapaxes(1, 2) - explained @ explained.swapaxes(1, 2)) / self._rows
        gram, cross, squares = moments[:, :-1, :-1], moments[:, :-1, -1], moments[:, -1, -1]
        size = columns.shape[1]
        gain_precision = GAIN_WIDTHS[self._is_torque] ** -2
        weights = np.zeros(size)
        log_gain = np.zeros(len(sign))
        variance = (0.1 * self._effort) ** 2
        for _ in range(SOLVER_ROUNDS if self._is_torque else 2 * SOLVER_ROUNDS):
            gain = sign * np.exp(log_gain)
            precision = EFFECTIVE_ROWS / variance
            # The effort's slope by a gain's logarithm is the effort itself: one more column for each joint.
            mixed = (precision * gain**2)[:, None] * (gram @ weights)
            hessian = np.block(
                [
                    [np.tensordot(precision * gain**2, gram, 1) + np.eye(size), mixed.T],
                    [mixed, np.diag(mixed @ weights + gain_precision)],
                ]
            )
            pulls = (precision * gain)[:, None] * cross
            information = np.r_[pulls.sum(0), pulls @ weights - gain_precision * log_gain]
            solution = np.linalg.solve(hessian, information)
            weights = solution[:size]
            log_gain = log_gain + solution[size:].clip(-1, 1)
            gain = sign * np.exp(log_gain)
            error = squares - 2 * gain * (cross @ weights) + gain**2 * (gram @ weights @ weights)
            variance = error.clip(0) + self._least_variance
        prior_cost = (weights @ weights + gain_precision * log_gain @ log_gain) / 2 / EFFECTIVE_ROWS
        return _Fit(weights, gain, variance, float(prior_cost))

    def _impossible(self, efforts: np.ndarray, sign: np.ndarray) -> np.ndarray:
        """The mean square of what each joint's fit owes to driving friction or to negative inertia."""
        weights = self._drive_solver @ (self._tau - efforts[:, : self._rows])[..., None]
        friction = np.sum((weights * self._drives)[:, : self._motors][:, self._is_friction], axis=1)
        drives = sign * np.mean(friction * self._speed, axis=1) < 0
        pushed = efforts[:, self._rows :].reshape(len(sign), -1, PROBED_POSES).mean(axis=2)
        inertia = pushed[np.arange(len(sign)), np.add(self.joints, 1)] - pushed[:, 0]
        inertia = inertia + weights[:, ROTOR, 0] * self._effort
        return drives * np.mean(friction**2, axis=1) + np.minimum(sign * inertia, 0) ** 2

    def _nominal_variance(self, efforts: np.ndarray) -> np.ndarray:
        """The mean square that the description's efforts (joints, rows) leave to an offset and to error."""
        # Only friction and rotors are taken out, which no description has right.
        motors = self._drives[:, : self._motors]
        both = np.stack([self._tau, efforts], axis=1)
        explained = both @ self._drive_solver[:, : self._motors].swapaxes(1, 2) @ motors
        tau, efforts = (both - explained).swapaxes(0, 1)
        if not self._is_torque:
            gain = np.sum(tau * efforts, axis=1) / (np.sum(efforts**2, axis=1) + 1e-30)
            efforts = efforts * gain.clip(0)[:, None]
        error = np.mean((tau - efforts) ** 2, axis=1)
        return error + (NOMINAL_ERROR * self._load) ** 2 + self._least_variance


def _pushes(q: np.ndarray, acceleration: np.ndarray) -> np.ndarray:
    """States (3, rows, joints) in a few of these poses: at rest, and then with each joint accelerating."""
    poses = np.tile(q[np.arange(PROBED_POSES) * len(q) // PROBED_POSES], (1 + len(acceleration), 1))
    pushes = np.r_[[0 * acceleration], np.diag(acceleration)].repeat(PROBED_POSES, axis=0)
    return np.stack([poses, 0 * poses, pushes])


def _motor_columns(qd: np.ndarray, qdd: np.ndarray, scales: Scales) -> tuple[np.ndarray, np.ndarray]:
    """(joints, columns, rows) for its own motor and then the coupled ones, and which columns are friction."""
    shapes = MotorShapes(MotorSpec(lag_speeds=())).double()
    topology = scales.topology
    speed, acceleration = qd / scales.speed.numpy(), qdd / scales.acceleration.numpy()
    blocks = [shapes(torch.from_numpy(speed.T), torch.from_numpy(acceleration.T)).numpy()]
    for motor in topology.coupled_motors:
        lever = np.array(topology.coupling[motor])
        rates = (torch.from_numpy(rate @ lever / np.std(rate @ lever).clip(1e-3))[None] for rate in (qd, qdd))
        blocks.append(lever[:, None, None] * shapes(*rates).numpy())
    is_friction = np.tile(np.arange(shapes.size) != ROTOR, len(blocks))
    return np.concatenate(blocks, axis=1) * scales.effort.numpy()[:, None, None], is_friction


def _pose_columns(q: np.ndarray, scales: Scales) -> np.ndarray:
    """(joints, 2, rows): a sensor's offset, and a cable's pull, which would else be taken for a tilt."""
    spring = SPRING_SIZE * scales.effort.numpy() * (q - scales.centre.numpy()) / scales.spread.numpy()
    offset = np.broadcast_to(OFFSET_SIZE * scales.load.numpy(), q.shape)
    return np.stack([offset.T, spring.T], axis=1)


def _waves(q: np.ndarray) -> np.ndarray:
    """(joints, 4, rows) from (joints, rows): the ripple of a gear or a torque sensor."""
    return np.stack([wave(order * q) for order in (1, 2) for wave in (np.sin, np.cos)], axis=1)


def _moved(conventions: Conventions, free: list[int], step: np.ndarray) -> Conventions:
    """`step` has an entry for each free joint, and last two for a free mounting."""
    joints = [joint for joint in free if joint != MOUNTING]
    zeros, gravity = np.array(conventions.zeros), np.array(conventions.gravity)
    zeros[joints] += step[: len(joints)]
    if MOUNTING in free:
        size = np.linalg.norm(gravity)
        gravity = gravity / size + null_space(gravity[None]) @ step[-2:]
        gravity *= size / np.linalg.norm(gravity)
    return replace(conventions, zeros=tuple(zeros.tolist()), gravity=tuple(gravity.tolist()))
