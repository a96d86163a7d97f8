import os
import signal
import subprocess
import sys

import pytest

from edgeface.errors import EdgefaceError
from edgeface.management.services.people import create_person
from edgeface.management.web import worker_pool
from edgeface.site.change_log import Actor, Source, list_changes, set_actor_context
from edgeface.site.names import NotFoundError
from edgeface.site.people import get_person
from tests.support.waiting import wait_until


def test_run_job_keeps_actor_and_errors_and_replaces_killed_or_idle_worker(site, monkeypatch):
    pool = worker_pool.WorkerPool()
    with set_actor_context(Actor(Source.API, "script")):
        subject_id = pool.run_job(site.directory, create_person, "Ann")
    assert (list_changes(site)[0].actor, list_changes(site)[0].subject_id) == ("script", subject_id)
    (worker,) = pool._idle_timers
    with pytest.raises(NotFoundError):
        pool.run_job(site.directory, get_person, "unknown")
    with pytest.raises(EdgefaceError, match="already a person"):
        pool.run_job(site.directory, create_person, "Ann")
    assert list(pool._idle_timers) == [worker]

    os.kill(worker.pid, signal.SIGKILL)
    worker.wait()
    assert pool.run_job(site.directory, get_person, subject_id).name == "Ann"
    (worker,) = pool._idle_timers
    monkeypatch.setattr(worker_pool, "IDLE_TIMEOUT_SECONDS", 0)
    pool.run_job(site.directory, get_person, subject_id)
    wait_until(lambda: worker.returncode == 0)


def test_server_modules_do_not_import_opencv():
    code = (
        "import sys, edgeface.management.cli.console; sys.exit(bool({'cv2', 'scipy'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
