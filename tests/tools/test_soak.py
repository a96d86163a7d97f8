"""Each of the soak's checks must be able to fail."""

import pytest

from tools.stress.soak import checks
from tools.stress.soak.record import Grant, Record, Restriction, Visit

MEMBER_VISIT = Visit("face", "Ada", True, 9, "clip 1", 11)
CARD_VISIT = Visit("card", "Ada", True, 9, "card 1", 11)
STRANGER_VISIT = Visit("face", None, False, 9, "clip 2", 11)
GRANT = Grant(10, "clip 1", "Ada")


def count_failures(results):
    return sum(not result.passed for result in results)


@pytest.mark.parametrize(
    ("visits", "restrictions", "grants", "expected"),
    [
        pytest.param([MEMBER_VISIT], [], [GRANT], 0, id="authorized"),
        pytest.param([MEMBER_VISIT], [], [Grant(99, "clip 1", "Ada")], 0, id="slow"),
        pytest.param([MEMBER_VISIT], [Restriction("Ben", 5)], [GRANT], 0, id="other removed"),
        pytest.param([MEMBER_VISIT], [], [GRANT, Grant(10, "clip 1", "Ben")], 1, id="other name"),
        pytest.param([MEMBER_VISIT], [], [GRANT, Grant(8, "clip 1", "Ada")], 1, id="before visit"),
        pytest.param(
            [MEMBER_VISIT, STRANGER_VISIT], [], [GRANT, Grant(10, "clip 2", "Ada")], 1, id="stranger"
        ),
        pytest.param([CARD_VISIT], [], [Grant(10, "card 1", "Ada")] * 2, 1, id="repeated"),
        pytest.param([MEMBER_VISIT], [Restriction("Ada", 9.999)], [GRANT], 1, id="removed"),
        pytest.param([MEMBER_VISIT], [Restriction(None, 9.999)], [GRANT], 1, id="lockdown"),
        pytest.param([MEMBER_VISIT], [], [], 1, id="never granted"),
    ],
)
def test_check_grants_fails_on_wrong_or_missing_grant(visits, restrictions, grants, expected):
    assert count_failures(checks.check_grants(Record(visits, restrictions, grants), 1)) == expected


@pytest.mark.parametrize(
    ("lock_history", "expected"),
    [
        ([(10, 1), (11, 0)], 0),
        ([(10, 1), (12, 0)], 1),
        ([(10, 1), (11, 0), (20, 1), (21, 0)], 1),
        ([(10, 1)], 1),
    ],
    ids=["on time", "late", "no cause", "never locked"],
)
def test_check_unlocks_fails_on_late_or_uncaused_unlock(lock_history, expected):
    record = Record(grants=[GRANT])
    assert count_failures(checks.check_unlocks(record, lock_history, 1)) == expected


@pytest.mark.parametrize(("delivery_seconds", "expected"), [([0.5], 0), ([0.5, 11], 1), ([], 1)])
def test_check_deliveries_fails_on_slow_or_no_delivery(delivery_seconds, expected):
    assert count_failures(checks.check_deliveries(Record(delivery_seconds=delivery_seconds))) == expected


@pytest.mark.parametrize(
    ("logged_count", "collected_count", "expected"), [(1, 1, 0), (0, 0, 1), (1, 0, 1), (1, 2, 1)]
)
def test_check_events_fails_on_lost_or_repeated_event(logged_count, collected_count, expected):
    keys, record = (
        [("granted", 1, None)],
        Record(output_lines=[(10, {"event": "granted", "at": 1, "reason": None})]),
    )
    assert (
        count_failures(checks.check_events(record, keys * logged_count, keys * collected_count, 1))
        == expected
    )


@pytest.mark.parametrize(("leak_per_sample", "expected"), [(0, 0), (1, 1)])
def test_check_memory_fails_on_growth(leak_per_sample, expected):
    samples = [{"server": 100 + leak_per_sample * index} for index in range(8)]
    assert count_failures(checks.check_memory(Record(memory_samples=samples))) == expected


@pytest.mark.parametrize(("late_count", "expected"), [(8, 0), (9, 1)])
def test_check_idle_counts_fails_on_one_leaked_descriptor(late_count, expected):
    counts = [{"server descriptors": count} for count in (8, late_count)]
    assert count_failures(checks.check_idle_counts(Record(idle_counts=counts))) == expected
