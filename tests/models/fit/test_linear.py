import numpy as np
import pytest
import torch
from scipy.signal import lfilter

from robodyn.models.fit.linear import effective_rows


def test_effective_rows_follow_the_correlation_time_of_an_ar1_process():
    white = np.random.default_rng(0).normal(size=(200_000, 8))
    for correlation in (0.0, 0.9):
        found = effective_rows(torch.tensor(lfilter([1], [1, -correlation], white, axis=0)))
        independent = len(white) * (1 - correlation) / (1 + correlation)
        assert found.median().item() == pytest.approx(independent / 2, rel=0.35)
