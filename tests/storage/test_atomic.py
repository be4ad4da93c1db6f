import os
import stat

import pytest

from robodyn import InputError
from robodyn.storage.atomic import atomic_path


def test_a_replaced_file_keeps_its_permissions_and_may_have_a_long_name(tmp_path):
    path = tmp_path / ("x" * 250 + ".csv")
    path.touch(0o600)
    with atomic_path(path) as scratch:
        scratch.write_text("new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o600)


def test_only_regular_files_are_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not a regular file"), atomic_path(tmp_path / "pipe"):
        pass
    assert (tmp_path / "pipe").is_fifo()
