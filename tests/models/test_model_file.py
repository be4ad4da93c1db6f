import hashlib
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

import robodyn
from robodyn import InputError, Log

RELEASED = Path(__file__).parents[1] / "released" / "a65d598"


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.h5")
    return tmp_path / "model.h5"


def test_a_loaded_model_is_identical(model, path, arm):
    loaded, state = robodyn.load(path), [arm(seed=1)[name] for name in ("q", "qd", "qdd")]
    before, after = model.predict(*state), loaded.predict(*state)
    for name in ("mean", "epistemic_std", "aleatoric_std", "dof"):
        assert np.array_equal(getattr(before, name), getattr(after, name))
    assert (loaded.joints, loaded.summary, loaded.preparation) == (
        model.joints,
        model.summary,
        model.preparation,
    )
    assert loaded.core.baseline == model.core.baseline
    assert torch.equal(loaded.core.term_sum.posterior.moments, model.core.term_sum.posterior.moments)


def test_a_model_of_version_1_can_be_checked_and_saved_again(tmp_path):
    model, expected = (
        robodyn.load(RELEASED / "model-v1-three-joints.h5"),
        json.loads((RELEASED / "model-v1-three-joints.json").read_text()),
    )
    state = {name: expected[name] for name in ("q", "qd", "qdd")}
    assert "no measured threshold" in robodyn.check(model, Log(**state), 1000).findings["novelty"].text
    model.save(tmp_path / "again.h5")
    np.testing.assert_array_equal(
        robodyn.load(tmp_path / "again.h5").predict(**state).std, model.predict(**state).std
    )


def test_an_interrupted_save_leaves_the_old_file_whole(model, path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = path.read_bytes()
    monkeypatch.setattr(h5py.Group, "__setitem__", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_no_flipped_byte_or_cut_gives_a_wrong_model(model, path):
    intact, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for place in [*range(0, 9000, 150), *rng.integers(len(intact), size=30)]:
        path.write_bytes(intact[:place] + bytes([intact[place] ^ 0x10]) + intact[place + 1 :])
        try:
            loaded = robodyn.load(path)
        except InputError:
            refused += 1
        else:  # the byte was padding
            torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)
    assert refused > 45
    for length in (0, 100, len(intact) // 2, len(intact) - 1):
        path.write_bytes(intact[:length])
        with pytest.raises(InputError, match="damaged"):
            robodyn.load(path)


def test_a_newer_file_a_log_and_a_missing_file_are_named(path, arm):
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 99
    with pytest.raises(InputError, match=r"version 99.*upgrade robodyn"):
        robodyn.load(path)
    Log(**arm()).save(path, overwrite=True)
    with pytest.raises(InputError, match="not a robodyn model: it holds a log"):
        robodyn.load(path)
    with pytest.raises(InputError, match="no model file"):
        robodyn.load(path.with_name("absent.h5"))


def test_huge_declared_sizes_and_links_to_other_files_are_not_followed(model, path):
    model.save(other := path.with_name("other.h5"))
    with h5py.File(path, "r+") as file:
        del file["moments"]
        file["moments"] = h5py.ExternalLink(other, "moments")
    with pytest.raises(InputError, match="moments is not an array inside the file"):
        robodyn.load(path)
    with h5py.File(other, "r+") as file:
        header = bytes(file.attrs["header"]).replace(b"[128, 96]", b"[999999, 999999]")
        digest = hashlib.sha256(header + b"".join(file[name][()].tobytes() for name in sorted(file)))
        file.attrs.update(header=np.bytes_(header), sha256=np.bytes_(digest.hexdigest()))
    with pytest.raises(InputError, match="at most 8 layers of 512"):
        robodyn.load(other)


def test_a_file_carries_its_constants(model, path):
    with h5py.File(path) as file:
        spec = json.loads(bytes(file.attrs["header"]))["spec"]
    assert [term["term"] for term in spec["terms"]] == [
        "rigid_body",
        "drive",
        "joint_residual",
        "robot_residual",
    ]
    for stored, term in zip(spec["terms"], model.core.spec.terms, strict=True):
        assert set(stored) == {"term", *term.__struct_fields__}
