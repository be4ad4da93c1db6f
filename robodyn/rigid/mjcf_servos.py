"""Position servos in MuJoCo: written into an MJCF document, and replayed in a compiled model."""

import copy
import math
from collections.abc import Sequence
from typing import Any, NamedTuple
from xml.dom.minidom import Element

import numpy as np

from robodyn.rigid.compiled_mjcf import CompiledMjcf
from robodyn.rigid.elements import children, last_child, set_values, unset, unused_name
from robodyn.rigid.mjcf_actuator import Actuator
from robodyn.rigid.mjcf_linkage import import_mujoco

HELD = 1e9  # the inertia that keeps a floating base in place
FRICTION_TIME = 0.02  # s, MuJoCo's own time constant for constraints
STICKING = 0.9999  # the friction's impedance. With MuJoCo's 0.9, a loaded joint creeps.


class Servos(NamedTuple):
    """Each is (joints,), in SI units.

    The motor's effort is kp × (the delayed target − q) − kv × q̇ + offset, within ±effort_limit. That may be
    infinite.
    """

    kp: np.ndarray
    kv: np.ndarray
    offset: np.ndarray
    effort_limit: np.ndarray
    delay: np.ndarray
    damping: np.ndarray
    armature: np.ndarray
    frictionloss: np.ndarray


def has_delays() -> bool:
    """Older versions of MuJoCo have none."""
    return hasattr(import_mujoco().MjModel, "actuator_delay")


def write_servos(mjcf: CompiledMjcf, joints: Sequence[str], servos: Servos, period: float) -> list[str]:
    """Each joint gets one actuator, whose `ctrl` is its target. Returns what else changed, in words.

    It takes the place and the name of the joint's earlier actuator, so that sensors still find it. The
    timestep shrinks until it divides the `period` of the targets.
    """
    changes = []
    timestep = period / substeps(mjcf.model, period)
    if mjcf.model.opt.integrator == mjcf.mujoco.mjtIntegrator.mjINT_EULER:
        set_values(mjcf.option(), integrator="implicitfast")  # Euler takes an actuator's damping explicitly
    set_values(mjcf.option(), timestep=timestep)
    elements = mjcf.section("actuator")
    taken = [element.getAttribute("name") for element in elements]
    for column, number in enumerate(mjcf.numbers_of(joints)):
        name, servo = joints[column], Servos(*(values[column] for values in servos))
        set_values(
            mjcf.joints[number],
            name=name,
            damping=servo.damping,
            armature=servo.armature,
            frictionloss=servo.frictionloss,
            solreffriction=(FRICTION_TIME, 1),
            solimpfriction=(STICKING, STICKING, 0.001),
            actuatorfrclimited="false",  # the actuator has the limit
        )
        earlier = [elements[each.number] for each in actuators_of(mjcf.model, number)]
        for other in earlier[1:]:
            set_values(other, gear=0)
            changes.append("a joint's further actuators have a gear of 0")
        if earlier:
            element = _emptied(earlier[0])
        else:
            section = (children(mjcf.root, "actuator") or [last_child(mjcf.root, "actuator")])[-1]
            element = last_child(section, "general")
            set_values(element, name=unused_name(name, taken))
        _write_actuator(element, name, servo, timestep)
    mjcf.clear_keyframe_inputs()
    return list(dict.fromkeys(changes))


def aim_keyframes(mjcf: CompiledMjcf, joints: Sequence[str], earlier: Any) -> None:
    """So that the servos hold each keyframe's pose. Other actuators keep their `earlier` inputs."""
    model = mjcf.model
    ctrl = model.key_ctrl.copy()
    for old, new in zip(Actuator.all_of(earlier), Actuator.all_of(model), strict=False):
        for meaning in old.controls.keys() & new.controls.keys():
            ctrl[:, new.controls[meaning]] = earlier.key_ctrl[:, old.controls[meaning]]
    for joint in mjcf.numbers_of(joints):
        ctrl[:, _control_of(model, joint)] = model.key_qpos[:, model.jnt_qposadr[joint]]
    for key, inputs in zip(mjcf.section("keyframe"), ctrl, strict=False):
        set_values(key, ctrl=inputs)


def widen_ranges(mjcf: CompiledMjcf, joints: Sequence[str], ends: np.ndarray) -> list[str]:
    """So that they hold these positions (joints, 2). Returns the joints whose ranges did not."""
    model, widened = mjcf.model, []
    for name, number, (lowest, highest) in zip(joints, mjcf.numbers_of(joints), ends, strict=True):
        low, high = model.jnt_range[number]
        if model.jnt_limited[number] and (lowest < low or highest > high):
            unit = mjcf.unit(number)
            set_values(mjcf.joints[number], range=(unit * min(low, lowest), unit * max(high, highest)))
            widened.append(name)
    return widened


def actuators_of(model: Any, joint: int) -> list[Actuator]:
    return [each for each in Actuator.all_of(model) if each.on_joint and each.target == joint]


def substeps(model: Any, period: float) -> int:
    return math.ceil(period / model.opt.timestep - 1e-6)


def _control_of(model: Any, joint: int) -> int:
    return actuators_of(model, joint)[0].controls["ctrl"]


def _emptied(earlier: Element) -> Element:
    earlier.tagName = earlier.nodeName = "general"
    unset(earlier, *(earlier.attributes.keys() - {"name", "user"}))
    for child in list(earlier.childNodes):
        earlier.removeChild(child)
    return earlier


def _write_actuator(element: Element, joint: str, servo: Servos, timestep: float) -> None:
    """As MuJoCo itself saves a position actuator. Every attribute is stated, so that no default applies."""
    set_values(
        element,
        joint=joint,
        gear=1,
        dyntype="none",
        gaintype="fixed",
        gainprm=(servo.kp, 0, 0),
        biastype="affine",
        biasprm=(servo.offset, -servo.kp, -servo.kv),
        ctrllimited="false",
        actlimited="false",
        forcelimited=str(bool(np.isfinite(servo.effort_limit))).lower(),
    )
    if np.isfinite(servo.effort_limit):
        set_values(element, forcerange=(-servo.effort_limit, servo.effort_limit))
    if has_delays():
        # With room for twice the delay, which a randomised one or a shorter timestep needs.
        samples = math.ceil(2 * servo.delay / timestep) + 2
        set_values(element, delay=servo.delay, nsample=samples * bool(servo.delay), interp="linear")


class ServoReplay:
    """Steps a copy of a model that `write_servos` wrote, without contacts and with its base held."""

    def __init__(self, model: Any, joints: Sequence[str], period: float) -> None:
        self.mujoco = mujoco = import_mujoco()
        self.model = model = copy.copy(model)
        self.substeps = substeps(model, period)
        joint_numbers = [model.joint(name).id for name in joints]
        self.places = model.jnt_qposadr[joint_numbers]
        self.dofs = model.jnt_dofadr[joint_numbers]
        self.actuators = [actuators_of(model, joint)[0].number for joint in joint_numbers]
        self.controls = [_control_of(model, joint) for joint in joint_numbers]
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
        floating = model.jnt_type[model.dof_jntid] == int(mujoco.mjtJoint.mjJNT_FREE)
        model.dof_armature[floating] = HELD
        self.data = mujoco.MjData(model)

    def __call__(self, start: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The positions (rows, joints) after each target, from q and q̇ (2 × joints,)."""
        mujoco, model, data = self.mujoco, self.model, self.data
        mujoco.mj_resetData(model, data)
        data.qpos[self.places], data.qvel[self.dofs] = np.split(start, 2)
        for actuator, position in zip(self.actuators, data.qpos[self.places], strict=True):
            if has_delays() and model.actuator_delay[actuator]:
                past = np.full((model.actuator_history[actuator, 0], 1), position)
                mujoco.mj_initCtrlHistory(model, data, actuator, None, past)
        path = np.empty_like(targets)
        for row, target in enumerate(targets):
            data.ctrl[self.controls] = target
            mujoco.mj_step(model, data, self.substeps)
            path[row] = data.qpos[self.places]
        return path
