"""The exposure cap and face metering."""

from dataclasses import dataclass
from math import inf, log2

from edgeface.biometrics.outcome import FaceBox
from edgeface.devices.cameras.frames import FRAME_RATE, Frame

MAX_BIAS_STOPS = 2.0
_MIN_FACE_LEVEL, _TARGET_FACE_LEVEL, _MAX_FACE_LEVEL = 85, 120, 175
# Auto-exposure needs several frames to converge. Larger or more frequent steps would oscillate.
_STEP_INTERVAL_SECONDS = 0.4
_MAX_STEP_STOPS = 0.5
_RESET_DELAY_SECONDS = 3.0


@dataclass
class ExposureControl:
    """Written by the frame loop and read by the camera's thread."""

    max_exposure_ms: float | None = None
    bias_stops: float = 0.0
    """The exposure compensation that the camera should apply."""
    is_supported: bool = False
    """Set by an adapter that enforces both the cap and the bias."""
    _stepped_at: float = -inf
    _face_seen_at: float = -inf

    @property
    def frame_rate(self) -> float:
        """The frame rate whose period caps the exposure time at `max_exposure_ms`."""
        return max(FRAME_RATE, 1000 / (self.max_exposure_ms or inf))

    def update_bias(self, frame: Frame, face_box: FaceBox | None) -> None:
        """Step `bias_stops` toward a well exposed face, or reset it once no face is in view."""
        now = frame.captured_at
        if face_box is None:
            if now - self._face_seen_at > _RESET_DELAY_SECONDS:
                self.bias_stops = 0.0
            return
        self._face_seen_at = now
        if now - self._stepped_at < _STEP_INTERVAL_SECONDS:
            return
        height, width = frame.pixels.shape[:2]
        face = frame.pixels[
            _get_central_slice(face_box.top, face_box.bottom, height),
            _get_central_slice(face_box.left, face_box.right, width),
        ]
        level = float(face.mean()) if face.size else _TARGET_FACE_LEVEL
        if not _MIN_FACE_LEVEL <= level <= _MAX_FACE_LEVEL:
            step = min(max(log2(_TARGET_FACE_LEVEL / max(level, 1)), -_MAX_STEP_STOPS), _MAX_STEP_STOPS)
            self.bias_stops = min(max(self.bias_stops + step, -MAX_BIAS_STOPS), MAX_BIAS_STOPS)
            self._stepped_at = now


def _get_central_slice(start: float, end: float, length: int) -> slice:
    """Return the pixels of the middle half between two fractions of `length`, which exclude the backlight."""
    margin = (end - start) / 4
    return slice(max(0, int((start + margin) * length)), max(0, int((end - margin) * length)))
