import numpy as np
import pytest
import torch
from scipy import stats

from robodyn import InputError, Prediction

MEAN, EPISTEMIC, ALEATORIC = np.array([[1.0, -2.0]]), np.array([[0.3, 3.0]]), np.array([[0.4, 4.0]])
ORACLES = stats.t(4.5, 1.0, 0.5 * np.sqrt(2.5 / 4.5)), stats.norm(-2.0, 5.0)


@pytest.mark.parametrize("kind", [np.asarray, torch.tensor, lambda a: torch.tensor(a).float()])
def test_std_interval_and_density_are_those_of_scipy(kind):
    prediction = Prediction(kind(MEAN), kind(EPISTEMIC), kind(ALEATORIC), (4.5, np.inf))
    low, high = prediction.interval(0.9)
    log_prob = prediction.log_prob([[2.0, 9.0]])
    assert type(low) is type(log_prob) is type(prediction.mean)
    for output, (oracle, value) in enumerate(zip(ORACLES, (2.0, 9.0), strict=True)):
        found = [float(array[0, output]) for array in (prediction.std, low, high, log_prob)]
        assert found == pytest.approx([oracle.std(), *oracle.interval(0.9), oracle.logpdf(value)], rel=1e-5)


def test_bad_levels_and_shapes_are_named():
    prediction = Prediction(MEAN, EPISTEMIC, ALEATORIC, (4.5, np.inf))
    with pytest.raises(InputError, match="between 0 and 1"):
        prediction.interval(95)
    with pytest.raises(InputError, match=r"shape \(3,\)"):
        prediction.log_prob(np.zeros(3))


@pytest.mark.parametrize(("predicted", "given"), [((5, 1), (5,)), ((5,), (5, 1)), ((5, 2), (5, 1))])
def test_a_column_never_broadcasts_against_the_outputs(predicted, given):
    with pytest.raises(InputError, match="do not fit"):
        Prediction(*np.ones((3, *predicted)), (np.inf,)).log_prob(np.zeros(given))
