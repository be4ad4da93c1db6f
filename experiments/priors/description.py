"""The result of a kernel search in words, as additive components (after Lloyd et al. 2014)."""

from collections.abc import Sequence

from gpytorch import kernels

from priors.kernel_search import KernelSearch, components

Quantity = tuple[str, str]  # a name and its unit


def describe(search: KernelSearch, inputs: Sequence[Quantity], unit: str) -> list[str]:
    """A sentence for each component, the one that explains most first, and one for the noise."""
    gp, sentences = search.gp, []
    left = gp.train_targets
    parts = dict(zip(gp.kernel.kernels, components(gp, gp.train_inputs[0], left), strict=True))
    while parts:
        term = min(parts, key=lambda term: (left - parts[term]).var())
        part = parts.pop(term)
        share, left = 1 - (left - part).var() / left.var(), left - part
        sentences.append(
            f"{_shape(term.base_kernel.kernels, inputs, search.x_scale)}. Its standard deviation is "
            f"{part.std() * search.y_scale:.3g} {unit}, and it explains {share:.1%} of the "
            f"{'remaining ' * bool(sentences)}variance."
        )
    return [*sentences, f"Noise of {gp.likelihood.noise.item() ** 0.5 * search.y_scale:.2g} {unit}."]


def _shape(factors: Sequence[kernels.Kernel], inputs: Sequence[Quantity], scales: Sequence[float]) -> str:
    """One factor of the product is the noun, and each other one changes it."""
    order = [kernels.PeriodicKernel, kernels.RQKernel, kernels.RBFKernel, kernels.PolynomialKernel]
    words = []
    for factor in sorted(factors, key=lambda factor: order.index(type(factor))):
        (name, unit), scale = inputs[column := factor.active_dims.item()], scales[column]
        if isinstance(factor, kernels.PolynomialKernel):
            noun, change = f"A linear function of {name}", f"times a linear function of {name}"
        elif isinstance(factor, kernels.PeriodicKernel):
            period = f"function of {name} with a period of {factor.period_length.item() * scale:.3g} {unit}"
            noun, change = f"A periodic {period}", f"modulated by a {period}"
        else:
            length = f"{factor.lengthscale.item() * scale:.2g} {unit}"
            pace = (
                f"on several scales around {length}" if type(factor) is kernels.RQKernel else f"over {length}"
            )
            noun, change = f"A smooth function of {name} that varies {pace}", f"changing with {name} {pace}"
        words.append(change if words else noun)
    return ", ".join(words)
