"""Real processes and signals, checked against the relay's full history. No camera."""

import os
import resource
import signal
import socket
import subprocess
import time
from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest
from filelock import FileLock

from edgeface.protocol.bundle import pack_bundle
from edgeface.storage.files import write_private
from edgeface.terminal.storage.state import DoorState
from tests.support.commands import get_script_path, run_command
from tests.support.controller import make_ada, make_ben, make_bundle
from tests.support.waiting import wait_until
from tools.harness.terminal import ALL_INPUTS, Terminal, build_startup_environment

ADA, BEN = "card 1:100", "card 200"
RELAYS = [pytest.param("", 0, id="high"), pytest.param("lock = 5\nlock_active_low = true", 1, id="low")]


def create_terminal(tmp_path, relay="", unlock_seconds=60, bundle=None, **options):
    config = f"[door]\nunlock_seconds = {unlock_seconds}\nclock = 'trusted'\n[pins]\n{relay}{ALL_INPUTS}"
    door = Terminal(tmp_path, config=config, listen=None, **options)
    DoorState(door.state).store_bundle(pack_bundle(bundle or make_bundle()))
    return door


def unlock_door(door, line=ADA):
    door.skip_lines()
    door.send(line)
    return door.wait_for(event="unlocked")


def list_reasons(door):
    return [event.reason or event.kind for event in door.read_audit_log()]


@pytest.mark.parametrize(("relay", "locked_level"), RELAYS)
def test_interrupted_restarts_never_release_lock(tmp_path, relay, locked_level):
    """EDGEFACE_RESTARTS=100 runs 100 restarts, as tests/devices/test_gpio.py does in process."""
    door, restart_count = create_terminal(tmp_path, relay), int(os.environ.get("EDGEFACE_RESTARTS", "4"))
    for count in range(1, restart_count + 1):
        door.start(wait=count % 4 == 0)
        wait_until(lambda count=count: len(door.read_history()) == count)
        time.sleep(count * 0.037 % 0.3)
        door.stop(signal.SIGKILL if count % 2 else signal.SIGTERM)
    assert door.read_lock_history() == [locked_level] * restart_count


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_signal_during_unlock_locks_and_logs_stop(tmp_path, signal_number):
    with create_terminal(tmp_path) as door:
        unlock_door(door, "keys 048213#")
        assert door.stop(signal_number) == 0
    assert door.read_lock_history() == [0, 1, 0]
    assert list_reasons(door) == ["started", "bundle_installed", "granted", "stopped"]
    assert all(b"048213" not in path.read_bytes() for path in door.state.iterdir() if path.suffix == ".db")


@pytest.mark.parametrize(("relay", "locked_level"), RELAYS)
def test_lock_command_after_kill_locks_despite_broken_settings(tmp_path, relay, locked_level):
    service = {**os.environ, "RUNTIME_DIRECTORY": str(tmp_path)}
    with create_terminal(tmp_path, relay, env=service) as door:
        unlock_door(door)
        door.stop(signal.SIGKILL)
    assert door.read_lock_history() == [locked_level, 1 - locked_level]
    run_command("edgeface", "lock", *door.pin_flags)
    door.config.write_text("half an edit [")
    run_command("edgeface", "lock", *door.pin_flags, env=service)
    assert door.read_lock_history() == [locked_level, 1 - locked_level, locked_level, locked_level]


def test_hung_controller_thread_stops_watchdog_pings(tmp_path):
    """Only the controller thread hangs, so pings from any other thread would fail this test."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        address = f"edgeface-test-{os.getpid()}"
        systemd.bind(f"\0{address}")
        systemd.settimeout(60)
        env = {**os.environ, "NOTIFY_SOCKET": f"@{address}", "WATCHDOG_USEC": "200000"}
        door = create_terminal(tmp_path, env=env).start(wait=False)
        try:
            while systemd.recv(100) != b"READY=1":
                pass
            assert [systemd.recv(100) for _ in range(5)] == [b"WATCHDOG=1"] * 5
            # The next write to a mock pin blocks, because the pipe has no reader.
            (door.mock_directory / "history").unlink()
            os.mkfifo(door.mock_directory / "history")
            door.send(ADA)
            systemd.settimeout(1)
            with pytest.raises(TimeoutError):
                for _ in range(200):
                    systemd.recv(100)
            with (door.mock_directory / "history").open("r+b", buffering=0):
                systemd.settimeout(60)
                assert systemd.recv(100) == b"WATCHDOG=1"
        finally:
            door.kill()


def test_controller_resumed_after_deadline_locks(tmp_path):
    with create_terminal(tmp_path, unlock_seconds=1) as door:
        unlock_door(door)
        door.process.send_signal(signal.SIGSTOP)
        time.sleep(1.2)
        door.process.send_signal(signal.SIGCONT)
        door.wait_for(event="locked")
    assert door.read_lock_history() == [0, 1, 0]


def test_wall_clock_jumps_move_no_timer_and_1970_denies_dated_subjects(tmp_path):
    offset_path = tmp_path / "offsets"

    def set_offsets(wall_seconds, monotonic_seconds):
        write_private(offset_path, f"{wall_seconds} {monotonic_seconds}".encode())

    def assert_still_unlocked():
        door.send("card 9:999")  # A round trip through the controller, which runs its timers first.
        door.wait_for(reason="unknown_card")
        assert door.read_lock_history() == [0, 1]

    code = f"""
        import pathlib, time
        def add_offset(clock, index):
            return lambda: clock() + float(pathlib.Path({str(offset_path)!r}).read_text().split()[index])
        time.time, time.monotonic = add_offset(time.time, 0), add_offset(time.monotonic, 1)
    """
    set_offsets(0, 0)
    bundle = make_bundle(make_ada(last_day=date(2199, 1, 1)), make_ben())
    with create_terminal(tmp_path, bundle=bundle, env=build_startup_environment(tmp_path, code)) as door:
        unlock_door(door)
        set_offsets(86_400, 0)
        door.wait_for(reason="clock_jumped")
        assert_still_unlocked()
        to_1970 = 1000 - time.time()
        set_offsets(to_1970, 30)
        assert_still_unlocked()
        set_offsets(to_1970, 60)
        door.send(ADA)
        door.wait_for(event="denied", reason="clock_untrusted", clock_trusted=False)
        assert door.read_lock_history() == [0, 1, 0]
        door.send(BEN)
        door.wait_for(event="granted", name="Ben", clock_trusted=False)


def test_full_disk_reports_fault_and_loses_no_event_across_restart(tmp_path):
    def fill_disk():
        resource.prlimit(door.process.pid, resource.RLIMIT_FSIZE, (4096, original_limits[1]))

    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with create_terminal(tmp_path) as door:
        wait_until(lambda: "bundle_installed" in list_reasons(door))
        fill_disk()
        unlock_door(door)
        wait_until(lambda: door.find_lines(event="fault", reason="storage_fault"))
        resource.prlimit(door.process.pid, resource.RLIMIT_FSIZE, original_limits)
        wait_until(lambda: "cleared" in list_reasons(door))
        assert list_reasons(door)[2:] == ["granted", "storage_fault", "cleared"]

        fill_disk()
        door.send("keys 991177#")
        door.wait_for(reason="duress")
        door.stop()
        assert "duress" not in list_reasons(door)
        door.start()
    assert list_reasons(door)[5:7] == ["granted", "duress"]
    assert list_reasons(door)[-4:] == ["stopped", "started", "bundle_installed", "stopped"]


def test_blocked_audit_log_does_not_delay_lock(tmp_path):
    door = create_terminal(tmp_path, unlock_seconds=0.5)
    with FileLock(door.state / "audit.db.lock"), door:
        unlock_door(door)
        door.wait_for(event="locked")
        assert not (door.state / "audit.db").exists()
    assert door.read_lock_history() == [0, 1, 0]


def test_corrupt_audit_log_is_reported_and_replaced(tmp_path):
    with create_terminal(tmp_path) as door:
        wait_until(lambda: "bundle_installed" in list_reasons(door))
        with FileLock(door.state / "audit.db.lock"):  # Otherwise the door may read a partial file.
            (door.state / "audit.db").write_bytes(b"damage" * 1000)
        unlock_door(door)
    assert list_reasons(door) == ["log_damaged", "granted", "stopped"]


def test_externally_stored_bundle_is_loaded_and_corrupt_one_denies_all(tmp_path):
    with create_terminal(tmp_path, unlock_seconds=0.5) as door:
        state = DoorState(door.state)
        for path in (state.spare_path, state.bundle_path):
            path.write_bytes(b"damage")
        door.wait_for(event="fault", reason="bundle_fault")
        door.send(BEN)
        door.wait_for(event="denied")
        unlock_door(door, "exit_button on")
        state.store_bundle(pack_bundle(replace(make_bundle(make_ben()), serial=2)))
        door.wait_for(reason="cleared", detail="bundle_fault")
        door.send(ADA)
        door.wait_for(event="denied", reason="unknown_card")
        door.send(BEN)
        door.wait_for(event="granted", name="Ben")


def test_controller_loads_no_optional_library(tmp_path):
    with Terminal(tmp_path) as door:
        memory_maps = Path(f"/proc/{door.process.pid}/maps").read_text()
        assert door.port and door.list_child_pids() == []
        assert not [
            name
            for name in ("/cv2/", "/onnx", "/PIL/", "/matplotlib/", "/osdp/", "/zeroconf/")
            if name in memory_maps
        ]


def test_closed_stdout_does_not_stop_door(tmp_path):
    door = create_terminal(tmp_path, unlock_seconds=0.5)
    command = [
        get_script_path("edgeface"),
        "run",
        "--state",
        door.state,
        "--camera",
        "none",
        "--listen",
        "none",
    ]
    with subprocess.Popen([*command, *door.pin_flags], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("ready" in line for line in process.stdout)
            process.stdout.close()
            door.send(ADA)
            wait_until(lambda: door.read_lock_history() == [0, 1, 0] and "granted" in list_reasons(door))
        finally:
            process.kill()


def test_journal_output_has_no_names(tmp_path):
    code = """
        import os
        os.environ["JOURNAL_STREAM"] = f"{os.fstat(1).st_dev}:{os.fstat(1).st_ino}"
    """
    with create_terminal(tmp_path, env=build_startup_environment(tmp_path, code)) as door:
        unlock_door(door)
    assert door.find_lines(event="granted", subject_id="a") and "Ada" not in str(door.lines)


def test_run_with_unusable_address_or_site_fails(tmp_path):
    start = ["edgeface", "run", "--pins", "mock", "--camera", "none"]
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        port = occupied_socket.getsockname()[1]
        assert (
            str(port)
            in run_command(*start, "--state", tmp_path, "--listen", f"127.0.0.1:{port}", ok=False).stderr
        )
    assert "no site" in run_command(*start, "--site", tmp_path / "absent", ok=False).stderr
    assert not (tmp_path / "absent").exists()
    assert run_command("edgeface", "--version").stdout.startswith("edgeface 0.")
