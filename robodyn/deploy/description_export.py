"""A model's mechanism as a URDF or an MJCF file. See docs/how-to/mechanism.md."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.dom.minidom import Document

import numpy as np
import torch
from scipy.optimize import nnls

from robodyn.deploy.description_error import FileError, file_error, states_like_the_log
from robodyn.deploy.description_file import DescriptionFile, bare_description, is_mjcf
from robodyn.models.inverse import InverseDynamics, core_of
from robodyn.models.physical.geometry import Geometry
from robodyn.models.physical.links import shared_out
from robodyn.rigid.chain import Chain
from robodyn.rigid.compiled_mjcf import CompiledMjcf
from robodyn.rigid.description import Description
from robodyn.rigid.editing import NO_DRIVE, JointDynamics
from robodyn.rigid.inertia import pseudo_inertia
from robodyn.rigid.mjcf_overrides import neutralise
from robodyn.rigid.mjcf_writer import add_tendon
from robodyn.rigid.urdf_writer import chain_as_urdf


class FittedRobot(NamedTuple):
    """What goes into a description, whichever model it comes from.

    Attributes:
        inertial: (links, 10).
        drives: (motors, 3), as in `JointDynamics`.
        coupling: (motors, joints), as in `Robot`.
        joint_drives: (joints, 3), the nearest that joints without rotors and couplings can get.
        poses: (rows, links), positions like those that it was fitted on.
    """

    source: Description
    geometry: Geometry
    inertial: np.ndarray
    drives: np.ndarray
    coupling: np.ndarray
    joint_drives: np.ndarray
    poses: np.ndarray

    def document(self, file: DescriptionFile) -> Document:
        robot = self.geometry.robot
        bodies = shared_out(self.geometry, pseudo_inertia(self.inertial))
        if not is_mjcf(file.path):
            return file.as_urdf(bodies, self._by_joint(self.joint_drives))
        alone = np.count_nonzero(self.coupling, axis=1) == 1
        document = file.as_mjcf(robot, bodies, self._by_joint(self.drives * alone[:, None]))
        mjcf = CompiledMjcf(document, file.path)
        file.changes += neutralise(mjcf, robot.link_joints, self.poses, self.source.gravity)
        for motor in np.flatnonzero(~alone):
            row = zip(robot.names, self.coupling[motor], strict=True)
            shares = {name: share for name, share in row if share}
            add_tendon(mjcf, f"{robot.names[motor]}_motor", shares, JointDynamics(*self.drives[motor]))
        return document

    def _by_joint(self, drives: np.ndarray) -> dict[str, JointDynamics]:
        """From (joints, 3). A mimic joint's friction is part of its leader's."""
        robot = self.geometry.robot
        own = dict(zip(robot.names, map(JointDynamics._make, drives), strict=True))
        return dict.fromkeys(robot.link_joints, NO_DRIVE) | own


def write_description(model: InverseDynamics, path: Path, overwrite: bool) -> list[Path]:
    """A URDF, or for the suffix .xml an MJCF file. What the file lacks or changes is said in warnings."""
    core_of(model)  # refuses what is no fitted model
    fitted = _fitted_robot(model)
    file = DescriptionFile(fitted.source, path)
    file.notes += model.mechanism.notes
    if model.mechanism.chain.mimics and "<mimic" not in fitted.source.urdf:
        file.notes.append(
            "It lacks the coupling of the mimic joints that the fit found: add it to the description."
        )
    with file.scratch(overwrite) as scratch:
        document = fitted.document(file)
        file.write(document, scratch)  # to be loaded again, for the accuracy that it then states
        error = file_error(model, scratch, fitted.geometry.robot)
        if is_mjcf(path) and not error.exact.all():
            joints = model.joints
            each = map("{:.3g} {} at {}".format, error.from_mechanism, joints.effort_units, joints.names)
            file.notes.append(
                "In MuJoCo, something else in the description overrules the fit, such as an equality or a "
                f"plugin: the efforts differ from the mechanism's by {', '.join(each)}."
            )
        file.write(document, scratch, _accuracy(model, path, error))
    return [path]


def accuracy_lost(model: InverseDynamics, path: Path) -> str:
    """What the file that `write_description` wrote loses against the whole model, in a sentence."""
    return _accuracy(model, path, file_error(model, path, _fitted_robot(model).geometry.robot))


def _fitted_robot(model: InverseDynamics) -> FittedRobot:
    arm = model.mechanism
    source = model.description or description_of(arm.chain, model.joints.names)
    states = states_like_the_log(model)
    each = zip(states.qd.T, arm.friction(states.qd).T, strict=True)
    joint_drives = [[*nnls(np.c_[speed, np.sign(speed)], friction)[0], 0] for speed, friction in each]
    return FittedRobot(
        source=source,
        geometry=Geometry(source, model.joints.names, arm.chain.mimics),
        inertial=arm.inertial,
        drives=arm.drives,
        coupling=arm.coupling,
        joint_drives=np.array(joint_drives),
        poses=arm.chain.link_positions(torch.tensor(states.q)).numpy(),
    )


def description_of(chain: Chain, names: Sequence[str]) -> Description:
    """Of a geometry that was learned."""
    return bare_description(chain_as_urdf(chain, names), names, chain.gravity.tolist())


def _accuracy(model: InverseDynamics, path: Path, error: FileError) -> str:
    driven = np.array(model.joints.actuated)
    names, units = (np.array(labels)[driven] for labels in (model.joints.names, model.joints.effort_units))
    on_log, full = error.on_log[driven], model.mechanism.rmse["model"][driven]
    each = ", ".join(map("{} {:.3g} against {:.3g} {}".format, names, on_log, full, units))
    ratio = np.exp(np.log((on_log + 1e-12) / (full + 1e-12)).mean())
    text = f"On motion like the fitted log's, the file's RMSE is {ratio:.2f} times the model's ({each})."
    if not is_mjcf(path):
        text += " A URDF has no place for rotor inertia or coupled motors, which an MJCF file (.xml) keeps."
    return text
