import itertools
import random
import shutil
import time
from contextlib import closing
from importlib.resources import files

import pytest

from edgeface.access.events import Event, Kind, Method
from edgeface.errors import EdgefaceError
from edgeface.management.services.alarms import list_open_alarms
from edgeface.protocol.audit_log import AuditLog
from edgeface.site import events
from edgeface.site.collection import add_events, refresh_events
from edgeface.site.database import Site
from edgeface.site.events import EventFilter
from edgeface.storage.database import open_database
from edgeface.vision.pipeline_config import PipelineConfig
from tests.support.api_door import list_collected, make_notices

DAY_SECONDS = 86_400


@pytest.fixture
def site(tmp_path):
    with Site.create(tmp_path / "site", PipelineConfig.from_names("lbp"), "x") as site:
        yield site


def store_events(site, new_events, door="front"):
    add_events(site, door, [(None, event) for event in new_events])


@pytest.mark.parametrize("min_scan_share", [-1, 1], ids=["scan by time", "merge indexes"])
def test_find_events_every_filter_matches_linear_search(site, monkeypatch, min_scan_share):
    monkeypatch.setattr(events, "_MIN_SCAN_SHARE", min_scan_share)
    rng, start = random.Random(0), int(time.time()) - 100
    choices = ([Kind.GRANTED, Kind.DENIED], [Method.FACE, None], ["no_turn", None], ["ann", "bob", None])
    for door in ("front", "back"):
        drawn = ([rng.choice(values) for values in choices] for _ in range(100))
        store_events(
            site,
            [Event(kind, start + rng.randrange(20), True, *other_fields) for kind, *other_fields in drawn],
            door,
        )
    all_events = list(events.iter_events(site))
    assert len(all_events) == 200

    filters = (
        ["back"],
        [Kind.DENIED, Kind.ALARM],
        [Method.FACE],
        ["no_turn"],
        ["ann"],
        [start + 5],
        [start + 15],
    )
    for values in itertools.product(*([None, *options] for options in filters)):
        *facets, since, until = values
        expected = [
            site_event.id
            for site_event in all_events
            for event in [site_event.event]
            for actual in [(site_event.door_id, event.kind, event.method, event.reason, event.subject_id)]
            if all(criterion in (None, value) for criterion, value in zip(facets, actual, strict=True))
            and (since or 0) <= event.at < (until or 4e9)
        ]
        paged = []
        while page := events.find_events(site, EventFilter(*values), 7, paged[-1] if paged else None):
            paged += [site_event.id for site_event in page]
        assert paged[::-1] == expected
        assert [site_event.id for site_event in events.iter_events(site, EventFilter(*values))] == expected
        newest = events.iter_events(site, EventFilter(*values), 3)
        assert [site_event.id for site_event in newest] == expected[-3:]
        arrived = events.list_events_collected_after(site, 50, EventFilter(*values))
        assert [site_event.id for site_event in arrived] == sorted(
            event_id for event_id in expected if event_id > 50
        )


def test_expire_events_ignores_untrusted_clock(site):
    site.configure(retention_days=30)
    store_events(
        site,
        make_notices("too old", at=time.time() - 31 * DAY_SECONDS)
        + make_notices("recent", at=time.time() - 29 * DAY_SECONDS),
    )
    store_events(site, [Event(Kind.NOTICE, 5.0, False, detail="in 1970")])
    refresh_events(site)
    assert list_collected(site) == ["recent", "in 1970"]
    assert b"too old" not in (site.directory / "site.db").read_bytes()


def test_expire_events_deletes_every_batch(site, monkeypatch):
    monkeypatch.setattr(events, "_EXPIRY_BATCH_SIZE", 2)
    store_events(site, make_notices(*"abcde", at=time.time() - 91 * DAY_SECONDS) + make_notices("recent"))
    events.expire_events(site)
    assert list_collected(site) == ["recent"]


def test_add_events_untrusted_clock_keeps_log_order(site):
    yesterday = time.time() - DAY_SECONDS
    store_events(
        site,
        [
            *make_notices("a", at=yesterday),
            Event(Kind.NOTICE, 5.0, False, detail="b"),
            *make_notices("c", at=yesterday + 9),
        ],
    )
    assert [site_event.event.detail for site_event in events.iter_events(site)] == ["a", "b", "c"]


def test_iter_events_corrupt_row_hides_no_other(site):
    store_events(site, make_notices(*"abc"))
    site.db.execute("UPDATE events SET kind = CAST(x'ff' AS TEXT) WHERE detail = 'b'")
    assert list_collected(site) == ["a", "event_damaged", "c"]


def test_refresh_events_collects_local_log_once(site):
    (site.directory / "local").mkdir()
    AuditLog(site.directory / "local" / "audit.db").append(make_notices("a", "b"))
    refresh_events(site)
    refresh_events(site)
    assert [(site_event.door, site_event.event.detail) for site_event in events.iter_events(site)] == [
        ("local", "a"),
        ("local", "b"),
    ]


@pytest.mark.parametrize("event_id", [0, 1, 10**30])
def test_get_event_unknown_id_raises(site, event_id):
    with pytest.raises(EdgefaceError, match="no event"):
        events.get_event(site, event_id)


def test_migration_from_version_1_opens_existing_alarms(tmp_path):
    shutil.copytree(files("edgeface.site") / "schema" / "1", tmp_path / "schema" / "1")
    with closing(open_database(tmp_path / "site.db", tmp_path / "schema")) as db:
        db.execute("INSERT INTO logs (door_id, name) VALUES ('d', 'front')")
        for category, kind in enumerate(["notice", "alarm"]):
            db.execute(
                "INSERT INTO event_categories (id, door_id, kind) VALUES (?, 'd', ?)", (category, kind)
            )
            columns = "category, door_id, filed_at, kind, at, clock_trusted"
            db.execute(f"INSERT INTO events ({columns}) VALUES (?, 'd', 1, ?, 1, 1)", (category, kind))
    with Site.open(tmp_path) as site:
        assert [alarm.id for alarm in list_open_alarms(site)] == [2]
        assert len(events.find_events(site)) == 2
