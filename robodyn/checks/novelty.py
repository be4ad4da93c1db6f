"""Is a motion unlike anything that the model has seen, and in what?

Novelty is the variance ratio of the robot's residual over a threshold. The fit sets that to the ratio's 98th
percentile on held-out blocks of time, and to at most 15, where the model stops trusting the residual.
"""

import numpy as np
import torch

from robodyn.checks.findings import Event, Finding
from robodyn.checks.known_poses import is_resting, known_poses
from robodyn.checks.predicted_log import EVENT_GAP, PredictedLog
from robodyn.logs.log import Log, episode_slices
from robodyn.models.inverse import CPU_ROWS, InverseDynamics
from robodyn.models.rows import Rows

SIGNALS = ("position", "velocity", "acceleration")
# A familiar motion has novel rows too, so a stretch of them counts once log novelty × time adds up to this.
ENOUGH_EVIDENCE = 0.25  # s
OUTRIGHT = 50.0  # one row with this novelty is enough
NOVEL_SHARE = 0.15  # a log is also novel if so many of its rows are, however briefly
EXPLAINED_ROWS = 64
EXPLAINED_EVENTS = 1000


@torch.no_grad()
def novelty(model: InverseDynamics, log: Log) -> np.ndarray:
    """Per row of a prepared log. Above 1, a row is novel."""
    core = model.core

    def score(*state: np.ndarray) -> np.ndarray:
        chunks = Rows(*core.anchor.new_tensor(np.array(state))).chunks(CPU_ROWS)
        return torch.cat([core.novelty(rows) for rows in chunks]).cpu().double().numpy()

    qd, qdd = np.asarray(log.qd), np.asarray(log.qdd)
    scores = score(log.q, qd, qdd)
    if (resting := (scores > 1) & is_resting(core, qd, qdd)).any():
        scores[resting] = np.minimum(scores[resting], known_poses(core).novelty(log.q[resting], score))
    return scores


class NoveltyEvidence:
    """Adds up novel rows as they come. A familiar spell longer than EVENT_GAP starts the sum again."""

    state = ("_familiar_rows", "_total")

    def __init__(self, period: float) -> None:
        self._period = period
        self.reset()

    def reset(self) -> None:
        self._familiar_rows, self._total = np.zeros((2, 1))

    def add(self, scores: np.ndarray) -> np.ndarray:
        """The sum with each of these rows. From ENOUGH_EVIDENCE on, the motion counts as novel."""
        row: np.ndarray = np.arange(len(scores), dtype=float)
        familiar_rows = row - np.maximum.accumulate(np.where(scores > 1, row, -1 - self._familiar_rows))
        each = np.log(np.maximum(scores, 1)) * self._period + ENOUGH_EVIDENCE * (scores >= OUTRIGHT)
        sums = self._total + np.cumsum(each, axis=0)
        totals = sums - np.maximum.accumulate(np.where(familiar_rows > EVENT_GAP / self._period, sums, 0))
        self._familiar_rows, self._total = familiar_rows[-1:], totals[-1:]
        return totals


def judge_novelty(motion: PredictedLog, scores: np.ndarray, warns_only: bool) -> tuple[Finding, list[Event]]:
    log = motion.log
    novel = scores > 1
    added = np.zeros(len(scores))
    for rows in episode_slices(motion.stretch):
        added[rows] = NoveltyEvidence(motion.period).add(scores[rows])
    found = sorted(motion.runs(novel), key=lambda run: -added[run.stop - 1])
    lasting = [run for run in found if added[run.stop - 1] >= ENOUGH_EVIDENCE]
    share = f"{novel.mean():.1%} of the rows are novel"
    if motion.model.core.baseline.guessed_threshold:
        share += " (this model has no measured threshold: fit it again)"
    if not lasting and novel.mean() < NOVEL_SHARE:
        return Finding(True, f"The motion is familiar: {share}, and none of them for long."), []

    events = []
    for run in (lasting or found)[:EXPLAINED_EVENTS]:
        causes = _causes(motion.model, log, run.start + np.flatnonzero(novel[run]))
        named = tuple((log.joint_names[joint], signal) for joint, signal in causes)
        events.append(motion.event(run, "novel", causes[0][0], scores[run].max(), named))
    overall = ", ".join(
        f"the {signal} of {log.joint_names[joint]}" + _outside_range(motion, joint) * (signal == "position")
        for joint, signal in _causes(motion.model, log, np.flatnonzero(novel))
    )
    text = f"The motion is unlike the fitted log: {share}, mainly because of {overall}."
    way_out = "" if warns_only else " With --warn-only novelty, it fails no check."
    return Finding(False, f"{text} {_caveat(motion, novel)}{way_out}"), events


def _outside_range(motion: PredictedLog, joint: int) -> str:
    """How far the joint leaves its fitted range, if it does and that has ends."""
    core = motion.model.core
    q = motion.log.q[:, joint]
    if core.topology.continuous[joint]:
        return ""
    low, high = core.baseline.position_ranges[joint]
    farthest = q[np.abs(q - (low + high) / 2).argmax()]
    if low <= farthest <= high:
        return ""
    return f" (it reaches {farthest:.3g}, and was fitted from {low:.3g} to {high:.3g})"


def _caveat(motion: PredictedLog, novel: np.ndarray) -> str:
    log = motion.log
    evidence = "the model extrapolates there, with wider intervals"
    if log.tau is not None:
        low, high = motion.prediction.interval(0.95)
        inside = ((low <= log.tau) & (log.tau <= high))[novel][:, list(log.actuated)].mean()
        evidence = f"{inside:.0%} of the measured efforts in those rows lie inside the 95% intervals"
    return f"Novel does not mean wrong: {evidence}."


@torch.inference_mode(False)
def _causes(model: InverseDynamics, log: Log, rows: np.ndarray) -> list[tuple[int, str]]:
    """The joints and signals that make these rows novel, the largest share first.

    A signal's share is its distance from the log's centre times the slope of the log novelty along it. For a
    Mahalanobis distance, those shares would add up to the whole.
    """
    core = model.core
    rows = rows[:: 1 + len(rows) // EXPLAINED_ROWS]
    signals = np.stack([np.asarray(signal)[rows] for signal in (log.q, log.qd, log.qdd)])
    state = core.anchor.new_tensor(signals).requires_grad_()
    with torch.enable_grad():
        (slopes,) = torch.autograd.grad(core.novelty(Rows(*state)).log().sum(), state)
    distance = state.detach().clone()
    distance[0] -= core.scales.centre
    free = np.flatnonzero(core.topology.continuous).tolist()
    distance[0, :, free] = distance[0, :, free].sin()  # a whole turn is no distance
    shares = (distance * slopes).mean(1).cpu().numpy()
    first, *others = zip(*np.unravel_index(np.argsort(-shares, axis=None)[:3], shares.shape), strict=True)
    largest = [first, *(place for place in others if shares[place] > abs(shares[first]) / 3)]
    return [(int(joint), SIGNALS[signal]) for signal, joint in largest]
