import os
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from edgeface.access.events import Event, FaceEvidence, Kind, Method
from edgeface.protocol.audit_log import CAPACITY, AuditLog
from edgeface.site.collection import collect_pages, get_collected_position
from edgeface.site.database import Site
from edgeface.storage.database import NewerSchemaError
from edgeface.vision.pipeline_config import PipelineConfig
from tests.support.api_door import list_collected, make_notices

DAY = 86_400


@pytest.fixture
def log(tmp_path):
    return AuditLog(tmp_path / "audit.db")


@pytest.fixture
def site(tmp_path):
    with Site.create(tmp_path / "site", PipelineConfig.from_names("lbp"), "x") as site:
        yield site


def collect_log(site, log):
    return collect_pages(site, "door", log.iter_pages(get_collected_position(site, "door")))


def list_details(log):
    return [event.reason or event.detail for event in log.iter_events()]


def execute_statement(log, statement):
    with closing(sqlite3.connect(log.path)) as db, db:
        db.execute(statement)


def test_append_round_trips_event_in_private_file(log):
    face = FaceEvidence("lbp/x", 0.61, 40, 3, 5, "a", 0.72, "b", 0.31, 0.9)
    event = Event(Kind.GRANTED, 1.8e9, False, Method.FACE, "from a newer door", "a", face, '李 "=1+1"\n')
    log.append([event, *make_notices("bad \udcff name")])
    first, second = AuditLog(log.path).iter_events()
    assert first == event
    assert second.detail == "bad ? name"
    assert log.path.stat().st_mode & 0o077 == 0


def test_append_over_capacity_drops_oldest_and_site_detects_it(tmp_path, site):
    assert CAPACITY >= 500_000
    log = AuditLog(tmp_path / "audit.db", capacity=3)
    log.append(make_notices(1))
    collect_log(site, log)
    log.append(make_notices(2, 3, 4, 5, 6))
    assert list_details(log) == ["4", "5", "6"]
    collect_log(site, log)
    assert list_collected(site) == ["1", "events_dropped", "4", "5", "6"]


def test_prune_keeps_untrusted_times_until_later_event_expires(log):
    now = 1000 * DAY
    untrusted_events = [Event(Kind.NOTICE, 0, False, detail=name) for name in ("early boot", "late boot")]
    log.append(
        [
            untrusted_events[0],
            *make_notices("old", at=now - 31 * DAY),
            untrusted_events[1],
            *make_notices("new", at=now - DAY),
        ]
    )
    log.prune(now, 30)
    assert list_details(log) == ["late boot", "new"]
    assert b"early boot" not in log.path.read_bytes()


def test_prune_of_collected_events_reports_no_gap(log, site):
    log.append(make_notices(*range(6000)))
    collect_log(site, log)
    log.prune(4e9, 1)
    assert list_details(log) == []
    log.append(make_notices("next"))
    assert not collect_log(site, log).faults
    assert list_collected(site) == [*map(str, range(6000)), "next"]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("UPDATE entries SET body = replace(body, '\"c\"', '\"x\"')", "a b event_damaged d e"),
        ("UPDATE entries SET body = x'ff00' WHERE sequence = 3", "a b event_damaged d e"),
        ("UPDATE entries SET digest = 'x' WHERE sequence = 3", "a b event_damaged d e"),
        ("DELETE FROM entries WHERE sequence = 3", "a b events_missing d e"),
        ("DELETE FROM entries WHERE sequence = 2", "a events_missing c d e"),
        ("DELETE FROM entries WHERE sequence = 5", "a b c d event_damaged"),
        ("DELETE FROM entries WHERE sequence > 3", "a b c events_missing event_damaged"),
    ],
)
def test_collect_edited_log_reports_fault_once(log, site, statement, expected):
    log.append(make_notices("a"))
    collect_log(site, log)
    log.append(make_notices(*"bcde"))
    execute_statement(log, statement)
    assert collect_log(site, log).faults
    log.append(make_notices("f"))
    assert not collect_log(site, log).faults
    assert list_collected(site) == [*expected.split(), "f"]


@pytest.mark.parametrize("later_details", ["", "x", "xyz"])
def test_collect_rolled_back_log_reports_replacement_without_duplicates(log, site, later_details):
    log.append(make_notices(*"ab"))
    earlier = log.path.read_bytes()
    log.append(make_notices(*"cd"))
    collect_log(site, log)
    log.path.write_bytes(earlier)
    log.append(make_notices(*later_details))
    collect_log(site, log)
    collect_log(site, log)
    assert list_collected(site) == [*"abcd", "log_replaced", *later_details]


def test_collect_repeated_page_adds_only_new_events(log, site):
    log.append(make_notices(*"ab"))
    early = log.read_page(None)
    log.append(make_notices(*"cd"))
    late = log.read_page(None)
    collect_pages(site, "door", [early, early, late, early, late])
    assert list_collected(site) == [*"abcd"]


def test_corrupt_file_is_kept_and_replaced(log):
    log.append(make_notices("lost"))
    log.path.write_bytes(b"rubbish" * 1000)
    log.append(make_notices("kept"))
    assert list_details(log) == ["log_damaged", "kept"]
    assert log.damaged_path.read_bytes() == b"rubbish" * 1000

    os.utime(log.damaged_path, (0, 0))
    log.prune(100 * DAY, 30)
    assert not log.damaged_path.exists()


def test_corrupt_page_loses_only_its_events(log, site):
    log.append(make_notices(*range(1000)))
    content = bytearray(log.path.read_bytes())
    page = content.index(b'"detail":"500"') // 4096 * 4096
    content[page : page + 4096] = bytes(4096)
    log.path.write_bytes(content)
    assert collect_log(site, log).faults == {"events_missing": 1, "log_damaged": 1}
    kept = [int(detail) for detail in list_collected(site) if detail.isdigit()]
    assert kept == sorted(set(kept))
    assert (kept[0], kept[-1]) == (0, 999)
    assert len(kept) > 950


def test_flipped_bit_is_detected_and_log_continues(tmp_path, log, site):
    log.append(make_notices(*range(120)))
    original, generator = log.path.read_bytes(), random.Random(0)
    offsets = [
        *range(16, 100, 4),
        *(page + n for page in range(0, len(original), 4096) for n in (0, 4, 9, 4090)),
    ]
    for index, offset in enumerate(
        offsets + generator.sample([p for p, byte in enumerate(original) if byte], 60)
    ):
        damaged = AuditLog(tmp_path / f"{index}.db")
        damaged.path.write_bytes(
            original[:offset]
            + bytes([original[offset] ^ 1 << generator.randrange(8)])
            + original[offset + 1 :]
        )
        damaged.append(make_notices("after"))
        site.db.execute("DELETE FROM events")
        faults = collect_pages(site, f"door {index}", damaged.iter_pages(None)).faults
        kept = [detail for detail in list_collected(site) if detail.isdigit()]
        assert "after" in list_collected(site), offset
        assert len(kept) == len(set(kept)), offset
        assert faults or kept == [*map(str, range(120))], offset


def test_concurrent_appends_keep_one_chain(log, site):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda index: AuditLog(log.path).append(make_notices(index)), range(20)))
    assert not collect_log(site, log).faults
    assert sorted(map(int, list_collected(site))) == [*range(20)]


def test_newer_schema_raises_and_leaves_file_untouched(log):
    log.append(make_notices("kept"))
    execute_statement(log, "PRAGMA user_version=2")
    content = log.path.read_bytes()
    for action in (lambda: log.append(make_notices("new")), log.read_page, lambda: log.prune(4e9, 1)):
        with pytest.raises(NewerSchemaError, match="newer edgeface"):
            action()
    assert log.path.read_bytes() == content and not log.damaged_path.exists()
