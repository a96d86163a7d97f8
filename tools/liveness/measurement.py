"""Runs recordings through the recognizer, and through each liveness check alone."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from edgeface.biometrics.gallery import Gallery, build_reference
from edgeface.biometrics.liveness import PassiveCheck, SceneCheck
from edgeface.biometrics.outcome import Check, Outcome, Prompt, TurnPolicy, Verdict
from edgeface.biometrics.recognizer import Recognizer
from edgeface.biometrics.thresholds import compute_threshold
from edgeface.devices.cameras import Frame
from edgeface.vision.arrays import Image, Template
from edgeface.vision.detection.tracking import Tracker
from edgeface.vision.face import Detector, Face
from edgeface.vision.image_files import load_photo
from edgeface.vision.liveness.background import BackgroundModel
from edgeface.vision.liveness.turn import Turn
from edgeface.vision.liveness.view import View
from edgeface.vision.network import Net
from edgeface.vision.pipeline import FaceError, Pipeline
from edgeface.vision.pipeline_config import Network

_TRACK_TIMEOUT_SECONDS = 0.3


class CachingDetector:
    """Reuses results for the same frame objects, so that several doors cost one detection pass."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._results: dict[Hashable, tuple[Image, Any]] = {}

    def clear_cache(self) -> None:
        self._results.clear()

    def detect_largest(self, image: Image, *, thorough: bool = True) -> Face | None:
        return self._get_result(
            image, thorough, lambda: self._detector.detect_largest(image, thorough=thorough)
        )

    def detect_all(self, image: Image, min_width: float = 0) -> list[Face]:
        return self._get_result(image, str(min_width), lambda: self._detector.detect_all(image, min_width))

    def track(self, image: Image, face: Face) -> Face | None:
        return self._get_result(image, face.points.tobytes(), lambda: self._detector.track(image, face))

    def _get_result[Result](self, image: Image, argument: Hashable, compute: Callable[[], Result]) -> Result:
        key = id(image), argument
        if key not in self._results:
            self._results[key] = image, compute()  # Holding the image keeps its id unique.
        result: Result = self._results[key][1]
        return result


def build_gallery(pipeline: Pipeline, photos_by_person: Mapping[str, Sequence[Path]]) -> Gallery:
    """Enroll each person from their usable photos, at the default threshold."""

    def build_person_reference(photos: Sequence[Path]) -> Template:
        templates = []
        for path in photos:
            with suppress(FaceError):
                templates.append(pipeline.sample(load_photo(path)).template)
        return build_reference(templates)

    references = np.array([build_person_reference(photos) for photos in photos_by_person.values()])
    threshold = compute_threshold(pipeline.pipeline_config, references)
    return Gallery(tuple(photos_by_person), references, pipeline.extractor_id, threshold)


@dataclass
class VisitResult:
    granted_at: float | None = None
    first_seen_at: float | None = None
    """When the face was first tracked."""
    denials: list[Outcome] = field(default_factory=list)
    prompts: set[Prompt] = field(default_factory=set)


@dataclass(frozen=True)
class DoorConfig:
    pipeline: Pipeline
    passive_nets: Mapping[Network, Net]
    turn_policy: TurnPolicy = TurnPolicy.ALWAYS

    def run_visit(self, gallery: Gallery, frames: Iterable[Frame], person: str) -> VisitResult:
        """Play `frames` until `person` is identified."""
        recognizer = Recognizer(
            self.pipeline, gallery, passive_nets=self.passive_nets, turn_policy=self.turn_policy
        )
        result = VisitResult()
        for frame in frames:
            observation = recognizer.process_frame(frame.pixels, frame.captured_at)
            result.prompts.add(observation.prompt)
            if result.first_seen_at is None and observation.prompt in (Prompt.LOOK, Prompt.TURN):
                result.first_seen_at = frame.captured_at
            outcome = observation.outcome
            if outcome and outcome.verdict is not Verdict.IDENTIFIED:
                result.denials.append(outcome)
            elif outcome and outcome.best and outcome.best.subject_id == person:
                result.granted_at = frame.captured_at
                return result
        result.denials += filter(None, [recognizer.finish()])
        return result


def iter_track_checks(
    detector: Detector, passive_nets: Mapping[Network, Net], frames: Iterable[Frame]
) -> Iterator[dict[Check, bool]]:
    """Yield, for each face that comes near, whether each check that ran passed. Nobody is identified."""
    tracker, background, turn = Tracker(detector), BackgroundModel(), Turn()
    checks: list[SceneCheck | PassiveCheck] = []
    passed: dict[Check, bool] = {}
    previous: View | None = None
    for frame in frames:
        face = tracker.update(frame.pixels, frame.captured_at)
        background.update(frame.pixels, frame.captured_at, has_face=face is not None)
        if face is None:
            continue
        view = View.from_image(frame.pixels, face, frame.captured_at)
        if (
            previous is None
            or not face.has_overlap(previous.face)
            or view.captured_at - previous.captured_at > _TRACK_TIMEOUT_SECONDS
        ):
            if passed:
                yield passed
            checks = [SceneCheck(background), PassiveCheck(passive_nets, background, frame.pixels)]
            previous, turn, passed = view, Turn(), {Check.TURN: False}
        for check in checks:
            if not check.skip_cause:
                check.add_view(view, frame.pixels)
                passed[check.check] = check.has_passed
        if not passed[Check.TURN]:
            turn.add_view(view, view.compute_change(previous, frame.pixels))
            passed[Check.TURN] = turn.pop_completed() is not None
        previous = view
    if passed:
        yield passed
