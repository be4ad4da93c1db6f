"""Robot inverse dynamics learned from logs, with uncertainty that holds outside the training data."""

import lazy_loader

__version__ = "0.1.0"

# Each name is loaded on first use, so that reading logs and starting the command line do not wait for torch.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = sorted(set(_names) - {"control", "sim"})  # `import *` must not hide the package python-control
