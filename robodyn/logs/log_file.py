"""robodyn's own log format. See docs/reference/files.md."""

from dataclasses import dataclass

import numpy as np

from robodyn.logs.flaws import Flaw
from robodyn.logs.joints import Joints
from robodyn.logs.settings import Preparation
from robodyn.storage.versioned import Arrays, FileFormat


@dataclass(kw_only=True)
class LogHeader:
    """The attributes of the file's root, named like the keys of a layout, and the log's flaws."""

    joint_names: list[str] | str  # other programs may write a list of one as its entry, or the reverse
    joint_types: list[str] | str
    types_stated: bool = True
    actuated: list[bool] | None = None
    effort: list[str] | str
    effort_units: list[str] | str
    transmission: list[list[float]] | None = None
    cutoff: float | None = None
    hold: bool | None = None
    delay: float | None = None
    gap: float | None = None
    automatic: bool | None = None
    origin: str | None = None
    flaws: list[str] | None = None
    flaw_rows: list[tuple[int, int, int]] | None = None  # first, last, and how many were dropped

    @classmethod
    def describing(cls, joints: Joints, preparation: Preparation, flaws: tuple[Flaw, ...]) -> "LogHeader":
        return cls(
            joint_names=list(joints.names),
            joint_types=list(joints.types),
            types_stated=joints.types_stated,
            actuated=list(joints.actuated),
            effort=joints.effort,
            effort_units=list(joints.effort_units),
            transmission=[list(row) for row in joints.transmission or ()] or None,
            flaws=[flaw.text for flaw in flaws] or None,
            flaw_rows=[flaw[1:] for flaw in flaws] or None,
            **preparation.given(),
        )

    def stored_flaws(self) -> tuple[Flaw, ...]:
        each = zip(self.flaws or [], self.flaw_rows or [], strict=True)
        return tuple(Flaw(text, *rows) for text, rows in each)


def _from_version_1(fields: dict, arrays: Arrays) -> tuple[dict, Arrays]:
    """Version 1 wrote "revolute" whether or not anyone had said so."""
    types = np.ravel(fields.get("joint_types", [])).tolist()
    return fields | {"types_stated": set(types) != {"revolute"}}, arrays


LOG_FILE = FileFormat("log", LogHeader, [_from_version_1], plain=True)
