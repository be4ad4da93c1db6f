"""What every term offers, and the linear ones, whose weights share one posterior.

A new term is one file with a `TermSpec` and a subclass of `LinearTerm` or `ResidualTerm`, and one entry in
`DEFAULT_TERMS`. Its constants belong in the spec and what it learns in buffers: both are saved. Its code is
traced to C, so it must not branch on values.
"""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from robodyn.models.rows import Rows
from robodyn.models.scales import Scales
from robodyn.models.spec import TermSpec, Topology


class VariancePart(NamedTuple):
    """A source of variance. The calibration scales it by `least` plus a factor of about `typical`."""

    name: str
    typical: float
    least: float = 0.0
    epistemic: bool = False
    grows_in_new_poses: bool = False


class PhysicalColumns(NamedTuple):
    """Those of a term's columns whose weights add up to one of a motor's `DRIVE_PARAMETERS`."""

    motor: int  # and the joint whose weights they are, unless the term is shared
    parameter: str
    columns: Sequence[int]  # with the parameter's ideal shape first
    unit: float  # the parameter for a weight of 1, in the log's effort


TERM_CLASSES: dict[type[TermSpec], type["Term"]] = {}


class Term(nn.Module):
    """Turns states into `size` feature columns per joint. Subclass it as `class Spring(..., spec=Spec)`."""

    size: int
    variance_parts: ClassVar[tuple[VariancePart, ...]] = ()

    def __init_subclass__(cls, spec: type[TermSpec] | None = None) -> None:
        if spec is not None:
            TERM_CLASSES[spec] = cls

    def __init__(self, spec: Any, topology: Topology) -> None:
        super().__init__()
        self.name = spec.name
        self.spec = spec
        self.topology = topology

    def columns(self, rows: Rows, scales: Scales) -> Tensor:
        """(joints, size, rows)."""
        raise NotImplementedError


class LinearTerm(Term):
    """Effort that is linear in its columns, which are scaled for weights of about 1 or less.

    Only `size` and `columns` are needed. Weights are passed as (joints, size).
    """

    shared: ClassVar[bool] = False  # whether all joints have the same weights
    non_negative: tuple[int, ...] = ()  # columns whose weight is held at zero if it would be negative
    corrective: tuple[int, ...] = ()  # columns whose prior is bounded by the error of all others

    @property
    def prior_groups(self) -> Iterable[int]:
        """A label per column. Weights with the same label have the same prior precision."""
        return range(self.size)

    def effort(self, weights: Tensor, rows: Rows, scales: Scales) -> Tensor:
        """(rows, joints)."""
        return (weights[:, None] @ self.columns(rows, scales))[:, 0].T

    def effort_parts(self, weights: Tensor, rows: Rows, scales: Scales) -> dict[str, Tensor]:
        """The effort, split into parts that a user knows."""
        return {self.name: self.effort(weights, rows, scales)}

    def variances(self, rows: Rows, scales: Scales, noise: Tensor) -> dict[str, Tensor]:
        """(rows, joints) for each of `variance_parts`, given the variance of the linear terms' error."""
        return {}

    def mechanics(self, weights: Tensor, scales: Scales) -> dict[str, Any]:
        """The fields of `model.Mechanics` that this term knows. Inertia and friction add up over terms."""
        return {}

    def physical_columns(self, scales: Scales) -> Iterable[PhysicalColumns]:
        return ()

    def refresh(self, weights: Tensor, scales: Scales) -> None:
        """Recompute whatever the term keeps that follows from its weights."""

    def reduced_size(self, joint: int) -> int:
        return self.size

    def reduced_columns(self, rows: Rows, scales: Scales) -> Iterable[Tensor]:
        """For each joint, (reduced size, rows): as few columns as give the same predictions."""
        return self.columns(rows, scales).unbind()

    def expansions(self, like: Tensor) -> Iterable[Tensor]:
        """For each joint, the matrix (size, reduced size) that takes those back to `columns`."""
        return [torch.eye(self.size).to(like)] * self.topology.joints


def total(values: Iterable[Tensor]) -> Tensor:
    """Their sum, without the addition to 0 that `sum` starts with."""
    first, *others = values
    return sum(others, first)


def below(values: Tensor, threshold: float) -> Tensor:
    """A smooth step from 1 at zero, through 1/2 at ± the threshold, to 0."""
    return (1 + (values / threshold).square()).reciprocal()
