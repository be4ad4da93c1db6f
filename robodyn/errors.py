"""The errors and the warning that robodyn raises. Each message names the cause."""


class RobodynError(Exception):
    """Base of every error that robodyn raises on purpose."""


class InputError(RobodynError, ValueError):
    """Arrays, settings or a file that cannot be used as given."""


class FitError(RobodynError):
    """A fit that broke down numerically."""


class RobodynWarning(UserWarning):
    """The result stands, but something about the input deserves a look."""
