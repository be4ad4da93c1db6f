"""What fixes the shapes of a model's arrays."""

from dataclasses import dataclass

from robodyn.errors import InputError

MOST_JOINTS = 24
WIDEST_LAYER, MOST_LAYERS = 512, 8


@dataclass(frozen=True, kw_only=True)
class Structure:
    prismatic: tuple[bool, ...]
    actuated: tuple[bool, ...]
    free: tuple[bool, ...]  # joints that turn freely
    parents: tuple[int, ...]  # -1 for the base
    rigid: bool  # whether the model has a chain
    joint_hidden: tuple[int, ...] = (24, 12)  # layer widths of each joint's network
    robot_hidden: tuple[int, ...] = (128, 96)  # and of the whole robot's

    def __post_init__(self) -> None:
        if self.joints > MOST_JOINTS:
            raise InputError(
                f"a model has at most {MOST_JOINTS} joints, not {self.joints}: fit each limb alone"
            )
        for hidden in (self.joint_hidden, self.robot_hidden):
            if len(hidden) > MOST_LAYERS or max(hidden) > WIDEST_LAYER:
                raise InputError(
                    f"a model has at most {MOST_LAYERS} layers of {WIDEST_LAYER} units, not {hidden}"
                )

    @property
    def joints(self) -> int:
        return len(self.parents)

    @property
    def driven(self) -> list[int]:
        return [joint for joint, actuated in enumerate(self.actuated) if actuated]

    @property
    def passive(self) -> list[int]:
        return [joint for joint, actuated in enumerate(self.actuated) if not actuated]
