"""The real lgpio, gpiozero and OpenCV V4L2 backend, over `kernel_shim.c` in place of the drivers."""

import importlib.util
import os
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

from edgeface.devices.wiegand import Card, encode_frame
from edgeface.protocol.bundle import pack_bundle
from edgeface.terminal.storage.state import DoorState
from tests.support.commands import get_script_path, run_command
from tests.support.controller import make_bundle
from tests.support.requirements import require_program, require_resource
from tests.support.waiting import wait_until

PI_5_REVISION = 0xD04170
FALLING_EDGE = 2


@pytest.fixture(scope="module")
def shim_library(tmp_path_factory):
    require_resource(sys.platform == "linux", "the shim needs Linux")
    path = tmp_path_factory.mktemp("shim") / "shim.so"
    source = Path(__file__).with_name("kernel_shim.c")
    subprocess.run([require_program("cc"), "-shared", "-fPIC", "-o", path, source, "-ldl"], check=True)
    return path


@pytest.fixture
def devices(tmp_path):
    directory = tmp_path / "dev"
    directory.mkdir()
    for name in ("gpiochip0", "gpiochip11", "history"):
        (directory / name).touch()
    (directory / "revision").write_bytes(PI_5_REVISION.to_bytes(4))
    return directory


@pytest.fixture
def process_options(shim_library, devices, tmp_path):
    """Subprocess options, with a working directory and a TMPDIR in which nothing may be left."""
    scratch_directory = tmp_path / "scratch"
    scratch_directory.mkdir()
    variables = {"LD_PRELOAD": shim_library, "SHIM_DIRECTORY": devices, "TMPDIR": scratch_directory}
    yield {
        "env": os.environ | {name: str(path) for name, path in variables.items()},
        "cwd": scratch_directory,
    }
    assert not list(scratch_directory.iterdir())


@pytest.fixture
def config_path(tmp_path):
    require_resource(importlib.util.find_spec("lgpio"), "lgpio is not installed")
    return tmp_path / "door.toml"


def read_line_history(devices, line):
    rows = (row.split(" ", 1) for row in (devices / "history").read_text().splitlines())
    return [action for number, action in rows if number == str(line)]


def send_edges(devices, bits):
    """Write each bit as a `gpio_v2_line_event` on GPIO 20 (D0) or 21 (D1), with timestamps 2 ms apart."""
    started_at, events = time.monotonic_ns() - 10**9, {20: b"", 21: b""}
    for index, bit in enumerate(bits):
        line = 20 + int(bit)
        events[line] += struct.pack("QII32x", started_at + index * 2_000_000, FALLING_EDGE, line)
    with (devices / "line20").open("wb", 0) as d0, (devices / "line21").open("wb", 0) as d1:
        d0.write(events[20])
        d1.write(events[21])


@pytest.mark.parametrize(
    ("settings", "line", "claim"),
    [("", 17, "output 0 down"), ("lock = 4\nlock_active_low = true", 4, "output 1 up")],
)
def test_lock_command_claims_relay_at_locked_level_only(
    config_path, devices, process_options, settings, line, claim
):
    config_path.write_text(f'state = "state"\n[pins]\n{settings}')
    run_command("edgeface", "lock", "--config", config_path, **process_options)
    assert read_line_history(devices, line) == [claim]


def test_lock_command_in_unwritable_directory_names_busy_pin(config_path, devices, process_options):
    config_path.write_text('state = "state"')
    (devices / "busy23").touch()
    options = process_options | {"cwd": "/proc"}
    result = run_command("edgeface", "lock", "--config", config_path, ok=False, **options)
    assert "Cannot claim GPIO 23" in result.stderr
    assert read_line_history(devices, 17) == ["output 0 down"]


def test_run_unlocks_for_card_and_exit_button_after_lost_wake_ups(
    config_path, devices, process_options, tmp_path
):
    config_path.write_text(
        'state = "state"\nlisten = "none"\n[camera]\nsource = "none"\n[door]\nunlock_seconds = 0.5\n'
        "[pins]\nexit_button = 5\nwiegand_d0 = 20\nwiegand_d1 = 21"
    )
    DoorState(tmp_path / "state").store_bundle(pack_bundle(make_bundle()))
    command = [get_script_path("edgeface"), "run", "--config", config_path]
    (devices / "lossy").touch()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **process_options) as process:
        try:
            assert any("ready" in line for line in process.stdout)
            wait_until(lambda: len(read_line_history(devices, "signal")) >= 12)
            (devices / "lossy").unlink()
            process.send_signal(signal.SIGSTOP)  # Both lines' edges must be pending before either is read.
            os.waitpid(process.pid, os.WUNTRACED)  # The signal takes effect asynchronously.
            send_edges(devices, encode_frame(Card(1 << 16 | 100)))
            process.send_signal(signal.SIGCONT)
            wait_until(lambda: len(read_line_history(devices, 17)) == 3)
            (devices / "grounded5").touch()
            wait_until(lambda: len(read_line_history(devices, 17)) >= 4)
        finally:
            process.terminate()
        assert "Ada by card" in process.stdout.read()
    assert read_line_history(devices, 17) == ["output 0 down", *["write 1 down", "write 0 down"] * 2]


def test_silent_usb_camera_times_out_after_three_seconds(devices, process_options):
    (devices / "video0").write_bytes(bytes([10, 20, 30]) * 64 * 48)
    script = f"""if True:
        import cv2, pathlib
        from edgeface.devices.cameras import CameraError, open_camera
        frames = open_camera("/dev/video0").iter_frames()
        print(next(frames).pixels[0, 0].tolist())
        pathlib.Path({str(devices / "silent")!r}).touch()
        try:
            list(frames)
        except CameraError as error:
            print(error)"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True, **process_options)
    assert "[10, 20, 30]" in output and "stopped sending frames" in output
    assert set(read_line_history(devices, "select")) == {"3"}
