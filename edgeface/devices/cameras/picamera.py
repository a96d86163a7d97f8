"""Raspberry Pi camera modules, through picamera2."""

import os
import time
from contextlib import suppress
from typing import Any

from edgeface.devices.cameras.exposure import ExposureControl
from edgeface.devices.cameras.frames import (
    FRAME_RATE,
    STALL_SECONDS,
    CameraError,
    CameraModuleError,
    Frame,
    Frames,
)

_FOCUS_DIOPTERS = 1.5
_CABLE_FIX = "Power off, reseat the ribbon cable, and try `rpicam-hello --list-cameras`."


def _import_picamera2() -> Any:
    try:
        from picamera2 import Picamera2  # Installed only on a Pi.
    except ValueError as error:  # An extension module was built against another NumPy.
        raise CameraError(
            f"picamera2 does not load with this NumPy ({error}). Run deploy/install.sh again."
        ) from error
    except (ImportError, OSError) as error:
        raise CameraError(
            f"picamera2 does not load ({error}). Run `sudo apt install python3-picamera2`."
        ) from error
    return Picamera2


def list_camera_modules() -> list[int]:
    """List picamera2's indexes of the camera modules, leaving out the USB cameras that it also lists."""
    cameras = _import_picamera2().global_camera_info()
    return [index for index, camera in enumerate(cameras) if "/usb" not in camera["Id"]]


def iter_module_frames(index: int, size: tuple[int, int], exposure: ExposureControl) -> Frames:
    """A ConnectFunction for camera module `index`, which applies each change of `exposure.bias_stops`."""
    if index not in list_camera_modules():
        raise CameraModuleError(f"Camera module {index} was not found. {_CABLE_FIX}")
    camera = _open_module(index)
    try:
        _start_module(camera, size, exposure.frame_rate)
        bias_stops, exposure.is_supported = 0.0, "ExposureValue" in camera.camera_controls
        while True:
            with camera.captured_request(wait=STALL_SECONDS) as request:
                pixels = request.make_array("main")
                exposed_at = request.get_metadata()["SensorTimestamp"] / 1e9
            yield Frame(pixels, min(exposed_at, time.monotonic()))
            if exposure.bias_stops != bias_stops and exposure.is_supported:
                bias_stops = exposure.bias_stops
                camera.set_controls({"ExposureValue": bias_stops})
    except TimeoutError as error:
        raise CameraModuleError(f"The camera module stopped sending frames. {_CABLE_FIX}") from error
    except CameraError:
        raise
    except Exception as error:
        raise CameraModuleError(f"The camera module failed: {_describe_failure(error)}") from error
    finally:
        camera.cancel_all_and_flush()  # Otherwise `close` blocks behind a capture that timed out.
        camera.close()


def _open_module(index: int) -> Any:
    # Constructed in two steps, because a failed __init__ leaks its pipe and may hold the camera.
    camera_class = _import_picamera2()
    camera = camera_class.__new__(camera_class)
    try:
        camera.__init__(index)
    except Exception as error:
        with suppress(Exception):
            camera.close()
        if (pipe := getattr(camera, "notifymeread", None)) and not pipe.closed:
            pipe.close()
            os.close(camera.notifyme_w)
        raise CameraModuleError(f"The camera module cannot be opened: {_describe_failure(error)}") from error
    return camera


def _describe_failure(error: BaseException) -> str:
    """Return the root cause of `error`, which picamera2 wraps in generic exceptions, and its fix."""
    while error.__cause__:
        error = error.__cause__
    cause = str(error).rstrip(".")
    if "busy" in cause.lower():
        return f"{cause}. Stop the other program that is using it."
    if "dma" in cause.lower():
        return f"{cause}. Check that /dev/dma_heap exists and that this user is in the group video."
    return f"{cause}."


def _start_module(camera: Any, size: tuple[int, int], frame_rate: float) -> None:
    # Without an explicit sensor mode, picamera2 crops a small output from the center of the sensor.
    mode = max(camera.sensor_modes, key=_rank_sensor_mode)
    controls = {"FrameRate": min(frame_rate, mode["fps"])}
    if "LensPosition" in camera.camera_controls:
        controls["LensPosition"] = _FOCUS_DIOPTERS
    camera.configure(
        camera.create_video_configuration(
            main={"size": (size[0] // 2 * 2, size[1] // 2 * 2), "format": "RGB888"},  # Bytes B, G, R.
            sensor={"output_size": mode["size"], "bit_depth": mode["bit_depth"]},
            controls=controls,
            buffer_count=4,
            queue=False,
        )
    )
    if (pixel_format := camera.camera_configuration()["main"]["format"]) != "RGB888":
        raise CameraModuleError(f"The camera module delivers {pixel_format}, but RGB888 is required.")
    camera.start()


def _rank_sensor_mode(mode: dict[str, Any]) -> tuple[bool, int, int]:
    """Among modes that reach FRAME_RATE, prefer the widest field of view, then the lowest resolution."""
    _, _, view_width, view_height = mode["crop_limits"]
    return mode["fps"] >= FRAME_RATE, view_width * view_height, -mode["size"][0]
