"""Bounded queues with one consumer thread each, so that a slow consumer delays nothing else."""

import logging
import threading
from collections import deque
from collections.abc import Callable

MAX_QUEUE_LENGTH = 10_000
_CLOSE_TIMEOUT_SECONDS = 1.5


class EventSink[Item]:
    """Calls `deliver(items, dropped_count)` with each batch. Overflow drops the oldest items."""

    def __init__(
        self, deliver: Callable[[list[Item], int], object], max_length: int = MAX_QUEUE_LENGTH
    ) -> None:
        self._deliver = deliver
        self._queue: deque[Item] = deque(maxlen=max_length)
        self._dropped_count = 0
        self._condition = threading.Condition()
        self._is_closing = False
        self._thread = threading.Thread(target=self._deliver_batches, daemon=True)
        self._thread.start()

    def put(self, item: Item) -> None:
        with self._condition:
            self._dropped_count += len(self._queue) == self._queue.maxlen
            self._queue.append(item)
            self._condition.notify()

    def close(self) -> None:
        """Deliver the remaining items, within a timeout."""
        with self._condition:
            self._is_closing = True
            self._condition.notify()
        self._thread.join(_CLOSE_TIMEOUT_SECONDS)

    def _deliver_batches(self) -> None:
        is_last_batch = False
        while not is_last_batch:
            with self._condition:
                self._condition.wait_for(lambda: self._queue or self._is_closing)
                is_last_batch = self._is_closing
                batch, dropped_count, self._dropped_count = list(self._queue), self._dropped_count, 0
                self._queue.clear()
            if batch:
                self._deliver(batch, dropped_count)


def call_listeners[Item](listeners: list[Callable[[Item], None]], item: Item) -> None:
    """Pass `item` to every listener, even if some raise."""
    for listener in listeners:
        try:
            listener(item)
        except OSError:  # Such as a closed standard output.
            continue
        except Exception:
            logging.exception("A listener failed")


def create_broadcast_sink[Item](listeners: list[Callable[[Item], None]]) -> EventSink[Item]:
    def broadcast_items(items: list[Item], _dropped_count: int) -> None:
        for item in items:
            call_listeners(listeners, item)

    return EventSink(broadcast_items)
