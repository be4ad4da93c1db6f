"""The rows of Table 1. Each has one setting for all problems, and the GBLL has that of the LDGBLL."""

from collections.abc import Callable
from functools import partial
from typing import Any

from priors.functional import FunctionalBNN
from priors.gp import GaussianProcess
from priors.kernel_network import NeuralKernelNetwork

from paper.networks import MAP, MFVI, SWAG, Dropout, Ensemble
from robodyn import GBLL, LDGBLL

ACTIVATIONS = {"LR": "leaky_relu", "TA": "tanh"}
FEATURES = {"hidden": (50, 50), "steps": 600, "learning_rate": 0.01, "weight_decay": 0.3, "batch_size": 512}
Models = dict[str, Callable[..., Any]]  # each takes a seed and steps, and gives a regressor


def with_each_activation(kinds: Models, suffix: str = "") -> Models:
    return {
        f"{name} {short}{suffix}": partial(kind, activation=activation)
        for name, kind in kinds.items()
        for short, activation in ACTIVATIONS.items()
    }


def last_layers(suffix: str, kl_weight: float, **settings: Any) -> Models:
    prior = {"kl_weight": kl_weight, "index_points": 8}
    kinds = {
        "GBLL": partial(GBLL, **FEATURES, **settings),
        "LDGBLL": partial(LDGBLL, **FEATURES, **settings, **prior),
    }
    return with_each_activation(kinds, suffix)


HELD_OUT_NOISE = last_layers("", kl_weight=0.5, validate="noise")
# The objective alone decides everything, the noise variance included.
PLAIN = last_layers(", plain", kl_weight=1.0, validation_share=0.0)
PEERS = {
    "GP RBF": GaussianProcess,
    **with_each_activation({"MFVI": MFVI, "Ensemble": Ensemble, "Dropout": Dropout, "MAP": MAP}),
    "SWAG LR": partial(SWAG, activation="leaky_relu"),
}
# Not the kernel search: it would tune hundreds of kernels for every run with this many inputs.
OTHER_PRIORS = {"Neural kernel network": NeuralKernelNetwork, "Functional BNN TA": FunctionalBNN}
MODELS = HELD_OUT_NOISE | PLAIN | PEERS | OTHER_PRIORS
