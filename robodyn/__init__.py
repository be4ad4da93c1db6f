"""Robot inverse dynamics learned from logs, with uncertainty that holds outside the training data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from robodyn.errors import FitError, InputError, RobodynError, RobodynWarning

if TYPE_CHECKING:
    from robodyn.bayes.prediction import Prediction
    from robodyn.bayes.regressors import GBLL, LDGBLL, LDTBLL, TBLL
    from robodyn.checks.monitor import Monitor
    from robodyn.checks.offline import check
    from robodyn.deploy.exporting import export
    from robodyn.deploy.realtime import realtime
    from robodyn.forward.fitting import fit_forward
    from robodyn.forward.learned import load_forward
    from robodyn.forward.solved import forward_model
    from robodyn.logs.log import Log
    from robodyn.logs.read import read_log
    from robodyn.logs.settings import Preparation
    from robodyn.logs.stream import stream_logs
    from robodyn.models.fitting import fit
    from robodyn.models.inverse import InverseDynamics, load
    from robodyn.motion.excitation.design import excite

__all__ = [
    "GBLL",
    "LDGBLL",
    "LDTBLL",
    "TBLL",
    "FitError",
    "InputError",
    "InverseDynamics",
    "Log",
    "Monitor",
    "Prediction",
    "Preparation",
    "RobodynError",
    "RobodynWarning",
    "check",
    "excite",
    "export",
    "fit",
    "fit_forward",
    "forward_model",
    "load",
    "load_forward",
    "read_log",
    "realtime",
    "stream_logs",
]

# Loaded on first use, so that reading logs and starting the command line do not wait for torch.
_HOMES = {
    "Prediction": "bayes.prediction",
    **dict.fromkeys(["GBLL", "LDGBLL", "LDTBLL", "TBLL"], "bayes.regressors"),
    "Log": "logs.log",
    "Preparation": "logs.settings",
    "read_log": "logs.read",
    "stream_logs": "logs.stream",
    "fit": "models.fitting",
    "forward_model": "forward.solved",
    "load_forward": "forward.learned",
    "fit_forward": "forward.fitting",
    "realtime": "deploy.realtime",
    "export": "deploy.exporting",
    "check": "checks.offline",
    "Monitor": "checks.monitor",
    "excite": "motion.excitation.design",
    **dict.fromkeys(["InverseDynamics", "load"], "models.inverse"),
}


def __getattr__(name: str) -> Any:
    if name in ("control", "sim"):
        return import_module(f"robodyn.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'robodyn' has no attribute {name!r}")
    return getattr(import_module(f"robodyn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
