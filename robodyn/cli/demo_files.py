"""A demo's plan, URDF and limits. They are there to be edited, so another run must not undo that."""

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
import pandas as pd

from robodyn.storage.atomic import atomic_path


def write_unless_edited(path: str, text: str, force: bool) -> None:
    if force or not Path(path).is_file():
        with atomic_path(path) as scratch:
            scratch.write_bytes(text.encode())
    elif Path(path).read_bytes() != text.encode():
        click.echo(f"Warning: kept {path}, which differs from the demo's. --force replaces it.", err=True)


def plan_text(t: np.ndarray, q: np.ndarray, joint_names: Sequence[str]) -> str:
    """Times (rows,) and positions (rows, joints) as CSV."""
    table = pd.DataFrame(np.c_[t, q], columns=["t", *(f"q_{name}" for name in joint_names)])
    return table.to_csv(index=False, float_format="%.6f", lineterminator="\n")
