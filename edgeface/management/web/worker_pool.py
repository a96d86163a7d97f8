"""Child processes for the jobs that need OpenCV or the whole log.

In the server's own process such a job would slow every page, and its libraries would stay in memory.
A child exits when its input closes: after IDLE_TIMEOUT_SECONDS without a job, or with the server.
"""

import os
import pickle
import sqlite3
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Concatenate, cast

from edgeface.errors import EdgefaceError
from edgeface.site.change_log import Actor, get_actor, set_actor_context
from edgeface.site.database import Site
from edgeface.site.names import NotFoundError

IDLE_TIMEOUT_SECONDS = 30.0
MAX_WORKER_COUNT = 3

type _Worker = subprocess.Popen[bytes]


class WorkerPool:
    def __init__(self) -> None:
        self._semaphore = threading.Semaphore(MAX_WORKER_COUNT)
        self._lock = threading.Lock()
        self._idle_timers: dict[_Worker, threading.Timer] = {}

    def run_job[**Parameters, Result](
        self,
        site_directory: Path,
        job: Callable[Concatenate[Site, Parameters], Result],
        *arguments: Parameters.args,
        **keywords: Parameters.kwargs,
    ) -> Result:
        """Call `job` in a child, as the current actor. It, its arguments and its result must pickle."""
        with self._semaphore:
            worker = self._acquire_worker()
            assert worker.stdin and worker.stdout
            try:
                pickle.dump((site_directory.resolve(), get_actor(), job, arguments, keywords), worker.stdin)
                worker.stdin.flush()
                result, error = pickle.load(worker.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                _stop_worker(worker)
                raise EdgefaceError(
                    "The worker process failed, perhaps for lack of memory. Try again."
                ) from None
            self._release_worker(worker)
        if error:
            raise error
        return cast(Result, result)

    def _acquire_worker(self) -> _Worker:
        with self._lock:
            while self._idle_timers:
                worker, timer = self._idle_timers.popitem()
                timer.cancel()
                if worker.poll() is None:
                    return worker
                _stop_worker(worker)
        # Its own session, so that Ctrl+C reaches only the server.
        command = [sys.executable, "-P", "-m", __name__]
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )

    def _release_worker(self, worker: _Worker) -> None:
        timer = threading.Timer(IDLE_TIMEOUT_SECONDS, self._expire_worker, [worker])
        timer.daemon = True
        with self._lock:
            self._idle_timers[worker] = timer
        timer.start()

    def _expire_worker(self, worker: _Worker) -> None:
        with self._lock:
            is_idle = self._idle_timers.pop(worker, None) is not None
        if is_idle:
            _stop_worker(worker)


def _stop_worker(worker: _Worker) -> None:
    with suppress(OSError), worker:  # Closes the pipes, and waits.
        pass


def _call_job(
    site_directory: Path, actor: Actor, job: Callable[..., object], arguments: Any, keywords: Any
) -> tuple[object, Exception | None]:
    """Return the result or the error. A subclass of EdgefaceError may not survive pickling."""
    try:
        with set_actor_context(actor), Site.open(site_directory) as site:
            return job(site, *arguments, **keywords), None
    except EdgefaceError as error:
        return None, (NotFoundError if isinstance(error, NotFoundError) else EdgefaceError)(str(error))
    except (OSError, sqlite3.Error) as error:
        return None, error


def main() -> None:
    """Run the jobs on standard input. Anything that a library prints goes to standard error."""
    with suppress(EOFError, BrokenPipeError), os.fdopen(os.dup(sys.stdout.fileno()), "wb") as output:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        while True:
            pickle.dump(_call_job(*pickle.load(sys.stdin.buffer)), output)
            output.flush()


if __name__ == "__main__":
    main()
