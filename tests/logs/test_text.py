import array
import bz2
import gzip
import lzma
import re
import zipfile
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.formats import text as text_format
from robodyn.logs.read import read_log


@pytest.fixture
def clean(motion, columns_of, write_table):
    return write_table(columns_of(motion(), t="time", q="q{}", qd="qd{}", tau="tau{}"))


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def under_header(line):
    return lambda text: text.replace("\n", f"\n{line}\n", 1)


def quoted(line, decimal="."):
    return ",".join(f'"{cell.replace(".", decimal)}"' for cell in line.split(","))


def rewritten(path, change):
    path.write_bytes(change(path.read_text()).encode())
    return path


def with_cell(line, column, value):
    def change(text):
        rows = [row.split(",") for row in text.splitlines()]
        rows[line - 1][column] = value
        return "".join(",".join(row) + "\n" for row in rows)

    return change


VARIANTS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", " | "),
    "aligned spaces": each_line(lambda line: "".join(cell.rjust(20) for cell in line.split(","))),
    "space after comma": lambda text: text.replace(",", ", "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": lambda text: text.replace(",", " ").replace(".", ","),
    "quoted decimal commas": each_line(lambda line: quoted(line, ",")),
    "quoted": each_line(quoted),
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no final newline": str.rstrip,
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,,,,,,,,\n  \n", 30),
    "comments": lambda text: "# rig 3, 100 Hz\n" + text.replace("\n", "\n# a,b,c,d,e,f,g,h,i,j\n", 9),
    "commented header": lambda text: "# " + text,
    "title": lambda text: "Arm test, run 12\nRate: 100 Hz\n\n" + text,
    "padded title": lambda text: "Arm test,,,,,,,,,\n2024,,,,,,,,,\n" + text,
    "separator hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "units row": under_header("s,rad,rad,rad,rad/s,rad/s,rad/s,Nm,Nm,Nm"),
    "empty units row": under_header(",".join("-" * 10)),
    "units above the header": lambda text: "s,rad,rad,rad,rad/s,rad/s,rad/s,Nm,Nm,Nm\n" + text,
    "types row": under_header(",".join(["float64"] * 10)),
    "descriptions": under_header(
        ",".join(["Time since start", *(f"Position of joint {k}" for k in range(9))])
    ),
    "notes with quantities": lambda text: "# period 10 ms, torque limit 500 mNm, tool at 50 mm\n" + text,
    "notes that look like units": lambda text: (
        "# Torque steps\n# q_raw\n# loop_time: 4 ms\n# dtMs: ms\n" + text
    ),
    "upper case": str.upper,
    "reversed columns": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "trailing separator": each_line(lambda line: line + ","),
    "trailing separator, not in the header": lambda text: re.sub(r"(\.\d+)\n", r"\1,\n", text),
    "unnamed index": lambda text: "," + text.rstrip().replace("\n", "\n7,"),
    "text column": each_line(lambda line: line + ',"idle, then moving"'),
    "typographic minus": lambda text: text.replace("-", "−"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_table_as_people_save_it_reads_the_same(clean, variant, motion, assert_signals):
    assert_signals(read_log(rewritten(clean, VARIANTS[variant])), motion(), without=["qdd"])


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zip", zipfile)])
def test_compressed(clean, suffix, module, motion, assert_signals):
    packed = clean.with_suffix(f".csv.{suffix}")
    if module is zipfile:
        with zipfile.ZipFile(packed, "w") as archive:
            archive.write(clean, "logs/run.csv")
    else:
        packed.write_bytes(module.compress(clean.read_bytes()))
    assert_signals(read_log(packed), motion(), without=["qdd"])
    packed.write_bytes(packed.read_bytes()[:-200])
    with pytest.raises(InputError, match="damaged"):
        read_log(packed)


@pytest.mark.parametrize("header", ["", "0,1,2,3,4,5,6,7,8,9\n"])
def test_columns_by_number(clean, header, motion, assert_signals):
    rewritten(clean, lambda text: header + text.split("\n", 1)[1])
    log = read_log(clean, t="[0]", q="[1:4]", tau=["[7]", "[-2:]"])
    assert_signals(log, motion(), without=["qd", "qdd"])
    with pytest.raises(InputError, match=r"10 columns.*\[7:11\]"):
        read_log(clean, q="[7:11]")


def test_dates_are_a_clock(clean):
    rewritten(clean, lambda text: re.sub(r"(?m)^(\d\.\d{3})\d+", r"2024-01-01T00:00:0\1", text))
    np.testing.assert_allclose(read_log(clean).t - 1704067200, np.arange(200) / 100, atol=1e-6)


@pytest.mark.parametrize(
    "form",
    [
        *("%H:%M:%S.%f", "%H:%M:%S:%f", "%M:%S.%f", "%I:%M:%S.%f %p", '"%Y-%m-%d %H:%M:%S,%f"'),
        *(f"{date} %H:%M:%S.%f" for date in ("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%y", "%d-%b-%Y")),
    ],
)
def test_a_clock_of_the_day_runs_through_midnight(tmp_path, form, monkeypatch):
    monkeypatch.setattr(text_format, "BLOCK_CELLS", 19)
    moments = (datetime(2025, 3, 4, 23, 59, 59) + timedelta(seconds=k / 10) for k in range(20))
    (tmp_path / "log.csv").write_text("time,q1\n" + "".join(f"{moment:{form}},0.5\n" for moment in moments))
    np.testing.assert_allclose(np.diff(read_log(tmp_path / "log.csv").t), np.full(19, 0.1), atol=1e-5)


NAMES, ROWS = "t,q1,q2,tau1,tau2", "".join(f"{10 * k},90,-180,2000,500\n" for k in range(4))


@pytest.mark.parametrize(
    "header",
    [
        f"ms,deg,deg,mNm,mNm\n{NAMES}",
        f"# [ms],[deg],[deg],[mN m],[Nmm]\n{NAMES}",
        f"{NAMES}\n#ms,deg,deg,mNm,mNm",
        f"{NAMES}\n# units: ms deg deg mNm mNm",
        f"{NAMES}\nint,float,float,float,float\nms,°,°,mN·m,N mm",
        f"{NAMES}\nTime (ms),Angle of joint 1 in degrees,Elbow [deg],First torque in mNm,Second (mNm)",
        f"# time in ms, angles in degrees and torques in mNm\n{NAMES}",
        f"% Units: t [ms], q [deg], tau [mNm]\n{NAMES}",
        f"# t: ms\n# q1, q2: deg\n# torque_unit = mNm\n{NAMES}",
        f"Time unit,ms,,,\nAngle unit,deg,,,\nTorque unit,mNm,,,\n{NAMES}",
        f'# {{"time_unit": "ms", "angle_unit": "deg", "torque_unit": "mNm"}}\n{NAMES}',
        f"{NAMES}\nTime,Angle,Angle,Torque,Torque\nms,deg,deg,mNm,mNm",
        "t/ms,q1/deg,q2/deg,tau1/mNm,tau2/mNm",
        f"# units: ms, deg, mNm\n{NAMES}",
        ",,,mNm,mNm\nt_msec,q1_deg,q2 in deg,tau1,tau2",
        "t_ms,q1_deg,q2_deg,tau1,tau2 # torques in mNm",
    ],
)
def test_units_count_wherever_the_header_states_them(tmp_path, header):
    (tmp_path / "log.csv").write_text(f"{header}\n{ROWS}", encoding="utf-8")
    log = read_log(tmp_path / "log.csv")
    np.testing.assert_allclose([log.t[1], *log.q[1], *log.tau[1]], [0.01, np.pi / 2, -np.pi, 2, 0.5])


def test_a_short_table_with_tabs_and_spaces_and_a_clock_in_days(tmp_path):
    rows = "".join(f"{45730 + k / 86400:.9f}\t90.000\n" for k in range(3))
    (tmp_path / "log.tsv").write_text(f"time\tangle 1 [deg]\n{rows}")
    with pytest.warns(RobodynWarning, match="count days"):
        assert read_log(tmp_path / "log.tsv").q[0, 0] == pytest.approx(np.pi / 2)


def test_a_note_is_only_about_the_columns_that_it_names(tmp_path):
    header = (
        "# angles in deg, currents in mA, positions in mm\npole_angle,cart_pos,tau1,tau2,current1,current2"
    )
    (tmp_path / "log.csv").write_text(f"{header}\n90,500,1,2,3,4\n")
    log = read_log(tmp_path / "log.csv", q=["cart_pos", "pole_angle"], tau="tau*")
    np.testing.assert_allclose([*log.q[0], *log.tau[0]], [0.5, np.pi / 2, 1, 2])


def test_a_unit_in_a_comment_is_not_applied_twice_or_passed_over(tmp_path):
    def read(header, encoding="utf-8", **keys):
        (tmp_path / "log.csv").write_text(f"{header}\n{ROWS}", encoding=encoding)
        return read_log(tmp_path / "log.csv", time_unit="ms", **{"position_unit": "deg"} | keys)

    for keys in ({"scale": {"tau": 1e-3}}, {"gain": 1e-3}):
        assert read(f"# torque in mNm\n{NAMES}", **keys).tau[0, 0] == 2
    with pytest.warns(RobodynWarning, match="units in line 1 .*not applied"):
        assert read(f"# the drive sends mNm as its torque\n{NAMES}").tau[0, 0] == 2000
    with pytest.raises(InputError, match="is in bits"):
        read(f"ms,bits,bits,bits,bits\n{NAMES}")
    with (
        pytest.warns(RobodynWarning, match="not UTF-8"),
        pytest.raises(InputError, match="line 1 is not UTF-8"),
    ):
        read("t,q1 [°],q2 [°],tau1,tau2", "cp1252", position_unit=None)


@pytest.mark.parametrize("lost", [3, 13, 16, 60])
def test_a_cut_last_line_is_dropped(clean, lost, motion, assert_signals):
    with pytest.warns(RobodynWarning, match=r"last line \(201\)"):
        log = read_log(rewritten(clean, lambda text: text[:-lost]))
    assert_signals(log, motion(199), without=["qdd"])


@pytest.mark.parametrize("cell", ["", "NA", "nan", "#DIV/0!", "1.5x", "1.2.3", "1\x002"])
@pytest.mark.parametrize("line", [3, 150])
def test_a_missing_value_is_reported_by_line_and_column(clean, line, cell, motion, monkeypatch):
    monkeypatch.setattr(text_format, "BLOCK_CELLS", 500)
    rewritten(rewritten(clean, lambda text: "# comment\n" + text), with_cell(line, 5, cell))
    with pytest.warns(RobodynWarning, match=f"1 of 200 rows for missing values .line {line}, column qd2"):
        log = read_log(clean)
    np.testing.assert_allclose(log.q, np.delete(motion()["q"], line - 3, axis=0), atol=1e-9)
    assert log.episode[-1] == (line > 3)


@pytest.mark.parametrize("cell", ["1,2", '"open'])
@pytest.mark.parametrize("line", [2, 50])
def test_a_row_of_another_width_is_not_read_shifted(clean, line, cell, motion):
    with pytest.warns(RobodynWarning, match=f"line {line}"):
        log = read_log(rewritten(clean, with_cell(line, 1, cell)))
    np.testing.assert_allclose(log.tau, np.delete(motion()["tau"], line - 2, axis=0), atol=1e-9)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"time,q1\n", "no rows of numbers"),
        (bytes(range(256)), "not UTF-8"),
        ("time,q1\n0,1\n".encode("utf-16"), "not UTF-8"),
        (b"1," * 600_000, "each line must hold one sample"),
        (b"time;q1\n0;1,234\n1;2,500\n", "line 2: the comma in 1,234 may be"),
        (b"time;q1\n0.0;0.5\n0.1;0,6\n0.2;0.7\n", "line 3, column q1: '0,6'"),
        (b"time,q1\n0,0,0,5\n0,1,0,6\n", "2 fields and the rows have 4 .decimal commas"),
        (b"time,q1,q1\n0.0,1,2\n0.1,1,2\n", "two columns for one signal"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_says_why(tmp_path, content, message):
    (tmp_path / "log.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_log(tmp_path / "log.csv")


def test_the_decimal_mark_can_be_given(tmp_path):
    (tmp_path / "log.csv").write_text("q1;q2\n1,234;2,500\n1,235;2,501\n")
    assert read_log(tmp_path / "log.csv", decimal=",").q.tolist() == [[1.234, 2.5], [1.235, 2.501]]


def test_the_size_limit_counts_unpacked_text(tmp_path):
    path = tmp_path / "log.csv.gz"
    path.write_bytes(gzip.compress(b"q1,q2\n" + b"0.5,0.5\n" * 20_000))
    assert path.stat().st_size < 1e4
    with pytest.raises(InputError, match="--max-gb"):
        read_log(path, max_gb=1e-5)


@pytest.mark.parametrize("name", ["time", "time_from_start", ""])
@pytest.mark.parametrize("start", [-0.5, 86399.5])
@pytest.mark.parametrize(
    "written", [str, pd.Timedelta.isoformat, pd.Timedelta.to_pytimedelta, pd.Timedelta.to_numpy]
)
def test_durations_are_a_clock(tmp_path, name, start, written):
    t = start + np.arange(100) / 100
    stamps = [str(written(each)) for each in pd.to_timedelta(t, "s").round("ms")]
    pd.DataFrame({name: stamps, "q1": np.sin(t)}).to_csv(tmp_path / "log.csv", index=False)
    np.testing.assert_allclose(read_log(tmp_path / "log.csv").t, t, atol=1e-9, rtol=0)


LISTS = {
    "python": lambda row: row.tolist(),
    "tuple": lambda row: tuple(row.tolist()),
    "numpy, over several lines": str,
    "numpy's repr": repr,
    "numpy's scalars": list,
    "rclpy": lambda row: array.array("d", row),
}


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("form", LISTS)
def test_lists_in_cells(tmp_path, motion, assert_signals, form, separator):
    m, names = motion(30, joints=7), [f"lbr_A{k}" for k in range(1, 8)]
    lists = {
        name: [str(LISTS[form](row)) for row in m[signal]]
        for signal, name in {"q": "position", "tau": "effort"}.items()
    }
    table = pd.DataFrame({"type": "STATE", "time": m["t"], "name": str(names), "velocity": "[]"} | lists)
    table.to_csv(tmp_path / "log.csv", sep=separator, index=False)
    assert_signals(log := read_log(tmp_path / "log.csv"), m, without=["qd", "qdd"], atol=1e-7)
    assert list(log.joint_names) == names


def test_lists_without_quotes_and_faulty_lists(tmp_path, motion):
    m, path = motion(30), tmp_path / "log.csv"
    rows = [f"{t}, ['a', 'b', 'c'], {q}\n" for t, q in zip(m["t"], m["q"].tolist(), strict=True)]
    path.write_text("".join(["t, name, q\n", *rows]).rstrip())
    np.testing.assert_allclose(read_log(path).q, m["q"], atol=1e-12)
    with pytest.warns(RobodynWarning, match=r"line 5, column q\[0\]"):
        assert len(read_log(rewritten(path, lambda text: text.replace(f", {m['q'][3, 2]}", "")))) == 29
    with pytest.raises(InputError, match="line 11 lists the joints"):
        read_log(rewritten(path, lambda text: text.replace("0.09, ['a', 'b'", "0.09, ['b', 'a'")))


def test_a_missing_value_is_no_name_for_a_tables_only_column(tmp_path):
    (tmp_path / "log.csv").write_text("angle [deg]\nNA\n90\n180\n")
    with pytest.warns(RobodynWarning, match="line 2"):
        np.testing.assert_allclose(read_log(tmp_path / "log.csv").q, [[np.pi / 2], [np.pi]])
