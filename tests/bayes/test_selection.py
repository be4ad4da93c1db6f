from itertools import combinations

import numpy as np
import pytest
import torch

from robodyn import GBLL, LDTBLL, InputError
from robodyn.bayes.selection import information_gain, observed, select


def pool(rows=12, features=5, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, features)) * rng.lognormal(size=(rows, 1))


def dense_gain(white):
    return np.linalg.slogdet(np.eye(white.shape[1]) + white.T @ white)[1] / 2


@pytest.mark.parametrize("rows", [2, 9])
def test_the_gain_is_the_fall_in_the_posteriors_entropy(rows):
    assert information_gain(torch.tensor(pool(rows))).item() == pytest.approx(dense_gain(pool(rows)))


def test_a_rank_one_update_gives_the_dense_posterior():
    white = pool()
    after = observed(torch.tensor(white), torch.tensor(white[3])).numpy()
    covariance = np.linalg.inv(np.eye(5) + np.outer(white[3], white[3]))
    assert after @ after.T == pytest.approx(white @ covariance @ white.T)


@pytest.mark.parametrize("seed", range(3))
def test_selection_is_the_greedy_one_and_near_the_best_batch(seed):
    white, expected = pool(seed=seed), []
    while len(expected) < len(white):
        expected.append(max(set(range(12)) - set(expected), key=lambda i: dense_gain(white[[*expected, i]])))
    indices, gains = select(torch.tensor(white), 12)
    assert indices.tolist() == expected
    assert gains.cumsum(0).numpy() == pytest.approx([dense_gain(white[expected[:n]]) for n in range(1, 13)])
    assert gains[:4].sum() > 0.9 * max(dense_gain(white[list(rows)]) for rows in combinations(range(12), 4))


@pytest.fixture(scope="module")
def regressor():
    x = np.random.default_rng(0).uniform(-1, 1, (40, 1))
    return LDTBLL(hidden=(16,), steps=40, validation_share=0).fit(x, np.c_[np.sin(3 * x), 100 * x**2])


def test_a_batch_spreads_out_where_the_largest_variances_would_crowd(regressor):
    x = np.linspace(-2, 3, 201)[:, None]
    p = regressor.predict(x)
    indices, gains = regressor.select(x, 4)
    assert np.ptp(x[p.epistemic_std[:, 0].argsort()[-4:]]) < 0.1
    assert x[indices].min() < -1 and x[indices].max() > 1
    assert gains[0] == pytest.approx(np.log(p.std / p.aleatoric_std).sum(1).max(), rel=1e-3)
    assert regressor.select(torch.tensor(x), 4)[0].tolist() == indices.tolist()


@pytest.mark.parametrize(
    ("x", "count", "message"),
    [
        (np.zeros((3, 1)), 4, "pool's 3 rows"),
        (np.zeros((3, 1)), 1.5, "whole number"),
        (np.zeros((3, 2)), 1, "shape"),
        (torch.full((3, 1), torch.nan), 1, "nan"),
        (np.full((3, 1), 1e300), 1, "too large"),
    ],
)
def test_a_bad_pool_is_refused(regressor, x, count, message):
    with pytest.raises(InputError, match=message):
        regressor.select(x, count)


def test_selection_needs_a_fit():
    with pytest.raises(InputError, match="not fitted"):
        GBLL().select(np.zeros((3, 1)))
