"""Writes single-use entries to disk for the controller, which must not wait for it."""

from collections.abc import Callable

from edgeface.terminal.runtime.loop import Loop
from edgeface.terminal.runtime.sinks import create_broadcast_sink
from edgeface.terminal.storage.overrides import UsedEntries


class ThreadedUseStore:
    """The controller's `UseStore`. One thread runs the writes, in the order of the calls."""

    def __init__(self, used_entries: UsedEntries, loop: Loop) -> None:
        self._used_entries, self._loop = used_entries, loop
        self._writes = create_broadcast_sink([_run_write])

    def store_use(self, use_key: str, on_result: Callable[[bool], None]) -> None:
        def write_use() -> None:
            is_stored = self._used_entries.set_used(use_key, True)
            self._loop.post_job(lambda _: on_result(is_stored))

        self._writes.put(write_use)

    def cancel_use(self, use_key: str) -> None:
        self._writes.put(lambda: self._used_entries.set_used(use_key, False))


def _run_write(write: Callable[[], object]) -> None:
    write()
