"""From a presented credential to a grant or a denial: modes, second factors, lockouts and duress."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any, cast

from edgeface.access.credentials import format_card
from edgeface.access.decision import SubjectIndex, WallTime, find_denial_reason
from edgeface.access.events import Event, FaceEvidence, Kind, Method
from edgeface.access.lockout import Lockouts, LogThrottle
from edgeface.access.reasons import Reason
from edgeface.access.rules import METHODS_BY_MODE, TWO_FACTOR_MODES, Rules, Subject, list_method_combinations

SECOND_FACTOR_TIMEOUT_SECONDS = 15.0
FACE_EVIDENCE_TIMEOUT_SECONDS = 20.0
MIN_EXEMPT_PIN_LENGTH = 8

_GUESS_REASONS = {
    Reason.UNKNOWN_FACE,
    Reason.ATTACK_SUSPECTED,
    Reason.UNKNOWN_CARD,
    Reason.UNKNOWN_PIN,
    Reason.FACTORS_DIFFER,
}
# No lockout limits the rate of these.
_THROTTLED_REASONS = {Reason.NOT_ACQUIRED, Reason.LOCKED_OUT, Reason.WRONG_METHOD}
_MAX_LOGGED_REPEATS = 10


@dataclass(frozen=True)
class Claim:
    """A face, card or PIN that was presented at the door."""

    method: Method
    subject_id: str | None
    failure_reason: Reason
    """The denial reason if `subject_id` is None or unknown."""
    key: Hashable = field(repr=False)
    """The card number, the PIN hash or the recognizer's id for the face."""
    face: FaceEvidence | None = None
    detail: str | None = None
    duress: bool = False
    target_id: str | None = None
    """The subject whom the claim matches or nearly matches, by a credential that is exempt from a pause.

    Such a credential is at least 100 times as hard to guess as an ordinary one of its method.
    """


@dataclass(frozen=True)
class AccessDecision:
    event: Event
    events_to_log: list[Event]
    """`event` unless it is throttled, followed by any alarm or notice that it caused."""
    card_number: int | None = None
    """The subject's card, if one was presented as either factor."""
    use_key: str | None = None
    """The single-use entry that a grant consumes. It must be stored before the lock is released."""


@dataclass(frozen=True)
class _PendingClaim:
    claim: Claim
    expires_at: float
    is_blocked: bool
    """Its method was paused or is not in the door's mode, so nothing may reveal whether it is valid."""


class Admission:
    """Reads no clock: `now` is monotonic time, and `wall_time` is the time of day."""

    def __init__(self) -> None:
        self.subject_index = SubjectIndex(Rules())
        self.lockdown = False
        self.used_keys: set[str] = set()
        """The `Subject.use_key` of each single-use entry that has been granted."""
        self.lockouts = Lockouts()
        self._throttle = LogThrottle()
        self._pending: dict[Method, _PendingClaim] = {}
        self._last_face: FaceEvidence | None = None
        self._last_face_expires_at = -inf

    def set_subject_index(self, index: SubjectIndex, is_match_valid: Callable[[FaceEvidence], bool]) -> None:
        """Apply new rules, and discard each pending claim whose credential they revoke."""
        if index.rules.mode != self.subject_index.rules.mode:
            self._pending.clear()
        self.subject_index = index
        self.lockouts.set_pin_count(0 if index.rules.mode in TWO_FACTOR_MODES else len(index.by_pin))
        for method, pending in list(self._pending.items()):
            claim = pending.claim
            if method is Method.FACE:
                is_valid = claim.face is not None and is_match_valid(claim.face)
            else:
                holders: Mapping[Any, Subject] = index.by_card if method is Method.CARD else index.by_pin
                is_valid = claim.key in holders and holders[claim.key].id == claim.subject_id
            if not is_valid:
                del self._pending[method]

    def build_card_claim(self, number: int) -> Claim:
        target = self.subject_index.find_serial_number_holder(number)
        claim = Claim(Method.CARD, None, Reason.UNKNOWN_CARD, number, target_id=target.id if target else None)
        holder = self.subject_index.by_card.get(number)
        return replace(claim, subject_id=holder.id) if holder else replace(claim, detail=format_card(number))

    def build_pin_claim(self, pin_hash: str, pin_length: int) -> Claim:
        claim = Claim(Method.PIN, None, Reason.UNKNOWN_PIN, pin_hash)
        holder = self.subject_index.by_pin.get(pin_hash)
        if holder is None:
            return claim
        # A guest's PIN is generated. One that a person chose may be a date, whatever its length.
        is_exempt = holder.has_guest_limits and pin_length >= MIN_EXEMPT_PIN_LENGTH
        return replace(
            claim,
            subject_id=holder.id,
            duress=pin_hash == holder.duress_hash,
            target_id=holder.id if is_exempt else None,
        )

    def get_first_factor(self) -> Claim | None:
        """Return the accepted first factor that awaits its second."""
        return next((pending.claim for pending in self._pending.values() if not pending.is_blocked), None)

    def evaluate_claim(self, claim: Claim, now: float, wall_time: WallTime) -> AccessDecision:
        subject = self.subject_index.by_id.get(claim.subject_id or "")
        claim = replace(claim, subject_id=subject.id if subject else None)
        lockout = self.lockouts.by_method[claim.method]
        was_paused = lockout.is_paused(now)
        block_reason = self._find_block_reason(claim, now)
        factors = (claim, *(partner.claim for partner in self._list_partners(claim.method, now)))
        cards = [
            factor.key
            for factor in factors
            if factor.method is Method.CARD and factor.subject_id == claim.subject_id
        ]
        reason = self._decide_claim(claim, subject, block_reason, now, wall_time)

        kind = {None: Kind.GRANTED, Reason.FIRST_FACTOR: Kind.NOTICE}.get(reason, Kind.DENIED)
        base_event = Event(kind, wall_time.at, wall_time.trusted, claim.method, reason, claim.subject_id)
        event = replace(base_event, face=self._resolve_face_evidence(claim, now), detail=claim.detail)
        if reason is None and subject:
            self._record_grant(claim.method, subject)
        elif reason in _GUESS_REASONS:
            lockout.record_failure(claim.key, now)

        events = [event] if self._should_log(claim, reason, now) else []
        if claim.duress:
            events.append(replace(base_event, kind=Kind.ALARM, reason=Reason.DURESS))
        has_pause_started = not was_paused and lockout.is_paused(now)
        if has_pause_started and self._throttle.should_log((claim.method, Reason.LOCKOUT_BEGAN), now):
            notice = Event(Kind.NOTICE, wall_time.at, wall_time.trusted, reason=Reason.LOCKOUT_BEGAN)
            events.append(replace(notice, detail=f"{claim.method} for {lockout.paused_until - now:.0f} s"))
        use_key = subject.use_key if reason is None and subject and subject.single_use else None
        return AccessDecision(event, events, cast(int, cards[0]) if cards else None, use_key)

    def expire_first_factor(self, now: float, wall_time: WallTime) -> AccessDecision | None:
        """Return the denial of a first factor whose timeout has expired, if there is one."""
        claim = self.get_first_factor()
        if claim is None or now < self._pending[claim.method].expires_at:
            return None
        del self._pending[claim.method]
        reason = Reason.SECOND_FACTOR_MISSING
        event = Event(Kind.DENIED, wall_time.at, wall_time.trusted, None, reason, claim.subject_id)
        return AccessDecision(event, [event])

    def _find_block_reason(self, claim: Claim, now: float) -> Reason | None:
        if claim.method not in METHODS_BY_MODE[self.subject_index.rules.mode]:
            return Reason.WRONG_METHOD
        is_paused = self.lockouts.by_method[claim.method].is_paused(now)
        return Reason.LOCKED_OUT if is_paused and not self._verify_exemption(claim, now) else None

    def _verify_exemption(self, claim: Claim, now: float) -> bool:
        """Whether `claim` counts although its method is paused. A near miss is a guess at its target."""
        if not self.lockouts.acquire_exemption_token(claim.method, now) or claim.target_id is None:
            return False
        if claim.subject_id == claim.target_id:
            return not self.lockouts.is_subject_paused(claim.target_id, now)
        if claim.failure_reason in _GUESS_REASONS:
            self.lockouts.record_subject_failure(claim.target_id, now)
        return False

    def _decide_claim(
        self,
        claim: Claim,
        subject: Subject | None,
        block_reason: Reason | None,
        now: float,
        wall_time: WallTime,
    ) -> Reason | None:
        """Return None for a grant, FIRST_FACTOR or a denial reason, and update the pending claims."""
        if subject is None and (block_reason is None or claim.failure_reason not in _GUESS_REASONS):
            return block_reason or claim.failure_reason
        denial_reason = self._check_subject(subject, wall_time) if subject else None
        if block_reason is None and (denial_reason or self.subject_index.rules.mode not in TWO_FACTOR_MODES):
            return denial_reason

        for partner in self._list_partners(claim.method, now):
            if block_reason is None and not partner.is_blocked:
                del self._pending[partner.claim.method]
                return None if partner.claim.subject_id == claim.subject_id else Reason.FACTORS_DIFFER
            if self._verify_blocked_pair(partner.claim, claim, now):
                return denial_reason
        expires_at = now + SECOND_FACTOR_TIMEOUT_SECONDS
        self._pending[claim.method] = _PendingClaim(claim, expires_at, block_reason is not None)
        return block_reason or Reason.FIRST_FACTOR

    def _list_partners(self, method: Method, now: float) -> list[_PendingClaim]:
        """Return the pending claims that satisfy the door's mode together with a claim by `method`."""
        combinations = list_method_combinations(self.subject_index.rules.mode)
        return [
            pending
            for other_method, pending in self._pending.items()
            if other_method is not method
            and now < pending.expires_at
            and any(combination <= {method, other_method} for combination in combinations)
        ]

    def _verify_blocked_pair(self, first: Claim, second: Claim, now: float) -> bool:
        """Whether two claims are one subject's. A mismatch is a guess against each subject that it names."""
        if first.subject_id and first.subject_id == second.subject_id:
            return not self.lockouts.is_subject_paused(first.subject_id, now)
        for subject_id in filter(None, (first.subject_id, second.subject_id)):
            self.lockouts.record_subject_failure(subject_id, now)
        return False

    def _check_subject(self, subject: Subject, wall_time: WallTime) -> Reason | None:
        if self.lockdown:
            return Reason.LOCKDOWN
        index = self.subject_index
        reason = find_denial_reason(subject, index.rules, index.to_local_time(wall_time))
        is_used = subject.single_use and subject.use_key in self.used_keys
        return reason or (Reason.ALREADY_USED if is_used else None)

    def _record_grant(self, method: Method, subject: Subject) -> None:
        mode = self.subject_index.rules.mode
        for used_method in METHODS_BY_MODE[mode] if mode in TWO_FACTOR_MODES else {method}:
            self.lockouts.by_method[used_method].remove_failure()
        self._pending.clear()
        if subject.single_use:
            self.used_keys.add(subject.use_key)

    def _should_log(self, claim: Claim, reason: Reason | None, now: float) -> bool:
        if reason is Reason.LOCKED_OUT and claim.subject_id:
            return True
        repeat_count = self.lockouts.by_method[claim.method].get_attempt_count(claim.key)
        if reason in _THROTTLED_REASONS or (reason in _GUESS_REASONS and repeat_count > _MAX_LOGGED_REPEATS):
            return self._throttle.should_log((claim.method, reason), now)
        return True

    def _resolve_face_evidence(self, claim: Claim, now: float) -> FaceEvidence | None:
        """A valid card or PIN inherits the preceding face attempt, which labels that attempt for tuning."""
        if claim.method is Method.FACE:
            if claim.failure_reason is not Reason.NOT_ACQUIRED:
                self._last_face, self._last_face_expires_at = claim.face, now + FACE_EVIDENCE_TIMEOUT_SECONDS
            return claim.face
        if claim.subject_id is None or now >= self._last_face_expires_at:
            return None
        self._last_face_expires_at = -inf
        return self._last_face
