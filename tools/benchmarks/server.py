"""Measure `serve` with real door processes on loopback: python -m tools.benchmarks.server.

Reports idle CPU and memory, and the latency from a tamper switch to a webhook.
"""

import argparse
import os
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from edgeface.management.services.alerts import create_alert_rule
from edgeface.management.services.doors import pair_door
from edgeface.samples import PEOPLE
from edgeface.site.alerts import AlertKind
from tools.benchmarks.management.sites import encode_portrait
from tools.harness.sites import add_people, create_synthetic_site
from tools.harness.terminal import Terminal
from tools.stress.server import ServerProcess, WebhookReceiver, measure_resources, wait_until

_SETTLE_SECONDS = 5


def read_cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure_idle_load(server: ServerProcess, duration_seconds: float) -> None:
    time.sleep(_SETTLE_SECONDS)
    start_cpu_seconds = read_cpu_seconds(server.process.pid)
    time.sleep(duration_seconds)
    core_share = (read_cpu_seconds(server.process.pid) - start_cpu_seconds) / duration_seconds
    resources = measure_resources(server.process.pid)
    print(
        f"idle: {core_share:.1%} of a core, {resources['MB']:.0f} MB resident, {resources['threads']} threads"
    )


def measure_alarm_latency(doors: list[Terminal], webhook: WebhookReceiver) -> None:
    """One alarm at each door, because a second one at the same door would be deduplicated."""
    latencies: list[float] = []
    for door in doors:
        start_time = time.monotonic()
        door.send("tamper on")
        [notification] = wait_until("the alert", lambda: webhook.notifications[len(latencies) :])
        latencies.append(notification["received_at"] - start_time)
    print(f"alarm to webhook: median {statistics.median(latencies):.2f} s, maximum {max(latencies):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--doors", type=int, default=50)
    parser.add_argument("--people", type=int, default=1000)
    parser.add_argument("--idle-seconds", type=float, default=30)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        site = stack.enter_context(create_synthetic_site(directory / "site"))
        webhook = stack.enter_context(WebhookReceiver())
        add_people(site, (f"Person {index}" for index in range(arguments.people)))
        create_alert_rule(site, webhook.url, [AlertKind.TAMPER])
        doors = [stack.enter_context(Terminal(directory / str(index))) for index in range(arguments.doors)]
        for index, door in enumerate(doors):
            pair_door(site, f"Door {index}", door.address, door.create_code())
        server = stack.enter_context(ServerProcess(site))
        wait_until("the first delivery", server.is_delivered)
        print(f"{arguments.doors} doors, {arguments.people:,} people, one alert rule")
        measure_idle_load(server, arguments.idle_seconds)
        measure_alarm_latency(doors, webhook)
        subject_id = server.call_api("POST", "/people", {"name": "Newcomer"})["id"]
        server.call_api("POST", f"/people/{subject_id}/photos", encode_portrait(PEOPLE[0], 0))
        wait_until("the delivery of a new photo", server.is_delivered)
        print("After a photo enrollment:")
        measure_idle_load(server, _SETTLE_SECONDS)


if __name__ == "__main__":
    main()
