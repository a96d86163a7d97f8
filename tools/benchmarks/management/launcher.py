"""Run a command, and print its exit status, wall time, CPU time and peak memory as JSON.

A child's peak memory includes that of its parent at the fork, so this parent imports almost nothing.
"""

import json
import os
import signal
import subprocess
import sys
import time


def main() -> None:
    """With `--server`, the command is stopped when it prints its first line."""
    is_server, started_at = sys.argv[1] == "--server", time.perf_counter()
    process = subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE)
    assert process.stdout
    process.stdout.readline()
    while not is_server and process.stdout.read(1 << 20):
        pass
    seconds = time.perf_counter() - started_at
    if is_server:
        os.kill(process.pid, signal.SIGTERM)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    print(
        json.dumps(
            [process.returncode, seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6]
        )
    )


if __name__ == "__main__":
    main()
