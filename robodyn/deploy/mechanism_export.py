"""A mechanism that was fitted on transitions, as a URDF or an MJCF file."""

import math
from pathlib import Path
from xml.dom.minidom import Document

import numpy as np

from robodyn.deploy.description_export import FittedRobot, description_of
from robodyn.deploy.description_file import DescriptionFile, is_mjcf
from robodyn.errors import InputError
from robodyn.forward.learned import LearnedDynamics
from robodyn.forward.mechanism.model import MechanismModel
from robodyn.forward.mechanism.physical import Physical, physical_of
from robodyn.logs.joints import default_names
from robodyn.models.physical.geometry import Geometry
from robodyn.rigid.compiled_mjcf import CompiledMjcf
from robodyn.rigid.description import Description
from robodyn.rigid.editing import UNLIMITED
from robodyn.rigid.elements import children, last_child, put, remove, root_of, set_values
from robodyn.rigid.mjcf_writer import add_tendon

POSES = 20
FAR = 1e6  # rad or m: MuJoCo has no constant load, but a soft spring from so far away is one


def write_mechanism(dynamics: LearnedDynamics, path: Path, overwrite: bool) -> list[Path]:
    """What the file lacks is said in warnings."""
    if dynamics.mechanism is None or dynamics.structure is None:
        raise InputError(f"this model has no mechanism to write as {path.suffix}. {dynamics.summary()}")
    model = dynamics.mechanism
    physical = physical_of(model.physics)
    stated = [joint.name for joint in model.entries.joints or () if joint.name]
    names = stated or list(default_names(len(physical.inertial)))
    fitted = _fitted_robot(physical, names, dynamics.description)
    file = DescriptionFile(fitted.source, path)
    with file.scratch(overwrite) as scratch:
        document = fitted.document(file)
        if is_mjcf(path):
            _complete_mjcf(CompiledMjcf(document, path), physical, names)
        else:
            _set_urdf_stops(document, physical, names)
        file.notes += _omissions(model, physical, path)
        file.write(document, scratch, _headline(model, physical, names, dynamics.description))
    return [path]


def _fitted_robot(physical: Physical, names: list[str], description: Description | None) -> FittedRobot:
    source = description or description_of(physical.chain, names)
    drives = np.c_[physical.viscous_friction, physical.coulomb_friction, physical.rotor_inertia]
    low, high = physical.stops.clip(-math.pi, math.pi).T
    return FittedRobot(
        source=source,
        geometry=Geometry(source, names, ()),
        inertial=physical.inertial,
        drives=drives,
        coupling=np.eye(len(names)),
        joint_drives=drives,
        poses=np.random.default_rng(0).uniform(low, high, (POSES, len(names))),
    )


def _complete_mjcf(mjcf: CompiledMjcf, physical: Physical, names: list[str]) -> None:
    """With the springs, the stops, and a motor for each action in place of the description's actuators."""
    for column, number in enumerate(mjcf.numbers_of(names)):
        joint, unit = mjcf.joints[number], mjcf.unit(number)
        set_values(joint, name=names[column], actuatorfrclimited="false")
        offset = physical.offset[column]
        if stiffness := max(physical.spring_stiffness[column], abs(offset) / FAR, key=abs):
            set_values(joint, stiffness=stiffness, springref=-unit * offset / stiffness)
        if np.isfinite(stops := physical.stops[column]).any():
            set_values(joint, limited="true", range=unit * stops.clip(-UNLIMITED, UNLIMITED))
    sensors = [each for each in mjcf.root.getElementsByTagName("*") if each.hasAttribute("actuator")]
    for element in (*children(mjcf.root, "actuator"), *sensors):
        remove(element)
    mjcf.clear_keyframe_inputs()
    motors = last_child(mjcf.root, "actuator")
    for action, gains in enumerate(physical.gains.T):
        motor = last_child(motors, "motor")
        set_values(motor, name=f"action{action}", ctrllimited="false", forcelimited="false")
        driven = gains.nonzero()[0]
        if len(driven) > 1:
            shares = {names[joint]: gains[joint] for joint in driven}
            set_values(motor, tendon=add_tendon(mjcf, f"action{action}", shares), gear=1)
        else:
            joint_number = int(np.abs(gains).argmax())
            set_values(motor, joint=names[joint_number], gear=gains[joint_number])


def _set_urdf_stops(document: Document, physical: Physical, names: list[str]) -> None:
    joints = {joint.getAttribute("name"): joint for joint in children(root_of(document), "joint")}
    for name, stops in zip(names, physical.stops, strict=True):
        if np.isfinite(stops).any() and joints[name].getAttribute("type") != "continuous":
            low, high = stops.clip(-UNLIMITED, UNLIMITED)
            put(joints[name], "limit", lower=low, upper=high)


def _headline(
    model: MechanismModel, physical: Physical, names: list[str], description: Description | None
) -> str:
    joints = zip(names, model.observation.positions, strict=True)
    entries = ", ".join(f"{name} is state{list(position)}" for name, position in joints)
    scale = "are only as right as the description's" if description else "have an arbitrary common scale"
    return f"{entries}. A step is {physical.dt:.4g} s. Masses and efforts {scale}."


def _omissions(model: MechanismModel, physical: Physical, path: Path) -> list[str]:
    notes = []
    if delay := float(model.physics.delay):
        notes.append(f"It lacks the actions' delay of {delay * physical.dt:.3g} s.")
    if not is_mjcf(path):
        gains = np.array2string(physical.gains, precision=4, separator=", ", max_line_width=10**6)
        notes.append(
            "A URDF has no place for rotor inertia, springs, constant loads or motors, which an MJCF file "
            f"(.xml) keeps. The joints' efforts are {' '.join(gains.split())} times the action."
        )
    return notes
