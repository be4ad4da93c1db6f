"""The cutoff at which a raw log's accelerations explain its efforts best."""

import warnings
from collections.abc import Callable
from dataclasses import replace

from torch import Tensor

from robodyn.errors import RobodynWarning
from robodyn.logs.alignment import aligned_stretches
from robodyn.logs.cutoff import cutoff_for_effort, cutoff_for_motion, cutoff_for_spectrum
from robodyn.logs.prepare import prepare
from robodyn.logs.velocity_delay import with_velocities_in_time
from robodyn.models.fit.processes import Processes
from robodyn.models.fit.sample import Reading, Sample
from robodyn.models.rows import Rows, on_arrays
from robodyn.models.spikes import spike_rows

SLOW_MOTION = 0.9  # the share of the velocities' power from which the inertia is first estimated


def reading_for_effort(
    sample: Sample, fitted: Callable[[Rows], Callable[[Rows], Tensor]], like: Tensor, processes: Processes
) -> Reading | None:
    """How to draw the sample again, or None if it needs no other cutoff.

    Args:
        fitted: gives a simple model of the effort for some rows, whose tensors are `like` that one.
    """
    settings, log = sample.preparation, sample.recorded
    if not processes.first_json(bool(settings.automatic and log.qdd is None and not sample.reading.effort)):
        return None
    assert settings.cutoff is not None
    log = with_velocities_in_time(log)[0]
    stretches = aligned_stretches(log, settings)
    highest = cutoff_for_spectrum(stretches)
    lowest = min(cutoff_for_motion(stretches, highest, SLOW_MOTION), settings.cutoff)
    # So far down there is little noise, and the effort is filtered to match, so the inertia comes out right.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RobodynWarning)
        slow = prepare(log, replace(settings, cutoff=lowest, automatic=None))
    rows = Rows.of(slow.log, like, slow.smooth_tau)
    model = fitted(rows)
    if (spikes := spike_rows(rows, model(rows))).any():
        model = fitted(rows.take(~spikes))
    effort = on_arrays(model, like)
    cutoff = processes.first_json(cutoff_for_effort(stretches, effort, lowest, settings.cutoff, highest))
    if cutoff == settings.cutoff:
        return None
    return sample.reading._replace(settings=replace(settings, cutoff=cutoff), effort=effort)
