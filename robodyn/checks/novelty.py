"""Is a motion unlike anything that the model has seen, and in what?"""

import numpy as np
import torch

from robodyn.checks.findings import Event, Finding
from robodyn.checks.motion import Motion
from robodyn.logs.log import Log
from robodyn.models.baseline import Baseline
from robodyn.models.inverse import CPU_ROWS, InverseDynamics, baseline_of, internals

SIGNALS = ("position", "velocity", "acceleration")
# A familiar motion has novel rows too, so a stretch of them counts once log novelty × time adds up to this.
ENOUGH_EVIDENCE = 0.25  # s
OUTRIGHT = 50.0  # one row with this novelty is enough
NOVEL_SHARE = 0.15  # a log is also novel if so many of its rows are, however briefly
EXPLAINED_ROWS, EXPLAINED_EVENTS = 64, 1000


@torch.no_grad()
def novelty(model: InverseDynamics, log: Log) -> np.ndarray:
    """Per row of a prepared log. Above 1, a row is novel."""
    blocks, _ = internals(model)
    chunks = _state(model, log, slice(None)).split(CPU_ROWS, 1)
    strangeness = torch.cat([blocks.strangeness(*chunk) for chunk in chunks])
    return strangeness.cpu().double().numpy() / baseline_of(model).novelty_threshold


def evidence(scores: np.ndarray | float, period: float) -> np.ndarray:
    """What each row adds towards ENOUGH_EVIDENCE."""
    return np.log(np.maximum(scores, 1)) * period + ENOUGH_EVIDENCE * (scores >= OUTRIGHT)


def judge_novelty(motion: Motion, scores: np.ndarray) -> tuple[Finding, list[Event]]:
    log, novel, added = motion.log, scores > 1, evidence(scores, motion.period)
    found = sorted(motion.runs(novel), key=lambda run: -added[run].sum())
    lasting = [run for run in found if added[run].sum() >= ENOUGH_EVIDENCE]
    share = f"{novel.mean():.1%} of the rows are novel"
    if baseline_of(motion.model) == Baseline():
        share += " (by a default threshold: fit this older model again)"
    if not lasting and novel.mean() < NOVEL_SHARE:
        return Finding(True, f"The motion is familiar: {share}, and only in passing."), []

    def explained(rows: np.ndarray) -> tuple[int, tuple[tuple[str, str], ...]]:
        causes = _causes(motion.model, log, rows)
        return causes[0][0], tuple((log.joint_names[joint], signal) for joint, signal in causes)

    events = []
    for run in (lasting or found)[:EXPLAINED_EVENTS]:
        joint, causes = explained(run.start + np.flatnonzero(novel[run]))
        events.append(motion.event(run, "novel", joint, scores[run].max(), causes))
    overall = ", ".join(f"the {signal} of {name}" for name, signal in explained(np.flatnonzero(novel))[1])
    return Finding(False, f"The motion is unlike the fitted log: {share}, most of all in {overall}."), events


@torch.inference_mode(False)
def _causes(model: InverseDynamics, log: Log, rows: np.ndarray) -> list[tuple[int, str]]:
    """The joints and signals that make these rows novel, the largest share first.

    A signal's share is its distance from the log's centre times the slope of the log novelty along it. For a
    Mahalanobis distance, those shares would add up to the whole.
    """
    blocks, _ = internals(model)
    state = _state(model, log, rows[:: 1 + len(rows) // EXPLAINED_ROWS]).requires_grad_()
    with torch.enable_grad():
        (slopes,) = torch.autograd.grad(blocks.strangeness(*state).log().sum(), state)
    distance = state.detach().clone()
    distance[0] -= blocks.scales.centre
    free = np.flatnonzero(blocks.structure.free).tolist()
    distance[0, :, free] = distance[0, :, free].sin()  # a whole turn is no distance
    shares = (distance * slopes).mean(1).cpu().numpy()
    first, *others = zip(*np.unravel_index(np.argsort(-shares, axis=None)[:3], shares.shape), strict=True)
    largest = [first, *(place for place in others if shares[place] > abs(shares[first]) / 3)]
    return [(int(joint), SIGNALS[signal]) for signal, joint in largest]


def _state(model: InverseDynamics, log: Log, rows: np.ndarray | slice) -> torch.Tensor:
    return internals(model)[1].trust.new_tensor(
        np.stack([np.asarray(s)[rows] for s in (log.q, log.qd, log.qdd)])
    )
