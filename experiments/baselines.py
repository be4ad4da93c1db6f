"""What a user would otherwise fit: Gaussian processes, an ensemble, VBLL, and the published last layers.

Each maps standardised inputs, targets and queries to a Gaussian's mean and variance. Each has one
untuned setting for all tasks. Needs the `experiments` extra.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise

import gpytorch
import numpy as np
import torch
from tasks import Split
from torch import Tensor, nn

import robodyn
from robodyn.models.rows import evenly

Regressor = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]


def descend(
    parameters: Iterable[Tensor], loss: Callable[[Tensor], Tensor], batches: Tensor, rate: float
) -> None:
    parameters = list(parameters)
    optimiser = torch.optim.AdamW(parameters, rate)
    for step, batch in enumerate(batches):
        optimiser.param_groups[0]["lr"] = rate * (0.55 + 0.45 * np.cos(np.pi * step / len(batches)))
        optimiser.zero_grad()
        loss(batch).backward()
        nn.utils.clip_grad_norm_(parameters, 10)
        optimiser.step()


def perceptron(*sizes: int) -> nn.Sequential:
    return nn.Sequential(*(nn.Sequential(nn.Linear(*pair), nn.SiLU()) for pair in pairwise(sizes)))


class JointGP(gpytorch.models.ExactGP):
    def __init__(self, inputs: int, smooth: bool) -> None:
        super().__init__(None, None, gpytorch.likelihoods.GaussianLikelihood())
        kernels = gpytorch.kernels
        stationary = (kernels.RBFKernel if smooth else kernels.MaternKernel)(ard_num_dims=inputs)
        self.kernel = kernels.ScaleKernel(stationary.initialize(lengthscale=3.0))
        if not smooth:
            # Not LinearKernel, whose low-rank form GPyTorch adds to a dense matrix several times slower.
            self.kernel += kernels.ScaleKernel(kernels.PolynomialKernel(power=1))
        self.likelihood.initialize(noise=0.05)

    def forward(self, x: Tensor) -> gpytorch.distributions.MultivariateNormal:
        return gpytorch.distributions.MultivariateNormal(torch.zeros_like(x[:, 0]), self.kernel(x))


def gaussian_processes(x: Tensor, y: Tensor, query: Tensor, smooth: bool) -> tuple[Tensor, Tensor]:
    """An exact GP per joint, with length scales from batches of 500 rows and a posterior on 3,000."""
    x, query, kept = x.double(), query.double(), evenly(len(x), min(len(x), 3000), x.device)

    def one_joint(target: Tensor) -> Tensor:
        gp = JointGP(x.shape[1], smooth).to(x)
        batches = torch.stack([torch.randperm(len(x))[:500] for _ in range(100)]).to(x.device)
        descend(
            gp.parameters(),
            lambda i: -gp.likelihood(gp.forward(x[i])).log_prob(target[i]) / len(i),
            batches,
            0.3,
        )
        gp.set_train_data(x[kept], target[kept], strict=False)
        with torch.no_grad():
            predictive = gp.likelihood(gp.eval()(query))
            return torch.stack([predictive.mean, predictive.variance])

    with gpytorch.settings.fast_computations(False, False, False):
        return torch.stack([one_joint(target) for target in y.double().T], -1).unbind()


def ensemble(x: Tensor, y: Tensor, query: Tensor) -> tuple[Tensor, Tensor]:
    """Five networks of 4 × 200 units that each predict a variance too, the size used by PETS."""

    def one_member() -> Tensor:
        network = perceptron(x.shape[1], *[200] * 4).append(nn.Linear(200, 2 * y.shape[1])).to(x)

        def gaussian(inputs: Tensor) -> torch.distributions.Normal:
            mean, spread = network(inputs).tensor_split(2, 1)
            return torch.distributions.Normal(mean, (nn.functional.softplus(spread) + 1e-5).sqrt(), False)

        batches = torch.randint(len(x), (2000, 128), device=x.device)
        descend(network.parameters(), lambda i: -gaussian(x[i]).log_prob(y[i]).mean(), batches, 2e-3)
        predictive = gaussian(query)
        return torch.stack([predictive.mean, predictive.variance]).detach()

    means, variances = torch.stack([one_member() for _ in range(5)], 1)
    return means.mean(0), means.var(0) + variances.mean(0)


def variational_last_layer(x: Tensor, y: Tensor, query: Tensor) -> tuple[Tensor, Tensor]:
    """The vbll package's regression layer, with its default priors."""
    import vbll  # here, so that the other experiments can share this file without it

    network = perceptron(x.shape[1], 128, 128, 48).append(vbll.Regression(48, y.shape[1], 1 / len(x))).to(x)
    batches = torch.randint(len(x), (4000, 64), device=x.device)
    descend(network.parameters(), lambda i: network(x[i]).train_loss_fn(y[i]), batches, 1e-2)
    predictive = network(query).predictive
    return predictive.mean.detach(), predictive.variance.detach()


def published(x: Tensor, y: Tensor, query: Tensor, kind: type) -> tuple[Tensor, Tensor]:
    prediction = kind(hidden=(96, 96), seed=torch.initial_seed(), device=x.device).fit(x, y).predict(query)
    return prediction.mean, prediction.std**2


PEERS: dict[str, Regressor] = {
    "GP, RBF": partial(gaussian_processes, smooth=True),
    "GP, Matérn + linear": partial(gaussian_processes, smooth=False),
    "ensemble": ensemble,
    "VBLL": variational_last_layer,
}
BASELINES = PEERS | {kind.__name__: partial(published, kind=kind) for kind in (robodyn.GBLL, robodyn.LDGBLL)}


def predict(name: str, split: Split, seed: int, device: str) -> robodyn.Prediction:
    """Fit a baseline on the actuated joints. A passive joint turns freely: it enters as sine and cosine."""
    driven = np.array(split.train.actuated)
    x, query = (
        np.c_[log.q[:, driven], np.sin(log.q[:, ~driven]), np.cos(log.q[:, ~driven]), log.qd, log.qdd]
        for log in split
    )
    y = split.train.tau[:, driven]
    arrays = ((values - like.mean(0)) / like.std(0) for values, like in ((x, x), (y, y), (query, x)))
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)  # they make kernel matrices and saturated networks very slow
    moments = BASELINES[name](
        *(torch.tensor(values, dtype=torch.float32, device=device) for values in arrays)
    )
    standard_mean, standard_variance = (moment.cpu().numpy() for moment in moments)
    mean, std = np.zeros_like(split.test.tau), np.ones_like(split.test.tau)
    mean[:, driven], std[:, driven] = (
        standard_mean * y.std(0) + y.mean(0),
        np.sqrt(standard_variance) * y.std(0),
    )
    return robodyn.Prediction(mean, 0 * std, std, (np.inf,) * len(driven))
