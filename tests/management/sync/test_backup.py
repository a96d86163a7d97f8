import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from edgeface.errors import EdgefaceError
from edgeface.management.services import backup
from edgeface.management.services.backup import NightlyBackups, create_backup, restore_backup
from edgeface.site.database import Site
from edgeface.site.people import get_names_by_id
from tests.support.api_door import corrupt_byte, list_collected, sync_all
from tests.support.commands import run_enroll
from tests.support.waiting import wait_until
from tools.harness.sites import add_people

PASSPHRASE = "crème brûlée"


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """An empty directory for backups, whose keys are derived at a low cost."""
    scrypt = backup.Scrypt
    monkeypatch.setattr(backup, "Scrypt", lambda salt, **options: scrypt(salt, **options | {"n": 16}))
    (tmp_path / "backups").mkdir()
    return tmp_path / "backups"


def count_people_in(path, tmp_path):
    restore_backup(path, tmp_path / f"from-{path.name}", PASSPHRASE)
    with Site.open(tmp_path / f"from-{path.name}") as restored:
        return len(get_names_by_id(restored))


def test_restore_on_new_machine_syncs_with_same_door(tmp_path, site, door):
    path, new_directory = tmp_path / "site.backup", tmp_path / "new"
    door.append_notices("early")
    sync_all(site)
    run_enroll(site.directory, "backup", path, env=os.environ | {"EDGEFACE_PASSPHRASE": PASSPHRASE})
    assert not any(trace in path.read_bytes() for trace in (b"SQLite", b"PRIVATE KEY"))
    assert {entry.name for entry in site.directory.iterdir()} == {"site.db", "identity.pem"}
    door.append_notices("late")
    run_enroll(new_directory, "restore", path, input="cre\u0300me bru\u0302le\u0301e\r\n")
    assert all(entry.stat().st_mode & 0o077 == 0 for entry in (path, new_directory, *new_directory.iterdir()))
    with Site.open(new_directory) as restored:
        add_people(restored, ["Dee"])
        assert sync_all(restored)["front"].error is None
        assert list_collected(restored) == ["early", "late"]
    assert door.get_names() == {"Ann", "Bob", "Cyd", "Dee"}


def test_create_backup_refusal_changes_no_file(site, other_site, directory):
    path = create_backup(site, directory / "site.backup", PASSPHRASE)
    (directory / "notes.txt").write_text("notes")
    expected = {entry: entry.read_bytes() for entry in directory.iterdir()}
    for source, target, passphrase, cause in (
        (site, path, "short", "at least"),
        (site, path, "another passphrase", "another passphrase"),
        (other_site, path, PASSPHRASE, "another site's"),
        (site, directory / "notes.txt", PASSPHRASE, "not a backup"),
        (site, site.directory / "site.db", PASSPHRASE, "site's own files"),
        (site, directory / "missing" / "site.backup", PASSPHRASE, "does not exist"),
    ):
        with pytest.raises(EdgefaceError, match=cause):
            create_backup(source, target, passphrase)
    assert {entry: entry.read_bytes() for entry in directory.iterdir()} == expected


def test_restore_backup_failure_creates_nothing(tmp_path, site, directory):
    path = create_backup(site, directory, PASSPHRASE)
    expected = set(tmp_path.iterdir())
    with pytest.raises(EdgefaceError, match="not empty"):
        restore_backup(path, site.directory, PASSPHRASE)
    with pytest.raises(EdgefaceError, match="not an edgeface backup"):
        restore_backup(site.directory / "site.db", tmp_path / "new", PASSPHRASE)
    with pytest.raises(EdgefaceError, match="passphrase is wrong"):
        restore_backup(path, tmp_path / "new", "another one")
    corrupt_byte(path, -20)
    with pytest.raises(EdgefaceError, match="damaged"):
        restore_backup(path, tmp_path / "new", PASSPHRASE)
    assert set(tmp_path.iterdir()) == expected


def test_create_backup_twice_to_one_path_keeps_both(tmp_path, site, directory):
    path = create_backup(site, directory / "site.backup", PASSPHRASE)
    add_people(site, ["Dee"])
    create_backup(site, path, PASSPHRASE)
    (earlier_path,) = set(directory.iterdir()) - {path}
    assert (count_people_in(earlier_path, tmp_path), count_people_in(path, tmp_path)) == (3, 4)


@pytest.mark.parametrize("name", ["", "site.backup"])
def test_create_backup_concurrent_runs_all_restore(tmp_path, site, directory, name):
    def run_backup(_):
        with Site.open(site.directory) as thread_site:
            create_backup(thread_site, directory / name, PASSPHRASE)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run_backup, range(3)))
    assert [count_people_in(path, tmp_path) for path in directory.iterdir()] == [3, 3, 3]


def test_create_backup_interrupted_keeps_earlier_file(tmp_path, site, directory, monkeypatch):
    def fail_write(*_):
        raise KeyboardInterrupt

    path = create_backup(site, directory / "site.backup", PASSPHRASE)
    monkeypatch.setattr(backup, "write_encrypted", fail_write)
    with pytest.raises(KeyboardInterrupt):
        create_backup(site, path, PASSPHRASE)
    assert [count_people_in(entry, tmp_path) for entry in directory.iterdir()] == [3]


def test_nightly_backups_write_one_a_day_and_prune_only_own(site, other_site, directory, monkeypatch):
    foreign_path = create_backup(other_site, directory, PASSPHRASE)
    site.configure(time_zone="Europe/Paris")
    nightly = NightlyBackups(site.directory, directory, PASSPHRASE, keep=2)
    noon = 1_780_308_000  # 2026-06-01 12:00 in Paris.
    for hour in (0, 1, 14, 15, 16, 38, 39, 40):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", partial(float, noon + 3600 * hour))
            nightly.create_if_due(time.time())
    names = sorted(path.name[18:] for path in directory.iterdir() if path != foreign_path)
    assert names == ["2026-06-02T010000Z.backup", "2026-06-03T010000Z.backup"]
    assert foreign_path.exists()


def test_nightly_backups_thread_reports_result_or_error(site, directory):
    with NightlyBackups(site.directory, directory / "nightly", PASSPHRASE) as nightly:
        path = wait_until(lambda: nightly.last_path)
    with NightlyBackups(site.directory, path, PASSPHRASE) as nightly:
        assert "exists" in wait_until(lambda: nightly.error)
