"""Slow jobs that a page starts without waiting for them."""

import contextvars
import sqlite3
import threading
from collections.abc import Callable

from edgeface.errors import EdgefaceError


class BackgroundJobs:
    """Runs at most one job of each name at a time, each on its own thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads: dict[str, threading.Thread] = {}
        self.errors: dict[str, str] = {}
        """The error message of each job whose last run failed."""

    def start(self, name: str, job: Callable[[], object]) -> None:
        """Do nothing if the job called `name` is running."""
        with self._lock:
            if not self.is_running(name):
                arguments = (self._run_job, name, job)
                self._threads[name] = threading.Thread(
                    target=contextvars.copy_context().run, args=arguments, daemon=True
                )
                self._threads[name].start()

    def is_running(self, name: str) -> bool:
        return name in self._threads and self._threads[name].is_alive()

    def _run_job(self, name: str, job: Callable[[], object]) -> None:
        try:
            job()
            self.errors.pop(name, None)
        except (EdgefaceError, OSError, sqlite3.Error) as error:
            self.errors[name] = str(error)
