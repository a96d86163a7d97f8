import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.requirements import require_resource

UNPRIVILEGED_UID = 65534


@pytest.fixture
def state():
    require_resource(os.geteuid() == 0, "only root can act as another user")
    with tempfile.TemporaryDirectory() as directory:  # Not tmp_path, whose parents are private.
        os.chown(directory, UNPRIVILEGED_UID, UNPRIVILEGED_UID)
        yield Path(directory)


def test_drop_privileges_as_root_becomes_directory_owner(state):
    script = """if True:
        import os, pathlib, pwd, sys
        from edgeface.terminal.privileges import drop_privileges_to_owner
        directory = pathlib.Path(sys.argv[1])
        drop_privileges_to_owner(directory)
        (directory / "made").touch()
        assert 0 not in (*os.getresuid(), *os.getresgid(), *os.getgroups())"""
    subprocess.run([sys.executable, "-c", script, state], check=True)
    assert (state / "made").stat().st_uid == UNPRIVILEGED_UID
