"""`robodyn.fit`: from a log to a calibrated model."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch

from robodyn.bayes.arrays import seeded, usable_device
from robodyn.bayes.prediction import on_host
from robodyn.errors import FitError, InputError, RobodynWarning
from robodyn.evaluation.metrics import score
from robodyn.logs.joints import Joints
from robodyn.logs.log import Log
from robodyn.models.baseline import Baseline, Standardiser, autocorrelation
from robodyn.models.block_training import Recipe
from robodyn.models.blocks import Blocks
from robodyn.models.calibration import Calibration
from robodyn.models.fleet import Fleet
from robodyn.models.inverse import InverseDynamics
from robodyn.models.kinematics import GENERATIONS
from robodyn.models.stages import GENERATION_STEPS, ROWS_PER_STEP, set_up
from robodyn.models.summary import FitSummary, poor_coverage
from robodyn.models.survey import all_rows, survey
from robodyn.models.workers import workers
from robodyn.rigid.chain import STANDARD_GRAVITY, Chain
from robodyn.rigid.urdf import read_urdf
from robodyn.storage.atomic import PathArg


def fit(
    log: Log | Iterable[Log],
    seed: int = 0,
    *,
    urdf: PathArg | None = None,
    gravity: Sequence[float] | None = None,
    physics: bool = True,
    device: str | torch.device = "cpu",
    progress: bool = False,
    distributed: bool = False,
) -> InverseDynamics:
    """Learn a robot's inverse dynamics, with error bars that are calibrated on held-out regions of the log.

    Args:
        log: with efforts. Without a URDF, its joints must be in order from base to tip. Several logs, in a
            list or from `stream_logs`, are read twice, and only one of them is in memory at a time.
        seed: the same seed gives the same model on the same machine.
        urdf: a file to take the geometry from. Joints are matched by name, and others are held at zero.
        gravity: free fall in the frame of the URDF's root link, in m/s²; (0, 0, -9.81) by default.
            Without a URDF its direction is learned.
        physics: False leaves the rigid-body chain out, for a robot that is no chain.
        device: where to fit, and where the model is afterwards.
        progress: whether to show a progress bar on standard error.
        distributed: whether every process of `torch.distributed` makes this call, each with its own logs.
    """
    if urdf is not None and not physics:
        raise InputError("a URDF describes the rigid-body chain, so it cannot go with the physics left out")
    generator, device = seeded(seed), usable_device(device)
    fleet, recipe = Fleet(distributed, device), Recipe()
    seen = survey(log, fleet)
    known, joints = _known_chain(urdf, gravity, seen.joints)
    sampled = seen.rows > len(seen.sample) or fleet.size > 1
    searching = (GENERATIONS + 1) * GENERATION_STEPS * (physics and known is None)
    steps = searching + recipe.steps + sampled * seen.rows // fleet.size // ROWS_PER_STEP
    with workers(device, steps, progress, in_turn=fleet.size > 1) as team:
        problem = set_up(seen, known, physics, device, fleet)
        _warn(seen.notes)
        team.stage("Kinematics")
        table = problem.find_kinematics(generator, team)
        team.stage("Dynamics")
        blocks, held_out, novelty_threshold = problem.train(table, recipe, generator, team)
        if sampled:
            team.stage("All rows")
            with warnings.catch_warnings(action="ignore", category=RobodynWarning):  # given in the first pass
                problem.absorb_all(blocks, all_rows(log, fleet), team)
        team.stage("Calibration")
        calibration = problem.calibrate(list(held_out.values()))
        regions = {}
        for name, (parts, tau) in held_out.items():
            others = problem.calibrate([region for other, region in held_out.items() if other != name])
            regions[name] = score(others(parts), tau.cpu().double().numpy(), joints)
        baseline = _baseline(blocks, calibration, seen.stretch, novelty_threshold)
    doubts = poor_coverage(regions)
    _warn(doubts)
    summary = FitSummary(seen.rows, regions, (*seen.notes, *doubts))
    model = InverseDynamics(joints, seen.settings, summary, blocks, calibration, baseline)
    if not all(tensor.isfinite().all() for tensor in model.state_dict().values()):
        raise FitError("the fit broke down numerically: look for extreme values in the log")
    fleet.total(torch.ones(1))  # no process returns a model unless all have one
    return model


def _baseline(blocks: Blocks, calibration: Calibration, log: Log, novelty_threshold: float) -> Baseline:
    """From a prepared log of neighbouring rows."""
    q, qd, qdd, tau = (np.array(signal) for signal in (log.q, log.qd, log.qdd, log.tau))
    prediction = on_host(calibration(blocks(*map(calibration.trust.new_tensor, (q, qd, qdd)))))
    errors = Standardiser(blocks, calibration)(
        tau - prediction.mean, prediction.std, prediction.epistemic_std, qd
    )
    return Baseline(novelty_threshold, Baseline().period_of(log), autocorrelation(errors.score, log.episode))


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
