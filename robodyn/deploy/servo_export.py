"""A twin as an MJCF file with position actuators, and its posterior samples. See docs/how-to/deploy.md."""

from pathlib import Path
from typing import NamedTuple
from xml.dom import minidom
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from robodyn.deploy.description_file import DescriptionFile, bare_description
from robodyn.deploy.servo_error import replay_error
from robodyn.deploy.servo_values import mujocos_servos, sampled_servos
from robodyn.forward.twin.dynamics import Twin
from robodyn.logs.log import Log
from robodyn.rigid.chain import DOWNWARD, STANDARD_GRAVITY
from robodyn.rigid.compiled_mjcf import CompiledMjcf
from robodyn.rigid.description import Description
from robodyn.rigid.elements import set_values
from robodyn.rigid.inertia import MassProperties
from robodyn.rigid.mjcf_overrides import moved_bodies, neutralise
from robodyn.rigid.mjcf_servos import Servos, aim_keyframes, has_delays, substeps, widen_ranges, write_servos
from robodyn.rigid.urdf import DescribedRobot, read_urdf
from robodyn.rigid.urdf_limits import StatedLimits
from robodyn.rigid.urdf_writer import add, add_inertial, add_joint, add_motion, pose_of, text_of
from robodyn.storage.replacing import refuse_other_kind, result_path

SAMPLES = 200
POSES = 50  # at which shapes that merely overlap are looked for
LEVER_INERTIA = 0.01  # of its servo's armature, so that a lever only weighs
LEVER_SPACING = 0.1  # m


class Written(NamedTuple):
    files: list[Path]  # the MJCF, and the samples
    accuracy: str


def write_servo_mjcf(twin: Twin, path: Path, overwrite: bool, log: Log | None = None) -> Written:
    """What the file lacks or changes is said in warnings."""
    file = DescriptionFile(twin.description or _levers(twin), path)
    robot = read_urdf(file.source, twin.spec.joint_names)
    servos = mujocos_servos(twin, robot.effort_limits)
    if not has_delays():
        file.notes.append(
            "This version of MuJoCo has no delays, so they are written as damping and armature."
        )
    if twin.description is None:
        unit = "" if twin.spec.scale else ", and efforts are relative to each servo's gain"
        file.notes.append(f"Without a description, each joint is a lever of its own{unit}.")
    samples_path = path.with_name(f"{path.stem}_samples.csv")
    with file.scratch(overwrite) as scratch, result_path(samples_path, overwrite) as samples_scratch:
        if not overwrite:
            refuse_other_kind(samples_path, "export")  # before any mesh is copied
        document = _document(twin, file, robot, servos)
        model = CompiledMjcf(document, path).model
        accuracy = replay_error(twin, model, robot.names, log)
        file.write(document, scratch, accuracy, _how_to_use(twin, servos, substeps(model, twin.dt)))
        _sample_table(twin, servos).to_csv(samples_scratch, float_format="%.6g", lineterminator="\n")
    return Written([path, samples_path], accuracy)


def _document(twin: Twin, file: DescriptionFile, robot: DescribedRobot, servos: Servos) -> minidom.Document:
    document = file.as_mjcf(robot, bodies={}, drives={})
    shown = twin.spec.shown
    poses = np.random.default_rng(0).uniform(shown.lowest, shown.highest, (POSES, len(robot.names)))
    mjcf = CompiledMjcf(document, file.path)
    file.changes += neutralise(mjcf, robot.names, poses, file.source.gravity)
    if widened := widen_ranges(mjcf, robot.names, np.c_[shown.lowest, shown.highest]):
        file.changes.append(f"the range of {', '.join(widened)} is widened to the logged positions")
    if any(twin.spec.plain["gravity_compensation"]):
        for body in moved_bodies(mjcf, mjcf.numbers_of(robot.names)):
            set_values(mjcf.bodies[body], gravcomp=1)

    mjcf = CompiledMjcf(document, file.path)
    names, servos = _with_unlogged_joints(file, robot.names, servos)
    file.changes += write_servos(mjcf, names, servos, twin.dt)
    aim_keyframes(CompiledMjcf(document, file.path), names, mjcf.model)
    return document


def _with_unlogged_joints(
    file: DescriptionFile, names: tuple[str, ...], servos: Servos
) -> tuple[tuple[str, ...], Servos]:
    """A URDF has no actuators, so such a joint would dangle, where the fit took it to be held at zero."""
    if file.source.mjcf is not None:
        return names, servos
    whole = read_urdf(file.source)
    followers = [whole.names[mimic.link] for mimic in whole.chain.mimics]
    if others := [name for name in whole.names if name not in (*names, *followers)]:
        file.notes.append(
            f"The log lacks {', '.join(others)}, whose servo is only a guess: the median of the others."
        )
    typical = servos._replace(offset=0 * servos.offset)
    guesses = ([np.median(values)] * len(others) for values in typical)
    return (*names, *others), Servos(*map(np.append, servos, guesses))


def _levers(twin: Twin) -> Description:
    """Side by side. Each one's weight is the load that goes with its own joint's angle."""
    spec, robot = twin.spec, Element("robot", name="twin")
    add(robot, "link", name="base")
    for joint, (name, kind) in enumerate(zip(spec.joint_names, spec.joint_types, strict=True)):
        load = np.array([-spec.plain["cos_load"][joint], 0, -spec.plain["sin_load"][joint]])
        moment = load / STANDARD_GRAVITY
        inertia = LEVER_INERTIA * spec.plain["rotor_inertia"][joint]
        mass = max(moment @ moment / inertia, inertia)
        place = pose_of(np.eye(3), np.array([0, LEVER_SPACING * joint, 0]))
        element = add_joint(robot, name, kind, "base", f"{name}_link", place)
        add_motion(element, (0, 1, 0), StatedLimits())
        link = add(robot, "link", name=f"{name}_link")
        add_inertial(link, MassProperties(mass, moment / mass, inertia * np.eye(3)))
        visual = add(link, "visual")
        add(visual, "origin", xyz=(0, 0, -0.05))
        add(add(visual, "geometry"), "box", size=(0.02, 0.02, 0.1))
    return bare_description(text_of(robot), spec.joint_names, DOWNWARD)


def _how_to_use(twin: Twin, servos: Servos, steps: int) -> str:
    text = f"ctrl is the position target as it was logged, every {twin.dt:.4g} s or {steps} steps."
    if servos.delay.any():
        text += " After a reset, fill the delays with mj_initCtrlHistory, or the first targets are zeros."
    return text


def _sample_table(twin: Twin, servos: Servos) -> pd.DataFrame:
    # The quantity comes first, so that no joint's name can start a formula in a spreadsheet.
    columns = {
        f"{quantity}_{name}": column
        for quantity, values in sampled_servos(twin, servos, SAMPLES)._asdict().items()
        for name, column in zip(twin.spec.joint_names, values.T, strict=True)
    }
    return pd.DataFrame(columns).rename_axis("posterior_sample")
