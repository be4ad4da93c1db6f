"""From a log of targets and positions to a twin, stage by stage."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from robodyn.bayes.arrays import seeded
from robodyn.forward.twin.assembly import assembled
from robodyn.forward.twin.discrepancy import Motion
from robodyn.forward.twin.dynamics import Twin
from robodyn.forward.twin.held_out import held_out_errors
from robodyn.forward.twin.links import unknown_links, waves_of
from robodyn.forward.twin.placing import placed_servos
from robodyn.forward.twin.recording import Recording, recording_of
from robodyn.forward.twin.residual import learned_residual
from robodyn.forward.twin.robot import PARTS
from robodyn.forward.twin.scale import scaled_by_efforts
from robodyn.forward.twin.selection import selected
from robodyn.forward.twin.servos import plain_servos
from robodyn.logs.log import Log
from robodyn.models.fit.described_joints import described_joints
from robodyn.rigid.description import read_description
from robodyn.robot.parts.base import Part
from robodyn.storage.atomic import PathArg

FINAL_STEPS = 8
WINDOWS_AT_ONCE = 16


@torch.inference_mode(False)  # or the twin could never give gradients
@torch.no_grad()
def fit_twin(log: Log, urdf: PathArg | None = None, seed: int = 0, parts: Sequence[Part] = PARTS) -> Twin:
    """`parts` are those of each servo after its delay."""
    generator = seeded(seed)
    description = None if urdf is None else read_description(urdf)
    joints = log.joints if description is None else described_joints(description, log.joints)
    recording = recording_of(log, joints.names)

    # Each servo by itself: first what all servos have, and then what the recording supports.
    waves = waves_of(joints.types)
    if description is None:
        plain = plain_servos(recording, parts, unknown_links(recording, waves))
    else:
        plain, description = placed_servos(recording, parts, description, joints.names, waves)
    servos = [each.with_fit(windows=recording.windows).refitted(FINAL_STEPS) for each in selected(plain)]
    servos, by_efforts = scaled_by_efforts(servos, log.effort, joints.names)

    # The whole robot, and what it misses.
    twin = assembled(servos, plain, by_efforts, waves, joints, description)
    replay = _replay(twin, recording)
    misses = torch.tensor(recording.q) - replay.q
    twin.residual = learned_residual(generator, replay.q, replay.qd, torch.tensor(recording.target), misses)
    errors = held_out_errors(servos) + np.column_stack([servo.path() for servo in servos]) - replay.q.numpy()
    twin.discrepancy.calibrate(recording, replay, errors)
    held_out_error = tuple(np.abs(errors[0]).mean(0).tolist())
    twin.spec = replace(twin.spec, corrected=twin.residual.corrected, held_out_error=held_out_error)
    return twin.float()


def _replay(twin: Twin, recording: Recording) -> Motion:
    """(rows, joints) each, under the recorded targets."""
    rows, every = recording.windows.rows, round(recording.period / twin.dt)
    measured = np.c_[recording.q, recording.qd]
    motions = []
    for first in range(0, len(rows), WINDOWS_AT_ONCE):
        own = rows[first : first + WINDOWS_AT_ONCE]
        targets = torch.tensor(recording.target[own]).float()
        start = twin.whole_state(torch.tensor(measured[own[:, 0]]).float(), targets[:, 0])
        states = twin.simulate(start, targets.repeat_interleave(every, 1))[0][:, every - 1 :: every]
        motions.append(torch.cat(twin.motion(states, targets), -1))
    by_row = recording.from_windows(torch.cat(motions).numpy(), np.c_[measured, np.zeros_like(recording.q)])
    return Motion(*torch.tensor(by_row).chunk(3, 1))
