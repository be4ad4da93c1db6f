import shutil

import pytest

from robodyn import InputError
from robodyn.compiled import compiler

SOURCE = "int answer(void) { return 42; }"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    (folder := tmp_path / "cache").mkdir()
    monkeypatch.setattr(compiler.platformdirs, "user_cache_path", lambda *_, **__: folder)
    return folder


@pytest.mark.parametrize("damaged", [b"", b"whole", b"whole librarz"])
def test_a_file_is_built_once_and_again_if_it_is_damaged(damaged, cache):
    builds = []

    def cached():
        return compiler.cached(
            ("recipe",), ".so", lambda path: builds.append(path.write_bytes(b"whole library"))
        )

    assert cached() == cached() and len(builds) == 1
    cached().write_bytes(damaged)
    assert cached().read_bytes() == b"whole library" and len(builds) == 2
    assert list(cache.iterdir()) == [cached()]


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        (r"C:\tools\gcc.exe", "{}"),
        (r"C:\tools\gcc.exe", "{} -g"),
        (r"C:\Program Files\gcc.exe", "{}"),
        (r"C:\Program Files\gcc.exe", '"{}" -g'),
    ],
)
def test_cc_may_be_a_windows_path(name, variable, tmp_path, monkeypatch):
    (program := tmp_path / name).write_text(f'#!/bin/sh\nexec {shutil.which("cc")} "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("CC", variable.format(program))
    assert compiler.load_library(SOURCE).answer() == 42


def test_a_failed_compilation_names_its_cause_and_leaves_nothing(cache, monkeypatch):
    with pytest.raises(InputError, match="error"):
        compiler.load_library("not C")
    monkeypatch.setenv("CC", '"cc')
    with pytest.raises(InputError, match="No closing quotation"):
        compiler.load_library(SOURCE)
    assert not list(cache.iterdir())
