import threading

from edgeface.terminal.runtime.sinks import EventSink, create_broadcast_sink
from tests.support.waiting import wait_until


def test_sink_overflow_drops_oldest_and_reports_count():
    unblocked, batches = threading.Event(), []
    sink = EventSink(lambda *batch: (batches.append(batch), unblocked.wait()), max_length=3)
    sink.put(0)
    wait_until(lambda: batches)
    for item in range(1, 6):
        sink.put(item)
    unblocked.set()
    wait_until(lambda: batches == [([0], 0), ([3, 4, 5], 2)])
    sink.close()


def test_broadcast_with_blocking_and_failing_listeners_reaches_others():
    unblocked, received = threading.Event(), []
    sink = create_broadcast_sink([lambda _: unblocked.wait(), lambda _: 1 / 0, received.append])
    for item in range(3):
        sink.put(item)
    assert received == []
    unblocked.set()
    wait_until(lambda: received == [0, 1, 2])
    sink.close()
