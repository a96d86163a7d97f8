import sys
import time

import numpy as np
import pytest

from edgeface.devices.cameras import CameraError, CameraStuckError, live, open_camera
from edgeface.devices.cameras.exposure import ExposureControl
from tests.support.fake_picamera2 import MODULE_2, MODULE_3
from tests.support.waiting import wait_until


@pytest.mark.parametrize(
    ("modes", "sensor_size", "lens_position"), [(MODULE_2, (1640, 1232), None), (MODULE_3, (2304, 1296), 1.5)]
)
def test_module_uses_full_field_of_view_and_fixed_focus(board, modes, sensor_size, lens_position):
    board.modes = modes
    with open_camera("picamera", size=[641, 480]) as camera:
        frame = next(camera.iter_frames())
    config = board.cameras[0].config
    assert np.array_equal(frame.pixels, board.scene)
    assert frame.captured_at < time.monotonic() - 0.03
    assert config["sensor"]["output_size"] == sensor_size
    assert config["controls"].get("LensPosition") == lens_position
    assert not config["queue"]


@pytest.mark.parametrize(("max_exposure_ms", "frame_rate"), [(None, 15), (40, 25), (16, 41.85)])
def test_module_applies_exposure_cap_and_bias(board, max_exposure_ms, frame_rate):
    exposure = ExposureControl(max_exposure_ms)
    with open_camera("picamera", exposure=exposure) as camera:
        next(camera.iter_frames())
        exposure.bias_stops = 1.5
        wait_until(lambda: board.cameras[0].controls == {"ExposureValue": 1.5})
    assert board.cameras[0].config["controls"]["FrameRate"] == frame_rate


def test_module_stall_is_reported_and_recovers(board):
    with open_camera("auto") as camera:
        next(camera.iter_frames())
        board.stalled.set()
        wait_until(lambda: len(board.cameras) > 1)
        with pytest.raises(CameraError, match="ribbon cable"):
            camera.read_frame(0.05)
        board.stalled.clear()
        assert camera.read_frame(30)


@pytest.mark.parametrize(
    ("attribute", "value", "expected", "unexpected"),
    [("is_busy", True, "other program", "dma_heap"), ("has_dma_heap", False, "dma_heap", "other program")],
)
def test_module_open_failure_names_cause_and_leaks_no_descriptor(
    board, attribute, value, expected, unexpected
):
    setattr(board, attribute, value)
    with open_camera("picamera") as camera, pytest.raises(CameraError, match=expected) as failure:
        next(camera.iter_frames())
    assert unexpected not in str(failure.value)
    assert board.cameras and all(camera.notifymeread.closed for camera in board.cameras)


@pytest.mark.parametrize("source", ["picamera", "auto"])
def test_module_repeated_failures_require_new_process(board, usb, monkeypatch, source):
    monkeypatch.setattr(live, "_MIN_BACKOFF_SECONDS", 0.00001)
    board.ids = []
    usb.remove_camera()

    def is_stuck():
        with pytest.raises(CameraError, match="found") as failure:
            next(camera.iter_frames()) if camera.is_starting else camera.read_frame(0)
        return failure.type is CameraStuckError

    with open_camera(source) as camera:
        wait_until(is_stuck)


def test_module_list_excludes_usb_cameras(board):
    board.ids = ["/base/axi/pcie@120000/rp1/usb@200000-1:1.0-046d:0825"]
    with open_camera("picamera2") as camera, pytest.raises(CameraError, match="not found"):
        next(camera.iter_frames())
    assert not board.cameras


@pytest.mark.parametrize(
    ("exception", "expected"),
    [("ValueError('numpy.dtype size changed')", "NumPy"), ("ImportError('no libcamera')", "apt install")],
)
def test_picamera2_import_failure_names_fix(tmp_path, monkeypatch, exception, expected):
    (tmp_path / "picamera2.py").write_text(f"raise {exception}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "picamera2", raising=False)
    with open_camera("picamera") as camera, pytest.raises(CameraError, match=expected):
        next(camera.iter_frames())
