"""Rate limits for failed attempts and for repeated log entries. Times are monotonic seconds."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from math import ceil, inf

from edgeface.access.events import Method
from edgeface.access.reasons import Reason

MIN_PAUSE_SECONDS = 30.0
_FIRST_LOG_INTERVAL_SECONDS, _MAX_LOG_INTERVAL_SECONDS = 30.0, 3600.0
_LOG_RESET_SECONDS = 900.0
_BASE_PIN_COUNT, _MAX_PIN_SLOWDOWN = 100, 10


@dataclass(frozen=True)
class LockoutPolicy:
    """A token bucket that allows `burst` failures at once, and then one every `refill_seconds`."""

    burst: int
    refill_seconds: float
    repeat_seconds: float = 0.0
    """For this long, further attempts with the same key belong to the same failure."""
    attempts_per_failure: float = inf


POLICY_BY_METHOD = {
    # Each attempt of one face is a new comparison, whereas a repeated card or PIN is the same guess.
    Method.FACE: LockoutPolicy(burst=8, refill_seconds=90, repeat_seconds=90, attempts_per_failure=3),
    Method.CARD: LockoutPolicy(burst=20, refill_seconds=60, repeat_seconds=3600),
    Method.PIN: LockoutPolicy(burst=5, refill_seconds=60, repeat_seconds=3600),
}
SUBJECT_POLICY = LockoutPolicy(burst=5, refill_seconds=120)
"""Limits the guesses that are aimed at one subject during a pause."""
EXEMPTION_POLICY = LockoutPolicy(burst=30, refill_seconds=1)
"""Limits the attempts during a pause that are compared with the credentials that are exempt from it."""


class Lockout:
    def __init__(self, policy: LockoutPolicy) -> None:
        self.paused_until = -inf
        self.policy = policy
        self._consumed_count, self._consumed_at = 0.0, -inf
        self._repeats: dict[Hashable, tuple[float, int]] = {}

    def is_paused(self, now: float) -> bool:
        return now < self.paused_until

    def get_attempt_count(self, key: Hashable) -> int:
        """Return the number of attempts in the latest failure with `key`."""
        return self._repeats.get(key, (0.0, 0))[1]

    def record_failure(self, key: Hashable, now: float) -> None:
        """Count a failed attempt. `key` identifies the face, card or PIN."""
        policy = self.policy
        self._repeats = {other: repeat for other, repeat in self._repeats.items() if now < repeat[0]}
        if 0 < self.get_attempt_count(key) < policy.attempts_per_failure:
            expires_at, attempt_count = self._repeats[key]
            self._repeats[key] = (expires_at, attempt_count + 1)
            return
        self._repeats[key] = (now + policy.repeat_seconds, 1)
        self.consume_tokens(1, now)

    def consume_tokens(self, token_count: int, now: float) -> None:
        """Consume `token_count` tokens, and start a pause if none is left."""
        policy = self.policy
        self._consumed_count, self._consumed_at = self._compute_backlog(now) + token_count, now
        seconds_to_next_token = (self._consumed_count - (policy.burst - 1)) * policy.refill_seconds
        if seconds_to_next_token > 0:
            self.paused_until = now + max(seconds_to_next_token, MIN_PAUSE_SECONDS)

    def remove_failure(self) -> None:
        self._consumed_count -= 1

    def count_consumed_tokens(self, now: float) -> int:
        """Return the number of tokens that are not completely refilled, at most the burst."""
        return min(ceil(self._compute_backlog(now)), self.policy.burst)

    def _compute_backlog(self, now: float) -> float:
        return max(self._consumed_count - (now - self._consumed_at) / self.policy.refill_seconds, 0.0)


class Lockouts:
    """A door's token buckets: one for each method, and one for each subject at whom guesses are aimed."""

    def __init__(self) -> None:
        self.by_method = {method: Lockout(policy) for method, policy in POLICY_BY_METHOD.items()}
        self._exemption_limits = {method: Lockout(EXEMPTION_POLICY) for method in POLICY_BY_METHOD}
        self._by_subject: dict[str, Lockout] = {}

    def set_pin_count(self, pin_count: int) -> None:
        """Slow the refill in proportion to the PINs that open the door alone: a guess tries them all."""
        policy, slowdown = (
            POLICY_BY_METHOD[Method.PIN],
            min(max(pin_count / _BASE_PIN_COUNT, 1), _MAX_PIN_SLOWDOWN),
        )
        self.by_method[Method.PIN].policy = replace(policy, refill_seconds=slowdown * policy.refill_seconds)

    def list_paused_methods(self, now: float) -> tuple[Method, ...]:
        return tuple(method for method, lockout in self.by_method.items() if lockout.is_paused(now))

    def is_subject_paused(self, subject_id: str, now: float) -> bool:
        return subject_id in self._by_subject and self._by_subject[subject_id].is_paused(now)

    def record_subject_failure(self, subject_id: str, now: float) -> None:
        if not self.is_subject_paused(subject_id, now):
            self._by_subject.setdefault(subject_id, Lockout(SUBJECT_POLICY)).consume_tokens(1, now)

    def acquire_exemption_token(self, method: Method, now: float) -> bool:
        """Return whether an attempt by the paused `method` is within EXEMPTION_POLICY, and count it."""
        limit = self._exemption_limits[method]
        if limit.is_paused(now):
            return False
        limit.consume_tokens(1, now)
        return True

    def export_counts(self, now: float) -> dict[str, int]:
        """Map each method and subject id whose bucket is not full to its number of consumed tokens."""
        self._by_subject = {
            key: each for key, each in self._by_subject.items() if each.count_consumed_tokens(now)
        }
        lockouts = (*self.by_method.items(), *self._by_subject.items())
        return {str(key): count for key, each in lockouts if (count := each.count_consumed_tokens(now))}

    def restore_counts(self, counts: Mapping[str, int], now: float) -> None:
        """Apply `export_counts` of an earlier process. The time since then refills nothing."""
        for key, count in counts.items():
            if key in self.by_method:
                lockout = self.by_method[Method(key)]
            else:
                lockout = self._by_subject[key] = Lockout(SUBJECT_POLICY)
            lockout.consume_tokens(max(0, min(count, lockout.policy.burst)), now)


class LogThrottle:
    """Passes the first entry of each key, and its repeats at doubling intervals until they stop."""

    def __init__(self) -> None:
        self._states: dict[Hashable, tuple[float, float, float]] = {}

    def should_log(self, key: Hashable, now: float) -> bool:
        last_seen_at, due_at, interval = self._states.get(key, (-inf, -inf, _FIRST_LOG_INTERVAL_SECONDS))
        if now - last_seen_at >= _LOG_RESET_SECONDS:
            due_at, interval = now, _FIRST_LOG_INTERVAL_SECONDS
        if now < due_at:
            self._states[key] = (now, due_at, interval)
            return False
        self._states[key] = (now, now + interval, min(2 * interval, _MAX_LOG_INTERVAL_SECONDS))
        return True


class Conditions:
    """Persistent faults and their details. Logging of one that flaps is throttled."""

    def __init__(self) -> None:
        self.active: dict[Reason, str] = {}
        self._logged: set[Reason] = set()
        self._throttle = LogThrottle()

    def set_detail(self, reason: Reason, detail: str | None) -> None:
        """Activate the condition `reason`, or clear it if `detail` is None."""
        if detail is None:
            self.active.pop(reason, None)
        else:
            self.active[reason] = detail

    def drain_transitions(self, now: float) -> list[tuple[Reason, str | None]]:
        """Return the transitions to log: (reason, detail) for a start, and (reason, None) for an end."""
        ended = self._logged - self.active.keys()
        started = [
            reason
            for reason in self.active
            if reason not in self._logged and self._throttle.should_log(reason, now)
        ]
        self._logged = self._logged.difference(ended).union(started)
        return [(reason, self.active.get(reason)) for reason in (*sorted(ended), *started)]
