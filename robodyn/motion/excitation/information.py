"""What a motion would teach an inverse model.

The information is about the weights of the physics, with the geometry taken as known and the rows tempered as
in the fit. A model without physics uses the last layer of its robot residual.
"""

from torch import Tensor

from robodyn.bayes.linalg import cholesky, identity, log_determinant, whiten
from robodyn.bayes.selection import information_gain
from robodyn.models.inverse import InverseDynamics
from robodyn.models.rows import Rows

State = tuple[Tensor, ...]  # q, qd and qdd, each (..., rows, joints)


class Information:
    """About the weights that carry over to other motion. Counting the residuals' too did not help."""

    def __init__(self, model: InverseDynamics, period: float, motion: State) -> None:
        """For a motion sampled every `period` seconds, and recorded at the rate of the fitted log."""
        self._features = model.core.whitened_features()
        self._logged_rows = period / model.core.baseline.period  # that one sample stands for
        white = self._white(motion)
        self._precision = identity(white.shape[-1], white) + white.T @ white

    @property
    def total(self) -> float:
        """Of the whole motion as it now is, in nats."""
        return log_determinant(cholesky(self._precision)).item() / 2

    def choose(self, pool: State) -> int:
        """Replace a stretch, the first of the pool, by the one that adds most to the rest of the motion."""
        white = self._white(pool)
        rest = self._precision - white[0].T @ white[0]
        gains = information_gain(whiten(cholesky(rest), white.flatten(0, 1).T).T.reshape(white.shape))
        best = int(gains.argmax())
        self._precision = rest + white[best].T @ white[best]
        return best

    def _white(self, state: State) -> Tensor:
        """Features (..., observations, weights), for a posterior N(0, I) and noise of variance 1."""
        rows = Rows(*(signal.flatten(0, -2) for signal in state))
        white = self._features(rows).transpose(0, 1) * self._logged_rows**0.5
        return white.reshape(*state[0].shape[:-2], -1, white.shape[-1])
