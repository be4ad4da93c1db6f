import json

import numpy as np
import pytest
import tomli
from click.testing import CliRunner

from robodyn.cli.inspect import inspect

T = np.arange(400) / 100
TABLE = np.c_[
    T, np.sin(2 * T), np.cos(5 * T), 2 * np.cos(2 * T), -5 * np.sin(5 * T), np.sin(T), np.sin(3 * T)
]


def run(tmp_path, *arguments, table=TABLE, header="time,q1,q2,qd1,qd2,tau1,tau2"):
    np.savetxt(tmp_path / "log.csv", table, delimiter=",", header=header, comments="")
    return CliRunner().invoke(inspect, [str(tmp_path / "log.csv"), *arguments], catch_exceptions=False)


def test_a_sound_log(tmp_path):
    result = run(tmp_path, "--cutoff", "8")
    assert result.exit_code == 0
    for part in (
        "400 rows, 1 episode, 100 Hz",
        "tau1, tau2",
        "computed qdd below 8 Hz",
        "Nothing looks wrong",
    ):
        assert part in result.output


def test_a_cutoff_that_was_not_given_is_said_to_be_provisional(tmp_path):
    assert "a fit may choose another cutoff" in run(tmp_path).output
    assert "another cutoff" not in run(tmp_path, "--cutoff", "8").output


def test_json_holds_findings_from_reading_and_from_the_signals(tmp_path):
    table = TABLE.clip([0, -9, -9, -9, -9, -9, -0.5], None)
    table[:, 6] = table[:, 6].clip(max=0.5)
    table[7, 1] = np.nan
    (report,) = json.loads(run(tmp_path, "--json", table=table).stdout)
    assert (report["status"], report["rows"], report["columns"]["qd"]) == ("readable", 399, ["qd1", "qd2"])
    assert report["ranges"]["tau"][1] == [-0.5, 0.5]
    assert "line 9, column q1" in report["findings"][0] and "saturated" in report["findings"][1]


def test_unnamed_columns_are_listed_together_and_their_efforts_said_to_count_as_torques(tmp_path):
    assert "400 values in [0], [1], [2], [3], [4], [5], [6]\n" in run(tmp_path, header="").output
    columns = "--t", "[0]", "--q", "[1:3]", "--tau", "[5:7]"
    assert "count as torques" in run(tmp_path, *columns, header="").output
    assert "count as torques" not in run(tmp_path, *columns, "--effort", "current", header="").output
    assert "count as torques" not in run(tmp_path).output


def test_the_suggested_layout_reads_the_file(tmp_path):
    result = run(tmp_path, header="")
    assert result.exit_code == 2
    layout = result.output[result.output.index("version = 1") :]
    assert tomli.loads(layout) == {"version": 1, "t": "[0]", "q": "[1:3]", "qd": "[3:5]"}
    (tmp_path / "layout.toml").write_text(layout)
    assert "400 rows" in run(tmp_path, "--layout", str(tmp_path / "layout.toml"), header="").output


def test_odd_names_stay_text_in_the_suggested_layout(tmp_path):
    (report,) = json.loads(run(tmp_path, "--json", header='"a""b\\",enc1,enc2,w,x,y,z').stdout)
    assert report["status"] == "needs a layout" and 'a"b\\' in report["arrays"]
    assert '"enc*"' in report["suggested_layout"] and tomli.loads(report["suggested_layout"])["version"] == 1


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_corrupt_log_fails(tmp_path, flags):
    table = TABLE.copy()
    table[:9, 3] = 1e293
    result = run(tmp_path, *flags, table=table)
    assert result.exit_code == 2 and "corrupt" in result.stdout and "line 2, column qd1" in result.stdout
