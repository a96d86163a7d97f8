import subprocess
import sys

import pytest

from edgeface.management.cli import main
from edgeface.management.sync.reconcile import ReconcileLoop
from tests.support.api_door import ApiDoor, sync_all
from tools.harness.sites import add_people, create_synthetic_site


@pytest.fixture
def site(tmp_path):
    with create_synthetic_site(tmp_path / "site") as site:
        add_people(site, ["Ann", "Bob", "Cyd"])
        yield site


@pytest.fixture
def other_site(tmp_path):
    with create_synthetic_site(tmp_path / "other") as site:
        add_people(site, ["Zed"])
        yield site


@pytest.fixture
def new_door(tmp_path):
    doors = []

    def start_door():
        doors.append(ApiDoor(tmp_path / f"door-{len(doors)}").start())
        return doors[-1]

    yield start_door
    for door in doors:
        door.stop()


@pytest.fixture
def door(site, new_door):
    """A door that is paired as `front` and synced."""
    door = new_door()
    door.pair(site)
    assert sync_all(site)["front"].error is None
    return door


@pytest.fixture
def loop(site):
    with ReconcileLoop(site.directory) as loop:
        yield loop


@pytest.fixture
def enroll(site, capsys, monkeypatch):
    """Run `edgeface-enroll` in this process. `ok` is whether it must succeed."""

    def run_command(*arguments, ok=True, directory=site.directory):
        monkeypatch.setattr(sys, "argv", ["edgeface-enroll", "--site", str(directory), *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        result = subprocess.CompletedProcess(arguments, exit_info.value.code, *capsys.readouterr())
        assert (result.returncode == 0) == ok, result.stdout + result.stderr
        return result

    return run_command
