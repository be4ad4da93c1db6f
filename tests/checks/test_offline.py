import json

import numpy as np
import pytest
import torch

import robodyn
from robodyn import InputError, Log, RobodynWarning, check


def plan(signals):
    return Log(**signals | {"tau": None})


def test_a_familiar_healthy_run_is_clear(model, arm):
    result = check(model, Log(**arm(seed=2, reach=0.4)), {"shoulder": 40, "elbow": 12})
    assert result and result.ok and result.reasons == result.events == ()
    assert result.risk < 1e-4 and result.slowdown == 1
    assert [finding.passed for finding in result.findings.values()] == [True] * 4


def test_a_question_that_cannot_be_asked_is_not_reported_as_passed(model, arm):
    findings = check(model, plan(arm())).findings
    assert (findings["limits"].passed, findings["anomalies"].passed) == (None, None)
    assert "no limit for elbow" in check(model, plan(arm()), {"shoulder": 40}).findings["limits"].text


@pytest.mark.parametrize(("signal", "name"), [("q", "position"), ("qd", "velocity"), ("qdd", "acceleration")])
@pytest.mark.parametrize("joint", [0, 1])
def test_a_novel_stretch_is_found_with_its_cause(model, arm, signal, name, joint):
    signals = arm() | {"t": None}
    signals[signal][300:350, joint] = 8 * signals[signal][:, joint].std()
    result = check(model, plan(signals))
    (event,) = result.events
    assert result.reasons == ("novelty", "coverage") and not result  # the other signals do not follow
    assert (event.start, event.end) == pytest.approx((300, 349), abs=3)
    assert event.causes[0] == (model.joints.names[joint], name)
    assert result.novel[300:350].all() and result.novel.mean() < 0.1


def test_unfamiliar_motion_is_no_anomaly_and_a_payload_no_novelty(model, arm):
    assert check(model, Log(**arm(hertz=1.0, reach=0.8, seed=1))).reasons == ("novelty",)
    loaded = arm()
    loaded["tau"] += 0.1 * 9.81 * np.cos(loaded["q"].sum(1, keepdims=True))
    result = check(model, Log(**loaded))
    assert result.reasons == ("anomalies",) and result.anomalous.mean() > 0.7


def test_alarms_that_last_or_are_very_few_name_their_likely_cause(model, arm):
    def text(tau, **settings):
        return check(model, Log(**signals | {"tau": tau}), **settings).findings["anomalies"].text

    signals = arm()
    assert "about 0.1 times the prediction" in text(signals["tau"] / 10)
    assert "--payload" in text(signals["tau"] + np.cos(signals["q"].sum(1, keepdims=True)))
    touched = signals["tau"] + 1.5 * (np.arange(800) // 4 == 100)[:, None]
    assert text(touched).endswith("elbow.")
    assert "A healthy robot may have as many" in text(touched, false_alarm_rate=0.05)


def test_a_novel_position_is_set_beside_the_fitted_range(model, arm):
    signals = arm()
    low, high = signals["q"][:, 1].min(), signals["q"][:, 1].max()
    signals["q"][:, 1] += 2 * np.pi
    failed, warned = (check(model, plan(signals), warn_only=names) for names in ([], ["novelty"]))
    expected = f"elbow (it reaches {high + 2 * np.pi:.3g}, and was fitted from {low:.3g} to {high:.3g})"
    assert expected in failed.findings["novelty"].text
    assert "--warn-only" in str(failed) and "--warn-only" not in str(warned)


def test_a_contact_is_one_event_with_its_time_joint_and_size_even_in_a_raw_log(model, arm):
    signals = arm()
    signals["tau"][400:410, 1] -= 1.5
    (event,) = check(model, Log(t=signals["t"], q=signals["q"], tau=signals["tau"])).events
    assert (event.kind, event.joint, event.start, event.start_time) == ("sudden", "elbow", 400, 16.0)
    assert event.end == pytest.approx(409, abs=2)
    assert event.size == pytest.approx(-1.5, rel=0.2)


@pytest.mark.parametrize(("kind", "size"), [("slow", 0.075), ("friction", 0.12)])
def test_a_shift_that_no_single_row_shows_is_found(model, arm, kind, size):
    signals = arm(noise=0.02)
    signals["tau"][300:, 0] += size * (np.sign(signals["qd"][300:, 0]) if kind == "friction" else 1)
    result = check(model, Log(**signals))
    longest = max(result.events, key=lambda event: event.end - event.start)
    assert (np.abs(signals["tau"] - result.prediction.mean) / result.prediction.std).max() < 4
    assert (longest.kind, longest.joint) == (kind, "shoulder")
    assert longest.size == pytest.approx(size, rel=0.25)
    assert result.events[-1] == longest
    assert not result.anomalous[:300].any()


def test_the_slow_down_is_the_smallest_that_passes(model, arm):
    signals, limits = arm(rows=200, hertz=1.2, seed=1), [24, 8]

    def slowed(factor):
        t, q, qd, qdd = (signals[name] for name in ("t", "q", "qd", "qdd"))
        return check(model, Log(t=t * factor, q=q, qd=qd / factor, qdd=qdd / factor**2), limits)

    result = slowed(1)
    assert "limits" in result.reasons and 1.1 < result.slowdown < 5
    assert slowed(result.slowdown).risk <= 0.05 < slowed(result.slowdown - 0.01).risk
    marked = np.zeros(200, bool)
    for event in (event for event in result.events if event.kind == "limit"):
        marked[event.start : event.end + 1] = True
    assert marked[(np.abs(signals["tau"]) > limits).any(1)].all() and marked.mean() < 0.7


def test_no_slow_down_helps_against_gravity(model, arm):
    result = check(model, plan(arm(rows=100)), [15, 8])
    assert result.slowdown is None
    assert "gravity alone is too much" in result.findings["limits"].text
    assert json.loads(json.dumps(result.as_dict(), allow_nan=False))["joints"]["shoulder"]["risk"] == 1


def test_a_limit_that_the_measured_effort_broke_is_not_argued_away(model, arm):
    signals = arm()
    signals["tau"][100, 1] = 13
    result = check(model, Log(**signals), [40, 12])
    assert (result.risk, result.row_risk[100, 1], result.slowdown) == (1, 1, None)


@pytest.mark.parametrize("row", [0, 400, 799])
def test_an_overload_counts_at_the_edges_of_a_raw_log_and_before_its_effort_is_aligned(model, arm, row):
    signals = arm()
    signals["tau"][row, 1] = 13
    log = Log(t=signals["t"], q=signals["q"], tau=signals["tau"], preparation=robodyn.Preparation(hold=True))
    limits = check(model, log, [40, 12]).findings["limits"]
    assert limits.passed is False and f"elbow, from row {row}." in limits.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: {"t": s["t"] / 3}, "q changes 3 times as fast as qd says"),
        (lambda s: {"qdd": 0 * s["qdd"]}, "qdd is not the derivative of qd"),
        (lambda s: {"q": s["q"] + 0.3 * (s["t"] > 8)[:, None]}, "from row 201, qd is not"),
        (
            lambda s: {
                "t": s["t"] + (s["t"] > 8),
                "q": s["q"] + 0.3 * (s["t"] > 8)[:, None],
                "qd": None,
                "qdd": None,
            },
            "jumps",
        ),
    ],
)
def test_a_plan_whose_derivatives_hide_its_motion_is_not_clear(model, arm, change, message):
    assert check(model, plan(arm())).ok
    spoiled = arm() | change(arm())
    for log in (plan(spoiled), Log(**spoiled), model.prepare(plan(spoiled))):
        coverage = check(model, log).findings["coverage"]
        assert coverage.passed is False and message in coverage.text


def test_findings_that_only_warn_do_not_fail_the_check(model, arm):
    fast = Log(**arm(hertz=1.0, reach=0.8, seed=1))
    assert "Novel does not mean wrong: " in str(check(model, fast))
    result = check(model, fast, warn_only="novelty")
    assert result.ok and result.warnings == result.as_dict()["warnings"] == ("novelty",)
    assert result.findings["novelty"].passed is False and str(result).startswith("Clear (warnings: novelty).")
    assert check(model, fast, 5, warn_only=["novelty", "anomalies"]).reasons == ("limits",)


def test_positions_and_speeds_are_held_to_their_limits(model, arm):
    signals = arm(rows=200)
    q, qd = signals["q"][:, 1], np.abs(signals["qd"][:, 0])
    assert check(model, plan(signals), positions={"elbow": (q.min(), q.max())}, speeds=[qd.max(), np.inf]).ok
    far = check(model, plan(signals), positions={"elbow": (-np.inf, q.max() - 0.01)})
    assert (far.reasons, far.slowdown) == (("limits",), None)
    assert [(event.kind, event.joint, event.size) for event in far.events] == [("position", "elbow", q.max())]
    assert far.events[0].start <= q.argmax() <= far.events[0].end and "reaches" in str(far)
    for log in (plan(signals), Log(t=signals["t"], q=signals["q"])):
        for efforts in (None, 50):
            fast = check(model, log, efforts, speeds={"shoulder": qd.max() / 1.495})
            assert fast.reasons == ("limits",) and fast.slowdown == pytest.approx(1.5, abs=0.02)
            assert {(event.kind, event.joint) for event in fast.events} == {("speed", "shoulder")}


def test_one_absurd_row_is_novel_enough_even_for_a_model_loaded_for_inference(model, arm, tmp_path):
    signals = {name: arm()[name] for name in ("q", "qd", "qdd")}
    signals["qdd"][100, 0] = 300
    model.save(tmp_path / "model.h5")
    with torch.inference_mode():
        result = check(robodyn.load(tmp_path / "model.h5").update(Log(**arm(rows=5))), Log(**signals))
    assert [(event.kind, event.causes[0]) for event in result.events] == [
        ("novel", ("shoulder", "acceleration"))
    ]


def test_single_rows_without_a_clock_are_judged_one_by_one(model, arm):
    signals = {name: values[:50] for name, values in arm().items() if name != "t"}
    signals["tau"][7, 0] += 3
    result = check(model, Log(**signals, episode=np.arange(50)), [19, 12])
    assert np.flatnonzero(result.anomalous).tolist() == [7]
    assert result.risk == pytest.approx(1 - np.prod(1 - result.row_risk), abs=0.01)


def test_rows_that_were_not_checked_are_never_clear(model, arm, tmp_path):
    signals = arm()
    table = np.c_[signals["t"], signals["q"]]
    table[400, 1] = np.nan
    np.savetxt(tmp_path / "plan.csv", table, delimiter=",", header="t,q1,q2", comments="")
    with pytest.warns(RobodynWarning, match="dropped 1"):
        damaged = robodyn.read_log(tmp_path / "plan.csv", tmp_path / "plan.csv")
    with pytest.warns(RobodynWarning):
        logs = [
            damaged,
            model.prepare(damaged),
            Log(t=signals["t"], q=signals["q"], episode=np.arange(800) > 795),
        ]
        logs.append(Log(t=signals["t"], q=signals["q"], preparation=robodyn.Preparation(cutoff=0.1)))
        assert all("coverage" in check(model, log).reasons for log in logs)


def test_bad_input_is_refused(model, arm):
    signals, spoiled = arm(), Log(**arm())
    spoiled.tau[5, 1] = np.nan
    for log, options, message in [
        (spoiled, {}, "tau is nan in row 5"),
        (Log(t=signals["t"], q=signals["q"][:, :1]), {}, "the model has 2"),
        (Log(**signals, joint_names=["shoulder", "wrist"]), {}, "no joint elbow"),
        (plan(signals), {"warn_only": ["novel"]}, "no finding 'novel'"),
        (plan(signals), {"max_risk": 5}, "between 0 and 1"),
        (plan(signals), {"false_alarm_rate": float("nan")}, "between 0 and 1"),
    ]:
        with pytest.raises(InputError, match=message):
            check(model, log, **options)
    with pytest.raises(InputError, match="expected a model"):
        check("arm.h5", plan(signals))
