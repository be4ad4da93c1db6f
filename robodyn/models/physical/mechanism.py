"""`model.mechanism`: the robot as links and drives that could exist."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.linalg import block_diag
from torch import Tensor

from robodyn.bayes.prediction import Array
from robodyn.errors import InputError
from robodyn.evaluation.metrics import aligned
from robodyn.logs.joints import Joints
from robodyn.models.model import Model
from robodyn.models.physical.agreement import agreement
from robodyn.models.physical.base_set import base_parameters, term_name
from robodyn.models.physical.estimation import DRIVE_PARAMETERS, estimate
from robodyn.models.physical.geometry import Geometry, joint_values, no_description, torque_signs
from robodyn.models.physical.links import described_links, guessed_links
from robodyn.rigid.description import Description
from robodyn.rigid.inertia import PARAMETER_NAMES, MassProperties, change_of_frame, pseudo_inertia
from robodyn.robot.links import RigidLinks
from robodyn.robot.parts.friction import CoulombFriction, ViscousFriction
from robodyn.robot.parts.rotor import Rotor
from robodyn.robot.robot import Robot

IDENTIFIED = 0.25  # the largest share of a parameter's variance that may be due to the prior
LINK_UNITS = ("kg", *3 * ["kg m"], *6 * ["kg m²"])
PARTS = ViscousFriction(), CoulombFriction(), Rotor()
SHARP = 1e-12  # rad/s or m/s: a presliding speed that leaves the sign of the speed
HOW_TO_READ = (
    "Each value has its standard deviation. One with a * rests on the prior: the log does not identify it."
)
HOW_TO_READ_BASE = (
    "These are the combinations that affect the effort, with their relative standard deviations. "
    "One with an R includes other parameters."
)
LEARNED_GEOMETRY = "The geometry was learned from efforts, and is one of many that give the same ones."
UNKNOWN_SCALE = "The log's effort is no torque, so masses and frictions share an unknown factor."
DESCRIBED_SCALE = "The log's effort is no torque, so the scale of all masses is the description's."
WITHOUT_GRAVITY = "The log's efforts leave gravity out, so only motion showed the masses."


class Mechanism:
    """Physically consistent links, friction and rotor inertia. `print` shows them.

    The effort is `gain * (mass_matrix(q) @ qdd + coriolis(q, qd) + gravity(q) + friction(qd))`. States are
    (..., joints) in rad or m and seconds, and results in SI units. Tensors give differentiable tensors.

    Attributes:
        parameters: a pandas table by joint and parameter, with `value`, `std`, `unit` and `identified`.
            Each joint has its link's mass, first moments and inertia about the link's origin, in that link's
            frame, and then its friction and rotor inertia. What is not identified rests on the prior.
        covariance: of those values, in that order. Combinations can be certain whose parts are not.
        base_parameters: a like table of the combinations that affect the effort, with `value`, `std`,
            `relative_std`, `unit` and `formula`. Each is named after the parameter that leads it.
        links: by name, each moving link's `mass`, `center` and `inertia` about it, with all fixed to it.
        gain: (joints,), the log's effort per N m or N. It is ±1 for a log of torques.
        coupling: (joints, joints). Each joint's friction and rotor inertia act on its entry of
            `coupling @ qd`: its motor's speed over its gear ratio. Without coupled motors it is the identity.
        rmse: (joints,) on the fitted rows, of the "model", the "mechanism" and that "without rotor inertia".
        agreement: whether those errors are alike enough to trust the physics (`passed`), and its `text`.
        notes: what to keep in mind about these figures.
    """

    def __init__(self, model: Model, joints: Joints, description: Description | None) -> None:
        mechanics = model.mechanics()
        self._joints = joints
        if mechanics.chain is None:
            raise InputError("this model was fitted without the rigid-body chain, so it has no mechanism")
        mimics = model.topology.mimics
        self._geometry = None if description is None else Geometry(description, joints.names, mimics)
        self.chain = chain = deepcopy(mechanics.chain).to("cpu", torch.float64)  # no public API
        torques = joints.effort == "torque"
        driven = np.array(joints.actuated)
        gain = torque_signs(mechanics.gain) if torques else mechanics.gain.numpy(force=True).astype(float)
        if self._geometry is None:
            names = [f"{name}_link" for name in joints.names]
            owners = joints.names
            poses = [np.eye(4)] * len(chain)
            found = estimate(model, guessed_links(model), np.zeros(len(chain), bool), gain, known=driven)
        else:
            names = list(self._geometry.link_names)
            owners = (*joints.names, *self._geometry.robot.link_joints[len(joints) :])
            poses = [self._geometry.frame(name).pose for name in names]
            found = estimate(model, *described_links(model, self._geometry), gain, known=driven & torques)
        self.gain = np.where(driven, found.gain, 1.0)
        self.rmse = {name: values * driven for name, values in found.rmse.items()}
        self.agreement = agreement(self.rmse, model.scales.effort.numpy(force=True), joints)
        self.notes = _notes(torques, description is not None, bool(chain.gravity.any()))

        # These are no public API. The estimate is in the chain's frames, and has passive joints' gains too.
        self.estimate = found
        inertial, drives = np.split(found.values, [len(PARAMETER_NAMES) * len(chain)])
        self.inertial = inertial.reshape(len(chain), -1)
        self.drives = drives.reshape(len(joints), -1)
        named = dict(zip(DRIVE_PARAMETERS, self.drives.T, strict=True))
        named |= {"inertial": self.inertial, "presliding_speed": SHARP}
        self.robot = Robot(RigidLinks(chain), PARTS, named, len(joints), model.topology.coupling or None)
        self.rotors = self.robot.matrix_at_joints(self.robot.rotor_inertia(self.robot.values))

        self.coupling = np.array(model.topology.coupling or np.eye(len(joints)))
        to_links = block_diag(*(change_of_frame(np.linalg.inv(pose)) for pose in poses), np.eye(len(drives)))
        self._from_links = np.linalg.inv(to_links)
        self.covariance = to_links @ found.covariance @ to_links.T
        self.parameters = self._parameters(owners, to_links)
        bodies = pseudo_inertia((to_links @ found.values)[: len(inertial)].reshape(len(chain), -1))
        self.links = dict(zip(names, map(MassProperties.of, bodies), strict=True))

    @cached_property
    def base_parameters(self) -> pd.DataFrame:
        return base_parameters(self.chain, self.coupling, self._from_links, self.parameters, self.covariance)

    def mass_matrix(self, q: Array) -> Array:
        """(..., joints, joints), with the rotors' inertia."""
        return _like(self.robot.mass_matrix(self._state("q", q)), q)

    def gravity(self, q: Array) -> Array:
        """The efforts that hold the robot's weight. They are zero where the log's efforts left it out."""
        state = self._state("q", q)
        return _like(self.robot.bias(state, torch.zeros_like(state)), q)

    def coriolis(self, q: Array, qd: Array) -> Array:
        """The Coriolis and centrifugal efforts C(q, q̇) q̇, (..., joints)."""
        position, speed = self._state("q", q), self._state("qd", qd)
        if position.shape != speed.shape:
            shapes = f"{tuple(position.shape)} and {tuple(speed.shape)}"
            raise InputError(f"q and qd must have one shape, and have {shapes}")
        return _like(self.robot.bias(position, speed) - self.gravity(position), q, qd)

    def friction(self, qd: Array) -> Array:
        """The efforts that overcome viscous and Coulomb friction."""
        speed = self.robot.at_motors(self._state("qd", qd))
        return _like(self.robot.at_joints(self.robot.friction(self.robot.values, speed)), qd)

    @property
    def frames(self) -> tuple[str, ...]:
        """The names of the description's links, or of its bodies and sites."""
        return () if self._geometry is None else tuple(self._geometry.robot.frames)

    def pose(self, q: Array, frame: str) -> Array:
        """(..., 4, 4): the frame in that of the description's root."""
        return _like(self._described().pose(q, frame), q)

    def jacobian(self, q: Array, frame: str) -> Array:
        """(..., 6, joints): the frame's linear and then its angular velocity, along the root's axes."""
        return _like(self._described().jacobian(q, frame), q)

    def table(self) -> list[list[str]]:
        """A column per joint. A star marks what the log did not identify."""
        cells = {
            label: _rounded(value, std) + "*" * (not identified)
            for label, value, std, _, identified in self.parameters.itertuples()
        }
        return self._grid("parameter", cells)

    def base_table(self) -> list[list[str]]:
        """A column per joint, with each value's relative standard deviation. An R marks a regrouped one."""
        cells = {
            label: f"{value:.3g}{' R' * (formula != term_name(*label))} ({_percent(relative)})"
            for label, value, _, relative, _, formula in self.base_parameters.itertuples()
        }
        return self._grid("base parameter", cells)

    def _parameters(self, owners: Sequence[str], to_links: np.ndarray) -> pd.DataFrame:
        """`owners` are the links' joints, and `to_links` takes the estimate to the links' own frames."""
        found, joints = self.estimate, self._joints
        from_prior = (to_links @ found.from_prior * to_links).sum(1)
        from_noise = (to_links @ found.from_noise * to_links).sum(1)
        labels = [(owner, name) for owner in owners for name in PARAMETER_NAMES]
        labels += [(joint, name) for joint in joints.names for name in DRIVE_PARAMETERS]
        declared = {parameter.name: parameter.units for parameter in self.robot.declared}
        units = [*LINK_UNITS * len(owners)]
        units += [declared[name][kind == "prismatic"] for kind in joints.types for name in DRIVE_PARAMETERS]
        columns = {
            "value": to_links @ found.values,
            "std": np.sqrt(self.covariance.diagonal()),
            "unit": units,
            "identified": from_prior < IDENTIFIED * (from_prior + from_noise),
        }
        return pd.DataFrame(columns, pd.MultiIndex.from_tuples(labels, names=["joint", "parameter"]))

    def _grid(self, title: str, cells: dict[tuple[str, str], str]) -> list[list[str]]:
        owners = list(dict.fromkeys(self.parameters.index.get_level_values("joint")))
        table = [[title, *owners]]
        for name in (*PARAMETER_NAMES, *DRIVE_PARAMETERS):
            units = " or ".join(dict.fromkeys(self.parameters.xs(name, level="parameter")["unit"]))
            if any(row := [cells.get((owner, name), "") for owner in owners]):
                table.append([f"{name.replace('_', ' ')}, {units}", *row])
        return table

    def __str__(self) -> str:
        standard = [aligned(self.table()), HOW_TO_READ, *self.notes]
        return "\n".join([aligned(self.base_table()), HOW_TO_READ_BASE, "", *standard])

    def __repr__(self) -> str:
        return f"<Mechanism of {', '.join(self.links)}>"

    def _state(self, name: str, values: Array) -> Tensor:
        return joint_values(name, values, len(self._joints))

    def _described(self) -> Geometry:
        if self._geometry is None:
            raise no_description("a frame")
        return self._geometry


def _notes(torques: bool, described: bool, has_gravity: bool) -> tuple[str, ...]:
    remarks = {
        LEARNED_GEOMETRY: not described,
        UNKNOWN_SCALE: not torques and not described,
        DESCRIBED_SCALE: not torques and described,
        WITHOUT_GRAVITY: not has_gravity,
    }
    return tuple(note for note, holds in remarks.items() if holds)


def _rounded(value: float, std: float) -> str:
    """Both to the second digit of the standard deviation."""
    digits = int(np.clip(1 - np.floor(np.log10(std + 1e-30)), 0, 7))
    return f"{round(value, digits) + 0.0:.{digits}f} ± {std:.{digits}f}"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share <= 1 else ">100%"


def _like(result: Tensor, *given: Any) -> Array:
    tensors = [values for values in given if isinstance(values, Tensor)]
    if not tensors:
        return result.numpy()
    return result.to(tensors[0] if tensors[0].is_floating_point() else tensors[0].device)
