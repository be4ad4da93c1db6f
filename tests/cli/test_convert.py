import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from robodyn.cli.convert import convert
from robodyn.errors import InputError
from robodyn.logs.prepare import Preparation
from robodyn.logs.read import read_log

T = np.arange(300) / 100
Q = np.c_[np.sin(2 * T), np.cos(3 * T)]
FLAGS = "--t [0] --time-unit ms --q [1],[2] --position-unit deg --tau [3:5] --gain 10,20"


@pytest.fixture(autouse=True)
def raw_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("raw.csv", np.c_[T * 1e3, np.degrees(Q), Q], delimiter=",")


def run(arguments):
    return CliRunner().invoke(convert, f"{arguments} {FLAGS}".split(), catch_exceptions=False)


def test_the_result_needs_no_flags_and_the_source_is_unchanged():
    before = Path("raw.csv").read_bytes()
    summary = json.loads(run("raw.csv raw.csv -o log.h5 --cutoff 6 --hold --delay 0.01 --json").stdout)
    assert (summary["rows"], summary["episodes"]) == (600, 2)
    log = read_log("log.h5")
    np.testing.assert_allclose(np.c_[log.t, log.q, log.tau][300:], np.c_[T, Q, Q * [10, 20]], atol=1e-12)
    assert log.qd is None and log.preparation == Preparation(cutoff=6, hold=True, delay=0.01)
    assert Path("raw.csv").read_bytes() == before


def test_derivatives_can_be_stored():
    run("raw.csv -o log.h5 --derivatives")
    log = read_log("log.h5")
    np.testing.assert_allclose(log.qdd, -log.q * [4, 9], atol=0.05)


@pytest.mark.parametrize("output", ["raw.csv", "link.csv", "layout.toml"])
def test_no_input_is_overwritten(output):
    Path("link.csv").symlink_to("raw.csv")
    Path("layout.toml").write_text("version = 1")
    before = Path(output).read_bytes()
    with pytest.raises(InputError, match="would overwrite the input"):
        run(f"raw.csv --layout layout.toml -o {output}")
    assert Path(output).read_bytes() == before


def test_a_failure_leaves_the_old_output():
    run("raw.csv -o log.h5")
    before = Path("log.h5").read_bytes()
    with pytest.raises(InputError, match="no such file"):
        run("raw.csv missing.csv -o log.h5")
    assert Path("log.h5").read_bytes() == before
