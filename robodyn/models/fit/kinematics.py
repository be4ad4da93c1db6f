"""The rigid-body chain's geometry and gains, from a URDF or from the log."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from robodyn.errors import InputError
from robodyn.joint_names import spelled_like
from robodyn.logs.joints import Joints
from robodyn.models.fit.chain_search import GENERATIONS, ChainSearch
from robodyn.models.fit.conventions import Conventions, Trial
from robodyn.models.fit.processes import Processes
from robodyn.models.fit.sample import Sample
from robodyn.models.fit.workers import Workers
from robodyn.models.rows import Rows
from robodyn.models.scales import Scales, continuous_joints
from robodyn.models.spec import Topology
from robodyn.models.term_sum import TermSum
from robodyn.models.terms.rigid_body import anchors
from robodyn.rigid.chain import Chain
from robodyn.rigid.description import Description
from robodyn.rigid.urdf import read_urdf

GENERATION_STEPS = 300  # of the progress bar: a generation takes about as long as this many training steps
SEARCH_STEPS = (GENERATIONS + 1) * GENERATION_STEPS


class Kinematics:
    """What is known of the robot before its log is fitted.

    Attributes:
        joints: the sample's, with the URDF's names if they had none.
        given: the conventions that the log is taken to follow.
    """

    def __init__(
        self,
        sample: Sample,
        urdf: Description | None,
        gravity: Sequence[float] | None,
        device: torch.device,
        processes: Processes,
    ) -> None:
        self.known, self.joints = _known_chain(urdf, gravity, sample.joints)
        self.device, self.processes = device, processes
        stated = () if self.known is None else self.known.mimics
        self.found_mimics, self.mimics = () if stated else sample.mimics, stated or sample.mimics
        if (known := self.known) is not None and self.found_mimics:
            frames, down = (known.rotation, known.translation), known.gravity.tolist()
            self.known = Chain(*frames, known.prismatic, known.parents, down, self.mimics)
        weightless = gravity is not None and not any(gravity)
        self.given = Conventions(tuple(range(len(self.joints))), gravity=not weightless)

    def scales(self, rows: Rows, conventions: Conventions) -> Scales:
        prismatic, known = tuple(kind == "prismatic" for kind in self.joints.types), self.known
        topology = Topology(
            parents=conventions.parents if known is None else known.parents,
            prismatic=prismatic if known is None else known.prismatic,
            actuated=self.joints.actuated,
            continuous=continuous_joints(rows.q, prismatic),
            mimics=self.mimics,
        )
        scales = Scales(topology).to(self.device).measure(rows)
        scales.sign[sorted(conventions.flipped)] = -1
        return scales

    def search(self, rows: Rows, conventions: Conventions) -> ChainSearch:
        scales, is_torque = self.scales(rows, conventions), self.joints.effort == "torque"
        return ChainSearch(scales, self.known, is_torque, conventions.gravity)

    def trial(
        self,
        rows: Rows,
        conventions: Conventions,
        generator: torch.Generator,
        team: Workers,
        counted: bool = False,
    ) -> Trial:
        """Only a `counted` search moves the progress bar."""
        search = self.search(rows, conventions)
        table = search.search(rows, generator, lambda: team.advance(GENERATION_STEPS * counted))
        return Trial(conventions, search, table, rows)


def install_chain(fit: TermSum, rows: Rows, search: ChainSearch, table: Tensor, refine: bool) -> None:
    """Give a blank fit of these rows its geometry and gains, and anchor its passive joints."""
    table = search.refine(table, rows) if refine else table
    term, gain, passive = fit.rigid_body, search.gain(table), fit.spec.topology.passive
    assert term is not None
    term.chain.load_state_dict(search.chain(table).state_dict())
    term.inertial_scale.copy_(search.scale)
    # A passive joint's gain stood for the unknown size of its inertia, which its anchor now carries.
    term.gain.copy_(gain)
    term.gain[passive] = 1.0
    made_up, _ = anchors(fit.scales, rows.size, gain)
    for number, joint in enumerate(passive):
        fit.posterior.moments[joint] = fit.moments_of(made_up.take(slice(number, number + 1)))[joint]


def _known_chain(
    urdf: Description | None, gravity: Sequence[float] | None, joints: Joints
) -> tuple[Chain | None, Joints]:
    """The URDF's chain, if there is one, and the joints with its names if they had none."""
    if urdf is None:
        if gravity is not None and not np.array_equal(gravity, (0, 0, 0)):
            raise InputError("gravity is given in a URDF's frame; without a URDF its direction is learned")
        return None, joints
    whole = read_urdf(urdf)
    names, followers = whole.names, [whole.names[mimic.link] for mimic in whole.chain.mimics]
    if len(joints) == len(names) - len(followers):
        names = tuple(name for name in names if name not in followers)
    if not joints.named and not set(spelled_like(joints.names, names)) <= set(names):
        if len(names) != len(joints):
            raise InputError(
                f"the log has {len(joints)} unnamed joints, and {urdf} has {len(names)} "
                f"({', '.join(names)}): say which they are with joint_names"
            )
        joints = replace(joints, names=names)
    chain = read_urdf(urdf, joints.names).chain
    for name, kind, slides in zip(joints.names, joints.types, chain.prismatic, strict=False):
        if slides != (kind == "prismatic"):
            raise InputError(f"{name} is {kind} in the log, and not in {urdf}: pass --joint-types")
    return chain, joints
