"""`robodyn.fit`: from a log to a calibrated model."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import torch

from robodyn.bayes.arrays import seeded, usable_device
from robodyn.errors import FitError, InputError, RobodynWarning
from robodyn.files import PathArg
from robodyn.logs.joints import Joints
from robodyn.logs.log import Log
from robodyn.logs.prepare import prepare
from robodyn.models.block_training import Recipe
from robodyn.models.inverse import InverseDynamics
from robodyn.models.kinematics import GENERATIONS
from robodyn.models.metrics import score
from robodyn.models.screening import screen
from robodyn.models.stages import GENERATION_STEPS, set_up
from robodyn.models.summary import FitSummary, poor_coverage
from robodyn.models.workers import workers
from robodyn.rigid.chain import STANDARD_GRAVITY, Chain
from robodyn.rigid.urdf import read_urdf


def fit(
    log: Log,
    seed: int = 0,
    *,
    urdf: PathArg | None = None,
    gravity: Sequence[float] | None = None,
    physics: bool = True,
    device: str | torch.device = "cpu",
    progress: bool = False,
) -> InverseDynamics:
    """Learn a robot's inverse dynamics, with error bars that are calibrated on held-out regions of the log.

    Args:
        log: with efforts. Without a URDF, its joints must be in order from base to tip.
        seed: the same seed gives the same model on the same machine.
        urdf: a file to take the geometry from. Joints are matched by name, and others are held at zero.
        gravity: free fall in the frame of the URDF's root link, in m/s²; (0, 0, -9.81) by default.
            Without a URDF its direction is learned.
        physics: False leaves the rigid-body chain out, for a robot that is no chain.
        device: where to fit, and where the model is afterwards.
        progress: whether to show a progress bar on standard error.
    """
    if urdf is not None and not physics:
        raise InputError("a URDF describes the rigid-body chain, so it cannot go with the physics left out")
    generator, device = seeded(seed), usable_device(device)
    prepared, recipe = prepare(log), Recipe()
    known, joints = _known_chain(urdf, gravity, log.joints)
    notes = screen(prepared)
    searching = (GENERATIONS + 1) * GENERATION_STEPS * (physics and known is None)
    with workers(device, searching + recipe.steps, progress) as team:
        problem = set_up(prepared, known, physics, device)
        _warn(notes)
        team.stage("Kinematics")
        table = problem.find_kinematics(generator, team)
        team.stage("Dynamics")
        blocks, held_out = problem.train(table, recipe, generator, team)
        team.stage("Calibration")
        calibration = problem.calibrate(list(held_out.values()))
        regions = {}
        for name, (parts, tau) in held_out.items():
            others = problem.calibrate([region for other, region in held_out.items() if other != name])
            regions[name] = score(others(parts), tau.cpu().double().numpy(), joints)
    doubts = poor_coverage(regions)
    _warn(doubts)
    summary = FitSummary(blocks.rows, regions, (*notes, *doubts))
    model = InverseDynamics(joints, prepared.settings, summary, blocks, calibration)
    if not all(tensor.isfinite().all() for tensor in model.state_dict().values()):
        raise FitError("the fit broke down numerically: look for extreme values in the log")
    return model


def _known_chain(
    urdf: PathArg | None, gravity: Sequence[float] | None, joints: Joints
) -> tuple[Chain | None, Joints]:
    """The URDF's chain, if there is one, and the joints with its names if they had none."""
    if urdf is None:
        if gravity is not None:
            raise InputError("gravity is given in a URDF's frame; without a URDF its direction is learned")
        return None, joints
    gravity = (0.0, 0.0, -STANDARD_GRAVITY) if gravity is None else gravity
    names = read_urdf(urdf).names
    if not joints.named and not set(joints.names) <= set(names):
        if len(names) != len(joints):
            raise InputError(
                f"the log has {len(joints)} unnamed joints, and {urdf} has {len(names)} "
                f"({', '.join(names)}): say which they are with joint_names"
            )
        joints = replace(joints, names=names)
    chain = read_urdf(urdf, joints.names, gravity).chain
    for name, kind, slides in zip(joints.names, joints.types, chain.prismatic, strict=True):
        if slides != (kind == "prismatic"):
            raise InputError(f"{name} is {kind} in the log, and not in {urdf}: pass --joint-types")
    return chain, joints


def _warn(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, RobodynWarning, stacklevel=3)
