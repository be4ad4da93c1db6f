"""Keeping the features that predict held-out rows best.

The marginal likelihood integrates over the last layer only. The network below it is a point estimate, which
can learn the noise by heart and leave the model far too sure of itself.
"""

from copy import deepcopy

import torch
from torch import Tensor

from robodyn.bayes.last_layer import BayesianLastLayer
from robodyn.bayes.prediction import Prediction
from robodyn.bayes.training import Training, train

BLOCKS = 10  # held out as unbroken runs of rows, because the data may be a time series
CHECK_EVERY = 10  # steps
CHECKED_ROWS = 4096


def train_with_validation(
    layer: BayesianLastLayer,
    x: Tensor,
    y: Tensor,
    training: Training,
    generator: torch.Generator,
    share: float,
) -> None:
    """Train on all but a share of x (rows, inputs) and y (rows, outputs), and keep the best step."""
    held_out = torch.arange(len(x), device=x.device) * BLOCKS % len(x) < share * len(x)
    if share == 0 or len(x) * min(share, 1 - share) < BLOCKS:
        train(layer, x, y, training, generator)
        return
    seen, unseen = ((x[rows], y[rows]) for rows in (~held_out, held_out))
    (seen_x, seen_y), (unseen_x, unseen_y) = (
        [values[:: 1 + len(values) // CHECKED_ROWS] for values in pair] for pair in (seen, unseen)
    )
    step, best_score, best_state = 0, -torch.inf, deepcopy(layer.state_dict())

    @torch.no_grad()
    def check() -> None:
        nonlocal step, best_score, best_state
        if (step := step + 1) % CHECK_EVERY and step < training.steps:
            return
        dof = layer.condition(layer.statistics(seen_x, seen_y)).dof
        (mean, leverage), noise = layer(unseen_x), layer.noise.sqrt()
        score = Prediction(mean, noise * leverage.sqrt(), noise, (dof,)).log_prob(unseen_y).mean().item()
        if score > best_score:
            best_score, best_state = score, deepcopy(layer.state_dict())

    train(layer, *seen, training, generator, check)
    layer.load_state_dict(best_state)
