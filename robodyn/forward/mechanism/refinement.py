"""Moving a mechanism's posterior mean so that whole replays fit. Single steps hardly show a slow drift."""

import numpy as np
import torch
from scipy.optimize import least_squares
from torch import Tensor

from robodyn.forward.dynamics import ForwardDynamics
from robodyn.forward.mechanism.contest import held_out_rows
from robodyn.forward.mechanism.model import MechanismModel
from robodyn.forward.mechanism.observation import Transitions
from robodyn.forward.mechanism.rows import size_of

STEPS = 20  # of a replay
SCORED = [5, 10, STEPS - 1]
ROWS_A_REPLAY = 7
REPLAYS = 200, 800  # the fewest and the most
WORK = 6e6  # replays × steps × unknowns × joints, for each derivative
EVIDENCE = 0.5  # what an error weighs against the posterior, since replays overlap
DIFFERENCE = 0.3  # in standard deviations of the posterior
EVALUATIONS = 4
EXACT = 1e-3  # of an entry's change: a smaller error is not worth any other


@torch.no_grad()
def refine(dynamics: ForwardDynamics, model: MechanismModel, transitions: Transitions) -> None:
    """Only with many rows, and only if held-out replays gain. `model` is the mechanism of `dynamics`.

    The unknowns are posterior draws, and their derivatives finite differences in one compiled rollout.
    """
    free = model.effective_draws()
    size = int(free.sum())
    affordable = int(WORK / (STEPS * size * len(model.layout.unseen)))
    if (count := min(len(transitions.states) // ROWS_A_REPLAY, affordable, REPLAYS[1])) < REPLAYS[0]:
        return
    rows = model.rows(transitions)
    starts = (rows.scored[: 1 - STEPS] & (rows.place[STEPS - 1 :] >= STEPS - 1)).nonzero()[:, 0].cpu()
    if len(starts) < count:
        return
    starts = starts[torch.linspace(0, len(starts) - 1, count).long()]
    replayed = (starts[:, None] + torch.arange(STEPS)).to(free.device)
    whole = model.whole_states(transitions.states, rows)[replayed[:, 0]]
    reached = transitions.next_states[replayed[:, SCORED]]
    held_out = held_out_rows(count).numpy()

    def as_draws(batch: np.ndarray) -> Tensor:
        draws = whole.new_zeros(len(batch), len(free))
        draws[:, free] = whole.new_tensor(batch)
        return draws

    def errors(batch: np.ndarray) -> np.ndarray:
        """(batch, replays, scored steps, entries)."""
        states, _ = dynamics.simulate(whole, transitions.actions[replayed], draws=as_draws(batch))
        missed = model.observation.difference(states[:, :, SCORED, : reached.shape[2]], reached)
        return missed.nan_to_num(1e6).numpy(force=True)

    before = errors(np.zeros((1, size)))[0]
    floor = EXACT * size_of(transitions.next_states - transitions.states).numpy(force=True)
    unit = 2 * np.median(np.abs(before), 0) + floor

    def residuals(batch: np.ndarray) -> np.ndarray:
        # So that a replay which is lost has little say.
        found = np.arcsinh(errors(batch)[:, ~held_out] / unit)
        return np.c_[found.reshape(len(batch), -1) * EVIDENCE**0.5, batch]

    def jacobian(point: np.ndarray) -> np.ndarray:
        found = residuals(point + DIFFERENCE * np.eye(size + 1, size))
        return (found[:-1] - found[-1]).T / DIFFERENCE

    best = least_squares(
        lambda point: residuals(point[None])[0],
        np.zeros(size),
        jacobian,
        method="dogbox",
        max_nfev=EVALUATIONS,
        x_scale=10.0,
    ).x[None]
    old, new = (np.abs(np.arcsinh(each[held_out] / unit)).mean() for each in (before, errors(best)[0]))
    if new < old:
        model.move_mean(as_draws(best)[0])
