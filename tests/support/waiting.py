"""Polling with a timeout that a busy machine can meet."""

import time


def wait_until(condition, seconds=30):
    """Return the first truthy value of `condition()`, or fail after `seconds`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition is still false after {seconds} s"
        time.sleep(0.02)
    return value
