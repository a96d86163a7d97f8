"""Accumulates the scene and passive checks over the frames of one matched face."""

import math
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from edgeface.biometrics.outcome import Check, Verdict
from edgeface.vision.arrays import Image
from edgeface.vision.liveness.background import BackgroundModel
from edgeface.vision.liveness.passive import compute_live_probability
from edgeface.vision.liveness.scene import SceneFinding, inspect_scene
from edgeface.vision.liveness.thumbnail import Thumbnail
from edgeface.vision.liveness.view import View
from edgeface.vision.network import Net
from edgeface.vision.pipeline_config import Network

_SCENE_PASS_SCORE, _MIN_SCENE_SCORE = 2, -12
_SCENE_PENALTIES = {
    SceneFinding.REPLACED: 1,
    SceneFinding.DISPLACED: 1,
    SceneFinding.OUTLINED: 3,
}
_HIDDEN_PENALTY = 0.5
_MIN_OUTLINED_FRAME_COUNT = 5

_MIN_CLEAR_PROBABILITY, _MIN_MEAN_PROBABILITY, _MAX_ATTACK_PROBABILITY = 0.5, 0.15, 0.01
_MIN_PASSIVE_FRAME_COUNT, _MAX_PASSIVE_FRAME_COUNT = 3, 5
_PASSIVE_INTERVAL_SECONDS, _PASSIVE_RETRY_INTERVAL_SECONDS = 0.06, 0.19


@dataclass(frozen=True)
class Failure:
    check: Check
    verdict: Verdict
    cause: str


class SceneCheck:
    """Passes on two frames that show the background, and on more after contrary ones."""

    check = Check.SCENE

    def __init__(self, background: BackgroundModel, previous: "SceneCheck | None" = None) -> None:
        """The contrary evidence of a `previous` check of the same track is kept."""
        self._background = background
        self._score: float = min(previous._score, 0) if previous else 0
        self._finding_counts: Counter[SceneFinding] = Counter()
        self._track_findings: set[SceneFinding] = previous._track_findings if previous else set()
        self._inspected_view: View | None = None
        self.skip_cause = None if background.is_known else "no background is known yet"

    @property
    def has_passed(self) -> bool:
        return self._score >= _SCENE_PASS_SCORE and not self._has_seen_screen_arrive

    @property
    def _has_seen_screen_arrive(self) -> bool:
        """A screen that is moved into position shows its edge, and hides the scene until it is aligned."""
        return self._track_findings >= {SceneFinding.OUTLINED, SceneFinding.REPLACED}

    def add_view(self, view: View, image: Image) -> None:
        if not self.has_passed:
            self._inspect_view(view, image)

    def confirm_view(self, view: View, image: Image) -> bool:
        """Whether an earlier pass still holds in the deciding frame."""
        if view is not self._inspected_view:
            self._inspect_view(view, image)
        return self.has_passed

    def _inspect_view(self, view: View, image: Image) -> None:
        finding = inspect_scene(image, view.face, self._background)
        self._inspected_view = view
        self._finding_counts[finding] += 1
        self._track_findings.add(finding)
        if finding in _SCENE_PENALTIES:
            self._score = max(min(self._score, 0) - _SCENE_PENALTIES[finding], _MIN_SCENE_SCORE)
        elif finding is not SceneFinding.HIDDEN:
            self._score += 1
        elif 0 < self._score < _SCENE_PASS_SCORE:  # A passer-by does not undo a pass.
            self._score -= _HIDDEN_PENALTY

    def get_failure(self) -> Failure:
        counts = self._finding_counts
        if counts[SceneFinding.OUTLINED] >= max(_MIN_OUTLINED_FRAME_COUNT, counts.total() / 2):
            return Failure(self.check, Verdict.ATTACK_SUSPECTED, "straight edges frame the face")
        if counts[SceneFinding.REPLACED] > counts.total() / 2:
            return Failure(self.check, Verdict.UNPROVEN, "the camera does not show the known background")
        if self._has_seen_screen_arrive:
            return Failure(self.check, Verdict.UNPROVEN, "the background arrived with the face")
        if counts[SceneFinding.DISPLACED] > counts.total() / 2:
            return Failure(self.check, Verdict.UNPROVEN, "the background is out of position")
        return Failure(self.check, Verdict.UNPROVEN, "the background is not visible around the head")


class PassiveCheck:
    """Passes on a clearly live first frame, or on the mean of the latest few."""

    check = Check.PASSIVE

    def __init__(self, nets: Mapping[Network, Net], background: BackgroundModel, image: Image) -> None:
        self._nets, self._has_background = nets, background.is_known
        self._probabilities: deque[float] = deque(maxlen=_MAX_PASSIVE_FRAME_COUNT)
        self._next_due_at = -math.inf
        self.has_passed = False
        self.is_clearly_live = False
        """Only a pass this clear can waive the turn."""
        self.skip_cause: str | None = None
        if not nets:
            self.skip_cause = "the classifier is not installed"
        elif not background.shows_color and Thumbnail.from_image(image).is_monochrome:
            self.skip_cause = "the camera's image has no color"

    def add_view(self, view: View, image: Image) -> None:
        if self.is_clearly_live or view.captured_at < self._next_due_at:
            return
        self._probabilities.append(
            compute_live_probability(self._nets, image, view.face, self._has_background)
        )
        has_enough = len(self._probabilities) >= _MIN_PASSIVE_FRAME_COUNT
        mean = fmean(self._probabilities)
        self.is_clearly_live = mean >= _MIN_CLEAR_PROBABILITY
        self.has_passed = self.is_clearly_live or (has_enough and mean >= _MIN_MEAN_PROBABILITY)
        interval = _PASSIVE_RETRY_INTERVAL_SECONDS if has_enough else _PASSIVE_INTERVAL_SECONDS
        self._next_due_at = view.captured_at + interval

    def get_failure(self) -> Failure:
        probabilities = self._probabilities
        if len(probabilities) >= _MIN_PASSIVE_FRAME_COUNT and fmean(probabilities) < _MAX_ATTACK_PROBABILITY:
            return Failure(self.check, Verdict.ATTACK_SUSPECTED, "the face looks like a print or a screen")
        return Failure(self.check, Verdict.UNPROVEN, "the face does not look clearly live")
