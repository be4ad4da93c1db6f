import copy

import numpy as np
import torch

from robodyn.bayes.posterior import Statistics
from robodyn.models.rows import Rows


def test_the_stored_moments_are_enough_to_take_in_new_rows(model, arm):
    """A payload moves the linear terms, and the residuals' targets with them, on the old rows too."""
    old, new = (np.array([arm(seed=seed)[name] for name in Rows._fields[:4]], "f4") for seed in (0, 5))
    new[3] *= 1.3
    terms, both = copy.deepcopy(model.core.term_sum), Rows(*torch.tensor(np.concatenate([old, new], 1)))
    terms.absorb(Rows(*torch.tensor(new)))
    means, noise = terms(both).means, terms.posterior.noise.sqrt()
    assert (means.linear - model.core.term_sum(both).means.linear).abs().mean() > 0.5
    for term in terms.residuals:
        inputs, targets = term.examples(both, terms.scales, (both.tau - means.linear) / noise)
        features = term.layer.network(inputs)
        direct = term.layer.posterior(Statistics.of(features, targets))
        expected = (features.double() @ direct.mean).movedim(-2, 0).flatten(1) * noise
        np.testing.assert_allclose(means.residuals[term.name], expected, atol=1e-3)
        np.testing.assert_allclose(means.ratios[term.name].mean(0), 1, rtol=1e-3)
