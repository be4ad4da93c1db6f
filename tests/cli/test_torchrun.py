"""Two processes on loopback, with the environment that torchrun gives them."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch

import robodyn
from robodyn.models.rows import Rows

# The command with brief training. Each process also keeps its own model; with DIE, rank 1 dies in training.
SCRIPT = """
import os, dataclasses, robodyn
from robodyn.cli.main import main
from robodyn.models.fit import processes, recipe
brief = lambda schedule: dataclasses.replace(schedule, warm_start_steps=40, steps=3)
recipe.DEFAULT_RECIPE = recipe.Recipe(schedule=brief)
def fit(*args, **options):
    model = recipe.fit(*args, **options)
    model.save("rank" + os.environ["RANK"] + ".h5")
    return model
robodyn.fit = fit
if os.environ.get("DIE") == os.environ["RANK"]:
    processes.Processes.average = lambda *_: os._exit(9)
main(["fit", "a.h5", "b.h5", "c.h5", "-o", "model.h5", *os.environ["FLAGS"].split()])
"""
TWO_GPUS = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="NCCL needs a GPU per process")


@pytest.fixture
def runs(arm, tmp_path):
    runs = {name: arm(rows=300 + 100 * seed, seed=seed) for seed, name in enumerate("abc")}
    for name, signals in runs.items():
        robodyn.Log(**signals).save(tmp_path / f"{name}.h5")
    return runs


def launch(folder, **variables):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": port,
        "WORLD_SIZE": "2",
        "TORCHELASTIC_RUN_ID": "test",
    }
    shared |= {"OMP_NUM_THREADS": "1", **variables}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", SCRIPT],
            cwd=folder,
            env=os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    try:
        return [(process.communicate(timeout=240)[1], process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, TWO_GPUS])])
def test_two_processes_give_the_posterior_that_one_gets_with_the_same_features(device, runs, tmp_path):
    ended = launch(tmp_path, FLAGS=f"--stream --device {device}")
    assert all(code == 0 and (device == "cuda" or not message) for message, code in ended), (
        ended
    )  # NCCL may talk
    model, other = (robodyn.load(tmp_path / name) for name in ("model.h5", "rank1.h5"))
    torch.testing.assert_close(other.state_dict(), model.state_dict())
    rows = Rows(
        *(
            torch.tensor(np.concatenate([run[name] for run in runs.values()])).float()
            for name in Rows._fields[:4]
        )
    )
    other.core.term_sum.condition(other.core.term_sum.moments_of(rows), rows.size)
    together, alone = (each.predict(*rows[:3]) for each in (model, other))
    torch.testing.assert_close((together.mean, together.std), (alone.mean, alone.std), rtol=1e-3, atol=1e-3)
    assert model.summary.rows == 1200 and (together.mean - rows.tau).std() < 0.07


def test_a_process_that_dies_ends_the_job_with_a_message_and_leaves_the_old_model(runs, model, tmp_path):
    model.save(tmp_path / "model.h5")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    (message, code), (_, dead) = launch(tmp_path, DIE="1", FLAGS="--no-physics")
    assert (code, dead) == (2, 9)
    assert "another process of the fit has failed" in message and "Traceback" not in message
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
