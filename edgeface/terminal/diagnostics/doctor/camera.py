"""Checks of the camera and of the recognition latency."""

import statistics
import time
from collections import deque

from edgeface import samples
from edgeface.devices.cameras import open_camera
from edgeface.devices.cameras.exposure import ExposureControl
from edgeface.models.registry import load_pipeline
from edgeface.terminal.config import NONE, Config
from edgeface.terminal.diagnostics.aim import MIN_MEAN_BRIGHTNESS, describe_rotation_fix
from edgeface.terminal.diagnostics.doctor.findings import Finding, Findings, Level
from edgeface.terminal.diagnostics.doctor.state import load_cached_bundle
from edgeface.terminal.privileges import is_service_running
from edgeface.terminal.storage.state import DoorState
from edgeface.vision.orientation import find_upright_face
from edgeface.vision.pipeline_config import PipelineConfig

SAMPLE_SECONDS = 2.0
MAX_LATENCY_SECONDS = 0.5
_MIN_FRAME_RATE = 8
_MIN_FRAME_SIDE = 240


def check_camera(config: Config) -> Findings:
    settings = config.camera
    if settings.source == NONE:
        yield Finding(Level.OK, "The camera is off in the settings.")
        return
    if is_service_running():
        yield Finding(
            Level.NOTE,
            "Not checked: the running service holds the camera. `edgeface-enroll status` shows its state.",
            "To check it here, first run `sudo systemctl stop edgeface`.",
        )
        return
    exposure = ExposureControl(settings.max_exposure_ms)
    with open_camera(settings.source, settings.rotation, exposure=exposure) as camera:
        [(frame_count, frame)] = deque(enumerate(camera.iter_frames(SAMPLE_SECONDS)), maxlen=1)
    height, width = frame.pixels.shape[:2]
    frame_rate = frame_count / SAMPLE_SECONDS
    yield Finding(Level.OK, f"The camera delivers {width}x{height} frames, {frame_rate:.0f} a second.")
    if frame_rate < _MIN_FRAME_RATE:
        yield Finding(
            Level.NOTE,
            "This frame rate slows each attempt and can miss a head turn.",
            "Add light or raise the frame rate. Give a network camera's stream, not its snapshot address.",
        )
    if min(width, height) < _MIN_FRAME_SIDE:
        yield Finding(
            Level.NOTE, "Faces will be too small at this resolution.", "Set the camera to 640x480 or more."
        )
    if frame.pixels.mean() < MIN_MEAN_BRIGHTNESS:
        yield Finding(
            Level.NOTE,
            "The image is almost black.",
            "Uncover the lens, and light the spot where people stand.",
        )
    if (settings.face_metering or settings.max_exposure_ms) and not exposure.is_supported:
        yield Finding(
            Level.NOTE,
            "face_metering and max_exposure_ms are enforced only on a camera module.",
            "Set the shutter limit and backlight compensation in this camera's own settings.",
        )
    pipeline = load_pipeline(PipelineConfig.from_names("lbp"), config.state)
    upright_face = find_upright_face(pipeline.detector, frame.pixels, thorough=False)
    if upright_face is None:
        yield Finding(
            Level.OK, "No face is in view. To check the rotation, stand at the door and run this again."
        )
    elif upright_face.rotation:
        yield Finding(
            Level.FAULT, "The image is not upright.", describe_rotation_fix(upright_face, settings.rotation)
        )
    else:
        yield Finding(Level.OK, "The face in view is upright.")


def measure_latency(config: Config) -> Findings:
    state = DoorState(config.state)
    if bundle := load_cached_bundle(state):
        pipeline_config = bundle.pipeline_config
        pipeline = load_pipeline(pipeline_config, state.models_directory, bundle.gallery.extractor_id)
    else:
        pipeline_config = PipelineConfig.from_names("lbp")
        pipeline = load_pipeline(pipeline_config, state.models_directory)
    durations = []
    for person in samples.PEOPLE[:7]:
        image, started_at = samples.render_frame(person, 0), time.perf_counter()
        pipeline.probe(image)
        durations.append(time.perf_counter() - started_at)
    seconds = statistics.median(durations)
    text = f"From a frame to its {pipeline_config.template} template takes {seconds * 1000:.0f} ms."
    if seconds > MAX_LATENCY_SECONDS:
        yield Finding(
            Level.NOTE, text, "Check the cooling and the load, or use a faster board or the lbp template."
        )
    else:
        yield Finding(Level.OK, text)
