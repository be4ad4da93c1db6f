"""Public data sets: layouts that also say where a file comes from."""

import hashlib
import warnings
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from urllib.request import urlopen

from tqdm import tqdm

from robodyn.defaults import MAX_GB
from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.formats.source import check_size
from robodyn.logs.layout import Layout, built_in_layouts, load_layout
from robodyn.logs.log import Log
from robodyn.logs.read import read_log
from robodyn.storage.atomic import PathArg

TIMEOUT_SECONDS = 30


def cards() -> dict[str, Layout]:
    return {name: layout for name, layout in built_in_layouts().items() if layout.dataset}


def load_dataset(card: str, files: Sequence[PathArg] = ()) -> Log:
    """Read a data set from local files, or else download it. `card` is a built-in name or a TOML file."""
    if card not in cards() and not Path(card).is_file():
        raise InputError(f"there is no data set {card}: choose from {', '.join(cards())}")
    origin = load_layout(card).dataset or {}
    url, checksum = origin.get("url"), origin.get("sha256")
    if files:
        log = read_log(*files, layout=card)
        for file in files:
            if checksum and Path(file).is_file() and _sha256(Path(file)) != checksum.lower():
                message = f"{file} is not the published file of {card}: its checksum differs"
                warnings.warn(message, RobodynWarning, stacklevel=2)
        return log
    if not url or not checksum:
        raise InputError(f"{card} has no public address and checksum: give your own file with --file")
    with TemporaryDirectory() as folder:
        path = Path(folder, Path(urlsplit(url).path).name or "download")
        _download(url, path)
        if (found := _sha256(path)) != checksum.lower():
            raise InputError(f"the download from {url} has the SHA-256 checksum {found}, not {checksum}")
        return read_log(path, layout=card)


def _download(url: str, path: Path) -> None:
    try:
        if urlsplit(url).scheme not in ("http", "https"):
            raise InputError("the address must begin with http:// or https://")
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response, path.open("wb") as file:
            check_size(response.length or 0, MAX_GB)
            with tqdm(total=response.length, unit="B", unit_scale=True, disable=None, leave=False) as bar:
                while block := response.read(1 << 16):
                    bar.update(file.write(block))
                    check_size(file.tell(), MAX_GB)
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(
            f"cannot download {url} ({error}): fetch it yourself, and pass it with --file"
        ) from error


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
