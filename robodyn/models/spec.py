"""A model as plain data: its joints, its terms, and every constant that gives its arrays their meaning.

A model file holds all of this, so a changed default changes only the models that are fitted afterwards.
"""

from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import force_setattr

from robodyn.errors import InputError
from robodyn.rigid.chain import Mimic

MOST_JOINTS = 24


class Topology(Struct, frozen=True, kw_only=True):
    """One entry per joint. `parents` and `prismatic` go on with the mimic joints that the log lacks."""

    parents: tuple[int, ...]  # -1 for the base
    prismatic: tuple[bool, ...]
    actuated: tuple[bool, ...]
    continuous: tuple[bool, ...]  # it turns so far that only its sine and cosine mean something
    mimics: tuple[Mimic, ...] = ()
    weightless: tuple[int, ...] = ()  # the joints whose logged effort leaves gravity out, if others have it
    swinging: tuple[int, ...] = ()  # those on which the weight acts as a sine of their own angle
    # If any motor turns with several joints: the transmission, with each row over its own joint's ratio.
    coupling: tuple[tuple[float, ...], ...] = ()

    def __post_init__(self) -> None:
        if len(self.parents) > MOST_JOINTS:
            raise InputError(
                f"a model has at most {MOST_JOINTS} joints, not {len(self.parents)}: fit each limb alone"
            )

    @property
    def joints(self) -> int:
        return len(self.actuated)

    @property
    def depths(self) -> list[int]:
        """How many joints lie between each and the base."""

        def depth(joint: int) -> int:
            return -1 if joint < 0 else 1 + depth(self.parents[joint])

        return [depth(joint) for joint in range(self.joints)]

    @property
    def driven(self) -> list[int]:
        return [joint for joint, actuated in enumerate(self.actuated) if actuated]

    @property
    def coupled_motors(self) -> list[int]:
        """Those that turn with another joint than their own."""
        return [motor for motor, row in enumerate(self.coupling) if any(row[:motor] + row[motor + 1 :])]

    @property
    def followers(self) -> list[int]:
        """The mimic joints."""
        return [mimic.link for mimic in self.mimics]

    @property
    def passive(self) -> list[int]:
        """The joints without a motor, and with a motion of their own."""
        return [j for j, actuated in enumerate(self.actuated) if not actuated and j not in self.followers]


class TermSpec(Struct, frozen=True, tag_field="term", forbid_unknown_fields=True):
    """A term's constants. The `tag` of a subclass is the term's name, in files too."""

    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)

    def suits(self, topology: Topology) -> bool:
        """Whether a model of this robot has a use for the term."""
        return True


class CalibrationSpec(Struct, frozen=True, kw_only=True):
    ratio_offset: float = 0.5  # added to a residual's variance ratio, so that its odds stay finite
    new_pose_distance: float = 0.1  # outside the logged positions, as a share of their range
    new_pose_factor: float = 2.25  # on variances there: held-out regions reach too little outside to learn it
    least_range: float = 0.01  # rad or m, added to each joint's logged range
    # A slow log hides more of the inertia than its own hardest accelerations show.
    hard_acceleration: float | None = 2.5  # times the typical one: harder motion counts as a new pose


AnyTerm = TypeVar("AnyTerm", bound=TermSpec)


class ModelSpec(Struct, Generic[AnyTerm], frozen=True):
    topology: Topology
    terms: tuple[AnyTerm, ...]
    calibration: CalibrationSpec = CalibrationSpec()
    most_counted_rows: int = 50_000  # more than this do not narrow the posterior: no model is that exact

    def __post_init__(self) -> None:
        force_setattr(self, "terms", tuple(term for term in self.terms if term.suits(self.topology)))
