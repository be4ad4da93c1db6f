"""The data files that ship with the package."""

from pathlib import Path


def shipped(folder: str) -> Path:
    """The "envs" or "data" folder: inside an installed package, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder
