"""Holds the site's long polls until the door changes."""

import threading
import time
from collections.abc import Callable

MAX_LONG_POLLS = 3
_RECHECK_INTERVAL_SECONDS = 0.5  # For changes by another process, which notifies nobody.


class LongPolls:
    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._polls: list[object] = []

    def notify_change(self) -> None:
        with self._condition:
            self._condition.notify_all()

    def wait_until(self, has_changed: Callable[[], bool], timeout_seconds: float) -> None:
        """Return once `has_changed()`, after the timeout, or when MAX_LONG_POLLS newer polls are waiting."""
        deadline, poll = time.monotonic() + timeout_seconds, object()
        with self._condition:
            self._polls.append(poll)
            self._condition.notify_all()  # This evicts the oldest poll, whose client may be gone.
            try:
                while poll in self._polls[-MAX_LONG_POLLS:] and not has_changed():
                    if (remaining_seconds := deadline - time.monotonic()) <= 0:
                        return
                    self._condition.wait(min(remaining_seconds, _RECHECK_INTERVAL_SECONDS))
            finally:
                self._polls.remove(poll)
