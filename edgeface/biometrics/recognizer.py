"""From a camera's frames to the outcomes of attempts."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from edgeface.biometrics.attempt import MIN_LOGGED_SECONDS, Attempt, AttemptContext
from edgeface.biometrics.attempt_throttle import AttemptThrottle
from edgeface.biometrics.gallery import Gallery
from edgeface.biometrics.liveness import SceneCheck
from edgeface.biometrics.outcome import FaceBox, Observation, Outcome, Prompt, TurnPolicy, Verdict
from edgeface.biometrics.thresholds import compute_same_face_score
from edgeface.errors import EdgefaceError
from edgeface.vision.arrays import Image
from edgeface.vision.detection.tracking import Tracker
from edgeface.vision.face import Face
from edgeface.vision.liveness.background import BackgroundModel
from edgeface.vision.liveness.depth import compute_dissimilarity, estimate_nose_parallax
from edgeface.vision.liveness.turn import Turn
from edgeface.vision.liveness.view import View
from edgeface.vision.network import Net
from edgeface.vision.pipeline import Pipeline
from edgeface.vision.pipeline_config import Network

_TRACK_TIMEOUT_SECONDS = 0.7
_MIN_JUMP_CHANGE, _MIN_JUMP_RATIO = 0.35, 2.0
"""A face that changes this much in one frame, and this many times more than before, may be another face."""
_MIN_DISPLACED_JUMP_CHANGE = 0.15
_MIN_SERVED_CHANGE, _MIN_SERVED_RESIDUAL, _MAX_SERVED_YAW_INCREASE = 0.2, 0.09, 0.05
"""An identified face is searched again if it differs this much from its match, and is no more turned."""
_SERVED_TIMEOUT_SECONDS = 2.0
_MOVING_INTERVAL_SECONDS, _STILL_INTERVAL_SECONDS, _SERVED_INTERVAL_SECONDS = 0.045, 0.12, 0.39
"""The minimum time between two views of a face that moves, that holds still, and that is identified."""
_MAX_STILL_CHANGE, _MIN_STILL_VIEW_COUNT = 0.01, 3
_RETRY_DELAY_SECONDS = 1.0
_MAX_INCONCLUSIVE_COUNT = 2
_SPEED_WINDOW_SECONDS = 0.19
_MIN_ARRIVING_SPEED, _MIN_ARRIVING_GROWTH_RATE = 1.2, 0.4
"""In face widths per second."""


@dataclass
class _Track:
    """One face, for as long as it stays in view."""

    id: int
    recent_views: deque[View]
    last_change: float = 0.0
    still_view_count: int = 0
    turn: Turn = field(default_factory=Turn)
    attempt: Attempt | None = None
    scene_check: SceneCheck | None = None
    retry_at: float = -math.inf
    served_view: View | None = None
    """The view that matched, once this face has been identified."""
    inconclusive_count: int = 0

    @property
    def last_view(self) -> View:
        return self.recent_views[-1]

    @property
    def next_view_at(self) -> float:
        if self.served_view:
            return self.last_view.captured_at + _SERVED_INTERVAL_SECONDS
        is_still = self.still_view_count >= _MIN_STILL_VIEW_COUNT
        return self.last_view.captured_at + (
            _STILL_INTERVAL_SECONDS if is_still else _MOVING_INTERVAL_SECONDS
        )

    @property
    def is_arriving(self) -> bool:
        """Whether the face is crossing the frame or approaching, or is too new to tell."""
        first, last = self.recent_views[0], self.last_view
        scale = (last.captured_at - first.captured_at) * last.face.width
        return (
            abs(last.face.centre - first.face.centre) >= _MIN_ARRIVING_SPEED * scale
            or last.face.width - first.face.width >= _MIN_ARRIVING_GROWTH_RATE * scale
        )

    def mark_served(self, attempt: Attempt) -> None:
        self.attempt, self.served_view, self.turn = None, attempt.matched_view, Turn()

    def add_view(self, view: View) -> None:
        views = self.recent_views
        views.append(view)
        while len(views) > 2 and view.captured_at - views[1].captured_at >= _SPEED_WINDOW_SECONDS:
            views.popleft()


class Recognizer:
    def __init__(
        self,
        pipeline: Pipeline,
        gallery: Gallery,
        liveness: bool = True,
        *,
        passive_nets: Mapping[Network, Net] | None = None,
        turn_policy: TurnPolicy = TurnPolicy.ALWAYS,
        background: bytes | None = None,
    ) -> None:
        """`liveness` False turns off all three checks. `background` is a result of `poll_background`.

        `passive_nets` and `turn_policy` may be reassigned, and apply from the next attempt.
        """
        self.passive_nets, self.turn_policy = passive_nets or {}, turn_policy
        self._pipeline, self._liveness = pipeline, liveness
        self._background = BackgroundModel(background)
        self._tracker = Tracker(pipeline.detector)
        self._same_face_score = compute_same_face_score(pipeline.pipeline_config, pipeline.extractor_id)
        self._throttle = AttemptThrottle(self._same_face_score)
        self._track: _Track | None = None
        self._track_count = 0
        self._served_id: str | None = None
        self._served_seen_at = 0.0
        self.set_gallery(gallery)

    def set_gallery(self, gallery: Gallery) -> None:
        """Replace the gallery and restart any attempt, so that a match in the old one opens nothing.

        Raises EdgefaceError if `gallery` was made by another extractor than the pipeline's.
        """
        if gallery.extractor_id != self._pipeline.extractor_id:
            raise EdgefaceError(
                f"The gallery was made by {gallery.extractor_id}, but this edgeface runs "
                f"{self._pipeline.extractor_id}. Use the same version on the site and the door, then sync."
            )
        self._gallery = gallery
        self._throttle.reset(gallery.threshold)  # A denied face may just have been enrolled.
        if self._served_id not in gallery.subject_ids:
            self._served_id = None
        if track := self._track:
            served_view = track.served_view if self._served_id else None
            self._track = _Track(track.id, track.recent_views, served_view=served_view)

    def process_frame(self, image: Image, captured_at: float) -> Observation:
        """Process one BGR or gray frame. `captured_at` is in seconds and must not decrease."""
        track = self._track
        if track and captured_at < track.next_view_at:
            return self._build_observation(image, track.last_view.face, captured_at, None)
        face = self._tracker.update(image, captured_at, is_served=bool(track and track.served_view))
        self._throttle.expire_visitors(captured_at)
        outcome = self.finish() if self._has_track_ended(face, captured_at) else None
        if face and outcome is None:
            outcome = self._process_view(View.from_image(image, face, captured_at), image)
        if self._liveness:
            has_motion = self._tracker.motion_gate.has_motion(captured_at)
            self._background.update(image, captured_at, bool(face or self._track), has_motion)
        return self._build_observation(image, face, captured_at, outcome)

    def retry_face(self) -> None:
        """Start a new attempt for a face that was identified and is still in view."""
        self._served_id = None
        if self._track:
            self._track.served_view = None

    def poll_background(self) -> bytes | None:
        """Return the serialized background when it is due to be saved, otherwise None."""
        return self._background.poll_serialized()

    def finish(self) -> Outcome | None:
        """End the current track, because the face has left or the recording has ended."""
        track, self._track = self._track, None
        outcome = track.attempt.build_final_outcome() if track and track.attempt else None
        outcome = self._close_attempt(track, outcome) if track and outcome else None
        self._throttle.clear_track()
        return outcome

    def _has_track_ended(self, face: Face | None, now: float) -> bool:
        track = self._track
        if track is None:
            return False
        if now - track.last_view.captured_at > _TRACK_TIMEOUT_SECONDS:
            return True
        # A face that is walking in can outrun the overlap test. It keeps its attempt and its searches.
        is_new = track.attempt is not None and track.attempt.duration < MIN_LOGGED_SECONDS
        return face is not None and not face.has_overlap(track.last_view.face) and not is_new

    def _process_view(self, view: View, image: Image) -> Outcome | None:
        track = self._update_track(view, image)
        if track.served_view:
            self._served_seen_at = view.captured_at
        if track.served_view or view.captured_at < track.retry_at:
            return None
        if track.attempt is None:
            track.attempt = Attempt(
                self._build_context(), track.id, track.turn, track.scene_check, view, image
            )
            if view.captured_at - self._served_seen_at > _SERVED_TIMEOUT_SECONDS:
                self._served_id = None
        track.attempt.search_view(view, image, track.is_arriving)
        if self._served_id and track.attempt.matched_id == self._served_id:
            track.mark_served(track.attempt)
            return None
        outcome = track.attempt.decide_view(view, image, track.is_arriving)
        track.scene_check = track.attempt.scene_check
        is_identified = outcome is not None and outcome.verdict is Verdict.IDENTIFIED
        if is_identified and self._tracker.find_closer_face(image, view.face, view.captured_at):
            track.attempt = None  # Someone has stepped in front.
            return None
        return outcome and self._close_attempt(track, outcome)

    def _update_track(self, view: View, image: Image) -> _Track:
        if self._track is None:
            self._track_count += 1
            self._track = _Track(self._track_count, deque([view]))
        track = self._track
        previous = track.last_view
        if track.served_view:
            if _is_served_face(view, previous, track.served_view):
                track.add_view(view)
                return track
            track.served_view = None
        change = view.compute_change(previous, image)
        is_jump = change > max(_MIN_JUMP_CHANGE, _MIN_JUMP_RATIO * track.last_change)
        if is_jump or (change > _MIN_DISPLACED_JUMP_CHANGE and not view.face.has_overlap(previous.face)):
            track.turn, track.retry_at = Turn(), -math.inf
            self._throttle.clear_track()
            if track.attempt:
                track.attempt.reset_match(track.turn, image)
        track.still_view_count = track.still_view_count + 1 if change < _MAX_STILL_CHANGE else 0
        track.last_change = 0.0 if is_jump else min(change, _MIN_JUMP_CHANGE)
        track.add_view(view)
        track.turn.add_view(view, change)
        return track

    def _build_context(self) -> AttemptContext:
        return AttemptContext(
            self._pipeline,
            self._gallery,
            self._throttle,
            self._same_face_score,
            self._liveness,
            self._background,
            self.passive_nets,
            self.turn_policy,
        )

    def _close_attempt(self, track: _Track, outcome: Outcome) -> Outcome | None:
        """Decide when this face may try again. Return `outcome`, or None for a repeated inconclusive one."""
        attempt, track.attempt = track.attempt, None
        now = track.last_view.captured_at
        if attempt and outcome.verdict is Verdict.IDENTIFIED:
            track.mark_served(attempt)
            self._served_id, self._served_seen_at = attempt.matched_id, now
            return outcome
        if attempt and outcome.verdict in (Verdict.UNKNOWN, Verdict.ATTACK_SUSPECTED):
            track.retry_at = now + _RETRY_DELAY_SECONDS
            visitor_id = self._throttle.record_failure(
                attempt.probes, outcome.verdict is Verdict.UNKNOWN, now
            )
            return replace(outcome, visitor_id=visitor_id)
        track.inconclusive_count += 1
        return outcome if track.inconclusive_count <= _MAX_INCONCLUSIVE_COUNT else None

    def _build_observation(
        self, image: Image, face: Face | None, now: float, outcome: Outcome | None
    ) -> Observation:
        gate, attempt = self._tracker.motion_gate, self._track and self._track.attempt
        has_motion = gate.has_motion(now)
        is_dark = gate.is_dark and self._track is None
        if attempt:
            prompt = attempt.prompt
        elif self._tracker.distant_face and self._track is None:
            prompt = Prompt.COME_CLOSER
        else:
            prompt = Prompt.TOO_DARK if is_dark and has_motion else Prompt.IDLE
        shown_face = face or self._tracker.distant_face
        return Observation(
            prompt,
            outcome,
            is_dark,
            _compute_face_box(shown_face, image) if shown_face else None,
            has_motion,
            has_motion and (gate.is_dim or bool(attempt and attempt.is_dim)),
        )


def _is_served_face(view: View, previous: View, served_view: View) -> bool:
    """Whether `view` can still be the face of `served_view`. A wrong True only delays the next person."""
    return view.face.has_overlap(previous.face) and (
        abs(view.face.yaw) > abs(served_view.face.yaw) + _MAX_SERVED_YAW_INCREASE
        or compute_dissimilarity(view.patch, served_view.patch) < _MIN_SERVED_CHANGE
        or estimate_nose_parallax(view.patch, served_view.patch).residual < _MIN_SERVED_RESIDUAL
    )


def _compute_face_box(face: Face, image: Image) -> FaceBox:
    height, width = image.shape[:2]
    x, y = face.centre.real, face.centre.imag
    return FaceBox(
        left=round((x - 0.5 * face.width) / width, 3),
        top=round((y - 0.75 * face.width) / height, 3),
        right=round((x + 0.5 * face.width) / width, 3),
        bottom=round((y + 0.6 * face.width) / height, 3),
    )
