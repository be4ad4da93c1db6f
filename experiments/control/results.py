"""Results kept under build/, so that an interrupted experiment goes on where it stopped."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from robodyn.storage.atomic import atomic_path

FOLDER = Path(__file__).parents[2] / "build" / "control"
SEEDS = range(5)


def kept(name: str, compute: Callable[[], Any]) -> Any:
    """Delete the file to compute it anew."""
    path = FOLDER / f"{name}.json"
    if not path.exists():
        result = compute()
        FOLDER.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as scratch:
            scratch.write_text(json.dumps(result))
    return json.loads(path.read_text())


def table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")
    print(flush=True)
