import numpy as np
import pytest
from scipy import signal

from robodyn.checks.exceedance import WINDOW, Margins, trajectory_risk
from robodyn.models.baseline import Baseline


def levels(rows):
    """A torque that swings towards both of its limits, twice."""
    swing = 2 * np.sin(np.linspace(0, 4 * np.pi, rows))
    return np.stack([4.6 - swing, 4.8 + swing])[..., None]


def risk(rows, lasting, correlation):
    margins, baseline = (
        Margins(levels(rows), np.full((rows, 1), lasting)),
        Baseline(correlation=((1, correlation),)),
    )
    return trajectory_risk(margins, np.zeros(rows), 2 * WINDOW / rows, baseline)[0]


@pytest.mark.parametrize(("lasting", "correlation"), [(0, 0), (0.5, 0), (0.2, 0.8), (0.9, 0.5), (0, 0.97)])
def test_the_risk_is_that_of_simulated_errors_or_a_little_more(lasting, correlation):
    rng, (upper, lower) = np.random.default_rng(0), levels(400)
    noise = signal.lfilter(
        [np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=(500, 10_000)), 0
    )
    errors = np.sqrt(1 - lasting) * noise[100:] + np.sqrt(lasting) * rng.normal(size=(2, 10_000)).repeat(
        200, 0
    )
    simulated = ((errors > upper) | (errors < -lower)).any(axis=0).mean()
    assert (
        0.9 * simulated < risk(400, lasting, correlation) < (1.15 if correlation < 0.9 else 1.8) * simulated
    )


def test_a_long_trajectory_is_as_risky_as_its_windows_together():
    margins = Margins(np.tile(levels(400) + 1, (1, 50, 1)), np.full((20_000, 1), 0.3))
    whole, one = (
        trajectory_risk(
            Margins(margins.levels[:, :rows], margins.lasting[:rows]), np.zeros(rows), 0.01, Baseline()
        )
        for rows in (20_000, 400)
    )
    assert whole == pytest.approx(1 - (1 - one) ** 50, rel=1e-3)


@pytest.mark.parametrize("rows", [200, 4000])
def test_the_risk_does_not_depend_on_how_finely_a_plan_is_sampled(rows):
    assert risk(rows, 0.3, 0.5) == pytest.approx(risk(400, 0.3, 0.5), rel=0.2)
