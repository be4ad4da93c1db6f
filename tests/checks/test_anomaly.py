import numpy as np
import pytest
from scipy import signal, stats

from robodyn.checks.anomaly import AnomalyDetector
from robodyn.models.baseline import Baseline, Errors
from robodyn.models.fit.healthy import autocorrelation


def correlated(rows, correlation, seed=0):
    white = np.random.default_rng(seed).normal(size=(rows, 3))
    return signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], white, axis=0)


@pytest.mark.parametrize("correlation", [0.0, 0.9])
@pytest.mark.parametrize("rate", [0.05, 0.005])
def test_healthy_errors_raise_about_the_asked_share_of_alarms(correlation, rate):
    score = correlated(300_000, correlation)
    baseline = Baseline(correlation=(tuple(correlation ** np.array(Baseline.lags)),) * 3)
    alarms = AnomalyDetector(baseline, (True,) * 3, 0.01, rate)(Errors(score, 0 * score), np.ones_like(score))
    assert rate / 3 < alarms.any(axis=(1, 2)).mean() < rate


def test_the_autocorrelation_is_measured_within_episodes():
    found = np.array(autocorrelation(correlated(60_000, 0.8), np.arange(60_000) // 3000, Baseline.lags))
    np.testing.assert_allclose(found, [0.8 ** np.array(Baseline.lags)] * 3, atol=0.03)
    assert autocorrelation(correlated(500, 0.8), np.arange(500), Baseline.lags) is None


def test_normal_scores_have_the_tail_of_each_joints_student_t(model):
    deviations, dof = np.geomspace([0.01, 0.02], [100, 50], 50), np.array(model.core.dof)
    expected = stats.norm.isf(stats.t.sf(deviations, dof, scale=np.sqrt(1 - 2 / dof)))
    np.testing.assert_allclose(model.core.standardiser().normal(-deviations), -expected, atol=3e-4)
