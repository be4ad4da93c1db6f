import numpy as np
import pytest
from click.testing import CliRunner

from robodyn import Log, RobodynWarning, read_log, stream_logs
from robodyn.cli.main import main
from robodyn.logs import stream
from robodyn.logs.prepare import prepare


def write(path, m):
    header = "t,q1,q2,q3,tau1,tau2,tau3"
    np.savetxt(path, np.c_[m["t"], m["q"], m["tau"]], delimiter=",", header=header, comments="")
    return path


@pytest.fixture
def damaged(motion, tmp_path):
    m = motion(600)
    m["tau"][[0, 300, 301]] = np.nan
    with pytest.warns(RobodynWarning, match="dropped 3"):
        return read_log(write(tmp_path / "run.csv", m))


@pytest.mark.filterwarnings("ignore::robodyn.RobodynWarning")
def test_source_rows_and_damage_last_through_every_step(damaged, tmp_path):
    converted = tmp_path / "run.h5"
    CliRunner().invoke(main, ["convert", str(tmp_path / "run.csv"), "-o", str(converted), "--derivatives"])
    prepared = prepare(damaged).log
    logs = [damaged, prepared, prepared.select(slice(None)), damaged.select(slice(0, None, 7))]
    logs[-1].save(tmp_path / "thinned.h5")
    for log in [*logs, read_log(converted), read_log(tmp_path / "thinned.h5")]:
        np.testing.assert_allclose(log.source_rows, 100 * log.t)
        assert log.dropped_rows == 3
    assert read_log(converted, converted).dropped_rows == 6


def test_a_selection_leaves_behind_only_the_damage_that_it_cuts_off(damaged):
    rows = damaged.source_rows
    masks = [(rows > 10) & (rows < 290), rows > 10, abs(rows - 300) > 50]
    assert [damaged.select(mask).dropped_rows for mask in masks] == [0, 2, 3]
    damaged.dropped_rows = 0
    assert not damaged.flaws


def test_the_pieces_of_a_stream_know_their_rows(motion, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "PIECE_ROWS", 60)
    for first in (0, 30):
        Log(**motion()).select(slice(first, None)).save(tmp_path / "run.h5", overwrite=True)
        rows = np.concatenate([log.source_rows for log in stream_logs(tmp_path / "run.h5")])
        assert rows.tolist() == list(range(first, 200))
