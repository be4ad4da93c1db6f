"""Stage: the posteriors of all rows, where the other stages have seen only a sample."""

from collections.abc import Iterable

import numpy as np
import torch

from robodyn.models.fit.processes import Processes
from robodyn.models.fit.sample import as_rows
from robodyn.models.fit.workers import Workers
from robodyn.models.term_sum import TermSum

ROWS_PER_STEP = 200  # of the progress bar: so many rows take about as long as one training step


def absorb_all_rows(
    fit: TermSum, tables: Iterable[np.ndarray], total: int, team: Workers, processes: Processes
) -> None:
    """Each process gives its own tables, as `sample.all_tables` does. Together they hold `total` rows."""
    for values in fit.state_dict().values():
        values.copy_(processes.first(values))
    posterior = fit.posterior
    moments, growth = torch.zeros_like(posterior.moments), total / posterior.rows
    for table in tables:
        halves = (as_rows(half, posterior.noise.device)[0] for half in np.array_split(table, 2))
        moments += torch.stack(team.map(fit.moments_of, halves)).sum(0)
        team.advance(len(table) // ROWS_PER_STEP)
    anchors = processes.first(fit.anchor_moments())
    # The calibration is learned with posteriors as wide as the sample's, so they must stay that wide.
    posterior.row_weight /= growth
    fit.condition(processes.total(moments) + growth * anchors, total)
