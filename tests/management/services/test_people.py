"""The people, credential, enrollment and guest services, and the migration from 0.1.0."""

import sqlite3
import tarfile
import time
from contextlib import closing
from datetime import UTC, date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from edgeface.access.decision import find_denial_reason
from edgeface.access.events import Event, Kind, Method
from edgeface.access.reasons import Reason
from edgeface.errors import EdgefaceError
from edgeface.management.services import credentials
from edgeface.management.services.enrollment import Photo, enroll_photos
from edgeface.management.services.groups import allow_door, create_group
from edgeface.management.services.guests import create_guest
from edgeface.management.services.people import create_person, remove_person, update_person, withdraw_consent
from edgeface.site import people
from edgeface.site.change_log import list_changes
from edgeface.site.collection import add_events
from edgeface.site.credentials import compute_pin_hash
from edgeface.site.database import Site
from edgeface.site.door_rules import build_rules
from edgeface.site.revisions import get_revision
from tests.support.sites import add_offline_door, create_lbp_site, write_photos


@pytest.fixture
def site(tmp_path):
    with create_lbp_site(tmp_path / "site") as site:
        yield site


def search_names(site, *arguments, **filters):
    return [person.name for person in people.list_people(site, *arguments, **filters)]


def test_list_people_searches_and_orders_without_accents(site):
    names = ["Adam", "Édith Piaf", "Eve", "Łukasz", "Mia Strauß", "Øystein", "Zoë Müller", "王小明"]
    for name in reversed(names):
        create_person(site, name, {"external_id": "E7", "cards": ["123:45678"]} if name == "Eve" else {})
    assert search_names(site) == names
    assert search_names(site, "", 2, 1) == names[1:3]
    searches = {
        "zoe": 6,
        "MULLER, zo": 6,
        "lukasz": 3,
        "strauss": 4,
        "oyst": 5,
        "小": 7,
        "e7": 2,
        "8106606": 2,
    }
    for search, index in searches.items():
        assert (search_names(site, search), people.count_people(site, search)) == ([names[index]], 1)
    assert not search_names(site, "%")


def test_list_people_filters_by_group_and_door(site):
    create_person(site, "Everywhere")
    front_id, back_id, group_id = (
        add_offline_door(site, "a"),
        add_offline_door(site, "b"),
        create_group(site, "g"),
    )
    allow_door(site, group_id, front_id, None)
    create_person(site, "Member", {"group_ids": [group_id]})
    create_person(site, "Nowhere")
    assert search_names(site, group_id=group_id) == ["Member"]
    assert search_names(site, door_id=front_id) == ["Everywhere", "Member"]
    assert search_names(site, door_id=back_id) == ["Everywhere"]


def test_namesakes_each_need_an_external_id(site):
    first_id = create_person(site, "Ann Lee", {"external_id": "1"})
    create_person(site, "ann lee", {"external_id": "2"})
    for operation, cause in [
        (lambda: create_person(site, "Ann Lee"), "each need an id"),
        (lambda: update_person(site, first_id, {"external_id": None}), "each need an id"),
        (lambda: create_person(site, "Bob", {"external_id": "002"}), "already belongs"),
        (lambda: people.get_person_by_name(site, "Ann Lee"), "2 people have that name"),
    ]:
        with pytest.raises(EdgefaceError, match=cause):
            operation()
    assert people.get_person_by_name(site, "1").id == first_id


def test_services_log_changes_without_personal_data(site):
    subject_id = create_person(site, "Ann Lee")
    credentials.add_card(site, subject_id, "8106606")
    credentials.set_pin(site, subject_id, "731942")
    update_person(site, subject_id, {"name": "Ann Ray", "suspended": True, "last_day": date(2030, 1, 1)})
    update_person(site, subject_id, {"suspended": True})
    withdraw_consent(site, subject_id)
    remove_person(site, subject_id)
    changes = list_changes(site)[::-1]
    assert [change.action for change in changes] == [
        *("person.add", "card.add", "pin.set", "person.rename", "person.dates", "person.suspend"),
        *("consent.withdraw", "person.remove"),
    ]
    assert not any(change.detail or change.subject_name for change in changes)
    content = (site.directory / "site.db").read_bytes().lower()
    assert not any(text in content for text in (b"ann lee", b"ann ray", b"8106606"))


@pytest.mark.parametrize(
    ("operation", "cause"), [(remove_person, "removed"), (withdraw_consent, "withdrawn")]
)
def test_enroll_photos_after_concurrent_removal_or_withdrawal_stores_nothing(
    site, tmp_path, operation, cause
):
    def run_during_extraction(items, label, total):
        with Site.open(site.directory) as other_site:
            operation(other_site, subject_id)
        return items

    subject_id = create_person(site, "Ann")
    photos = [Photo("a", *write_photos(tmp_path, 5, [0]))]
    with pytest.raises(EdgefaceError, match=cause):
        enroll_photos(
            site, subject_id, photos, update={"consent_day": date(2026, 1, 1)}, progress=run_during_extraction
        )
    assert not site.db.execute("SELECT * FROM samples").fetchall()
    assert people.count_people(site) == (operation is withdraw_consent)


def test_enroll_photos_after_concurrent_rename_updates_same_person(site, tmp_path):
    def rename_person(items, label, total):
        update_person(site, subject_id, {"name": "Bea"})
        return items

    subject_id = create_person(site, "Ann")
    enroll_photos(site, subject_id, [Photo("a", *write_photos(tmp_path, 5, [0]))], progress=rename_person)
    assert [(person.name, person.photos) for person in people.list_people(site)] == [("Bea", 1)]


def decide_at(site, door_id, timestamp):
    rules = build_rules(site, door_id)
    return find_denial_reason(
        *rules.subjects, rules, datetime.fromtimestamp(timestamp, ZoneInfo(rules.time_zone))
    )


def test_guest_pin_is_valid_only_in_period(site):
    door_id, start = add_offline_door(site, "Front"), datetime(2031, 3, 1, 9, tzinfo=UTC).timestamp()
    guest = create_guest(site, "Plumber", start, start + 3600)
    assert build_rules(site, door_id).subjects[0].pin_hash == compute_pin_hash(site, guest.pin)
    reasons = [decide_at(site, door_id, start + offset) for offset in (-1, 0, 3599, 3600)]
    assert reasons == [Reason.NOT_YET_VALID, None, None, Reason.EXPIRED]


def test_single_use_guest_expires_at_every_door_once_grant_is_collected(site):
    front_id, back_id, now = add_offline_door(site, "Front"), add_offline_door(site, "Back"), time.time()
    guest = create_guest(site, "Courier", now - 60, now + 3600, single_use=True)
    with pytest.raises(EdgefaceError, match="has not expired"):
        create_guest(site, "Courier", now, now + 60)
    revision = get_revision(site)
    add_events(
        site, front_id, [(None, Event(Kind.GRANTED, now - 5, True, Method.PIN, None, guest.subject_id))]
    )
    assert decide_at(site, back_id, now) is Reason.EXPIRED
    assert get_revision(site) > revision
    renewal = create_guest(site, "Courier", now, now + 60)
    assert (renewal.subject_id, renewal.pin != guest.pin) == (guest.subject_id, True)


@pytest.mark.parametrize(
    ("name", "period", "options", "cause"),
    [
        ("Guest", (0, 60), {}, "Choose the guest's groups"),
        ("Guest", (120, 60), {"all_doors": True}, "after the start"),
        ("Guest", (-60, -1), {"all_doors": True}, "in the past"),
        ("Guest", (0, 400 * 86_400), {"all_doors": True}, "at most 366 days"),
        ("Member", (0, 60), {"all_doors": True}, "already a person"),
    ],
)
def test_create_guest_invalid_request_changes_nothing(site, name, period, options, cause):
    create_group(site, "Staff")
    create_person(site, "Member")
    before = people.list_people(site)
    with pytest.raises(EdgefaceError, match=cause):
        create_guest(site, name, *(time.time() + offset for offset in period), **options)
    assert people.list_people(site) == before


def test_migration_from_0_1_0_keeps_people_access_and_credentials(tmp_path):
    with tarfile.open(Path(__file__).parents[2] / "released" / "0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="tar")
    with closing(sqlite3.connect(tmp_path / "site" / "site.db")) as db:
        tables = ("subjects", "samples", "sample_data", "cards", "pins", "memberships")
        old_rows = {table: db.execute(f"SELECT * FROM {table} ORDER BY 1").fetchall() for table in tables}
    with Site.open(tmp_path / "site") as site:
        for table, rows in old_rows.items():
            assert [
                row[: len(rows[0])] for row in site.db.execute(f"SELECT * FROM {table} ORDER BY 1")
            ] == rows
        assert search_names(site, "zoe") == ["Zoë O'Neil"]
        update_person(site, people.get_person_by_name(site, "zoë o'neil").id, {"external_id": "1"})
        create_person(site, "Zoë O'Neil", {"external_id": "2"})
        site.check()


@pytest.mark.parametrize("card", ["35 20508", "35|20508"])
def test_add_card_stores_the_value_that_the_door_computes(site, card):
    ann_id, bob_id = create_person(site, "Ann"), create_person(site, "Bob")
    credentials.add_card(site, ann_id, card)
    with pytest.raises(EdgefaceError, match="already belongs to Ann"):
        credentials.add_card(site, bob_id, "35:20508")
    credentials.remove_card(site, ann_id, card)
    assert not people.get_person(site, ann_id).cards


def test_card_zero_from_0_1_0_can_be_removed_but_not_added(site):
    subject_id = create_person(site, "Ann")
    site.db.execute("INSERT INTO cards VALUES (0, '0', ?)", (subject_id,))
    credentials.remove_card(site, subject_id, "0")
    with pytest.raises(EdgefaceError, match="Card 0 is invalid"):
        credentials.add_card(site, subject_id, "0")
