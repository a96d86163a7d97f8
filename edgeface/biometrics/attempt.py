"""One approach to the door: a few searches of the gallery, then the liveness checks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from edgeface.biometrics.attempt_throttle import AttemptThrottle
from edgeface.biometrics.gallery import Gallery, build_reference
from edgeface.biometrics.liveness import Failure, PassiveCheck, SceneCheck
from edgeface.biometrics.outcome import Candidate, Check, Outcome, Prompt, TurnPolicy, Verdict
from edgeface.biometrics.thresholds import MAX_TRIES
from edgeface.vision.arrays import Image, Template
from edgeface.vision.face import to_grey
from edgeface.vision.liveness.background import BackgroundModel
from edgeface.vision.liveness.depth import compute_dissimilarity, estimate_nose_parallax
from edgeface.vision.liveness.turn import Turn
from edgeface.vision.liveness.view import View
from edgeface.vision.network import Net
from edgeface.vision.pipeline import Pipeline
from edgeface.vision.pipeline_config import Network
from edgeface.vision.quality import QualityIssue, assess_quality
from edgeface.vision.vectors import compute_cosine

_SELECTION_SECONDS = 0.06
"""How long to wait for a better frame before the first search."""
_RETRY_SELECTION_SECONDS = 0.19
_GOOD_QUALITY = 0.7
_MIN_NEW_DISSIMILARITY = 0.06
_SAME_VIEW_RETRY_SECONDS = 0.8
_MAX_ARRIVING_SEARCH_COUNT = 2
_MAX_MATCH_COUNT = 10
_PAUSED_RECHECK_SECONDS = 1.0
_ACQUISITION_TIMEOUT_SECONDS, _LIVENESS_TIMEOUT_SECONDS, _MAX_ARRIVAL_SECONDS = 4.0, 6.0, 4.0
MIN_LOGGED_SECONDS = 1.0
_WAIVER_SECONDS = 1.0
"""Where the turn can be waived, an attempt that is still undecided after this long prompts for one."""
_TURN_VALIDITY_SECONDS = 3.0
_MAX_TURN_MISMATCH_COUNT, _TURN_RETRY_SECONDS = 8, 0.06
_MAX_SAME_FACE_RESIDUAL = 0.045
"""0.1% of the pairs of different people in one pose and light fit each other this closely."""
_MAX_DIM_FACE_LEVEL = 36
_MAX_FACE_WIDTH_RATIO = 0.6


@dataclass(frozen=True)
class AttemptContext:
    """The recognizer's state that an attempt uses."""

    pipeline: Pipeline
    gallery: Gallery
    throttle: AttemptThrottle
    same_face_score: float
    liveness: bool
    background: BackgroundModel
    passive_nets: Mapping[Network, Net]
    turn_policy: TurnPolicy


@dataclass(frozen=True)
class _Sample:
    view: View
    quality: float


@dataclass(frozen=True)
class _Search:
    sample: _Sample
    template: Template
    candidates: list[Candidate]
    is_match: bool

    @property
    def score(self) -> float:
        return self.candidates[0].score if self.candidates else -1.0


class Attempt:
    def __init__(
        self,
        context: AttemptContext,
        track_id: int,
        turn: Turn,
        previous_scene: SceneCheck | None,
        view: View,
        image: Image,
    ) -> None:
        """`turn` and `previous_scene` belong to the track, so that evidence before this attempt counts."""
        self._context, self._track_id, self._turn = context, track_id, turn
        self._started_at = self._seen_at = self._selecting_since = view.captured_at
        self._deadline = view.captured_at + _ACQUISITION_TIMEOUT_SECONDS
        self._best_sample: _Sample | None = None
        self._searches: list[_Search] = []
        self._continuous_templates: list[Template] = []
        self._match: _Search | None = None
        self._paused_until = -math.inf
        self._quality_issue: QualityIssue | None = None
        self._is_too_close = False
        self.is_dim = False
        """The face in the latest frame is too dark for reliable recognition."""
        self._turn_mismatch_count = 0
        self._reset_checks(image, previous_scene)

    @property
    def prompt(self) -> Prompt:
        """Everyone gets the same prompts, so that they never reveal whether a print has matched."""
        if self._seen_at < self._paused_until + _PAUSED_RECHECK_SECONDS and not self._searches:
            return Prompt.WAIT
        if self.is_dim:
            return Prompt.TOO_DARK
        if self._quality_issue is QualityIssue.SMALL and not self._searches:
            return Prompt.COME_CLOSER
        if self._is_too_close:
            return Prompt.STEP_BACK
        is_turn_due = not self._can_waive_turn or self.duration >= _WAIVER_SECONDS
        return Prompt.TURN if self._searches and self._context.liveness and is_turn_due else Prompt.LOOK

    @property
    def matched_id(self) -> str | None:
        return self._match.candidates[0].subject_id if self._match else None

    @property
    def matched_view(self) -> View | None:
        return self._match.sample.view if self._match else None

    @property
    def scene_check(self) -> SceneCheck:
        return self._scene

    @property
    def probes(self) -> list[Template]:
        return [search.template for search in self._searches]

    @property
    def duration(self) -> float:
        return self._seen_at - self._started_at

    def reset_match(self, turn: Turn, image: Image) -> None:
        """The next view may be another face, so it must match and pass every check anew."""
        self._match, self._best_sample, self._continuous_templates = None, None, []
        self._turn, self._paused_until = turn, -math.inf
        self._reset_checks(image, self._scene)

    def search_view(self, view: View, image: Image, is_arriving: bool) -> None:
        """Consider `view` for a search of the gallery. Call `decide_view` next."""
        now = self._seen_at = view.captured_at
        self.is_dim = float(to_grey(view.aligned[34:104:4, 24:88:4]).mean()) < _MAX_DIM_FACE_LEVEL
        self._is_too_close = view.face.width > _MAX_FACE_WIDTH_RATIO * min(image.shape[:2])
        if self._match is None and now >= self._paused_until and self._has_search_left(is_arriving):
            self._select_sample(view)

    def decide_view(self, view: View, image: Image, is_arriving: bool) -> Outcome | None:
        """Return the outcome if `view` decides the attempt. A face that `is_arriving` is not denied yet."""
        now = view.captured_at
        if self._match and self._is_live(self._match, view, image):
            return self._build_grant(self._match)
        if is_arriving and self.duration < _MAX_ARRIVAL_SECONDS:
            self._deadline = max(self._deadline, now + MIN_LOGGED_SECONDS)
            return None
        is_exhausted = self._match is None and not self._has_search_left(is_arriving=False)
        if is_exhausted or self._turn_mismatch_count >= _MAX_TURN_MISMATCH_COUNT or now >= self._deadline:
            return self._build_denial()
        return None

    def build_final_outcome(self) -> Outcome | None:
        """The face has left. Return the denial, or None for a paused face or a brief unusable one."""
        is_unusable = self.duration >= MIN_LOGGED_SECONDS and self._paused_until == -math.inf
        return self._build_denial() if self._searches or is_unusable else None

    def _reset_checks(self, image: Image, previous_scene: SceneCheck | None) -> None:
        context = self._context
        self._scene = SceneCheck(context.background, previous_scene)
        self._passive = PassiveCheck(context.passive_nets, context.background, image)
        self._checks: list[SceneCheck | PassiveCheck] = (
            [self._scene, self._passive] if context.liveness else []
        )
        self._can_waive_turn = context.turn_policy is TurnPolicy.FALLBACK and not any(
            check.skip_cause for check in self._checks
        )
        self._has_turned, self._turn_due_at = False, -math.inf

    def _has_search_left(self, is_arriving: bool) -> bool:
        match_count = sum(search.is_match for search in self._searches)
        is_early = is_arriving and self.duration < _MAX_ARRIVAL_SECONDS
        max_miss_count = _MAX_ARRIVING_SEARCH_COUNT if is_early else MAX_TRIES
        return len(self._searches) - match_count < max_miss_count and match_count < _MAX_MATCH_COUNT

    def _select_sample(self, view: View) -> None:
        """Spend the searches on good frames that differ from those that did not match."""
        quality = assess_quality(view.aligned, view.face)
        if quality.issue:
            self._quality_issue = quality.issue
        elif self._is_new_view(view):
            if self._best_sample is None:
                self._selecting_since = view.captured_at
            if self._best_sample is None or quality.score > self._best_sample.quality:
                self._best_sample = _Sample(view, quality.score)
        if self._best_sample is None:
            return
        if self._searches and not self._searches[-1].is_match:
            selection_seconds = _RETRY_SELECTION_SECONDS
        else:
            selection_seconds = 0 if self._best_sample.quality >= _GOOD_QUALITY else _SELECTION_SECONDS
        if view.captured_at - self._selecting_since >= selection_seconds:
            sample, self._best_sample = self._best_sample, None
            self._search_gallery(sample, view.captured_at)

    def _is_new_view(self, view: View) -> bool:
        missed_views = [search.sample.view for search in self._searches if not search.is_match]
        if missed_views and view.captured_at - missed_views[-1].captured_at >= _SAME_VIEW_RETRY_SECONDS:
            return True
        return all(
            compute_dissimilarity(view.patch, missed.patch) >= _MIN_NEW_DISSIMILARITY
            for missed in missed_views
        )

    def _search_gallery(self, sample: _Sample, now: float) -> None:
        context = self._context
        template = context.pipeline.extract_template(sample.view.aligned, sample.view.face)
        self._deadline = now + _ACQUISITION_TIMEOUT_SECONDS
        if not self._searches and context.throttle.is_paused(template, now):
            self._paused_until = now + _PAUSED_RECHECK_SECONDS
            return
        # The mean of several poses of one face, as at enrollment, is a better probe than the newest alone.
        earlier_templates = [
            other
            for other in self._continuous_templates
            if compute_cosine(other, template) >= context.same_face_score
        ]
        self._continuous_templates.append(template)
        candidates = context.gallery.search(build_reference([template, *earlier_templates]))
        search = _Search(sample, template, candidates, context.gallery.match(candidates) is not None)
        self._searches.append(search)
        if search.is_match:
            self._match, self._deadline = search, now + _LIVENESS_TIMEOUT_SECONDS

    def _is_live(self, match: _Search, view: View, image: Image) -> bool:
        checks = [check for check in self._checks if not check.skip_cause]
        for check in checks:
            check.add_view(view, image)
        is_turn_waived = not self._context.liveness or (
            self._can_waive_turn and self._passive.is_clearly_live
        )
        if not is_turn_waived and not self._has_turned:
            self._has_turned = self._verify_turn(match)
        return (
            (self._has_turned or is_turn_waived)
            and all(check.has_passed for check in checks)
            and (self._scene not in checks or self._scene.confirm_view(view, image))
        )

    def _verify_turn(self, match: _Search) -> bool:
        """Whether a recent turn was made by the face that matched."""
        if self._seen_at < self._turn_due_at:
            return False
        ends = self._turn.pop_completed(accept_slight=all(check.has_passed for check in self._checks))
        if ends is None or self._seen_at - ends[1].captured_at > _TURN_VALIDITY_SECONDS:
            return False
        if all(self._is_same_face(end, match) for end in reversed(ends)):
            return True
        self._turn_mismatch_count += 1
        self._turn_due_at = self._seen_at + _TURN_RETRY_SECONDS
        return False

    def _is_same_face(self, view: View, match: _Search) -> bool:
        """Compare pixels first, since a template costs ten times as much as a fit."""
        context, matched_patch = self._context, match.sample.view.patch
        return (
            compute_dissimilarity(view.patch, matched_patch) < _MIN_NEW_DISSIMILARITY
            or estimate_nose_parallax(view.patch, matched_patch).residual < _MAX_SAME_FACE_RESIDUAL
            or compute_cosine(context.pipeline.extract_template(view.aligned, view.face), match.template)
            >= context.same_face_score
        )

    def _find_failure(self) -> Failure:
        """Return the failed check, preferring one with positive evidence of an attack."""
        if self._match is None:
            return Failure(Check.TURN, Verdict.NO_TURN, "the image jumped before the checks were complete")
        failures = [
            check.get_failure() for check in self._checks if not (check.skip_cause or check.has_passed)
        ]
        if self._turn_mismatch_count:
            turn_failure = Failure(Check.TURN, Verdict.NO_TURN, "the turned face differs from the match")
        elif self._turn.is_planar and not self._has_turned:
            turn_failure = Failure(Check.TURN, Verdict.ATTACK_SUSPECTED, "the face moved like a flat print")
        else:
            turn_failure = Failure(Check.TURN, Verdict.NO_TURN, "no turn or nod was seen")
        return max([*failures, turn_failure], key=lambda each: each.verdict is Verdict.ATTACK_SUSPECTED)

    def _build_grant(self, match: _Search) -> Outcome:
        notes = [
            f"{check.check} check skipped: {check.skip_cause}" for check in self._checks if check.skip_cause
        ]
        return self._build_outcome(Verdict.IDENTIFIED, match, notes)

    def _build_denial(self) -> Outcome:
        if not self._searches:
            issue = QualityIssue.DARK if self.is_dim else self._quality_issue
            return self._build_outcome(Verdict.NOT_ACQUIRED, None, [issue] if issue else [])
        notes: list[str] = [QualityIssue.DARK] if self.is_dim else []
        matches = [search for search in self._searches if search.is_match]
        if not matches:
            return self._build_outcome(
                Verdict.UNKNOWN, max(self._searches, key=lambda each: each.score), notes
            )
        failure = self._find_failure()
        # Sensor noise misleads the checks, so a dim face is no evidence of an attack.
        is_excused = self.is_dim and failure.verdict is Verdict.ATTACK_SUSPECTED
        outcome = self._build_outcome(
            Verdict.UNPROVEN if is_excused else failure.verdict,
            matches[-1],
            [f"{failure.check} check: {failure.cause}", *notes],
        )
        return replace(outcome, failed_check=failure.check)

    def _build_outcome(self, verdict: Verdict, search: _Search | None, notes: list[str]) -> Outcome:
        gallery = self._context.gallery
        best = search.candidates[0] if search and search.candidates else None
        others = [
            candidate
            for each in self._searches
            for candidate in each.candidates
            if best and candidate.subject_id != best.subject_id
        ]
        passed_checks = [check.check for check in self._checks if check.has_passed]
        return Outcome(
            verdict=verdict,
            captured_at=self._seen_at,
            track=self._track_id,
            extractor_id=gallery.extractor_id,
            threshold=gallery.threshold,
            gallery_size=len(gallery),
            tries=min(len(self._searches), MAX_TRIES),
            best=best,
            runner_up=max(others, key=lambda candidate: candidate.score, default=None),
            quality=search.sample.quality if search else None,
            detail="; ".join(notes) or None,
            passed_checks=(*passed_checks, *[Check.TURN] * self._has_turned),
        )
