from dataclasses import dataclass

import h5py
import numpy as np
import pytest

from robodyn.errors import InputError
from robodyn.storage.versioned import FileFormat


@dataclass
class First:
    millimetres: float


@dataclass
class Third:
    metres: float
    names: tuple[str, ...]


def to_metres(header, arrays):
    return {"metres": header["millimetres"] / 1000}, {"x": arrays["x"] / 1000}


def add_names(header, arrays):
    return header | {"names": ["a"]}, arrays


OLD, NEW = FileFormat("model", First), FileFormat("model", Third, [to_metres, add_names])


def read(file_format, path):
    with file_format.read(path) as contents:
        return contents


@pytest.fixture
def path(tmp_path):
    OLD.write(tmp_path / "file.h5", First(np.float64(500)), {"x": np.arange(3.0)})
    return tmp_path / "file.h5"


@pytest.mark.parametrize("plain", [False, True])
def test_a_file_reads_back_the_same(path, plain):
    file_format, header = FileFormat("check", Third, plain=plain), Third(np.inf, ("pôle", "b" * 70_000))
    arrays = {"x": np.ones((2, 3), np.float32), "flags": np.array([True]), "none": np.zeros((0, 2))}
    file_format.write(path, header, arrays, overwrite=True)
    np.testing.assert_equal(read(file_format, path), (header, arrays))
    assert read(file_format, path)[1]["x"].dtype == np.float32


def test_an_old_file_passes_through_every_migration_and_a_newer_one_is_refused(path):
    header, arrays = read(NEW, path)
    assert (header, arrays["x"].tolist()) == (Third(0.5, ("a",)), [0, 0.001, 0.002])
    NEW.write(path, header, arrays)
    assert read(NEW, path)[0] == header
    with pytest.raises(InputError, match=r"version 3.*up to 1: upgrade"):
        read(OLD, path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file["x"].write_direct(np.ones(3)), "checksum"),
        (lambda file: file.attrs.pop("sha256"), "checksum"),
        (lambda file: file.attrs.update(version=0), "no version 0"),
        (lambda file: file.attrs.update(format="robodyn-dynamics"), "forward model: open it with `load_forw"),
        (lambda file: file.update(y=h5py.ExternalLink("other.h5", "x")), "not an array inside"),
        (lambda file: file.create_dataset("y", 3, "f8", external=[("other", 0, 24)]), "not an array inside"),
        (lambda file: file.create_dataset("y", (10**6, 10**6), "f8", chunks=True), "more than the file"),
    ],
)
def test_a_bad_file_is_refused(path, damage, message):
    with h5py.File(path, "r+") as file:
        damage(file)
    with pytest.raises(InputError, match=message):
        read(OLD, path)


def test_a_wrong_header_or_a_missing_array_is_blamed_on_the_file(path):
    with pytest.raises(InputError, match=r"damaged.*missing required field `metres`"):
        read(FileFormat("model", Third), path)
    with pytest.raises(InputError, match=r"damaged.*it lacks 'y'"), OLD.read(path) as (_, arrays):
        arrays["y"]
