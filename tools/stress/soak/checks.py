"""Compares the door's behavior with the soak's record. `speed` is the factor of the door's clock."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from math import inf
from statistics import median
from typing import NamedTuple

from edgeface.access.events import Kind
from tools.stress.soak.record import UNLOCK_SECONDS, EventKey, Grant, Record, Visit

# In real time.
MAX_OVERRUN_SECONDS = 0.25
MAX_RELOCK_SECONDS = 3.0
MAX_DELIVERY_SECONDS = 10.0

MAX_GROWTH_MEGABYTES = 3.0


class CheckResult(NamedTuple):
    passed: bool
    description: str


def _list_causing_visits(record: Record, grant: Grant) -> list[Visit]:
    """Return the authorized visits so far that presented the input of `grant`, as the granted person."""
    return [
        visit
        for visit in record.visits
        if visit.is_authorized
        and (visit.cause, visit.name) == (grant.cause, grant.name)
        and visit.start <= grant.timestamp
    ]


def check_grants(record: Record, speed: float) -> Iterator[CheckResult]:
    """Match each grant to its input, not to a time window, so that a slow machine changes no result."""
    wrong_grants, delays = [], defaultdict[str, float](float)
    grant_counts, counts_by_cause = Counter[str](), Counter[str]()
    for grant in record.grants:
        visits = _list_causing_visits(record, grant)
        counts_by_cause[grant.cause] += 1
        is_restricted = grant.name and any(
            restriction.name in (grant.name, None) and restriction.start < grant.timestamp < restriction.end
            for restriction in record.restrictions
        )
        # A face that stays in view may be granted again, but any other input counts once.
        is_repeated = visits and visits[-1].method != "face" and counts_by_cause[grant.cause] > len(visits)
        if is_restricted or is_repeated or not visits:
            wrong_grants.append(
                f"{grant.name} for {grant.cause}{', while restricted' if is_restricted else ''}"
            )
        if visits:
            method = visits[-1].method
            grant_counts[method] += 1
            delays[method] = max(delays[method], (grant.timestamp - visits[-1].end) / speed)
    summary = f"wrong grants: {len(wrong_grants)} of {len(record.grants):,} {wrong_grants[:5] or ''}"
    yield CheckResult(not wrong_grants, summary)
    for method in sorted({visit.method for visit in record.visits}):
        visit_counts = Counter(visit.is_authorized for visit in record.visits if visit.method == method)
        # A door that never opened would pass every other check.
        yield CheckResult(
            grant_counts[method] >= visit_counts[True] / 4,
            f"{method}: {grant_counts[method]:,} grants, "
            f"{visit_counts[True]:,} authorized visits, {visit_counts[False]:,} others; "
            f"at most {delays[method]:.2f} s after a visit",
        )


def check_unlocks(
    record: Record, lock_history: list[tuple[float, int]], speed: float
) -> Iterator[CheckResult]:
    grant_times = [grant.timestamp for grant in record.grants]
    uncaused_count, overruns, relock_delays, locked_at = 0, [], [], -inf
    for (start, level), (end, _) in pairwise([*lock_history, (inf, 0)]):
        if not level:
            locked_at = start
            continue
        uncaused_count += not any(locked_at <= timestamp <= start for timestamp in grant_times)
        if kill_times := [timestamp for timestamp in record.kill_times if locked_at <= timestamp <= end]:
            relock_delays.append((end - kill_times[0]) / speed)
        else:
            last_grant_time = max(
                [start, *(timestamp for timestamp in grant_times if start <= timestamp <= end)]
            )
            overruns.append((end - last_grant_time - UNLOCK_SECONDS) / speed)
    overrun, relock_delay = max(overruns, default=0), max(relock_delays, default=0)
    yield CheckResult(
        not uncaused_count, f"unlocks without a cause: {uncaused_count} of {len(overruns + relock_delays):,}"
    )
    yield CheckResult(overrun <= MAX_OVERRUN_SECONDS, f"longest unlock overrun: {overrun * 1000:.0f} ms")
    yield CheckResult(
        relock_delay <= MAX_RELOCK_SECONDS, f"longest relock after a kill: {relock_delay * 1000:.0f} ms"
    )


def check_deliveries(record: Record) -> Iterator[CheckResult]:
    longest = max(record.delivery_seconds, default=inf)
    description = f"restrictions delivered: {len(record.delivery_seconds)}, the slowest in {longest:.1f} s"
    yield CheckResult(longest <= MAX_DELIVERY_SECONDS, description)


def check_events(
    record: Record, logged: list[EventKey], collected: list[EventKey], speed: float
) -> Iterator[CheckResult]:
    commit_delay = 2 * speed  # An event just before a kill may not have been committed.
    printed = {
        (line["event"], line["at"], line["reason"])
        for timestamp, line in record.output_lines
        if line["event"] in Kind
        and all(abs(timestamp - kill_time) >= commit_delay for kill_time in record.kill_times)
    }
    lost = (printed | record.committed_events) - set(logged)
    yield CheckResult(
        not lost, f"events lost from the door's log: {len(lost)} of {len(logged) + len(lost):,}"
    )
    difference = (Counter(logged) - Counter(collected)) + (Counter(collected) - Counter(logged))
    yield CheckResult(
        not difference,
        f"events lost or repeated by the server: {difference.total()} {list(difference)[:3] or ''}",
    )


def check_memory(record: Record) -> Iterator[CheckResult]:
    """Compare the second quarter of the samples with the last. The first quarter is warm-up."""
    quarter = len(record.memory_samples) // 4
    for name in record.memory_samples[0]:
        values = [sample[name] for sample in record.memory_samples]
        early, late = median(values[quarter : 2 * quarter]), median(values[-quarter:])
        yield CheckResult(late - early <= MAX_GROWTH_MEGABYTES, f"{name} MB: {early:.1f}, then {late:.1f}")


def check_idle_counts(record: Record) -> Iterator[CheckResult]:
    early, late = record.idle_counts
    for name in early:
        yield CheckResult(late[name] <= early[name], f"{name}: {early[name]}, then {late[name]}")
