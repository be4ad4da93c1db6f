import copy
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
import torch

import robodyn
from robodyn.models.rows import Rows
from robodyn.report.composition import variance_shares
from robodyn.report.reports import write_check_report, write_fit_report
from robodyn.report.torque_plot import Mark, torque_figure


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += [data.strip()] * bool(data.strip())


def test_the_parts_are_the_simulated_arms_own(model, arm):
    signals = arm(seed=2)
    q, qd, qdd = (signals[name] for name in ("q", "qd", "qdd"))
    parts = model.core.effort_parts(Rows(*torch.tensor(np.array([q, qd, qdd])).float()))
    parts = {name: part.numpy() for name, part in parts.items()}
    shares = variance_shares(model, robodyn.Log(**signals))
    elbow = {
        "gravity": 0.4 * 9.81 * np.cos(q.sum(1)),
        "inertia": 0.16 * qdd.sum(1) + 0.2 * np.cos(q[:, 1]) * qdd[:, 0],
        "Coriolis": 0.2 * np.sin(q[:, 1]) * qd[:, 0] ** 2,
        "friction": 0.3 * qd[:, 1] + 0.4 * np.tanh(qd[:, 1] / 0.03),
    }
    for name, true in elbow.items():
        assert np.std(parts[name][:, 1] - true) < 0.03
        assert shares[name][1] == pytest.approx(np.polyfit(signals["tau"][:, 1], true, 1)[0], abs=0.02)
    np.testing.assert_allclose(sum(shares.values()), 1)


def test_names_stay_text_and_the_verdict_comes_first(model, arm, tmp_path):
    names, named = ("<script>alert(1)</script>", '"><iframe src=x>{{ 7*7 }}$\\frac{$'), copy.copy(model)
    named.joints = replace(model.joints, names=names)
    result = robodyn.check(named, robodyn.Log(**arm(hertz=1.0, reach=0.8, rows=200) | {"tau": None}), 15)
    write_check_report(tmp_path / "check.html", named, result, "<b>plan</b>.csv")
    page = Page(tmp_path / "check.html")
    assert not page.tags & {"script", "iframe", "b", "link"}
    assert len(page.sources) == 3 and all(source.startswith("data:image/png") for source in page.sources)
    assert page.text[2:4] == ["Not clear: novelty, limits", "<b>plan</b>.csv"]
    assert all(any(text.startswith(f"At {name}, ") for text in page.text) for name in names)


def test_a_fit_with_a_warning_is_not_called_good(model, arm, tmp_path):
    doubted = copy.copy(model)
    doubted.summary = replace(model.summary, warnings=("elbow is hardly excited",))
    write_fit_report(tmp_path / "fit.html", doubted, robodyn.Log(**arm()), "a fit")
    assert {"Use this model with care", "elbow is hardly excited"} <= set(Page(tmp_path / "fit.html").text)


def test_a_model_far_better_than_its_mechanism_is_no_pass(model, arm, quick, tmp_path):
    signals = arm()
    log = robodyn.Log(**signals | {"tau": signals["tau"] + 2 * np.sin(4 * signals["q"])})
    bent = robodyn.fit(log)
    write_fit_report(tmp_path / "fit.html", bent, log, "a fit")
    text = Page(tmp_path / "fit.html").text
    assert "Use this model with care" in text and text[text.index("Physics") + 1] == "fail"
    assert "Warning: The mechanism alone has" in str(bent.summary)
    assert model.mechanism.agreement.passed and "Warning" not in str(model.summary)


def test_an_hour_is_drawn_with_few_points_and_keeps_a_peak_and_a_mark_of_one_row():
    rest = np.zeros((360_000, 1))
    tau = rest.copy()
    tau[123_457] = 77
    prediction = robodyn.Prediction(rest, rest + 1, rest + 1, (5.0,))
    panel = torque_figure(
        robodyn.Log(q=rest, tau=tau), prediction, marks=[Mark("event", "red", tau > 0)]
    ).axes[0]
    drawn = {shape.get_label(): shape.get_paths()[0].vertices for shape in panel.collections}
    assert len(drawn["measured"]) < 1300 and drawn["measured"][:, 1].max() == 77
    assert drawn["event"][:, 0].min() <= 123_457 <= drawn["event"][:, 0].max()
