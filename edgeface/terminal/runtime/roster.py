"""A bundle indexed for the controller, and the conversion of recognizer outcomes to claims."""

from dataclasses import dataclass
from math import inf, tanh
from typing import Self

from edgeface.access.admission import Claim
from edgeface.access.decision import SubjectIndex
from edgeface.access.events import FaceEvidence, Method
from edgeface.access.reasons import Reason
from edgeface.biometrics.outcome import Check, Outcome, TurnPolicy, Verdict
from edgeface.protocol.bundle import Bundle

MAX_FRAME_AGE_SECONDS = 2.0
EXEMPTION_MARGIN = 0.12
"""Added to atanh(threshold) for a match that counts during a pause. It divides the FMR by 100 or more."""

_REASON_BY_VERDICT = {
    Verdict.UNKNOWN: Reason.UNKNOWN_FACE,
    Verdict.NOT_ACQUIRED: Reason.NOT_ACQUIRED,
    Verdict.NO_TURN: Reason.NO_TURN,
    Verdict.UNPROVEN: Reason.UNPROVEN,
    Verdict.ATTACK_SUSPECTED: Reason.ATTACK_SUSPECTED,
}


@dataclass(frozen=True)
class Roster:
    subject_index: SubjectIndex
    gallery_ids: frozenset[str] = frozenset()
    extractor_id: str = ""
    threshold: float = inf
    turn_policy: TurnPolicy = TurnPolicy.ALWAYS

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        """Takes time linear in the number of subjects, so do not call it on the controller thread."""
        gallery = bundle.gallery
        gallery_ids = frozenset(gallery.subject_ids)
        index = SubjectIndex(bundle.rules)
        return cls(index, gallery_ids, gallery.extractor_id, gallery.threshold, bundle.turn_policy)

    def is_match_valid(self, evidence: FaceEvidence, margin: float = 0.0) -> bool:
        """Whether a match, possibly from an earlier gallery, also holds in this one."""
        return (
            evidence.nearest_id in self.gallery_ids
            and evidence.score is not None
            and evidence.score >= raise_threshold(self.threshold, margin)
            and evidence.extractor_id == self.extractor_id
        )

    def build_face_claim(self, outcome: Outcome, now: float) -> Claim:
        """The recognizer lags the controller, so its match is checked against this roster and `now`."""
        evidence = _build_evidence(outcome)
        key = ("visitor", outcome.visitor_id) if outcome.visitor_id else ("track", outcome.track)
        subject_id, reason = None, Reason.GALLERY_CHANGED
        if outcome.verdict is not Verdict.IDENTIFIED:
            reason = _REASON_BY_VERDICT[outcome.verdict]
        elif not 0 <= now - outcome.captured_at <= MAX_FRAME_AGE_SECONDS:
            reason = Reason.STALE_FRAME
        elif self.is_match_valid(evidence) and not self._is_turn_missing(outcome):
            subject_id = evidence.nearest_id
        is_exempt = self.is_match_valid(evidence, EXEMPTION_MARGIN)
        target_id = evidence.nearest_id if is_exempt else None
        return Claim(Method.FACE, subject_id, reason, key, evidence, outcome.detail, target_id=target_id)

    def _is_turn_missing(self, outcome: Outcome) -> bool:
        is_liveness_on = bool(outcome.passed_checks)
        is_required = self.turn_policy is TurnPolicy.ALWAYS and is_liveness_on
        return is_required and Check.TURN not in outcome.passed_checks


def raise_threshold(threshold: float, margin: float) -> float:
    """Return tanh(atanh(threshold) + margin), by a formula that is also defined from 1 up."""
    return (threshold + tanh(margin)) / (1 + threshold * tanh(margin))


def _build_evidence(outcome: Outcome) -> FaceEvidence:
    best, runner_up = outcome.best, outcome.runner_up
    return FaceEvidence(
        extractor_id=outcome.extractor_id,
        threshold=outcome.threshold,
        gallery_size=outcome.gallery_size,
        track=outcome.track,
        tries=outcome.tries,
        nearest_id=best.subject_id if best else None,
        score=best.score if best else None,
        runner_up_id=runner_up.subject_id if runner_up else None,
        runner_up_score=runner_up.score if runner_up else None,
        quality=outcome.quality,
    )
