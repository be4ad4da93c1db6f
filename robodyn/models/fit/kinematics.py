"""Stage: the rigid-body chain's geometry and gains, from a URDF or from the log."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from robodyn.errors import InputError
from robodyn.joint_names import spelled_like
from robodyn.logs.joints import Joints
from robodyn.models.fit.chain_search import GENERATIONS, ChainSearch
from robodyn.models.fit.processes import Processes
from robodyn.models.fit.workers import Workers
from robodyn.models.rows import Rows
from robodyn.models.term_sum import TermSum
from robodyn.models.terms.rigid_body import anchors
from robodyn.rigid.chain import Chain
from robodyn.rigid.description import Description
from robodyn.rigid.urdf import read_urdf

GENERATION_STEPS = 300  # of the progress bar: a generation takes about as long as this many training steps
SEARCH_STEPS = (GENERATIONS + 1) * GENERATION_STEPS


def fit_kinematics(
    fits: Sequence[TermSum],
    seen: Sequence[Rows],
    search: ChainSearch,
    generator: torch.Generator,
    team: Workers,
    processes: Processes,
) -> None:
    """Search on the rows of the first fit, refine on those of each other one, and anchor passive joints."""
    # Rounding differs between processors, and may lead the search to another chain.
    found = processes.first(search.search(seen[0], generator, lambda: team.advance(GENERATION_STEPS)))

    def install(fit: TermSum, rows: Rows) -> None:
        table = found if fit is fits[0] else search.refine(found, rows)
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

    team.map(install, fits, seen)


def known_chain(
    urdf: Description | None, gravity: Sequence[float] | None, joints: Joints
) -> tuple[Chain | None, Joints]:
    """The URDF's chain, if there is one, and the joints with its names if they had none."""
    if urdf is None:
        if gravity is not None:
            raise InputError("gravity is given in a URDF's frame; without a URDF its direction is learned")
        return None, joints
    names = read_urdf(urdf).names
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
