"""An ordered, bounded parallel map. `Executor.map` has no `buffersize` before Python 3.14."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from operator import length_hint

from edgeface.errors import EdgefaceError

_MIN_PHOTOS_PER_THREAD = 12
_MIN_PHOTOS_PER_PROCESS = 100
"""A process takes a third of a second to start, but does not share the interpreter's lock."""
_MAX_WORKER_COUNT = 32
_QUEUE_LENGTH_PER_WORKER = 16


def map_in_order[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], photos_per_item: int = 1
) -> Iterator[Result]:
    """Like `map`, with only a few items and results in memory at once. All three must pickle."""
    pool, worker_count = _create_pool(length_hint(items, sys.maxsize) * photos_per_item)
    queued: deque[Future[Result]] = deque()
    try:
        for item in items:
            queued.append(pool.submit(function, item))
            if len(queued) > worker_count * _QUEUE_LENGTH_PER_WORKER:
                yield queued.popleft().result()
        yield from (future.result() for future in queued)
    except BrokenExecutor:
        raise EdgefaceError("A worker process was killed, perhaps for lack of memory. Try again.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _create_pool(count: int) -> tuple[Executor, int]:
    core_count = min(os.process_cpu_count() or 1, _MAX_WORKER_COUNT)
    if (process_count := min(core_count, count // _MIN_PHOTOS_PER_PROCESS)) > 1:
        return ProcessPoolExecutor(
            process_count, multiprocessing.get_context("spawn"), _initialize_worker
        ), process_count
    thread_count = max(1, min(core_count, count // _MIN_PHOTOS_PER_THREAD))
    return ThreadPoolExecutor(thread_count), thread_count


def _initialize_worker() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
