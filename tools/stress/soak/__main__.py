"""Runs a real terminal and a real server through visits, removals, lockdowns and injected faults.

The faults are kills, camera outages, a full disk and clock jumps. The kills come first, which leaves one long
run in which a leak would show. The door's clocks are accelerated. Requires Linux, `aplay`, `mosquitto`, and
`unshare` for the door's small disk. The models come from EDGEFACE_MODELS or are downloaded.
"""

import argparse
import itertools
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from statistics import mode

from edgeface.management.services.alerts import create_alert_rule
from edgeface.management.services.doors import pair_door
from edgeface.site import door_rules
from edgeface.site.database import Site
from edgeface.site.events import iter_events
from tools.harness.terminal import get_script_path
from tools.stress.server import ServerProcess, WebhookReceiver, measure_resources, wait_until
from tools.stress.soak import checks
from tools.stress.soak.camera import Camera
from tools.stress.soak.checks import CheckResult
from tools.stress.soak.door import SoakTerminal
from tools.stress.soak.faults import FaultInjector
from tools.stress.soak.peripherals import MqttBroker, OsdpReader
from tools.stress.soak.record import EventKey, Record
from tools.stress.soak.visitors import VisitGenerator, enroll_people

_NAMESPACE_VARIABLE = "SOAK_HAS_MOUNT_NAMESPACE"
_IDLE_WINDOW_COUNT, _IDLE_WINDOW_SAMPLES = 4, 30


def _count_idle_resources(pids: dict[str, int], visit_generator: VisitGenerator) -> dict[str, int]:
    """Pause the visits, and count the descriptors and threads that each process then keeps.

    A commit, a connection or a voice prompt holds some for a moment, and a reconnection lacks one. So each
    count is the mode of a window of samples, in the window with the lowest mode.
    """
    visit_generator.is_paused = True
    counts: dict[str, int] = {}
    for _ in range(_IDLE_WINDOW_COUNT):
        samples = []
        for _ in range(_IDLE_WINDOW_SAMPLES):
            samples.append({name: measure_resources(pid) for name, pid in pids.items()})
            time.sleep(0.05)
        for name, unit in itertools.product(pids, ("descriptors", "threads")):
            count = int(mode(sample[name][unit] for sample in samples))
            counts[f"{name} {unit}"] = min(count, counts.get(f"{name} {unit}", count))
    visit_generator.is_paused = False
    return counts


def _inject_faults(injector: FaultInjector, visit_generator: VisitGenerator, duration_seconds: float) -> None:
    """Inject each kill at least once and each other fault twice, however short `duration_seconds` is."""
    start_time, door = time.monotonic(), injector.door
    kills, other_faults = injector.list_kills(), injector.list_other_faults()
    for index, fault in enumerate(itertools.cycle(kills)):
        if index >= len(kills) and time.monotonic() > start_time + duration_seconds / 6:
            break
        injector.inject_fault(fault)
    pids = {
        "controller": door.process.pid,
        "recognizer": door.get_recognizer_pid(),
        "server": injector.server.process.pid,
    }
    for index, fault in enumerate(itertools.cycle(other_faults)):
        if index >= 2 * len(other_faults) and time.monotonic() > start_time + duration_seconds:
            break
        if index == len(other_faults):
            injector.record.idle_counts.append(_count_idle_resources(pids, visit_generator))
        injector.inject_fault(fault)
        injector.record.memory_samples.append(
            {name: measure_resources(pid)["MB"] for name, pid in pids.items()}
        )
    injector.record.idle_counts.append(_count_idle_resources(pids, visit_generator))
    if door.get_recognizer_pid() != pids["recognizer"]:
        raise RuntimeError("The recognizer restarted without being killed.")


def _run_visits(injector: FaultInjector, visit_generator: VisitGenerator, duration_seconds: float) -> None:
    stop_event = threading.Event()

    def run_until_stopped() -> None:
        while not stop_event.is_set():
            visit_generator.run_visit()

    with ThreadPoolExecutor() as executor:
        future = executor.submit(run_until_stopped)
        try:
            _inject_faults(injector, visit_generator, duration_seconds)
        finally:
            stop_event.set()
            future.result()


def _collect_event_keys(site: Site, door: SoakTerminal) -> tuple[list[EventKey], list[EventKey]]:
    """Stop the door. Return its logged events, and the site's, up to the last one logged before the stop."""
    time.sleep(2)  # The camera has stopped, which the door logs as a fault.
    count = len(door.read_audit_log())
    with suppress(TimeoutError):  # check_events reports the missing events.
        wait_until("the last events", lambda: sum(1 for _ in iter_events(site)) >= count, 15)
    door.stop()
    collected = [row.event for row in sorted(iter_events(site), key=lambda row: row.id)]
    logged = door.read_audit_log()
    collected += logged[max(count, len(collected)) :]
    return [(e.kind, e.at, e.reason) for e in logged], [(e.kind, e.at, e.reason) for e in collected]


def run_soak(
    directory: Path, duration_seconds: float, speed: float, template: str, seed: int
) -> list[CheckResult]:
    record, camera, disk, site_directory = Record(), Camera(speed), directory / "disk", directory / "site"
    init_command = [
        get_script_path("edgeface-enroll"),
        "--site",
        str(site_directory),
        "init",
        "--template",
        template,
    ]
    subprocess.run(init_command, check=True, capture_output=True)
    disk.mkdir()
    with ExitStack() as stack:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m", "soak", disk], check=True)
        stack.callback(lambda: subprocess.run(["umount", "--lazy", disk], check=True))
        site, webhook = stack.enter_context(Site.open(site_directory)), stack.enter_context(WebhookReceiver())
        reader, broker = (
            stack.enter_context(closing(OsdpReader())),
            stack.enter_context(closing(MqttBroker(directory))),
        )
        door = stack.enter_context(
            SoakTerminal(
                directory / "door", disk / "state", camera.url, speed, record, reader.config + broker.config
            )
        )
        create_alert_rule(site, webhook.url)
        door_rules.set_snapshots(
            site, pair_door(site, "front", door.address, door.create_code()).door.id, True
        )
        server = stack.enter_context(ServerProcess(site))
        enroll_people(server)
        wait_until("the first delivery", server.is_delivered)
        injector = FaultInjector(door, camera, server, record, random.Random(seed))
        _run_visits(injector, VisitGenerator(door, camera, reader, record, seed), duration_seconds)
        logged, collected = _collect_event_keys(site, door)
        record.grants = door.read_grants()
        feature_counts = {
            "alerts": len(webhook.notifications),
            "MQTT events": broker.event_count,
            "snapshots": sum(row.has_snapshot for row in iter_events(site)),
            "screens drawn on": int(door.has_drawn_screen()),
            "passive classifier files": len(list(door.state.rglob("MiniFASNet*.onnx"))),
        }
    fault_summary = ", ".join(f"{name} {count}" for name, count in record.fault_counts.items())
    denial_counts = Counter(line["reason"] for _, line in record.output_lines if line["event"] == "denied")
    return [
        CheckResult(True, f"{door.frame_count:,} frames, {len(record.visits):,} visits; {fault_summary}"),
        CheckResult(True, f"denials: {dict(denial_counts.most_common())}"),
        *(CheckResult(count > 0, f"{name}: {count}") for name, count in feature_counts.items()),
        *checks.check_grants(record, speed),
        *checks.check_unlocks(record, door.read_history(), speed),
        *checks.check_deliveries(record),
        *checks.check_events(record, logged, collected, speed),
        *checks.check_memory(record),
        *checks.check_idle_counts(record),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=140, help="the real duration, less start-up")
    parser.add_argument("--speed", type=float, default=5, help="the factor of the door's clocks")
    parser.add_argument("--template", default="lbp")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if _NAMESPACE_VARIABLE not in os.environ:
        os.environ[_NAMESPACE_VARIABLE] = "1"
        os.execvp("unshare", ["unshare", "--map-root-user", "--mount", sys.executable, *sys.orig_argv[1:]])
    with tempfile.TemporaryDirectory() as directory:
        results = run_soak(
            Path(directory), arguments.seconds, arguments.speed, arguments.template, arguments.seed
        )
    for result in results:
        print(f"{'ok' if result.passed else 'FAILED':8}{result.description}")
    raise SystemExit(not all(result.passed for result in results))


if __name__ == "__main__":
    main()
