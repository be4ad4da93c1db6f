"""Fits on more rows than their sample holds."""

import copy

import h5py
import numpy as np
import pytest
import torch

import robodyn
from robodyn import InputError, Log, RobodynWarning
from robodyn.logs import stream
from robodyn.models.fit import sample
from robodyn.models.fit.processes import Processes
from robodyn.models.rows import Rows


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(stream, "PIECE_ROWS", 700)
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 800)


def test_a_streamed_fit_has_the_posterior_of_all_rows_and_error_bars_that_hold(arm, quick, tmp_path):
    signals = arm(rows=3000)
    Log(**signals).save(tmp_path / "long.h5")
    model = robodyn.fit(robodyn.stream_logs(tmp_path / "long.h5"))
    direct = copy.deepcopy(model.core.term_sum).moments_of(
        Rows(*(torch.tensor(signals[n]).float() for n in Rows._fields[:4]))
    )
    torch.testing.assert_close(model.core.term_sum.posterior.moments, direct, rtol=1e-4, atol=1e-2)
    metrics = model.evaluate(Log(**arm(hertz=0.8, seed=1)))
    assert model.summary.rows == 3000 and metrics.rmse < 0.15 and metrics.coverage > 0.88


def test_the_sample_is_even_whatever_the_pieces_and_a_piece_at_rest_hardly_counts(arm):
    log, rng = Log(**arm(rows=3000)), np.random.default_rng(0)
    pieces = [log.select(rows) for rows in np.split(np.arange(3000), [333, 1000, 2901])]
    np.testing.assert_array_equal(
        sample.draw_sample(pieces, Processes(), sample.Reading()).table[:, :2], log.q[::4]
    )
    resting = Log(**dict(zip(Rows._fields[:4], rng.normal(0, 1e-3, (4, 5000, 2)), strict=True)))
    assert sample.draw_sample([resting, log], Processes(), sample.Reading()).rows < 3100


def test_scraps_of_raw_logs_neither_end_a_fit_nor_choose_its_filter(arm):
    signals = arm(rows=2000)
    whole = Log(t=signals["t"], q=np.round(signals["q"], 3), tau=signals["tau"])
    scrap, crumb = whole.select(slice(20)), whole.select(slice(5))
    with pytest.warns(RobodynWarning) as caught:
        found = sample.draw_sample([scrap, whole, crumb, scrap], Processes(), sample.Reading())
    assert any("log 2 is left out" in str(warning.message) for warning in caught)
    assert found.preparation == sample.draw_sample(whole, Processes(), sample.Reading()).preparation


def test_pieces_of_another_programs_file_are_its_rows_and_name_its_row_numbers(arm, tmp_path):
    signals = arm(rows=2000)
    signals["tau"][1500, 1] = np.nan
    with h5py.File(tmp_path / "run.h5", "w") as file:
        file.update(
            {
                "time": signals["t"],
                "arm/position": signals["q"],
                "arm/effort": signals["tau"],
                "gains": [1, 2],
            }
        )
    with pytest.warns(RobodynWarning, match="row 1500"):
        pieces = list(robodyn.stream_logs(tmp_path / "run.h5", max_gb=3e-5))
    assert [len(piece) for piece in pieces] == [666, 667, 666]
    np.testing.assert_array_equal(
        np.concatenate([piece.q for piece in pieces]), np.delete(signals["q"], 1500, 0)
    )


def test_logs_that_cannot_be_read_twice_or_are_of_two_robots_are_refused(arm):
    named = [Log(**arm(), joint_names=["a", name]) for name in "bc"]
    for logs, message in [
        (iter(named), "not an iterator"),
        ([], "no usable log"),
        (named, "log 1: .*no joint b"),
        ("a.h5", "not a str"),
    ]:
        with pytest.raises(InputError, match=message):
            robodyn.fit(logs)
