"""Sync latency against real terminal processes: python -m tools.benchmarks.sync [SCENARIO...].

removal  from the start of a removal until every door has confirmed it, through the reconcile loop
return   from a restarted door's readiness until it has confirmed a lockdown that it missed
idle     the CPU time and memory of the reconcile loop while nothing changes
command  whole commands by network and by USB drive, with one door of each size in --sizes
events   `sync` and a USB exchange that collect --events events, half each
"""

import argparse
import math
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import batched, cycle
from pathlib import Path

import numpy as np

from edgeface.access.events import Event, FaceEvidence, Kind, Method
from edgeface.management.services.doors import create_reconcile_loop, set_door_lockdown
from edgeface.management.services.people import remove_person
from edgeface.protocol.audit_log import MAX_PAGE_ENTRIES, AuditLog
from edgeface.site.database import Site
from edgeface.site.people import get_names_by_id
from edgeface.vision.arrays import Floats
from tools.harness.sites import add_members, create_synthetic_site, pair_terminal
from tools.harness.terminal import Terminal, get_script_path, measure_command_cpu

_SCENARIOS = ("removal", "return", "idle", "command", "events")
_LOOP_SCENARIOS = _SCENARIOS[:3]
_TIMEOUT_SECONDS = 300
_PAUSE_SECONDS = 1.5
_IDLE_SECONDS = 50
_RETURN_COUNT = 10


@contextmanager
def run_site(directory: Path, people_count: int, door_count: int) -> Iterator[tuple[Site, list[Terminal]]]:
    with ExitStack() as stack:
        site = stack.enter_context(create_synthetic_site(directory / "site"))
        add_members(site, people_count)
        terminals = [Terminal(directory / f"door-{index}", config="") for index in range(door_count)]
        for batch in batched(terminals, os.process_cpu_count() or 1, strict=False):
            for terminal in batch:
                stack.callback(terminal.start(wait=False).kill)
            for terminal in batch:
                terminal.wait_until_ready()
                pair_terminal(site, terminal.directory.name, terminal)
        yield site, terminals


def wait_for_confirmation(site: Site) -> None:
    """Block until every door has confirmed the current revision. A door confirms once it is in force."""
    query = "SELECT 1 FROM pairings, revision WHERE confirmed_revision IS NOT number"
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while site.db.execute(query).fetchall():
        if time.monotonic() > deadline:
            raise SystemExit(f"A door did not confirm within {_TIMEOUT_SECONDS} s.")
        time.sleep(0.01)


def require_same_people(site: Site, terminals: list[Terminal]) -> None:
    for terminal in terminals:
        bundle = terminal.door_state.load_bundle()
        if bundle is None or set(bundle.gallery.subject_ids) != get_names_by_id(site).keys():
            raise SystemExit(f"{terminal.directory} does not hold the site's people.")


def print_latencies(label: str, seconds: list[float]) -> None:
    p99 = sorted(seconds)[math.ceil(0.99 * len(seconds)) - 1]
    print(
        f"{label}: median {statistics.median(seconds):.3f} s, 99th percentile {p99:.3f} s, "
        f"maximum {max(seconds):.3f} s, of {len(seconds)}"
    )


def measure_removals(site: Site, terminals: list[Terminal], removal_count: int) -> None:
    def measure_cpu_seconds() -> Floats:
        return np.array([time.process_time(), sum(terminal.measure_cpu_seconds() for terminal in terminals)])

    seconds, cpu_seconds = [], []
    for subject_id in list(get_names_by_id(site))[:removal_count]:
        time.sleep(_PAUSE_SECONDS)
        cpu_started_at, started_at = measure_cpu_seconds(), time.perf_counter()
        remove_person(site, subject_id)
        wait_for_confirmation(site)
        seconds.append(time.perf_counter() - started_at)
        cpu_seconds.append(measure_cpu_seconds() - cpu_started_at)
    require_same_people(site, terminals)
    print_latencies(f"a removal is in force on all {len(terminals)} doors", seconds)
    site_ms, door_ms = 1000 * np.mean(cpu_seconds, axis=0) / len(terminals)
    print(f"CPU time for each door until then: {site_ms:.1f} ms at the site, {door_ms:.1f} ms at the door")


def measure_returns(site: Site, terminal: Terminal) -> None:
    seconds = []
    for index in range(_RETURN_COUNT):
        enabled = index % 2 == 0
        terminal.kill()
        set_door_lockdown(site, None, enabled)
        time.sleep(3 + index / _RETURN_COUNT)  # Long enough for the maximum back-off, at varying phases.
        terminal.start()
        started_at = time.perf_counter()
        wait_for_confirmation(site)
        seconds.append(time.perf_counter() - started_at)
        terminal.wait_for(reason="lockdown_began" if enabled else "lockdown_ended")
    print_latencies("a returning door is correct", seconds)


def measure_idle(door_count: int) -> None:
    time.sleep(10)
    started_at = time.process_time()
    time.sleep(_IDLE_SECONDS)
    share = (time.process_time() - started_at) / _IDLE_SECONDS
    lines = Path("/proc/self/status").read_text().splitlines()
    megabytes = next(int(line.split()[1]) for line in lines if line.startswith("VmRSS")) * 1024 / 1e6
    print(f"idle with {door_count} doors: {share:.1%} of a core, {megabytes:.0f} MB resident")


def time_command(label: str, site: Site, terminal: Terminal, *arguments: str | Path) -> None:
    """Run and time a subcommand. `usb` is the door's, and every other one is the site's."""
    if arguments[0] == "usb":
        command = [get_script_path("edgeface"), *arguments, "--state", terminal.state]
    else:
        command = [get_script_path("edgeface-enroll"), "--site", site.directory, *arguments]
    started_at, door_cpu_started_at = time.perf_counter(), terminal.measure_cpu_seconds()
    cpu_seconds = measure_command_cpu(command)
    print(
        f"  {label}: {time.perf_counter() - started_at:.2f} s; {cpu_seconds:.2f} s of CPU "
        f"and {terminal.measure_cpu_seconds() - door_cpu_started_at:.2f} s in the terminal",
        flush=True,
    )


def time_usb_exchange(site: Site, terminal: Terminal) -> None:
    drive = site.directory.with_name("drive")
    drive.mkdir()
    time_command("`sync --usb`, writing", site, terminal, "sync", "--usb", drive)
    time_command("`edgeface usb`", site, terminal, "usb", drive)
    time_command("`sync --usb`, reading", site, terminal, "sync", "--usb", drive)


def measure_commands(directory: Path, people_count: int) -> None:
    with run_site(directory, people_count, 1) as (site, [terminal]):
        print(f"{people_count:,} people, each with a face, a card and a PIN")
        time_command("the first `sync`", site, terminal, "sync")
        time_command("`remove`, until it is in force", site, terminal, "remove", "Person 0", "--yes")
        require_same_people(site, [terminal])
        time_command("`sync` with nothing to send", site, terminal, "sync")
        time_command("`status`", site, terminal, "status")
        time_command("`remove --no-sync`", site, terminal, "remove", "Person 1", "--yes", "--no-sync")
        time_command("`status` with that undelivered", site, terminal, "status")
        time_usb_exchange(site, terminal)
        require_same_people(site, [terminal])


def log_grants(site: Site, terminal: Terminal, event_count: int) -> None:
    log, now = AuditLog(terminal.door_state.audit_path), time.time()
    face = FaceEvidence("lbp", 0.5, 1000, 1, 1, "nearest", 0.8, "runner-up", 0.3, 0.9)
    subject_ids = cycle(get_names_by_id(site))
    for ages in batched(range(event_count, 0, -1), MAX_PAGE_ENTRIES, strict=False):
        log.append(
            Event(Kind.GRANTED, now - age, True, Method.FACE, None, next(subject_ids), face) for age in ages
        )


def measure_collection(directory: Path, event_count: int) -> None:
    with run_site(directory, 1000, 1) as (site, [terminal]):
        print(f"{event_count // 2:,} events by network, and as many by USB drive")
        log_grants(site, terminal, event_count // 2)
        time_command("`sync`", site, terminal, "sync")
        log_grants(site, terminal, event_count // 2)
        time_usb_exchange(site, terminal)
        time_command("`sync` with nothing to collect", site, terminal, "sync")
        time_command("`status`", site, terminal, "status")
        if site.db.execute("SELECT count(*) FROM events").fetchone()[0] < event_count:
            raise SystemExit("The site did not collect every event.")


def measure_loop(directory: Path, scenarios: list[str], options: argparse.Namespace) -> None:
    with (
        run_site(directory, options.people + options.removals, options.doors) as (site, terminals),
        create_reconcile_loop(site.directory),
    ):
        wait_for_confirmation(site)
        measurements: dict[str, Callable[[], None]] = {
            "removal": lambda: measure_removals(site, terminals, options.removals),
            "return": lambda: measure_returns(site, terminals[0]),
            "idle": lambda: measure_idle(options.doors),
        }
        for scenario in scenarios:
            measurements[scenario]()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenarios", nargs="*", choices=_SCENARIOS, help="all if left out")
    parser.add_argument("--doors", type=int, default=50)
    parser.add_argument("--people", type=int, default=200, help="on each door, after the removals")
    parser.add_argument("--removals", type=int, default=100)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 1000, 10_000, 100_000], help="in people")
    parser.add_argument("--events", type=int, default=990_000, help="a door keeps at most 500,000")
    options = parser.parse_args()
    scenarios = options.scenarios or _SCENARIOS
    with tempfile.TemporaryDirectory() as directory:
        if loop_scenarios := [scenario for scenario in scenarios if scenario in _LOOP_SCENARIOS]:
            measure_loop(Path(directory, "loop"), loop_scenarios, options)
        for people_count in options.sizes if "command" in scenarios else ():
            measure_commands(Path(directory, f"command-{people_count}"), people_count)
        if "events" in scenarios:
            measure_collection(Path(directory, "events"), options.events)


if __name__ == "__main__":
    main()
