import numpy as np
import pytest
import torch
from scipy.linalg import block_diag

from robodyn.bayes import shared_regression


@pytest.mark.parametrize("shared", [0, 4])
def test_the_solution_is_that_of_one_dense_weighted_regression(shared):
    rng, joints, size = np.random.default_rng(0), 3, shared + 6
    columns, tau = rng.normal(size=(joints, shared + 2, 25)), rng.normal(size=(joints, 1, 25))
    weight, precision, prior_mean = rng.uniform(1, 9, joints), rng.uniform(1, 9, size), rng.normal(size=size)
    design = np.hstack(
        [np.vstack(columns[:, :shared].swapaxes(1, 2)), block_diag(*columns[:, shared:].swapaxes(1, 2))]
    )
    weighted = design.T * weight.repeat(25)
    covariance = np.linalg.inv(weighted @ design + np.diag(precision))
    mean = covariance @ (weighted @ tau.ravel() + precision * prior_mean)

    moments = shared_regression.moments_of(torch.tensor(columns), torch.tensor(tau))
    solution = shared_regression.solve(moments, shared, *map(torch.tensor, (weight, precision, prior_mean)))
    error = shared_regression.squared_error(
        moments, shared_regression.per_joint(solution.weights, shared, joints)
    )
    variance = (
        shared_regression.joint_covariances(solution.root, shared, joints).numpy() @ columns * columns
    ).sum(1)
    np.testing.assert_allclose(solution.weights, mean)
    np.testing.assert_allclose(error, ((design @ mean - tau.ravel()) ** 2).reshape(joints, -1).sum(1))
    np.testing.assert_allclose(variance.ravel(), np.diag(design @ covariance @ design.T))
