import csv
import io
import os
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from edgeface.access.events import Event, FaceEvidence, Kind, Method
from edgeface.errors import EdgefaceError
from edgeface.management.services.events import format_local_time, parse_time
from edgeface.site.collection import add_events
from edgeface.site.erasure import remove_people
from edgeface.site.labels import Mark, set_label
from edgeface.site.people import get_person_by_name
from tests.support.api_door import sync_all
from tests.support.commands import parse_json_lines, run_enroll
from tools.harness.sites import add_people

NAMES = ["Zoë", "李雷", "نرگس", "O'Neil", "a/b", "#+", "<b>", 'a,"b";=c', "=1+1", "@x", "-2", "\uff1dSUM(1)"]


def make_grant(subject_id, age_seconds=0):
    return Event(Kind.GRANTED, time.time() - age_seconds, True, Method.CARD, subject_id=subject_id)


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def test_events_csv_keeps_names_and_escapes_formulas(tmp_path, site, door):
    door.log.append(map(make_grant, add_people(site, NAMES)))
    ascii_environment = os.environ | {
        "LANG": "C",
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONCOERCECLOCALE": "0",
    }
    run_enroll(site.directory, "sync", env=ascii_environment)
    assert door.get_names() > set(NAMES)
    assert [
        event["name"]
        for event in parse_json_lines(run_enroll(site.directory, "events", "--json", env=ascii_environment))
    ] == NAMES
    table = run_enroll(site.directory, "events", env=ascii_environment).stdout
    assert all(name in table for name in NAMES)
    run_enroll(site.directory, "events", "--csv", tmp_path / "events.csv", env=ascii_environment)
    written = (tmp_path / "events.csv").read_text(encoding="utf-8")
    assert written.startswith("\ufeff")
    assert [row["name"] for row in parse_csv(written)] == NAMES[:-4] + [f"'{name}" for name in NAMES[-4:]]


def test_events_csv_counts_damaged_event_and_exports_others(site, door, enroll):
    door.append_notices(*"abc")
    with closing(sqlite3.connect(door.state.audit_path)) as db, db:
        db.execute("UPDATE entries SET body = 'rubbish' WHERE sequence = 2")
    sync = enroll("sync", ok=False)
    assert sync.returncode == 3
    assert "altered or damaged" in sync.stderr
    export = enroll("events", "--csv", "-")
    assert [row["reason"] or row["detail"] for row in parse_csv(export.stdout)] == ["a", "event_damaged", "c"]
    assert "marked so: 1." in export.stderr


def test_events_filters_select_matching_events(site, door, enroll):
    ann, bob = (get_person_by_name(site, name).id for name in ("Ann", "Bob"))
    door.log.append(
        [
            make_grant(ann, age_seconds=9000),
            make_grant(bob),
            make_grant(ann),
            Event(Kind.ALARM, 1e300, reason="tamper"),
        ]
    )
    sync_all(site)

    def list_ids(*flags):
        return [event["id"] for event in parse_json_lines(enroll("events", "--json", *flags))]

    assert list_ids("--person", "ann", "--door", "Front", "--since", "2h") == [3]
    assert list_ids("--kind", "granted", "--method", "card", "--limit", 2) == [2, 3]
    assert list_ids("--reason", "tamper", "--until", "today") == [4]
    assert "no door named back" in enroll("events", "--door", "back", ok=False).stderr
    remove_people(site, [bob])
    table = enroll("events").stdout
    assert "(removed)" in table
    assert "Bob" not in table


def test_parse_time_uses_site_zone():
    paris = ZoneInfo("Europe/Paris")

    def format_utc(text, **options):
        return f"{datetime.fromtimestamp(parse_time(text, paris, **options), UTC):%d %H:%M}"

    assert (format_utc("2027-03-28"), format_utc("28 March 2027", end_of_day=True)) == (
        "27 23:00",
        "28 22:00",
    )
    assert (format_utc("2027-03-28 14:30"), format_utc("2027-03-28T14:30Z")) == ("28 12:30", "28 14:30")
    for invalid in ("01/02/2027", "soon", "25:00"):
        with pytest.raises(EdgefaceError):
            parse_time(invalid, paris)


def make_denial(nearest_id, score=0.123456):
    face = FaceEvidence("lbp", 0.6, 3, 1, 1, nearest_id, score, quality=1.0)
    return Event(Kind.DENIED, time.time(), True, Method.FACE, "unknown_face", face=face)


def store_events(site, *events, door="front"):
    add_events(site, door, [(None, event) for event in events])


def test_events_person_filter_matches_partial_name_denials_and_labels(site, enroll):
    zoe, bob = *add_people(site, ["Zoë Müller"]), get_person_by_name(site, "Bob").id
    store_events(site, make_grant(zoe), make_denial(zoe), make_denial(bob), make_denial(bob), make_grant(bob))
    set_label(site, 3, Mark.REFUSED, zoe)
    assert [event["id"] for event in parse_json_lines(enroll("events", "--json", "--person", "zoe"))] == [
        1,
        2,
        3,
    ]
    rows = parse_csv(enroll("events", "--csv", "-", "--person", "muller", "--limit", 2).stdout)
    assert [(row["id"], row["nearest"], row["label"], row["label_name"]) for row in rows] == [
        ("2", "Zoë Müller", "", ""),
        ("3", "Bob", "refused", "Zoë Müller"),
    ]
    assert (rows[0]["score"], rows[0]["runner_up_score"], rows[0]["quality"]) == ("0.1235", "", "1.0")
    assert "no person named" in enroll("events", "--person", "nobody", ok=False).stderr


def test_events_start_after_end_is_refused(enroll):
    assert "not after the start" in enroll("events", "--since", "today", "--until", "3d", ok=False).stderr


def test_events_untrusted_clock_shows_same_time_in_every_format(site, enroll):
    store_events(site, Event(Kind.NOTICE, 5.0, clock_trusted=False))
    (row,) = parse_csv(enroll("events", "--csv", "-").stdout)
    assert (row["clock_trusted"], row["door_time"]) == ("False", "1970-01-01T00:00:05+00:00")
    assert abs(datetime.fromisoformat(row["time"]).timestamp() - time.time()) < 600
    assert parse_json_lines(enroll("events", "--json"))[0]["time"] == row["time"]
    assert f"{row['time'][:19].replace('T', ' ')}?" in enroll("events").stdout


@pytest.mark.parametrize(
    "zone", ["Europe/Paris", "Asia/Kathmandu", "Australia/Lord_Howe", "America/St_Johns"]
)
def test_events_csv_times_equal_datetime_across_offset_changes(site, enroll, zone):
    site.configure(time_zone=zone, retention_days=36_500)
    start = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
    times = [start + 1777.25 * index for index in range(15_000)]  # Three batches, and into November.
    store_events(site, *(Event(Kind.NOTICE, at) for at in times))
    rows = parse_csv(enroll("events", "--csv", "-").stdout)
    assert [row["time"] for row in rows] == [format_local_time(at, ZoneInfo(zone), "T") for at in times]


def test_events_csv_never_overwrites_site_database(site, enroll):
    assert "site's own files" in enroll("events", "--csv", site.directory / "site.db", ok=False).stderr
    site.check()


def test_attendance_lists_first_and_last_entry_of_each_local_day(site, enroll):
    site.configure(time_zone="America/New_York", retention_days=36_500)
    ann, formula = get_person_by_name(site, "Ann").id, *add_people(site, ["=1+1"])

    def make_entry(subject_id, utc_time, kind=Kind.GRANTED, detail=None):
        at = datetime.fromisoformat(f"2026-03-{utc_time}Z").timestamp()
        return Event(kind, at, True, Method.CARD, subject_id=subject_id, detail=detail)

    store_events(site, make_entry(ann, "07T14:00"), make_entry(ann, "07T15:00"), make_entry(ann, "09T04:00"))
    store_events(
        site,
        make_entry(ann, "07T12:00", Kind.DENIED),
        make_entry(ann, "07T13:00", detail="replayed from a recording"),
        make_entry(None, "07T13:30"),
        make_entry(ann, "08T04:59"),
        make_entry(formula, "09T03:59"),
        door="back",
    )
    rows = parse_csv(enroll("report", "attendance").stdout)
    assert [list(row.values())[:7] for row in rows] == [
        ["2026-03-07", "Ann", "09:00:00", "front", "23:59:00", "back", "3"],
        ["2026-03-08", "'=1+1", "23:59:00", "back", "23:59:00", "back", "1"],
        ["2026-03-09", "Ann", "00:00:00", "front", "00:00:00", "front", "1"],
    ]
    assert (
        len(parse_csv(enroll("report", "attendance", "--person", "ann", "--since", "2026-03-08").stdout)) == 1
    )
