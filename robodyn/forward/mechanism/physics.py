"""One step of a fitted `Robot`, and a Gaussian posterior over what its weights may be off by."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from robodyn.bayes.linalg import cholesky, identity, whiten
from robodyn.forward.mechanism.least_squares import robust_precision
from robodyn.forward.mechanism.linkage import (
    GAINS,
    LOG_ROTOR,
    VISCOUS,
    Linkage,
    Motion,
    Topology,
    effort_columns,
)
from robodyn.forward.mechanism.observer import RUN, Innovations, Observer
from robodyn.forward.mechanism.rows import Rows, in_force
from robodyn.rigid.chain import Chain
from robodyn.robot.integrator import State, Step
from robodyn.robot.links import RigidLinks
from robodyn.robot.parts.friction import CoulombFriction, ViscousFriction
from robodyn.robot.parts.loads import Offset
from robodyn.robot.parts.rotor import Rotor
from robodyn.robot.parts.spring import Spring
from robodyn.robot.robot import Robot

PARTS = Rotor(), ViscousFriction(), CoulombFriction(), Spring(), Offset()
DRIVE_WEIGHTS = "rotor_inertia", "viscous_friction", "coulomb_friction", "spring_stiffness", "offset"
ROWS_AT_ONCE = 16 * RUN


class Advance(NamedTuple):
    dq: Tensor  # (rows, joints)
    dqd: Tensor
    halfway: Motion  # the mean of the substeps
    instant: Motion  # of the middle substep, which meets the equations of motion as no mean does
    response: Tensor  # (rows, joints, joints), the velocity that a unit effort adds in the step
    stopped: Tensor  # (rows, joints), whether a joint ends at a stop


class Physics(nn.Module):
    """A robot whose motors get a weighted sum of the actions, after a delay.

    A posterior sample is a deviation of the weights. It acts to first order, through the mean's mass matrix,
    so no sample has a negative mass. The geometry has no posterior: links that are free in all their inertial
    parameters stand in for it.
    """

    table: Tensor  # with its units and the factor on gravity: a later fit starts from them
    units: Tensor
    log_gravity: Tensor
    gains: Tensor  # (joints, actions)
    dt: Tensor
    lag: Tensor
    delay: Tensor
    noise: Tensor  # (joints,), the scale of the accelerations' errors
    row_weight: Tensor  # what a row counts as, because neighbouring errors are alike
    correction: Tensor  # (weights,), the posterior mean of the deviation
    spread: Tensor  # (weights, weights), a root of its covariance

    def __init__(self, linkage: Linkage, observer: Observer, substeps: int) -> None:
        super().__init__()
        joints, actions = linkage.gains.shape
        values = dict(zip(DRIVE_WEIGHTS, linkage.drive.T, strict=False))
        values |= {"inertial": linkage.inertial, "presliding_speed": linkage.slip}
        self.robot = Robot(_links(linkage.chain), PARTS, values, joints)
        self.observer = observer
        self.substeps = substeps
        shapes: dict[str, tuple[int, ...]] = {
            "table": (joints, GAINS + actions),
            "units": (joints, GAINS - VISCOUS + actions),
            "noise": (joints,),
            "correction": (linkage.weights.numel(),),
            "spread": 2 * (linkage.weights.numel(),),
        }
        shapes |= dict.fromkeys(["log_gravity", "dt", "lag", "delay", "row_weight"], ())
        for name, shape in shapes.items():
            self.register_buffer(name, linkage.weights.new_zeros(shape))
        self.register_buffer("gains", linkage.gains.clone(memory_format=torch.contiguous_format))

    @property
    def chain(self) -> Chain:
        assert isinstance(self.robot.links, RigidLinks)
        return self.robot.links.bodies.chain

    @property
    def topology(self) -> Topology:
        return Topology(self.chain.parents, self.chain.prismatic)

    @property
    def linkage(self) -> Linkage:
        values = self.robot.values
        drive = torch.stack([values[name] for name in DRIVE_WEIGHTS], 1)
        return Linkage(
            self.chain, torch.cat([values["inertial"], drive, self.gains], 1), values["presliding_speed"]
        )

    def assemble(self) -> None:
        """Derive the links anew from the chain, which is all that a file holds of them."""
        self.robot.links = _links(self.chain)

    def advance(self, q: Tensor, qd: Tensor, actions: Tensor) -> Advance:
        """For (rows, joints), and the last actions (rows, steps, actions), newest first."""
        action = in_force(actions, self.delay)
        effort = action @ self.gains.T
        values = self.robot.values
        state = start = State(q - self.lag * self.dt * qd, qd)  # at the time of the velocities
        steps = []
        for _ in range(self.substeps):
            steps.append(Step(self.robot, values, state, effort, self.dt / self.substeps, _undisturbed))
            state = steps[-1].following
        dqd = state.qd - qd
        halfway = Motion(
            q=torch.stack([step.halfway[0] for step in steps]).mean(0),
            qd=torch.stack([step.halfway[1] for step in steps]).mean(0),
            qdd=dqd / self.dt,
            action=action,
        )
        middle = steps[len(steps) // 2]
        margin = 1e-6 * (1 + state.q.abs())
        return Advance(
            dq=state.q - start.q + self.lag * self.dt * dqd,
            dqd=dqd,
            halfway=halfway,
            instant=Motion(*middle.halfway, action),
            response=middle.response(self.dt),
            stopped=(state.q < self.robot.lowest + margin) | (state.q > self.robot.highest - margin),
        )

    def advance_rows(self, rows: Rows) -> Advance:
        return self.advance(rows.q - rows.sensor_error, rows.qd, rows.actions)

    def travel(self, dqd: Tensor) -> Tensor:
        """How much further the joints get in a step that changes their velocities by this much more."""
        return (0.5 + self.lag) * self.dt * dqd

    def deviation(self, step: Advance, weights: Tensor) -> Tensor:
        """What deviations (particles, weights) add to the velocities, (particles, rows of each, joints)."""
        efforts = (self._columns(step).unflatten(0, (len(weights), -1)) * weights[:, None, None]).sum(-1)
        return -(step.response.unflatten(0, (len(weights), -1)) @ efforts[..., None])[..., 0]

    def sensitivity(self, step: Advance) -> Tensor:
        """The velocities' derivatives by the deviation, (rows, joints, weights)."""
        return -step.response @ self._columns(step)

    def tracked(self, rows: Rows) -> Rows:
        """With the observer's estimates under the posterior mean."""
        corrected = bool(self.observer.unseen and self.correction.any())

        def changes(q: Tensor, qd: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
            step = self.advance(q, qd, actions)
            deviation = self.deviation(step, self.correction[None])[0] if corrected else 0 * qd
            return step.dq + self.travel(deviation), step.dqd + deviation

        return self.observer.tracked(rows, changes, self.dt)

    def errors(self, rows: Rows) -> tuple[Advance, Tensor, Innovations]:
        """The step, the errors of its accelerations (rows, joints), and how those count.

        A row that ends at a stop does not count, unless most do.
        """
        step = self.advance_rows(rows)
        clear = ~step.stopped.any(1)
        if clear.float().mean() > 0.25:
            rows = rows._replace(scored=rows.scored & clear)
        bend = (step.dq - self.dt * rows.qd - self.travel(step.dqd)).nan_to_num(0, 0, 0)
        qdd, innovations = self.observer.measured(rows, bend, float(self.dt), float(self.lag))
        return step, (qdd - step.halfway.qdd).nan_to_num(0, 0, 0), innovations

    @torch.no_grad()
    def condition(self, rows: Rows, move: bool = True) -> None:
        """Narrow the posterior by tracked rows, and with `move` shift its mean."""
        for first in range(0, len(rows.q), ROWS_AT_ONCE):
            some = Rows(*(each[first : first + ROWS_AT_ONCE] for each in rows))
            step, errors, innovations = self.errors(some)
            slopes = innovations((self.sensitivity(step) / self.dt).nan_to_num(0, 0, 0)).double()
            error = innovations(errors[..., None])[..., 0].double() - slopes @ self.correction.double()
            spread = self.spread.double()
            noise = self.noise.double()
            design = slopes @ spread
            # An error that the posterior's own spread explains is no outlier.
            unexpected = error * noise / (noise.square() + design.square().sum(-1)).sqrt() if move else error
            trust = (self.row_weight * robust_precision(unexpected, noise)).sqrt()
            design = (trust[..., None] * design).flatten(0, 1).nan_to_num()
            root = cholesky(identity(len(spread), spread) + design.T @ design)
            spread = whiten(root, spread.T).T
            self.spread.copy_(spread)
            if move:
                pull = design.T @ (trust * error).flatten().nan_to_num()
                self.correction += (spread @ whiten(root, pull[:, None])[:, 0]).to(self.correction)

    def _columns(self, step: Advance) -> Tensor:
        return effort_columns(self.chain, self.robot.values["presliding_speed"], step.instant).flatten(-2)


def blank_linkage(topology: Topology, actions: int) -> Linkage:
    """Of the right shapes, for a file's arrays to fill."""
    joints = len(topology.parents)
    chain = Chain(torch.zeros(joints, 3, 3), torch.zeros(joints, 3), topology.prismatic, topology.parents)
    return Linkage(chain, torch.zeros(joints, 10 + GAINS - LOG_ROTOR + actions), torch.ones(joints))


def _links(chain: Chain) -> RigidLinks:
    links = RigidLinks(chain)
    for name, values in list(links.bodies.named_buffers(recurse=False)):
        links.bodies.register_buffer(name, values, persistent=False)
    return links


def _undisturbed(q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
    """With any disturbance, a step corrects its Coriolis efforts to second order."""
    return torch.zeros_like(q)
