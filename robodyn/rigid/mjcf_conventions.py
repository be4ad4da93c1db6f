"""An MJCF rewritten in a log's conventions. The robot, its tendons and its keyframes stay what they were.

`qpos` is then the logged position. A motor's `ctrl` pushes in the logged direction, and a servo's is the
logged position.
"""

from collections.abc import Sequence
from xml.dom.minidom import Element

import numpy as np

from robodyn.rigid.compiled_mjcf import CompiledMjcf
from robodyn.rigid.conventions import JointConvention, by_joint
from robodyn.rigid.elements import children, numbers, set_values
from robodyn.rigid.mjcf_actuator import Actuator
from robodyn.rigid.urdf_limits import FREE

RANGE_OF_INPUT = {"vel": "velrange", "ff": "ffrange"}  # of a PID controller. Any other is "ctrlrange".
Conventions = dict[int, JointConvention]  # by the entry of a vector, such as `ctrl`


def mjcf_as_logged(mjcf: CompiledMjcf, conventions: Sequence[JointConvention]) -> None:
    model, joints = mjcf.model, list(by_joint(conventions, mjcf.joint_names).values())
    changed = {number: each for number, each in enumerate(joints) if each.differs}
    for number, convention in changed.items():
        _map_joint(mjcf, number, convention)
    shifts = [_map_tendon(mjcf, number, joints) for number in range(model.ntendon)]
    for number, equality in enumerate(mjcf.section("equality")):
        if equality.tagName == "joint":
            # Its polynomial is in the distances from the joints' references, so only directions count.
            follower, leader = model.eq_obj1id[number], model.eq_obj2id[number]
            signs = joints[follower].direction * joints[leader].direction ** np.arange(5)
            if (signs != 1).any():
                set_values(equality, polycoef=signs * model.eq_data[number, :5])

    entries: dict[str, Conventions] = {
        "qpos": {model.jnt_qposadr[number]: each for number, each in changed.items()},
        "qvel": {model.jnt_dofadr[number]: each.of_rates for number, each in changed.items()},
        "ctrl": {},
        "act": {},
    }
    for actuator, element in zip(Actuator.all_of(model), mjcf.section("actuator"), strict=True):
        if actuator.transmission == "tendon":
            target = JointConvention("", 1, shifts[actuator.target])
        elif actuator.on_joint:
            target = joints[actuator.target]
        else:
            continue
        if target.differs:
            controls, activations = _map_actuator(mjcf, actuator, element, target)
            entries["ctrl"] |= controls
            entries["act"] |= activations
    for number, key in enumerate(mjcf.section("keyframe")):
        for vector, by_entry in entries.items():
            old = getattr(model, f"key_{vector}")[number]
            new = [by_entry[entry].logged(x) if entry in by_entry else x for entry, x in enumerate(old)]
            if not np.array_equal(new, old):
                set_values(key, **{vector: new})


def _map_joint(mjcf: CompiledMjcf, number: int, convention: JointConvention) -> None:
    model, element, unit = mjcf.model, mjcf.joints[number], mjcf.unit(number)
    # As it is written: the compiled axis has been turned by any frames around the joint.
    axis = next(each for each in mjcf.spec.joints if each.id == number).axis
    reference = model.qpos0[model.jnt_qposadr[number]]
    set_values(element, axis=convention.direction * axis, ref=unit * convention.logged(reference))
    if model.jnt_limited[number]:
        set_values(element, range=unit * np.array(convention.logged_range(model.jnt_range[number])))
    if model.jnt_actfrclimited[number]:
        set_values(element, actuatorfrcrange=convention.of_rates.logged_range(model.jnt_actfrcrange[number]))


def _map_tendon(mjcf: CompiledMjcf, number: int, joints: list[JointConvention]) -> float:
    """Returns by how much the tendon's length was larger before."""
    tendon, shift = mjcf.section("tendon")[number], 0.0
    for part in children(tendon, "joint"):
        convention = joints[mjcf.joint_names.index(part.getAttribute("joint"))]
        if convention.differs:
            (coefficient,) = numbers(part, "coef", [0])
            set_values(part, coef=convention.direction * coefficient)
            shift += coefficient * convention.zero
    if shift and mjcf.model.tendon_limited[number]:
        set_values(tendon, range=mjcf.model.tendon_range[number] - shift)
    return shift


def _map_actuator(
    mjcf: CompiledMjcf, actuator: Actuator, element: Element, target: JointConvention
) -> tuple[Conventions, Conventions]:
    """Returns what becomes of its entries of `ctrl` and of `act`."""
    model, gear = mjcf.model, mjcf.model.actuator_gear[actuator.output]
    length = JointConvention("", target.direction, gear[0] * target.zero)
    if not (actuator.law == "pid" or (actuator.affine and not actuator.bias[0])):
        # A muscle, say, acts differently in its two directions. It keeps them, through the sign of its gear.
        length = JointConvention("", 1, length.zero)
        set_values(element, gear=target.direction * gear)
    rate = length.of_rates
    if (lengths := model.actuator_lengthrange[actuator.output]).any():
        set_values(element, lengthrange=length.logged_range(lengths))
    if length.direction < 0 and (forces := actuator.stated_range("force", actuator.number)) != FREE:
        set_values(element, forcerange=rate.logged_range(forces))

    drive = rate
    if actuator.affine and actuator.gain:
        drive = JointConvention("", length.direction, -actuator.bias[1] * length.zero / actuator.gain)
    meanings = {"pos": length, "ctrl": rate if actuator.dynamics == "integrator" else drive}
    controls = {entry: meanings.get(meaning, rate) for meaning, entry in actuator.controls.items()}
    ranges = {
        RANGE_OF_INPUT.get(meaning, "ctrlrange"): (controls[entry], actuator.control_range(meaning))
        for meaning, entry in actuator.controls.items()
    }
    ranges["actrange"] = drive, actuator.stated_range("act", actuator.number)
    if getattr(next(each for each in mjcf.spec.actuators if each.id == actuator.number), "inheritrange", 0):
        ranges.pop("actrange" if actuator.dynamics == "integrator" else "ctrlrange", None)  # it follows
    for name, (convention, ends) in ranges.items():
        if ends != FREE and convention.differs:
            name = "posrange" if name == "ctrlrange" and element.hasAttribute("posrange") else name
            set_values(element, **{name: convention.logged_range(ends)})

    first, count = model.actuator_actadr[actuator.number], model.actuator_actnum[actuator.number]
    activations = dict.fromkeys(range(first, first + count), drive)
    return controls, activations | ({first: length} if actuator.slew_rate else {})
