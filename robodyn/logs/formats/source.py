"""What every file format looks like to the rest of the package."""

import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.flaws import Flaw
from robodyn.logs.names import Shapes
from robodyn.storage.atomic import PathArg

MAX_NAMES = 1000


@dataclass
class Source:
    """An open file.

    Attributes:
        format: in words, for people.
        shapes: of each numeric array, by name. Groups, structs and fields are joined with "/".
        load: reads the named arrays.
        settings: what the file says about itself, as keys of a layout.
        units: of the arrays for which the file states one.
        noted_units: from comments and descriptions, by the name of an array, a signal or a kind of effort.
        lines: of a text table, whose arrays are its columns: the line number of each row.
        remarks: what may explain why a signal is not found.
        load_rows: like `load`, for the slice `rows` of each array, if the format can read part of one.
        first_row: where in the file these arrays start.
        flaws: those that a log in robodyn's own format was saved with.
        converted: whether it is such a log, to which no layout, unit or gain applies.
    """

    format: str
    shapes: Shapes
    load: Callable[[Collection[str]], dict[str, np.ndarray]]
    settings: dict[str, Any] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    noted_units: dict[str, str] = field(default_factory=dict)
    lines: np.ndarray | None = None
    remarks: list[str] = field(default_factory=list)
    load_rows: Callable[..., dict[str, np.ndarray]] | None = None
    first_row: int = 0
    flaws: tuple[Flaw, ...] = ()
    converted: bool = False

    @property
    def is_table(self) -> bool:
        return self.lines is not None


def in_memory(format: str, arrays: dict[str, np.ndarray], **settings: Any) -> Source:
    shapes = {name: array.shape for name, array in arrays.items()}
    return Source(format, shapes, lambda names: {name: arrays[name] for name in names}, settings)


def numeric_parts(name: str, shape: tuple[int, ...], dtype: np.dtype) -> Shapes:
    """The shape of a numeric array, or of each numeric field of a compound one."""
    if dtype.names is None:
        return {name: shape + dtype.shape} if dtype.base.kind in "biuf" else {}
    fields = [part for part in dtype.names if dtype[part].base.kind in "biuf"]
    return {f"{name}/{part}": shape + dtype[part].shape for part in fields}


def holds_joint_names(name: str) -> bool:
    """Whether an array or attribute is called joint_names, jointNames or the like."""
    return name.rpartition("/")[2].lower().replace("_", "") in ("jointnames", "jointname")


def strings(values: Any) -> list[str]:
    return [
        (x.decode(errors="replace") if isinstance(x, bytes) else str(x)).strip() for x in np.ravel(values)
    ]


def warn_about(path: PathArg, *notes: str) -> None:
    for note in notes:
        warnings.warn(f"{path}: {note}", RobodynWarning, stacklevel=2)


def check_size(size: float, max_gb: float) -> None:
    """Refuse `size` bytes of data beyond the limit."""
    if size > max_gb * 1e9:
        raise InputError(
            f"it holds at least {size / 1e9:.3g} GB of data, and the limit is {max_gb:g} GB: "
            "raise it with --max-gb (max_gb=) if there is memory for that"
        )
