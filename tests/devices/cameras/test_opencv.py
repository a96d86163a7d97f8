import subprocess
import sys
import time

import numpy as np
import pytest

from edgeface.devices.cameras import CameraError, open_camera, opencv
from tests.support.streams import PASSWORD, NetworkCamera
from tests.support.waiting import wait_until

parametrize_schemes = pytest.mark.parametrize("scheme", ["http", "rtsp"])


def encode_index(index):
    """Return an image whose stripes spell `index` in binary."""
    stripes = np.repeat((index >> np.arange(16)) & 1, 8).astype(np.uint8) * 255
    return np.ascontiguousarray(np.broadcast_to(stripes[None, :, None], (64, 128, 3)))


def decode_index(frame):
    return int(((frame.pixels[32, 4::8, 0] > 127) << np.arange(16)).sum())


def read_fault(camera):
    try:
        camera.read_frame(0.1)
    except CameraError as error:
        return str(error)
    return ""


@pytest.mark.parametrize("source", ["0", "USB", "Auto"])
def test_usb_camera_reattached_under_new_number_recovers(usb, source):
    with open_camera(source) as camera:
        next(camera.iter_frames())
        usb.remove_camera()
        wait_until(lambda: "cable" in read_fault(camera))
        usb.add_camera(2)
        assert camera.read_frame(30)


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_usb_camera_off_linux_opens_by_number(usb, monkeypatch, platform):
    usb.node = usb.directory / "video1"
    monkeypatch.setattr(opencv, "sys", type("System", (), {"platform": platform}))
    with open_camera("1") as camera:
        assert next(camera.iter_frames())


def test_usb_frames_have_increasing_monotonic_timestamps(usb):
    started_at = time.monotonic()
    with open_camera("0") as camera:
        timestamps = [frame.captured_at for frame in camera.iter_frames(0.2)]
    assert [started_at, *timestamps] == sorted({started_at, *timestamps})
    assert timestamps[-1] <= time.monotonic()


@parametrize_schemes
def test_stream_slow_reader_gets_newest_frame(scheme):
    with NetworkCamera(scheme, encode_index) as server, open_camera(server.get_url()) as camera:
        next(camera.iter_frames())
        min_index = server.frame_count + 20
        wait_until(lambda: server.frame_count >= min_index + 10)
        assert decode_index(camera.read_frame(30)) >= min_index


@parametrize_schemes
def test_stream_frozen_reports_fault_and_never_repeats_last_frame(scheme, monkeypatch):
    monkeypatch.setattr(opencv, "STALL_SECONDS", 1.0)
    with NetworkCamera(scheme, encode_index) as server, open_camera(server.get_url()) as camera:
        next(camera.iter_frames())
        server.streaming.clear()
        wait_until(lambda: server.connection_count > 1)
        assert read_fault(camera)
        min_index = server.frame_count
        server.streaming.set()
        assert decode_index(camera.read_frame(30)) >= min_index


@parametrize_schemes
def test_stream_dropped_connection_reconnects(scheme):
    with NetworkCamera(scheme, encode_index) as server, open_camera(server.get_url()) as camera:
        next(camera.iter_frames())
        server.disconnect_clients()
        wait_until(lambda: server.connection_count > 2)
        min_index = server.frame_count
        wait_until(lambda: decode_index(camera.read_frame(30)) > min_index)


@pytest.mark.parametrize("path", ["snapshot.jpg", "snapshot.cgi?channel=1", "snapshot"])
def test_single_jpeg_url_is_polled_for_new_frames(path):
    with NetworkCamera("http", encode_index) as server, open_camera(server.get_url(path=path)) as camera:
        indexes = [decode_index(camera.read_frame(30)) for _ in range(4)]
    assert indexes == sorted(set(indexes))


def test_stream_growing_latency_reports_fault(monkeypatch):
    monkeypatch.setattr(opencv, "STALL_SECONDS", 1.0)
    with NetworkCamera("rtsp", encode_index) as server, open_camera(server.get_url()) as camera:
        next(camera.iter_frames())
        server.timestamp_rate = 300  # Frames now arrive ten times more slowly than they were captured.
        wait_until(lambda: "runs late" in read_fault(camera))


@pytest.mark.parametrize("clock_rate", [0.999, 1.001, 0])
def test_stream_clock_drift_or_absence_adds_no_latency(clock_rate):
    clock = opencv.StreamClock()
    assert all(now - clock.estimate_capture_time(now * clock_rate, now) < 0.01 for now in range(86_400))


def test_stream_errors_never_contain_password():
    script = """if True:
        import sys, traceback
        from edgeface.devices.cameras import CameraError, open_camera
        for url in sys.stdin.read().split():
            try:
                next(open_camera(url).iter_frames())
            except CameraError:
                traceback.print_exc()"""
    with NetworkCamera("http", encode_index) as server:
        url = server.get_url(f"{PASSWORD}-wrong", f"live?pwd={PASSWORD}")
        urls = " ".join(url.replace("http", scheme) for scheme in ("http", "rtsp", "rtps"))
        result = subprocess.run([sys.executable, "-c", script], input=urls, capture_output=True, text=True)
    assert result.stderr.count("Traceback") == 3
    assert PASSWORD not in result.stdout + result.stderr


def test_stream_frame_over_pixel_limit_reports_fault(monkeypatch):
    monkeypatch.setattr(opencv, "MAX_FRAME_PIXELS", 64 * 128 - 1)
    with NetworkCamera("http", encode_index) as server, open_camera(server.get_url()) as camera:
        wait_until(lambda: "over 8,191 pixels" in read_fault(camera))
