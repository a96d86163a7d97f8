"""Tracks the nearest face from frame to frame."""

import math

from edgeface.vision.arrays import Image
from edgeface.vision.detection.motion import MotionGate
from edgeface.vision.face import MIN_NEAR_WIDTH_RATIO, Detector, Face

_SEARCH_INTERVAL_SECONDS, _MOTION_SEARCH_INTERVAL_SECONDS = 0.49, 0.12
"""The shorter interval applies if no face is tracked and the scene has changed since the last search."""
_SERVED_SEARCH_INTERVAL_SECONDS = 1.15
_REACQUISITION_SECONDS = 0.25
"""Every frame is searched for this long after a tracked face is lost."""
_DISTANT_SEARCH_INTERVAL_SECONDS = 1.2
_MIN_DISTANT_WIDTH_RATIO = 0.08


class Tracker:
    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self.motion_gate = MotionGate()
        self.distant_face: Face | None = None
        """A face that is too far away for an attempt, while no nearer one is in view."""
        self._face: Face | None = None
        self._searched_at = self._tracked_at = -math.inf
        self._distant_searched_at = 0.0

    def update(self, image: Image, now: float, is_served: bool = False) -> Face | None:
        """Return the face that is at the door, or None. `is_served` if the tracked face needs no decision."""
        if not self.motion_gate.update(image, now) and self._face is None:
            self.distant_face, self._distant_searched_at = None, now
            return None
        face = self._face and self._detector.track(image, self._face)
        if self._is_search_due(now, face is not None, is_served):
            face = self.find_closer_face(image, face, now) or face
        elif face is None:
            return None
        short_side = min(image.shape[:2])
        self._face = face if face and face.width >= MIN_NEAR_WIDTH_RATIO * short_side else None
        if face:
            self.distant_face, self._distant_searched_at = None if self._face else face, now
        elif now - self._distant_searched_at >= _DISTANT_SEARCH_INTERVAL_SECONDS:
            self._distant_searched_at = now
            faces = self._detector.detect_all(image, _MIN_DISTANT_WIDTH_RATIO * short_side)
            self.distant_face = next(
                (each for each in faces if each.width < MIN_NEAR_WIDTH_RATIO * short_side), None
            )
        if self._face:
            self._tracked_at = now
            self.motion_gate.record_motion(now)
        return self._face

    def find_closer_face(self, image: Image, face: Face | None, now: float) -> Face | None:
        """Return a face that is nearer to the camera than `face`, or None."""
        self._searched_at = now
        largest = self._detector.detect_largest(image, thorough=False)
        if face is None or largest is None:
            return largest
        return largest if largest.width > face.width and not largest.has_overlap(face) else None

    def _is_search_due(self, now: float, is_tracking: bool, is_served: bool) -> bool:
        if is_tracking and is_served:
            return now - self._searched_at >= _SERVED_SEARCH_INTERVAL_SECONDS
        if not is_tracking and (self._face or now - self._tracked_at < _REACQUISITION_SECONDS):
            return True
        has_new_motion = not is_tracking and self.motion_gate.moved_at > self._searched_at
        interval = _MOTION_SEARCH_INTERVAL_SECONDS if has_new_motion else _SEARCH_INTERVAL_SECONDS
        return now - self._searched_at >= interval
