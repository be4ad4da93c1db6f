"""The one writer and the one reader of robodyn's files: a validated header and named arrays in HDF5."""

import hashlib
import io
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

import h5py
import msgspec
import numpy as np

from robodyn.errors import InputError
from robodyn.storage.atomic import PathArg
from robodyn.storage.kinds import plain_attribute, stored_kind
from robodyn.storage.replacing import result_path

Header = TypeVar("Header")
Arrays = dict[str, np.ndarray]  # all at the file's root, so no name has a slash
Migration = Callable[[dict, Arrays], tuple[dict, Arrays]]  # from one version to the next

CONTENTS = {
    "log": "a log: open it with `read_log`",
    "model": "an inverse dynamics model: open it with `load`",
    "tracker": "a tracker's state: open it with `Tracker.load`",
    "dynamics": "a forward model: open it with `load_forward`",
    "simulator": "a forward model: open it with `load_forward`",
    "twin": (
        "a twin of position servos, which knows no logged efforts: use it with evaluate, predict, check, "
        "feedforward or export, or open it with `load_forward`"
    ),
    "checkpoint": "a checkpoint: resume it with `control.learn` or `robodyn learn`",
    "prediction": "predicted efforts: open it with h5py",
    "check": "the results of a check: open it with h5py",
}
MAX_COMPRESSION = 100  # robodyn does not compress, but a user may have repacked the file


@dataclass(frozen=True)
class FileFormat(Generic[Header]):
    """A kind of file, in every version that was released.

    Attributes:
        kind: such as "model". The file's `format` attribute is "robodyn-" and this.
        header: the schema of today's header: a dataclass or a `msgspec.Struct`.
        migrations: the first turns the raw header and arrays of version 1 into those of version 2, and so on.
        plain: for files that other programs use. Each field of the header is an attribute and each array has
            HDF5's own checksum. Otherwise the header is JSON, and one SHA-256 covers it and all arrays.
        sha256_since: the first version whose files must have that SHA-256.
    """

    kind: str
    header: type[Header]
    migrations: Sequence[Migration] = ()
    plain: bool = field(default=False, kw_only=True)
    sha256_since: int = field(default=1, kw_only=True)

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def write(self, path: PathArg, header: Header, arrays: Arrays, overwrite: bool = False) -> None:
        """Write today's version, by the rule of `storage.replacing`."""
        fields = msgspec.to_builtins(header, enc_hook=lambda array: array.tolist())
        image = io.BytesIO()  # HDF5 crashes when it closes a file on a full disk
        # The 1.10 layout checksums the file's own metadata, so damage there is noticed on reading.
        with h5py.File(image, "w", libver=("v110", "v110")) as file:
            file.attrs.update(format=f"robodyn-{self.kind}", version=self.version)
            if self.plain:
                file.attrs.update({name: value for name, value in fields.items() if value is not None})
                for name, values in arrays.items():
                    chunks = (min(len(values), 8192), *values.shape[1:]) if values.size else None
                    file.create_dataset(name, data=values, chunks=chunks, fletcher32=True)
            else:
                text = json.dumps(fields).encode()  # msgspec would write infinity as null
                # Fixed-length strings, which HDF5 keeps with the metadata that it checksums.
                file.attrs.update(header=np.bytes_(text), sha256=np.bytes_(_sha256(text, arrays)))
                file.update(arrays)
        with result_path(path, overwrite) as scratch:
            scratch.write_bytes(image.getbuffer())

    @contextmanager
    def read(self, path: PathArg) -> Iterator[tuple[Header, Arrays]]:
        """The header and arrays, in today's version. An error inside the block is blamed on the file."""
        if not Path(path).is_file():
            raise InputError(f"there is no {self.kind} file {path}")
        try:
            with h5py.File(path, "r") as file:
                self.stored_version(file)  # a file of another kind may be large
                contents = self.contents(file, _arrays(file))
            yield contents
        except InputError:
            raise
        except (OSError, LookupError, TypeError, ValueError, RuntimeError, msgspec.MsgspecError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{path} is damaged, or is not a robodyn {self.kind}: {reason}") from error

    def contents(self, file: h5py.File, arrays: Arrays) -> tuple[Header, Arrays]:
        """An open file's header, and `arrays`, in today's version. Logs load their own arrays, in parts."""
        version = self.stored_version(file)
        if self.plain:
            fields = {name: plain_attribute(value) for name, value in file.attrs.items()}
        else:
            text = bytes(file.attrs["header"])
            checksum = plain_attribute(file.attrs.get("sha256"))
            if version >= self.sha256_since and checksum != _sha256(text, arrays):
                raise ValueError("its checksum does not match")
            fields = json.loads(text)
        for migrate in self.migrations[version - 1 :]:
            fields, arrays = migrate(fields, arrays)
        # Other programs may have no booleans, and write 0 and 1.
        return msgspec.convert(fields, self.header, strict=not self.plain), arrays

    def stored_version(self, file: h5py.File) -> int:
        """The version of an open file. Another kind of file, or a later version, is refused."""
        if (kind := stored_kind(file)) != self.kind:
            holds = f": it holds {CONTENTS[kind]}" if kind in CONTENTS else ""
            raise InputError(f"{file.filename} is not a robodyn {self.kind}{holds}")
        version = int(file.attrs["version"])
        if version < 1:
            raise ValueError(f"there is no version {version}")
        if version > self.version:
            raise InputError(
                f"{file.filename} has {self.kind} format version {version}, and this robodyn reads up to "
                f"{self.version}: upgrade robodyn"
            )
        return version


def _arrays(file: h5py.File) -> Arrays:
    """Every array of the file, without following a link to any other file."""
    datasets = {}
    for name in file:
        item = file[name] if isinstance(file.get(name, getlink=True), h5py.HardLink) else None
        if not isinstance(item, h5py.Dataset) or item.external or item.is_virtual:
            raise ValueError(f"{name} is not an array inside the file")
        if item.dtype.kind not in "biuf":
            raise ValueError(f"{name} does not hold numbers")
        datasets[name] = item
    if (size := sum(item.nbytes for item in datasets.values())) > MAX_COMPRESSION * file.id.get_filesize():
        raise ValueError(f"its arrays claim {size / 1e6:.0f} MB, far more than the file holds")
    return {name: np.asarray(item) for name, item in datasets.items()}


def _sha256(header: bytes, arrays: Arrays) -> str:
    digest = hashlib.sha256(header)
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
