import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone, is_regressor
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from robodyn import GBLL, LDGBLL, LDTBLL, TBLL, InputError

SMALL = {"hidden": (8,), "steps": 5}
X = np.random.default_rng(0).uniform(-1, 1, (80, 2))
Y = np.random.default_rng(1).normal(X @ [[1.0, 30.0], [-2.0, 10.0]], [0.1, 8.0])


@pytest.mark.parametrize("kind", [GBLL, TBLL, LDGBLL, LDTBLL])
def test_clones_keep_the_settings_and_cross_validate(kind):
    regressor = kind(**SMALL, seed=3).fit(X, Y)
    copy = clone(regressor)
    assert type(copy) is kind and repr(copy) == repr(regressor) and is_regressor(copy)
    with pytest.raises(InputError, match="not fitted"):
        copy.predict(X)
    scores = cross_val_score(regressor, X, Y, cv=2, error_score="raise")
    assert scores.min() > 0.8
    assert cross_val_score(regressor, X, Y, cv=2, scoring="r2", error_score="raise") == pytest.approx(scores)


def test_the_score_is_r2_for_every_shape_of_target():
    for y in (Y, Y[:, 0], Y[:, :1], np.c_[Y, np.ones(len(Y))]):
        regressor = GBLL(**SMALL).fit(X, y)
        expected = pytest.approx(r2_score(y, regressor.predict(X).mean))
        assert regressor.score(X, y) == expected
        assert regressor.score(torch.tensor(X), torch.tensor(y)) == expected
    assert GBLL(**SMALL).fit(X, Y[:, 0]).score(X, Y[:, :1]) > 0.9
    with pytest.raises(InputError, match=r"y must have shape \(80, 3\)"):
        regressor.score(X, Y)


def test_a_search_over_a_pipeline_sets_the_settings():
    def log_likelihood(model, x, y):
        return model.predict(x).log_prob(y).mean()

    pipeline = make_pipeline(StandardScaler(), LDGBLL(**SMALL))
    search = GridSearchCV(pipeline, {"ldgbll__hidden": [(1,), (8,)]}, scoring=log_likelihood, cv=2)
    assert search.fit(X, Y[:, 0]).best_estimator_[-1].hidden == (8,)
    with pytest.raises(InputError, match="no setting 'width'"):
        GBLL().set_params(width=3)


@pytest.mark.parametrize("names", [["a", "b", "c"], [0, 1, 2]])
def test_the_columns_of_a_data_frame_are_matched_by_name(names):
    x, y = pd.DataFrame(np.c_[X, X[::-1, 0]], columns=names), pd.DataFrame(Y, columns=["u", "v"])
    regressor, order = GBLL(**SMALL, warm_start=True).fit(x, y), [1, 2, 0]
    shuffled = x.iloc[:, order]
    np.testing.assert_array_equal(regressor.predict(shuffled).mean, regressor.predict(x.to_numpy()).mean)
    np.testing.assert_array_equal(regressor.select(shuffled, 3), regressor.select(x, 3))
    assert regressor.score(shuffled, y[["v", "u"]]) == regressor.score(x, Y) > 0.8
    (mean, covariance), found = regressor.predict_derivative(x), regressor.predict_derivative(shuffled)
    np.testing.assert_array_equal(found[0], mean[..., order])
    np.testing.assert_array_equal(found[1], covariance[..., order, :][..., order])
    with pytest.raises(InputError, match=r"columns \['u', 'w'\]"):
        regressor.score(x, y.rename(columns={"v": "w"}))
    with pytest.raises(InputError, match="warm start"):
        regressor.fit(shuffled, y)
