"""Draws the camera's view in a text terminal, with advice on how to aim the camera."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import cv2
from rich.color import Color
from rich.console import Console
from rich.live import Live
from rich.style import Style
from rich.text import Text

from edgeface.commandline import print_message
from edgeface.devices.cameras import Frame, open_camera
from edgeface.devices.cameras.exposure import ExposureControl
from edgeface.models.registry import load_pipeline
from edgeface.storage.files import write_private
from edgeface.terminal.config import Config
from edgeface.vision.arrays import Image
from edgeface.vision.face import Detector
from edgeface.vision.orientation import UprightFace, find_upright_face
from edgeface.vision.pipeline_config import PipelineConfig
from edgeface.vision.quality import QualityIssue, assess_quality

MIN_MEAN_BRIGHTNESS = 20
_REDRAW_INTERVAL_SECONDS = 0.3
_MAX_CENTER_OFFSET = 0.17
"""A fraction of the frame's width or height."""
_FIX_BY_ISSUE = {
    QualityIssue.SMALL: "Mount the camera nearer to where people stand.",
    QualityIssue.DARK: "Light the face, and keep the sky and lamps out of the frame.",
    QualityIssue.BRIGHT: "Shade the spot from direct sun.",
    QualityIssue.BLURRED: "Clean or focus the lens, and add light.",
    QualityIssue.TURNED: "Point the camera along people's line of sight.",
    QualityIssue.INVERTED: "Check rotation under [camera].",
}


def run_aiming_session(config: Config, seconds: float, output_path: Path | None) -> None:
    """Show the view for `seconds` or until Ctrl-C, and save the last frame as a JPEG at `output_path`."""
    settings, pipeline = config.camera, load_pipeline(PipelineConfig.from_names("lbp"), config.state)
    exposure = ExposureControl(settings.max_exposure_ms)
    with open_camera(settings.source, settings.rotation, exposure=exposure) as camera:
        last_frame = _show_view(pipeline.detector, camera.iter_frames(seconds), settings.rotation)
    if output_path and last_frame:
        write_private(output_path, cv2.imencode(".jpg", last_frame.pixels)[1].tobytes())


def describe_rotation_fix(upright_face: UprightFace, rotation: int) -> str:
    """Return the fix for a face found in a frame that was already rotated by `rotation` degrees."""
    return f"Set rotation = {(rotation + upright_face.rotation) % 360} under [camera]."


def describe_adjustment(detector: Detector, frame: Frame, rotation: int = 0) -> str:
    """Return the next adjustment to make. `frame` is already rotated by `rotation` degrees."""
    upright_face = find_upright_face(detector, frame.pixels, thorough=False)
    if upright_face is None:
        if frame.pixels.mean() < MIN_MEAN_BRIGHTNESS:
            return f"The image is almost black. {_FIX_BY_ISSUE[QualityIssue.DARK]}"
        return "No face is near enough. Stand where a visitor would, and look at the camera."
    if upright_face.rotation:
        return f"The image is not upright. {describe_rotation_fix(upright_face, rotation)}"
    face = upright_face.face
    height, width = frame.pixels.shape[:2]
    eye_center = face.points[:2].mean()
    offset_x, offset_y = eye_center.real / width - 0.5, eye_center.imag / height - 0.5
    if abs(offset_y) > _MAX_CENTER_OFFSET:
        return f"Tilt the camera {'down' if offset_y > 0 else 'up'}."
    if abs(offset_x) > _MAX_CENTER_OFFSET:
        return f"Turn the camera to its {'right' if offset_x > 0 else 'left'}."
    if issue := assess_quality(upright_face.aligned, face).issue:
        return f"{issue.capitalize()}. {_FIX_BY_ISSUE[issue]}"
    return "Good: the face is centered, and large, bright and sharp enough."


def render_as_text(image: Image, column_count: int, row_count: int) -> Text:
    """Render a BGR `image` at two pixels per character: a half block's foreground and its background."""
    scale = min(column_count / image.shape[1], 2 * row_count / image.shape[0])
    size = (max(1, int(image.shape[1] * scale)), 2 * max(1, int(image.shape[0] * scale / 2)))
    rows = cv2.resize(image, size, interpolation=cv2.INTER_AREA)[..., ::-1].tolist()
    text = Text()
    for upper_row, lower_row in zip(rows[::2], rows[1::2], strict=True):
        for upper, lower in zip(upper_row, lower_row, strict=True):
            text.append("▀", Style(color=Color.from_rgb(*upper), bgcolor=Color.from_rgb(*lower)))
        text.append("\n")
    return text


def _show_view(detector: Detector, frames: Iterable[Frame], rotation: int) -> Frame | None:
    """Return the last frame shown. If the output is not a terminal, print only each change of advice."""
    console = Console()
    last_frame, last_advice = None, ""
    with Live(console=console, auto_refresh=False, transient=True) as live, suppress(KeyboardInterrupt):
        for frame in frames:
            if last_frame and frame.captured_at - last_frame.captured_at < _REDRAW_INTERVAL_SECONDS:
                continue
            last_frame, advice = frame, describe_adjustment(detector, frame, rotation)
            if console.is_terminal:
                live.update(
                    render_as_text(frame.pixels, console.width, console.height - 3) + advice, refresh=True
                )
            elif advice != last_advice:
                print_message(advice)
            last_advice = advice
    if console.is_terminal:
        print_message(last_advice)
    return last_frame
