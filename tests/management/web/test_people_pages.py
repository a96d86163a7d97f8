"""The People, person and Guests pages, in-process."""

import io
import re
from datetime import date, timedelta
from zipfile import ZipFile

from edgeface.management.services import groups
from edgeface.management.services.people import create_person, update_person
from edgeface.management.web.auth import Role
from edgeface.site import faces, people
from edgeface.site.credentials import compute_pin_hash
from edgeface.site.door_rules import build_rules
from tests.support.sites import add_offline_door, add_weekly_schedule
from tools.harness.sites import add_people


def get_checked_access(markup):
    return re.search(r'name="access" value="(\w+)" checked', markup)[1]


def test_new_person_form_with_groups_preselects_no_door(site, client):
    assert get_checked_access(client.get_html("/people/new")) == "all"
    groups.create_group(site, "Staff")
    assert get_checked_access(client.get_html("/people/new")) == "groups"
    assert client.post_form("/people/new", name="A")["field"] == "access"
    client.post_form("/people/new", name="A", access="groups")
    person = people.get_person_by_name(site, "A")
    assert (person.all_doors, person.groups) == (False, [])


def test_add_person_invalid_field_is_named_and_nothing_is_stored(site, client):
    create_person(site, "A")
    fields_by_error = {
        "name": {"name": "a"},
        "last_day": {"name": "B", "first_day": "2027-02-01", "last_day": "2027-01-01"},
        "consent_note": {"name": "B", "consent_note": "Signed form"},
    }
    for field_name, fields in fields_by_error.items():
        assert client.post_form("/people/new", access="all", **fields)["field"] == field_name
    assert people.count_people(site) == 1


def test_record_consent_future_date_is_refused(site, client):
    subject_id, future_day = create_person(site, "A"), date.today() + timedelta(days=3)
    assert "future" in client.post_form(f"/people/{subject_id}/consent", consent_day=str(future_day))["error"]


def test_save_person_stale_page_does_not_restore_membership(site, client):
    lab_id, office_id = groups.create_group(site, "Lab"), groups.create_group(site, "Office")
    subject_id = create_person(site, "A", {"group_ids": [lab_id]})
    groups.set_membership(site, lab_id, [subject_id], is_member=False)
    client.post_form(
        f"/people/{subject_id}",
        access="groups",
        initial_access="groups",
        groups=[lab_id, office_id],
        initial_groups=lab_id,
    )
    assert people.get_person(site, subject_id).groups == ["Office"]


def test_people_list_search_and_order_ignore_accents(site, client):
    for name in ("Zoë", "Église", "Fox"):
        create_person(site, name)
    text = client.get_text("/people", "people")
    assert text.index("Église") < text.index("Fox") < text.index("Zoë")
    assert "Zoë" in client.get_text("/people?search=zoe", "people")


def test_people_list_badge_is_active_only_with_door_and_credential(site, client):
    group_id = groups.create_group(site, "Staff")
    subject_id = create_person(site, "A", {"group_ids": [group_id]})

    def get_row_text():
        return client.get_text("/people", f"person-{subject_id}")

    assert "No door" in get_row_text()
    groups.allow_door(site, group_id, None, None)
    assert "Active" not in get_row_text()
    update_person(site, subject_id, {"cards": ["7"]})
    assert "Active" in get_row_text()
    update_person(site, subject_id, {"first_day": date(2090, 1, 1), "last_day": date(2090, 1, 5)})
    assert "From 2090-01-01 until 2090-01-05" in get_row_text()


def test_person_door_and_group_pages_show_access_at_requested_time(site, client):
    door_id, other_door_id = add_offline_door(site, "Front"), add_offline_door(site, "Lab")
    group_id = groups.create_group(site, "Staff")
    groups.allow_door(site, group_id, door_id, add_weekly_schedule(site, "Days"))
    subject_id = create_person(site, "A", {"group_ids": [group_id], "cards": ["7"]})
    row_id = f"person-{subject_id}"
    for at, expected, expected_doors in (
        ("2027-03-01T09:00", "May enter", "Front"),
        ("2027-03-06T09:00", "Outside schedule", "No door"),
    ):
        assert f"Days mon-fri 08:00-18:00 Card {expected}" in client.get_text(
            f"/doors/{door_id}?at={at}", row_id
        )
        assert expected in client.get_text(f"/people/{subject_id}?at={at}", f"access-{door_id}")
        assert expected_doors in client.get_text(f"/rules/groups/{group_id}?at={at}", row_id)
    assert "Nobody may use this door" in client.get_text(f"/doors/{other_door_id}")


def test_person_page_viewer_sees_no_card_number(site, client):
    subject_id = create_person(site, "A", {"cards": ["8106606"]})
    assert "8106606" in client.get_html(f"/people/{subject_id}")
    client.role = Role.VIEWER
    assert "8106606" not in client.get_html(f"/people/{subject_id}")


def test_person_credentials_photos_export_and_removal(site, client):
    (subject_id,) = add_people(site, ["A"])
    url = f"/people/{subject_id}"
    assert client.post_form(f"{url}/pin", pin="123456", repeated_pin="123456")["field"] == "pin"
    assert b'"A"' in ZipFile(io.BytesIO(client.http.get(f"{url}/export").data)).read("person.json")
    steps = [
        ("cards", {"card": "7"}),
        ("cards/remove", {"number": "7"}),
        ("photos/1/remove", {}),
        ("consent/withdraw", {}),
    ]
    for path, fields in steps:
        assert "error" not in client.post_form(f"{url}/{path}", **fields), path
    assert not people.get_person(site, subject_id).cards
    assert not faces.list_samples(site, subject_id)
    client.post_form(f"{url}/remove")
    response = client.http.get(url)
    assert (response.status_code, "has been removed" in response.text) == (404, True)


def test_add_guest_shows_pin_that_the_door_receives(site, client):
    door_id = add_offline_door(site, "Front")
    fields = {"name": "Guest 01", "access": "all", "valid_from": "2029-01-01T09:00", "single_use": "yes"}
    assert "error" in client.post_form("/people/guests", valid_until="2029-01-01T08:00", **fields)
    message = client.post_form("/people/guests", valid_until="2029-01-01T17:00", **fields)["messages"][0][1]
    assert "from 2029-01-01 09:00 until 2029-01-01 17:00, once" in message
    (guest,) = build_rules(site, door_id).subjects
    assert guest.pin_hash == compute_pin_hash(site, re.search(r"`(\d+)`", message)[1])
    assert "Guest 01" in client.get_text("/people/guests", "guests")
    client.post_form(f"/people/guests/{guest.id}/remove")
    assert not build_rules(site, door_id).subjects
