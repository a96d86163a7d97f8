import os

import pytest

from edgeface.errors import EdgefaceError
from edgeface.management.workers import map_in_order


@pytest.mark.parametrize("count", [0, 5, 50, 500])
def test_map_in_order_preserves_order_with_threads_and_processes(count):
    assert list(map_in_order(str, range(count))) == [str(number) for number in range(count)]


def test_map_in_order_killed_worker_raises_clear_error(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    with pytest.raises(EdgefaceError, match="was killed"):
        list(map_in_order(os._exit, [1] * 500))
