"""Decides when the night lamp is on. Reads no clock and does no I/O."""

from math import inf

from edgeface.biometrics.outcome import Observation

# Switching off changes the scene, and auto-exposure then ramps: both look like motion in the dark.
_MIN_SETTLE_SECONDS, _MAX_SETTLE_SECONDS = 2.0, 8.0
# The ambient light is unknown while the lamp is on, so constant motion must not hold it on all day.
_MAX_ON_SECONDS = 600.0


class LampController:
    def __init__(self, hold_seconds: float) -> None:
        self._hold_seconds = hold_seconds
        self._is_on = False
        self._is_armed = True
        self._switched_at = self._motion_at = -inf

    def update(self, observation: Observation, has_presence: bool, now: float) -> bool:
        """Return whether the lamp is on. `has_presence` is evidence from a sensor, a reader or the bell."""
        has_face = observation.face_box is not None
        elapsed = now - self._switched_at
        if observation.motion or has_presence:
            self._motion_at = now
        if self._is_on:
            is_overdue = elapsed > _MAX_ON_SECONDS and not has_face
            if now - self._motion_at > self._hold_seconds or is_overdue:
                self._is_on, self._is_armed, self._switched_at = False, False, now
        else:
            settle_seconds = _MAX_SETTLE_SECONDS if observation.motion else _MIN_SETTLE_SECONDS
            self._is_armed |= elapsed > settle_seconds
            has_visitor = has_face or has_presence
            if (observation.motion_in_dark and (self._is_armed or has_visitor)) or (
                observation.dark and has_presence
            ):
                self._is_on, self._switched_at, self._motion_at = True, now, now
        return self._is_on
