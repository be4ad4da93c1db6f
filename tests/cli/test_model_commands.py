import copy
import csv
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.image import imread

import robodyn
from robodyn.cli.main import main


def run(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture(autouse=True)
def folder(model, arm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model.h5")
    robodyn.Log(**arm(seed=2)).save("log.h5")


def test_fit_reports_its_held_out_regions_and_shows_progress(quick):
    result = run("fit", "log.h5", "-o", "new.h5", "--json", "--progress", "--report", "fit.html")
    report = json.loads(result.stdout)
    assert report["held_out"]["fastest motion"]["rmse"] == pytest.approx(0.05, rel=0.3)
    assert report["rows"] == robodyn.load("new.h5").summary.rows == 800
    assert "The error bars held" in Path("fit.html").read_text(encoding="utf-8")
    assert all(stage in result.stderr for stage in ("Kinematics", "Calibration: 100%"))


def test_predict_gives_the_same_numbers_in_every_form(model, arm):
    signals = arm(seed=2)
    expected = model.predict(signals["q"], signals["qd"], signals["qdd"]).interval(0.8)[1][:, 1]
    command = "predict", "model.h5", "log.h5", "--level", 0.8
    run(*command, "-o", "out.csv")
    run(*command, "-o", "out.h5")
    with h5py.File("out.h5") as file:
        assert file.attrs["version"] == 1
        forms = [file["high"][:, 1], np.genfromtxt("out.csv", delimiter=",", names=True)["high_elbow"]]
    forms.append([float(row["high_elbow"]) for row in csv.DictReader(run(*command).stdout.splitlines())])
    forms.append(np.array(json.loads(run(*command, "--json").stdout)["high"])[:, 1])
    np.testing.assert_allclose(forms, [expected] * 4, rtol=1e-6)


def test_a_planned_path_needs_only_times_and_positions(arm):
    signals = arm(seed=2, noise=0)
    np.savetxt("plan.csv", np.c_[signals["t"], signals["q"]], delimiter=",", header="t,q1,q2", comments="")
    table = json.loads(run("predict", "model.h5", "plan.csv", "--json").stdout)
    assert table["row"] == list(range(800))
    assert np.median(np.abs(table["mean"] - signals["tau"])) < 0.03


def test_evaluate_prints_a_table_or_json_and_draws_a_plot(model):
    lines = run(
        "evaluate", "model.h5", "log.h5", "--plot", "plot.png", "--report", "a.html"
    ).stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["joint", "shoulder", "elbow", "all"]
    assert "The error bars hold" in Path("a.html").read_text(encoding="utf-8")
    assert imread("plot.png").std() > 0.05
    report = json.loads(run("evaluate", "model.h5", "log.h5", "--json").stdout)
    assert report["joints"][1]["crps"] == model.evaluate(robodyn.read_log("log.h5")).joints[1].crps


def test_check_takes_ranges_speeds_and_findings_that_only_warn():
    flags = "check", "model.h5", "log.h5", "--positions", "elbow=-0.1:0.1", "--speeds", "0.2,inf"
    events = json.loads(run(*flags, "--json", "--report", "check.html", code=1).stdout)["events"]
    assert {(each["kind"], each["joint"]) for each in events} >= {
        ("position", "elbow"),
        ("speed", "shoulder"),
    }
    assert run(*flags, "--warn-only", "limits,novelty").stdout.startswith("Clear (warnings: ")
    assert "no finding 'limit'" in run(*flags, "--warn-only", "limit", code=2).stderr


def test_check_is_a_gate_and_gives_the_same_rows_in_every_form(model, arm):
    signals = arm()
    robodyn.Log(**signals).save("healthy.h5")
    assert run("check", "model.h5", "healthy.h5", "--limits", "40,12").stdout.startswith("Clear.")
    risky = json.loads(
        run(
            "check",
            "model.h5",
            "healthy.h5",
            "--limits",
            "elbow = 3",
            "--limits",
            "shoulder=40",
            "--json",
            code=1,
        ).stdout
    )
    assert (risky["reasons"], list(risky["joints"])) == (["limits"], ["shoulder", "elbow"])

    signals["tau"][400:410, 1] += 2
    robodyn.Log(**signals).save("pushed.h5")
    assert "400 to 4" in run("check", "model.h5", "pushed.h5", "-o", "rows.csv", code=1).stdout
    run("check", "model.h5", "pushed.h5", "-o", "rows.h5", "--report", "check.html", code=1)
    table, expected = (
        np.genfromtxt("rows.csv", delimiter=",", names=True),
        robodyn.check(model, robodyn.Log(**signals)),
    )
    with h5py.File("rows.h5") as file:
        assert (file.attrs["format"], file.attrs["version"]) == ("robodyn-check", 1)
        np.testing.assert_allclose([file["novelty"][:], table["novelty"]], [expected.novelty] * 2, rtol=1e-6)
        np.testing.assert_array_equal([file["alarm"][:, 1], table["alarm_elbow"]], [expected.anomalous] * 2)
    assert "Not clear: anomalies" in Path("check.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("rows", "code"), [("", 2), ("0,0,0\n", 2), (None, 1)], ids=["empty", "one row", "NaN"]
)
def test_check_fails_closed_on_a_spoiled_plan(arm, rows, code):
    signals = arm()
    lines = [
        f"{t},{a},{'nan' if t == 4 else b}\n" for t, (a, b) in zip(signals["t"], signals["q"], strict=True)
    ]
    Path("plan.csv").write_text("t,q1,q2\n" + ("".join(lines) if rows is None else rows))
    run("check", "model.h5", "plan.csv", code=code)


def test_update_may_replace_its_model_and_export_writes_both_c_files(model):
    run("update", "model.h5", "log.h5", "-o", "model.h5", "--half-life", 500)
    expected = copy.deepcopy(model).update(robodyn.read_log("log.h5"), half_life=500)
    assert robodyn.load("model.h5").core.term_sum.posterior.moments.equal(
        expected.core.term_sum.posterior.moments
    )
    assert json.loads(run("export", "model.h5", "-o", "arm.c", "--json").stdout) == {
        "files": ["arm.c", "arm.h"]
    }
    assert run("export", "model.h5", "-o", "arm.c").stdout == "Wrote arm.c, arm.h, arm.cmake\n"


def test_joint_names_stay_text(arm, quick):
    names = ['=HYPERLINK("x", 1)', r"$\frac{$ é"]
    robodyn.Log(**arm(), joint_names=names).save("odd.h5")
    run("fit", "odd.h5", "-o", "odd-model.h5", "--no-physics")
    run("evaluate", "odd-model.h5", "odd.h5", "--plot", "plot.svg")
    header = next(csv.reader(run("predict", "odd-model.h5", "odd.h5").stdout.splitlines()))
    assert header[3:5] == [f"mean_{name}" for name in names]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit log.h5 -o log.h5", "would overwrite the input"),
        ("fit log.h5 -o absent/model.h5", "is missing or read-only"),
        ("fit log.h5 -o notes.csv", "exists and is not a robodyn model"),
        ("fit log.h5 -o other.h5", "exists and is not a robodyn model"),
        ("predict model.h5 log.h5 -o other.h5", "exists and is not a robodyn prediction"),
        ("convert log.h5 -o model.h5", "exists and is not a robodyn recording"),
        ("fit absent.csv -o new.h5", "absent.csv"),
        ("fit log.h5 -o new.h5 --device abacus", "cannot use the device"),
        ("predict log.h5 model.h5", "it holds a log"),
        ("predict model.h5 log.h5 -o model.h5", "would overwrite the input"),
        ("predict model.h5 log.h5 -o out.xlsx", "must end in .csv"),
        ("predict model.h5 log.h5 -o absent/out.csv", "cannot write absent/out.csv"),
        ("evaluate model.h5 log.h5 --joints joint1", "the model has 2"),
        ("evaluate model.h5 log.h5 --plot plot.txt", "must end in .png"),
        ("check model.h5 log.h5 --limits wrist=3", "limit for 'wrist'"),
        ("check model.h5 log.h5 --limits elbow=3,elbow=30", "more than one limit"),
        ("check model.h5 log.h5 --limits elbow=3,30", "pairs such as"),
        ("check model.h5 log.h5 --max-risk nan", "between 0 and 1"),
        ("check model.h5 log.h5 --joints joint1", "the model has 2"),
        ("check model.h5 log.h5 -o other.h5", "exists and is not a robodyn check"),
        ("check model.h5 log.h5 --report notes.csv", "must end in .html"),
        ("check model.h5 log.h5 --limits elbow=3 --limits elbow=30", "more than one limit"),
        ("check model.h5 log.h5 --limits 3 --limits 30", "more than once only with pairs"),
        ("check model.h5 log.h5 -o notes.csv", "exists and is not a robodyn check"),
        ("update model.h5 flipped.h5 -o model.h5", "was not replaced"),
        ("update model.h5 log.h5 -o other.h5", "exists and is not a robodyn model"),
        ("update model.h5 log.h5 absent.h5 -o model.h5", "absent.h5"),
        ("export model.h5 -o arm.py", "must end in .c"),
        ("demo -o log.h5/folder", "cannot write"),
    ],
)
def test_bad_input_gets_a_message_and_changes_nothing(tmp_path, arm, arguments, message):
    robodyn.Log(**arm()).save("other.h5")
    robodyn.Log(**arm() | {"tau": -arm()["tau"]}).save("flipped.h5")
    (tmp_path / "notes.csv").write_text("t,q1\n0,0\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in run(*arguments.split(), code=2).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_default_model_holds_in_an_unseen_posture_of_the_real_sarcos(real_data):
    log = robodyn.read_log(real_data / "sarcos/sarcos_inv_test.mat")
    unseen = (log.episode >= 23) & (log.episode <= 51)
    log.select(~unseen).save("train.h5")
    log.select(unseen).save("test.h5")
    run("fit", "train.h5", "-o", "sarcos.h5")
    report = json.loads(run("evaluate", "sarcos.h5", "test.h5", "--json").stdout)
    assert report["rmse"] < 2.3
    assert report["log_likelihood"] > -2.4
    assert 0.88 < report["coverage"] < 0.99
