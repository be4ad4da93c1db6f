"""The spectral Stein gradient estimator (Shi, Sun and Zhu 2018): ∇ log p from samples of p alone."""

import torch
from torch import Tensor


@torch.no_grad()
def stein_score(samples: Tensor, at: Tensor, kept: float = 0.95, gaussian: bool = False) -> Tensor:
    """∇ log p at points (points, d), from samples (count, d).

    The score is expanded in the eigenfunctions ψ of an RBF kernel under p, which Nyström's method gives.
    By Stein's identity the coefficient of each is −E ∇ψ. The estimate fades to zero far from the samples.

    Args:
        kept: the share of the eigenvalues' sum to keep. The rest is mostly sampling noise.
        gaussian: whether to expand only what the score differs from that of the samples' own Gaussian. This
            is not in the published estimator, and keeps a pull on far points. It needs more samples than d.
    """
    samples, points = samples.double(), at.double()
    width = torch.pdist(samples).median()

    def kernel(x: Tensor) -> Tensor:
        return (-(torch.cdist(x, samples) / width).square() / 2).exp()

    gram = kernel(samples)
    values, vectors = torch.linalg.eigh(gram)
    leading = values.cumsum(0) > (1 - kept) * values.sum()
    nystrom = vectors[:, leading] / values[leading]  # ψ(x) = √count · kernel(x) @ nystrom
    descent = (gram @ samples - gram.sum(1, keepdim=True) * samples) / width**2  # −Σₘ ∇k(xₘ, each sample)
    centre, known = samples.mean(0), torch.zeros_like(points)
    if gaussian:
        precision = torch.linalg.inv(samples.T.cov().reshape(len(centre), -1))
        known, descent = (centre - points) @ precision, descent - gram @ (centre - samples) @ precision
    return (known + kernel(points) @ nystrom @ (nystrom.T @ descent)).to(at)
