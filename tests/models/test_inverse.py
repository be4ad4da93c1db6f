import copy

import numpy as np
import pytest
import torch

from robodyn import InputError, Log, RobodynWarning
from robodyn.models.inverse import CPU_ROWS


@pytest.fixture
def state(arm):
    signals = arm(rows=2 * CPU_ROWS + 8, seed=3)
    return np.stack([signals[name] for name in ("q", "qd", "qdd")])


def test_any_leading_shape_gives_the_same_numbers(model, state):
    flat = model.predict(*state)
    for index in (np.arange(24).reshape(2, 3, 4), CPU_ROWS + 5, np.arange(0), slice(None, None, -1)):
        part = model.predict(*state[:, index])
        assert isinstance(part.mean, np.ndarray) and part.mean.dtype == part.std.dtype == flat.mean.dtype
        assert part.mean.shape == part.std.shape == flat.mean[index].shape
        np.testing.assert_allclose(part.mean, flat.mean[index], atol=1e-4)
        np.testing.assert_allclose(part.std, flat.std[index], rtol=1e-3)


def test_gradients_of_mean_and_spread_match_finite_differences(model, state):
    precise = copy.deepcopy(model).double()

    def moments(state):
        prediction = precise.predict(*state)
        return prediction.mean, prediction.std

    assert torch.autograd.gradcheck(
        moments, torch.tensor(state[:, :3], requires_grad=True), atol=1e-4, fast_mode=True
    )


def test_prediction_never_reads_a_value_on_the_host(model):
    """Tensors on the meta device have no values to read."""
    state = torch.empty(3, 5, 2, device="meta")
    prediction = copy.deepcopy(model).to("meta").predict(*state)
    for result in (prediction.std, *prediction.interval(0.9), prediction.log_prob(state[0])):
        assert (result.device.type, result.shape) == ("meta", (5, 2))


def test_prediction_traces_as_one_graph(model, state):
    def moments(q, qd, qdd):
        prediction = model(q, qd, qdd)
        return prediction.mean, prediction.std

    tensors = torch.tensor(state[:, :9]).float()
    torch.testing.assert_close(
        torch.compile(moments, fullgraph=True, backend="eager")(*tensors), moments(*tensors)
    )


def test_a_nan_is_named_in_an_array_and_stays_in_its_row_of_a_tensor(model, state):
    state[1, 4, 1] = np.nan
    with pytest.raises(InputError, match=r"qd\[4, 1\] is nan"):
        model.predict(*state)
    prediction = model.predict(*torch.tensor(state[:, :6]))
    for result in (prediction.mean, prediction.std):
        assert result.isnan().all(1).tolist() == [False] * 4 + [True, False]


def test_absurd_motion_gets_finite_and_vast_intervals(model):
    prediction = model.predict(*np.full((3, 2), 1e4))
    assert np.isfinite(prediction.mean).all()
    assert np.all((prediction.std > 1e4) & (prediction.std < np.inf))


@pytest.mark.parametrize("shapes", [[(4, 3)] * 3, [(4, 2), (4, 2), (3, 2)], [()] * 3])
def test_wrong_shapes_are_named(model, shapes):
    with pytest.raises(InputError, match=r"\(\.\.\., 2 joints\)"):
        model.predict(*map(np.zeros, shapes))


def test_a_log_is_matched_by_name_and_its_derivatives_are_computed(model, arm):
    signals = arm(seed=2)
    swapped = Log(
        t=signals["t"],
        q=signals["q"][:, ::-1],
        tau=signals["tau"][:, ::-1],
        joint_names=["elbow", "shoulder"],
    )
    metrics = model.evaluate(swapped)
    assert [joint.name for joint in metrics.joints] == ["shoulder", "elbow"]
    assert metrics.rmse < 0.07


def test_a_log_of_another_robot_is_refused_or_at_least_doubted(model, arm):
    with pytest.raises(InputError, match="no joint shoulder"):
        model.evaluate(Log(**arm(), joint_names=["hip", "elbow"]))
    with pytest.raises(InputError, match="expected a Log, not a str"):
        model.evaluate("run.csv")
    with pytest.raises(InputError, match="no effort"):
        model.evaluate(Log(**arm() | {"tau": None}))
    with pytest.warns(RobodynWarning, match="another robot"):
        model.evaluate(Log(**arm() | {"tau": 2 * arm()["tau"]}))
