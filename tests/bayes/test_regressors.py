import numpy as np
import pytest
import torch

from robodyn import GBLL, LDGBLL, LDTBLL, TBLL, FitError, InputError

SMALL = {"hidden": (24, 24), "steps": 200, "learning_rate": 1e-2}


def surface(rows, seed=0):
    """Two simulated outputs in very different units, with noise of 0.1 and 50."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (rows, 2))
    y = np.c_[np.sin(2 * x[:, 0]) + x[:, 1], 500 * x[:, 0] * x[:, 1] + 1e4]
    return x * [1, 100], rng.normal(y, [0.1, 50])


def gap(seed):
    rng = np.random.default_rng(seed)
    x = np.r_[rng.uniform(-3, -1.5, 40), rng.uniform(1.5, 3, 40)]
    return x[:, None], rng.normal(np.sin(2 * x), 0.1)


@pytest.mark.parametrize(
    "regressor",
    [
        GBLL(**SMALL),
        TBLL(**SMALL, activation="leaky_relu"),
        LDGBLL(**SMALL, activation="leaky_relu"),
        LDTBLL(steps=300),
    ],
    ids=lambda regressor: type(regressor).__name__,
)
def test_each_model_learns_two_outputs_with_their_own_noise(regressor):
    x, y = surface(500, seed=1)
    prediction = regressor.fit(*surface(300)).predict(x)
    low, high = prediction.interval(0.95)
    assert np.all(np.sqrt(np.mean((prediction.mean - y) ** 2, 0)) < [0.16, 80])
    assert prediction.aleatoric_std[0] == pytest.approx([0.1, 50], rel=0.3)
    assert 0.87 < np.mean((low < y) & (y < high)) < 0.99
    assert prediction.dof == ((302.0 if isinstance(regressor, TBLL | LDTBLL) else np.inf),) * 2


@pytest.mark.parametrize("activation", ["tanh", "leaky_relu"])
def test_the_ld_prior_widens_the_uncertainty_in_a_gap_and_not_on_the_data(activation):
    between, widening = np.linspace(-0.7, 0.7, 20)[:, None], []
    for seed in range(4):
        x, y = gap(seed)
        settings = SMALL | {"steps": 300, "activation": activation, "validation_share": 0, "seed": seed}
        plain, latent = (kind(**settings).fit(x, y) for kind in (GBLL, LDGBLL))
        widening.append(
            latent.predict(between).epistemic_std.mean() / plain.predict(between).epistemic_std.mean()
        )
        assert latent.predict(x).std.mean() < 0.13
    assert np.median(widening) > 1.5


def test_validation_keeps_a_large_network_from_learning_the_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(700, 10))
    y = rng.normal(x[:, 0], 1)
    checked, unchecked = (
        GBLL(steps=200, validation_share=share).fit(x[:200], y[:200]).predict(x[200:]) for share in (0.15, 0)
    )
    assert checked.log_prob(y[200:]).mean() > -1.7  # the truth scores -1.42
    assert unchecked.log_prob(y[200:]).mean() < -3


def test_held_out_rows_can_set_the_noise_instead():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(700, 10))
    y = rng.normal(x[:, 0], 1)
    p = GBLL(steps=100, validate="noise").fit(x[:200], y[:200]).predict(x[200:])
    assert np.mean(((y[200:] - p.mean) / p.std) ** 2) == pytest.approx(1, abs=0.4)


def test_a_warm_start_goes_on_from_the_last_features():
    x, y = surface(100)
    regressor = GBLL(hidden=(8,), steps=50, learning_rate=0.03, validation_share=0, warm_start=True)
    trained = regressor.fit(x, y).log_marginal_likelihood
    regressor.steps = 0
    assert regressor.fit(x, y).log_marginal_likelihood == trained
    with pytest.raises(InputError, match="warm start"):
        regressor.fit(x, y[:, 0])
    regressor.warm_start = False
    assert regressor.fit(x, y).log_marginal_likelihood < trained - 50


def test_weight_decay_straightens_the_function():
    x, y = gap(0)
    settings = {"hidden": (8,), "steps": 40, "learning_rate": 0.03, "validation_share": 0}
    free, decayed = (GBLL(**settings, weight_decay=decay).fit(x, y) for decay in (0, 30))
    assert decayed.predict_derivative(x)[0].std() < free.predict_derivative(x)[0].std() / 3


def test_a_prior_mean_in_the_data_units_steers_the_slope_away_from_the_data():
    x = np.linspace(-10, 10, 12)[:, None]
    y = np.random.default_rng(0).normal(0, 5, 12)
    slopes = []
    for slope in (-0.3, 0.3):
        regressor = LDGBLL(
            **SMALL,
            kl_weight=50,
            perturbation=9.0,
            prior_mean=lambda points, slope=slope: slope * torch.ones_like(points),
            prior_covariance=lambda points: np.full((len(points), 1, 1), 0.1**2),
        )
        slopes.append(regressor.fit(x, y).predict_derivative([[-25.0], [25.0]])[0].mean())
    assert slopes == pytest.approx([-0.3, 0.3], abs=0.1)


def test_minibatch_training_ends_in_the_exact_posterior_of_all_rows():
    x, y = surface(6000)
    regressor = LDGBLL(steps=300, batch_size=256).fit(x, y)
    prediction = regressor.predict(x)
    # The leverages of the rows that a posterior has seen add up to at most the number of features.
    assert 5 < np.sum((prediction.epistemic_std / prediction.aleatoric_std)[:, 0] ** 2) < 53
    assert prediction.aleatoric_std[0] == pytest.approx([0.1, 50], rel=0.05)
    assert regressor.log_marginal_likelihood == pytest.approx(prediction.log_prob(y).sum(), rel=0.02)


def test_tensors_stay_differentiable_and_agree_with_the_derivative_distribution():
    regressor = GBLL(hidden=(8,), steps=5).fit(*surface(50))
    x = torch.tensor(surface(4)[0], requires_grad=True)
    (slope,) = torch.autograd.grad(regressor.predict(x).mean[:, 1].sum(), x)
    mean, covariance = regressor.predict_derivative(x.detach().numpy())
    np.testing.assert_allclose(mean[:, 1], slope, rtol=1e-3)
    assert covariance.shape == (4, 2, 2, 2)
    assert np.all(np.linalg.eigvalsh(covariance) > 0)


def test_a_seed_fixes_the_model_and_leaves_the_global_generator_alone():
    x, y = gap(0)
    state = torch.get_rng_state()
    first, again, other = (LDGBLL(steps=5, seed=seed).fit(x, y).predict(x).mean for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_constant_columns_are_harmless():
    line = np.linspace(0, 1, 20)
    x = np.c_[line, (line + 0.1) - line]  # constant up to rounding
    assert GBLL(steps=20).fit(x, line).predict([[0.5, 0.1001]]).mean == pytest.approx([0.5], abs=0.01)
    prediction = LDGBLL(steps=20).fit(x, np.full(20, 3.0)).predict(x)
    assert prediction.mean == pytest.approx(np.full(20, 3.0))
    assert np.all(prediction.std < 0.01)


X, Y = np.arange(8.0).reshape(4, 2) ** 2, np.arange(4.0)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: GBLL().predict(X), "not fitted"),
        (lambda: GBLL().fit(X, Y[:3]), r"not \(4, 2\) and \(3,\)"),
        (lambda: GBLL().fit(X[:1], Y[:1]), "at least 2 rows"),
        (lambda: GBLL().fit(X, torch.tensor([0, 1, torch.nan, 3])), r"y\[2\] is nan"),
        (lambda: GBLL(steps=0).fit(X, Y).predict(X.T), r"shape \(rows, 2\)"),
        (lambda: GBLL(activation="relu").fit(X, Y), "choose from tanh, leaky_relu"),
        (lambda: GBLL(steps=1e3).fit(X, Y), "whole number"),
        (lambda: LDGBLL(prior_mean=np.zeros(2)).fit(X, Y), "must be a function"),
        (lambda: GBLL(validate="both").fit(X, Y), "choose from step, noise"),
        (lambda: GBLL(hidden=()).fit(X, Y), "width of each layer"),
        (lambda: GBLL(device="abacus").fit(X, Y), "cannot use the device 'abacus'"),
        (lambda: LDGBLL(kl_weight=-1).fit(X, Y), "kl_weight must be at least 0"),
        (lambda: LDGBLL(prior_mean=lambda x: x[:, 0]).fit(X, Y), "prior_mean must return shape"),
        (lambda: LDGBLL(prior_covariance=lambda x: -np.ones((len(x), 2, 2))).fit(X, Y), "positive-definite"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()


def test_a_diverging_fit_says_so():
    with pytest.raises(FitError, match="learning rate"):
        GBLL(activation="leaky_relu", learning_rate=1e30).fit(*surface(50))
