import pickle

import numpy as np
import pytest

import robodyn
from robodyn import InputError


def test_each_step_matches_torch_and_keeps_its_result(model, state, expected):
    step = robodyn.realtime(model)
    results = [step(*sample) for sample in state.swapaxes(0, 1)]
    np.testing.assert_allclose(np.swapaxes(results, 0, 1), expected[:2], rtol=1e-3, atol=1e-3)
    copied = pickle.loads(pickle.dumps(step))
    np.testing.assert_array_equal(copied(*state[:, 3]), results[3])


@pytest.mark.parametrize(
    ("qd", "message"),
    [([0.0, np.nan], "no finite"), ([1e30, 0], "no finite"), (0.5, "2 numbers"), (["a", "b"], "2 numbers")],
)
def test_a_bad_sample_is_refused_and_harms_no_later_one(model, qd, message):
    step, rest = robodyn.realtime(model), np.zeros(2)
    before = step(rest, rest, rest)
    with pytest.raises(InputError, match=message):
        step(rest, qd, rest)
    np.testing.assert_array_equal(step(rest, rest, rest), before)


def test_without_a_compiler_it_says_so_and_predict_uses_torch(model, state, expected, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(InputError, match=r"no-such-compiler.*GCC or Clang"):
        robodyn.realtime(model)
    np.testing.assert_allclose(model.predict(*state).std, expected[1], rtol=1e-3)
