"""Every limit that an MJCF file states, as limits of single joints: from joints, tendons and actuators.

They are ranges less their margins, tendons' ranges, servos' set-point ranges, and what the enabled actuators
can give, also through tendons and equalities.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from robodyn.rigid.mjcf_actuator import Actuator
from robodyn.rigid.mjcf_linkage import (
    actuator_moments,
    joint_couplings,
    scalar_joints,
    some_poses,
    tendon_jacobian,
)
from robodyn.rigid.urdf_limits import FREE, Range, StatedLimits, overlap, scaled

SLACK = 1e-3  # rad or m: files round a tendon's range that is the sum of its joints'


@dataclass(frozen=True)
class _Lever:
    """How the length of a tendon or an actuator follows the joints.

    Joints that equalities couple move as one, and have one coordinate: the position of their first leader.
    """

    name: str
    dofs: np.ndarray  # (dofs,): which of them change the length
    arms: np.ndarray | None  # (dofs,): the length per unit of each coordinate. None if the pose changes that.
    length: float  # where all coordinates are zero


def joint_limits(model: Any) -> dict[int, StatedLimits]:
    """For each hinge and slide."""
    reader = _Reader(model)
    return {joint: reader.limits_of(joint) for joint in scalar_joints(model)}


class _Reader:
    def __init__(self, model: Any) -> None:
        self.model = model
        # Each degree of freedom is `following` @ coordinates + `offsets`.
        self.following, self.offsets = np.eye(model.nv), np.zeros(model.nv)
        for follower, (leader, multiplier, offset) in joint_couplings(model).items():
            own, leading = model.jnt_dofadr[[follower, leader]]
            self.following[own] = multiplier * self.following[leading]
            self.offsets[own] = multiplier * self.offsets[leading] + offset
        poses = some_poses(model)
        moments = np.array([actuator_moments(model, pose) for pose in poses])
        self.actuators: dict[Actuator, _Lever] = {}
        for each in Actuator.all_of(model):
            length = model.actuator_length0[each.output]
            self.actuators[each] = self._lever(f"actuator {each.name}", moments[:, each.output], length)
        slopes = np.array([tendon_jacobian(model, pose) for pose in poses])
        self.stops: list[tuple[_Lever, Range]] = []
        for tendon in np.flatnonzero(model.tendon_limited).tolist():
            name = f"tendon {model.tendon(tendon).name or tendon + 1}"
            lever = self._lever(name, slopes[:, tendon], model.tendon_length0[tendon])
            ends = _within_margin(model.tendon_range[tendon], model.tendon_margin[tendon])
            self.stops.append((lever, ends))

    def limits_of(self, joint: int) -> StatedLimits:
        dof = self.model.jnt_dofadr[joint]
        limits = StatedLimits(position=self._own_range(joint), effort=self._clamp(dof))
        driving = [each for each, lever in self.actuators.items() if lever.dofs[dof]]
        if not driving:  # it is then driven through the joints that are coupled to it
            coupled = self.following @ self.following[dof] != 0
            driving = [each for each, lever in self.actuators.items() if lever.dofs[coupled].any()]
            driven = {
                other for each in driving for other in np.flatnonzero(self.actuators[each].dofs & coupled)
            }
            ratios = {other: self.following[other].sum() / self.following[dof].sum() for other in driven}
            if clamps := [scaled(self._clamp(int(other)), ratio) for other, ratio in ratios.items()]:
                limits = limits.narrowed("effort", tuple(np.sum(clamps, axis=0)))
        enabled = [each for each in driving if each.enabled]
        if isinstance(effort := self._effort_range(dof, enabled) if driving else FREE, str):
            limits.unknown["effort"] = effort
        else:
            limits = replace(limits, effort=overlap(limits.effort, effort))
        for lever, ends in self.stops:
            limits = self._with_stop(limits, dof, lever, ends)
        if all(each.is_servo or each.law == "dcmotor" for each in enabled):  # a plain motor would drive it on
            for each in enabled:
                limits = self._with_stop(limits, dof, self.actuators[each], each.length_range())
                if arm := self._only_arm(dof, self.actuators[each]):
                    limits = limits.narrowed("velocity", scaled(each.speed_range(), 1 / arm))
        return limits

    def _lever(self, name: str, slopes: np.ndarray, reference_length: float) -> _Lever:
        """From its slopes (poses, dofs), and its length in the file's own pose."""
        model, scalar = self.model, scalar_joints(self.model)
        reference = np.zeros(model.nv)
        reference[model.jnt_dofadr[scalar]] = model.qpos0[model.jnt_qposadr[scalar]]
        constant = np.allclose(slopes, slopes[0], rtol=1e-5, atol=0)
        return _Lever(
            name=name,
            dofs=np.count_nonzero(slopes, axis=0) > 0,
            arms=slopes[0] @ self.following if constant else None,
            length=reference_length + slopes[0] @ (self.offsets - reference),
        )

    def _own_range(self, joint: int) -> Range:
        ends = _within_margin(self.model.jnt_range[joint], self.model.jnt_margin[joint])
        return ends if self.model.jnt_limited[joint] else FREE

    def _clamp(self, dof: int) -> Range:
        """What a joint allows all its actuators together."""
        model, joint = self.model, self.model.dof_jntid[dof]
        return scaled(model.jnt_actfrcrange[joint], 1) if model.jnt_actfrclimited[joint] else FREE

    def _only_arm(self, dof: int, lever: _Lever) -> float:
        """The length per unit of this joint's position, if no other coordinate changes it. Otherwise zero."""
        if lever.arms is None or not np.array_equal(lever.arms != 0, self.following[dof] != 0):
            return 0.0
        return lever.arms.sum() / self.following[dof].sum() if lever.arms.any() else 0.0

    def _with_stop(self, limits: StatedLimits, dof: int, lever: _Lever, ends: Range) -> StatedLimits:
        """With the range of a length."""
        if arm := self._only_arm(dof, lever):
            low, high = np.add(scaled(np.subtract(ends, lever.length), 1 / arm), self.offsets[dof])
            return limits.narrowed("position", (low, high))
        if ends != FREE and lever.dofs[dof] and self._can_leave(lever, ends):
            limits.unknown["position"] = f"the range of {lever.name} is none of this joint alone"
        return limits

    def _can_leave(self, lever: _Lever, ends: Range) -> bool:
        """Whether the joints' own ranges let a length go beyond these ends."""
        if lever.arms is None:
            return True
        reach = np.full(2, lever.length)
        for dof in np.flatnonzero(lever.arms):
            reach += scaled(self._own_range(self.model.dof_jntid[dof]), lever.arms[dof])
        return bool(reach[0] < ends[0] - SLACK or reach[1] > ends[1] + SLACK)

    def _effort_range(self, dof: int, actuators: list[Actuator]) -> Range | str:
        """What these give the joint whatever the other joints need, or why that is unknown.

        An actuator that cannot be worked out only adds to what the others give.
        """
        if not actuators:
            return "all its actuators are disabled"
        own = []
        for each in actuators:
            lever, force = self.actuators[each], self._force_range(each)
            if force is not None and (arm := self._only_arm(dof, lever)):
                own.append(scaled(force, arm))
        low, high = np.sum(own, axis=0).tolist() if own else (0.0, 0.0)
        if len(own) < len(actuators) and (shared := self._shared_range(dof)):
            return shared
        if low < high:
            return low, high
        for each in actuators:
            if (force := self._force_range(each)) is None:
                return f"the force of actuator {each.name} depends on its length or speed"
            if force != FREE:
                if self.actuators[each].arms is None:
                    return f"actuator {each.name} has a lever that changes with the pose"
                return f"actuator {each.name} cannot drive it alone"
        return FREE

    def _force_range(self, actuator: Actuator) -> Range | None:
        """With its share of what its tendon allows all actuators together."""
        force, model, tendon = actuator.force_range(), self.model, actuator.target
        if force is None or actuator.transmission != "tendon" or not model.tendon_actfrclimited[tendon]:
            return force
        pulling = sum(
            each.enabled and (each.transmission, each.target) == ("tendon", tendon) for each in self.actuators
        )
        return overlap(force, scaled(model.tendon_actfrcrange[tendon], 1 / pulling))

    def _shared_range(self, dof: int) -> Range | None:
        """For joints that share motors, as in a differential: efforts that all of them can have at once."""
        known = [
            (lever.arms, force)
            for each, lever in self.actuators.items()
            if each.enabled and lever.arms is not None and (force := self._force_range(each)) is not None
        ]
        if not known or not self.following[dof].any():
            return None
        arms, forces = (np.array(column) for column in zip(*known, strict=True))
        coordinate = np.flatnonzero(self.following[dof])[0]
        _, groups = connected_components(np.abs(arms.T) @ np.abs(arms), directed=False)
        together = groups == groups[coordinate]
        used = arms[:, together].any(axis=1)
        arms, forces = arms[used][:, together], forces[used]
        count = together.sum()
        if count < 2 or not np.isfinite(forces).all() or np.linalg.matrix_rank(arms) < count:
            return None
        swings = arms.T * np.ptp(forces, axis=1) / 2  # (coordinates, actuators)
        alone = np.abs(swings).sum(axis=1)
        at_once = alone / (np.abs(np.linalg.pinv(swings)) @ alone).max()
        place = together[:coordinate].sum()
        middle = arms[:, place] @ forces.mean(axis=1)
        return scaled((middle - at_once[place], middle + at_once[place]), 1 / self.following[dof, coordinate])


def _within_margin(ends: np.ndarray, margin: float) -> Range:
    """MuJoCo's soft limit: it starts to push back this far before either end."""
    low, high = ends.tolist()
    return (low + margin, high - margin) if 0 < 2 * margin < high - low else (low, high)
