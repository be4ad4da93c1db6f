import numpy as np
import pytest
import torch

from robodyn.bayes.arrays import load_module_arrays, module_arrays


def test_a_module_takes_a_files_arrays_in_their_float_type():
    saved, loaded = torch.nn.Linear(2, 3).double(), torch.nn.Linear(2, 3).requires_grad_(False)
    load_module_arrays(loaded, module_arrays(saved, "a.") | {"other": np.ones(1)}, "a.")
    torch.testing.assert_close(loaded.state_dict(), saved.state_dict(), atol=0, rtol=0)
    assert not loaded.weight.requires_grad


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({}, "lacks weight"),
        ({"weight": np.ones((1, 1)), "bias": np.ones(1)}, "unknown array bias"),
        ({"weight": np.ones(1)}, r"shape \(1, 1\)"),
        ({"weight": np.full((1, 1), np.nan)}, "finite"),
        ({"weight": np.ones((1, 1), int)}, "should hold torch.float32"),
    ],
)
def test_arrays_that_are_not_the_modules_are_refused(arrays, message):
    with pytest.raises(ValueError, match=message):
        load_module_arrays(torch.nn.Linear(1, 1, bias=False), arrays)
