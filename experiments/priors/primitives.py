"""The four base kernels that the kernel search and the neural kernel network compose."""

import numpy as np
from gpytorch import kernels
from gpytorch.constraints import Interval
from scipy.signal import lombscargle
from torch import Tensor

PERIOD_LEEWAY = 0.02


def squared_exponential(length: float, **where: object) -> kernels.Kernel:
    return kernels.RBFKernel(**where).initialize(lengthscale=length)


def rational_quadratic(length: float, **where: object) -> kernels.Kernel:
    return kernels.RQKernel(**where).initialize(lengthscale=length)


def linear(**where: object) -> kernels.Kernel:
    """With an offset. Not LinearKernel, whose low-rank form is slow to add to a dense matrix."""
    return kernels.PolynomialKernel(power=1, **where)


def periodic(period: float, **where: object) -> kernels.Kernel:
    """The evidence has a narrow peak at every likely period, so a gradient can only refine one."""
    near = Interval(period * (1 - PERIOD_LEEWAY), period * (1 + PERIOD_LEEWAY))
    return kernels.PeriodicKernel(period_length_constraint=near, **where)


def strongest_period(x: Tensor, y: Tensor) -> float:
    """The peak of the periodogram of y (rows,) less a quadratic trend, among periods that x holds twice."""
    at, values = x.numpy(), y.numpy()
    cycles = np.arange(2, max(3, len(at) / 4), 0.05)
    wiggles = values - np.polynomial.Polynomial.fit(at, values, 2)(at)
    return float(np.ptp(at) / cycles[lombscargle(at, wiggles, 2 * np.pi * cycles / np.ptp(at)).argmax()])
