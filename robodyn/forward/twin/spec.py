"""All of a twin but its arrays, as its file's header holds it. See docs/reference/files.md."""

from dataclasses import dataclass

from robodyn.errors import InputError
from robodyn.logs.joints import Joints, matching_columns
from robodyn.logs.log import Log
from robodyn.rigid.description import Description
from robodyn.robot.parts.base import Part
from robodyn.storage.versioned import FileFormat

PerJoint = tuple[float, ...]


@dataclass(frozen=True)
class Shown:
    """What the log showed of each joint, in SI units.

    Attributes:
        seconds: of motion in all.
        lowest, highest: positions.
        speed, acceleration, following_error: the largest sizes.
        resolution: the smallest move of the encoder.
        driven: whether the target ever changed.
    """

    seconds: float
    lowest: PerJoint
    highest: PerJoint
    speed: PerJoint
    acceleration: PerJoint
    following_error: PerJoint
    resolution: PerJoint
    driven: tuple[bool, ...]


@dataclass(frozen=True)
class TwinSpec:
    """
    Attributes:
        dt: seconds a step.
        parts: each one's class by name, and its constructor's arguments.
        description: with the zeros and directions that the fit found as its `conventions`.
        scale: what gives efforts their unit: "description" or "effort". Without, each position gain is 1.
        waves, compensated: see `ServoRobot`.
        corrected: the joints that have a residual.
        draws: how many the posterior's Gaussian has.
        fitted: for each joint, the parameters that the log supports. The others are off.
        plain: by parameter, the best servos that have only what MuJoCo's have.
        held_out_error: the mean absolute error of replays by refits without those rows or a residual.
        target_error: the same of the target itself.
    """

    dt: float
    joint_names: tuple[str, ...]
    joint_types: tuple[str, ...]
    parts: tuple[tuple[str, dict[str, int]], ...]
    description: Description | None
    scale: str | None
    waves: tuple[tuple[int, ...], ...]
    compensated: bool
    corrected: tuple[int, ...]
    draws: int
    fitted: tuple[tuple[str, ...], ...]
    plain: dict[str, PerJoint]
    shown: Shown
    held_out_error: PerJoint
    target_error: PerJoint

    @property
    def joints(self) -> Joints:
        return Joints.with_defaults(len(self.joint_names), self.joint_names, self.joint_types)

    def columns_in(self, log: Log) -> list[int]:
        """The log's column for each joint."""
        return matching_columns(log.joints, self.joints, compare_effort=False, other="the twin")

    def built_parts(self) -> list[Part]:
        """Only classes that the program has defined count. A file's names are never imported."""
        classes, waiting = {}, [Part]
        while waiting:
            classes[waiting[0].__name__] = waiting[0]
            waiting += waiting.pop(0).__subclasses__()
        if unknown := [name for name, _ in self.parts if name not in classes]:
            raise InputError(f"the twin has an actuator part {unknown[0]}: import the module that defines it")
        return [classes[name](**arguments) for name, arguments in self.parts]


TWIN_FILE = FileFormat("twin", TwinSpec)
