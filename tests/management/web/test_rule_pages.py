"""The Rules, group, door and Settings pages, in-process."""

import re
import time

import pytest

from edgeface.access.events import Event, Kind, Method
from edgeface.access.rules import Mode
from edgeface.management.services import groups as group_service
from edgeface.management.services.backup import restore_backup
from edgeface.management.services.people import create_person
from edgeface.management.services.tuning import refresh_analysis
from edgeface.management.sync.discovery import DiscoveredDoor
from edgeface.management.web.auth import Role, get_required_role
from edgeface.site import door_rules, events, groups, people, schedules
from edgeface.site.collection import add_events
from edgeface.site.database import Site
from edgeface.site.doors import list_doors
from tests.support.sites import add_offline_door, add_weekly_schedule
from tools.harness.sites import add_people


def test_allow_door_second_schedule_keeps_first(site, client):
    door_id, group_id = add_offline_door(site, "Front"), group_service.create_group(site, "Staff")
    days_id, nights_id = add_weekly_schedule(site, "Days"), add_weekly_schedule(site, "Nights", "22:00-06:00")
    url = f"/rules/groups/{group_id}"
    assert client.post_form(f"{url}/allow", door=door_id, schedule="")["field"] == "schedule"
    for schedule_id in (days_id, nights_id, nights_id):
        client.post_form(f"{url}/allow", door=door_id, schedule=schedule_id)
    assert [permit.schedule for permit in groups.get_group(site, group_id).permits] == ["Days", "Nights"]
    assert "still used" in client.post_form(f"/rules/schedules/{days_id}/remove")["error"]
    client.post_form(f"{url}/disallow", door=door_id, schedule=days_id)
    assert [permit.schedule for permit in groups.get_group(site, group_id).permits] == ["Nights"]
    client.post_form(f"/rules/schedules/{days_id}/remove")
    client.post_form(f"{url}/remove")
    assert not groups.list_groups(site)
    assert [named.name for named in schedules.list_schedules(site)] == ["Nights"]


def test_add_member_who_has_every_door_requires_confirmation(site, client):
    subject_id, group_id = create_person(site, "A"), group_service.create_group(site, "Staff")
    url = f"/rules/groups/{group_id}/members"
    assert "every door" in client.post_form(url, person="a")["question"]
    assert people.get_person(site, subject_id).all_doors
    client.post_form(url, person="a", confirmed="yes")
    client.post_form(f"{url}/{subject_id}/remove")
    person = people.get_person(site, subject_id)
    assert (person.all_doors, person.groups) == (False, [])


def test_save_schedule_stale_rename_keeps_newer_hours(site, client):
    schedule_id = add_weekly_schedule(site, "Days", "mon 09:00-13:00")
    stale_hours = "mon-fri 08:00-18:00"
    client.post_form(
        f"/rules/schedules/{schedule_id}", name="Short", hours=stale_hours, initial_hours=stale_hours
    )
    assert "Short mon 09:00-13:00" in client.get_text("/rules", f"schedule-{schedule_id}")


def test_add_holiday_second_name_keeps_first(site, client):
    for name in ("Christmas", "Stocktaking", "Christmas"):
        client.post_form("/rules/holidays", day="2027-12-25", name=name)
    assert list(schedules.list_holidays(site).values()) == ["Christmas / Stocktaking"]
    client.post_form("/rules/holidays/remove", day="2027-12-25")
    assert not schedules.list_holidays(site)


def test_save_door_stores_rules_and_remove_door_deletes_it(site, client):
    door_id, days_id = add_offline_door(site, "Front"), add_weekly_schedule(site, "Days")
    fields = {"mode": "face+pin", "unlocked": days_id, "skip_turn": "yes", "snapshots": "yes"}
    assert client.post_form(f"/doors/{door_id}", snapshot_days="0", **fields)["field"] == "snapshot_days"
    assert door_rules.get_door_rules(site, door_id) == door_rules.DoorRules()
    client.post_form(f"/doors/{door_id}", snapshot_days="3", **fields)
    assert door_rules.get_door_rules(site, door_id) == door_rules.DoorRules(
        Mode.FACE_AND_PIN, False, days_id, True, True, 3
    )
    client.post_form(f"/doors/{door_id}/remove", force="yes")
    assert not list_doors(site)
    assert "has been removed" in client.http.get(f"/doors/{door_id}").text


def test_find_doors_offers_discovered_address(client, monkeypatch):
    discovered_doors = [DiscoveredDoor("porch", "127.0.0.1:8443")]
    monkeypatch.setattr("edgeface.management.sync.discovery.discover_doors", lambda: discovered_doors)
    client.post_form("/doors/discover")
    assert "porch 127.0.0.1:8443" in client.get_text("/doors", "discovered")
    assert client.post_form("/doors", name="Front", address="127.0.0.1:8443", code="short")["field"] == "code"


def test_save_settings_shorter_retention_requires_confirmation(site, client):
    add_events(site, "front", [(None, Event(Kind.GRANTED, time.time() - 20 * 86_400, True, Method.CARD))])
    assert (
        client.post_form("/settings", time_zone="Asia/Tokyo", retention_days="0")["field"] == "retention_days"
    )
    assert "erases 1 event older than 9 days" in client.post_form("/settings", retention_days="9")["question"]
    assert (site.get_setting("time_zone"), site.retention_days, len(events.find_events(site))) == (
        "Europe/Paris",
        90,
        1,
    )
    client.post_form("/settings", retention_days="9", confirmed="yes")
    assert site.retention_days == 9


def test_download_backup_restores_changed_template(site, client, tmp_path):
    create_person(site, "A")
    client.post_form("/settings/template", template="glcm", detector="haar")
    passphrase = "long enough passphrase"
    with client.http.post(
        "/settings/backup", data={"passphrase": passphrase, "repeated_passphrase": passphrase}
    ) as response:
        assert re.search(r"filename=.*\d{4}-\d\d-\d\d", response.headers["Content-Disposition"])
        (tmp_path / "backup").write_bytes(response.data)
    restore_backup(tmp_path / "backup", tmp_path / "restored", passphrase)
    with Site.open(tmp_path / "restored") as restored:
        assert (people.count_people(restored), restored.pipeline_config.template) == (1, "glcm")


@pytest.mark.parametrize("role", Role)
def test_pages_contain_only_urls_permitted_to_role(site, client, role):
    (subject_id,) = add_people(site, ["A"])
    door_id, group_id = add_offline_door(site, "Front"), group_service.create_group(site, "Staff")
    group_service.allow_door(site, group_id, door_id, add_weekly_schedule(site, "Days"))
    group_service.set_membership(site, group_id, [subject_id], is_member=True)
    add_events(site, door_id, [(None, Event(Kind.ALARM, time.time(), reason="forced_open"))])
    client.role, routes = role, client.app.url_map.bind("localhost")
    paths = [
        "/",
        "/people",
        "/people/guests",
        f"/people/{subject_id}",
        "/doors",
        f"/doors/{door_id}",
        "/rules",
    ]
    for path in [*paths, f"/rules/groups/{group_id}", "/events", "/alarms"]:
        markup = client.get_html(path)
        assert "`" not in markup and not re.search(r"\s--\w", markup), path
        for method, url in re.findall(
            r'(?:method="(post)" )?\b(?:href|action|formaction)="(/[^"?#]*)', markup
        ):
            endpoint, _ = routes.match(url, method.upper() or "GET")
            if endpoint != "static":
                assert role.contains_role(get_required_role(client.app.view_functions[endpoint])), (path, url)


def test_overview_damaged_site_names_restore_command(site, client):
    (site.directory / "site.db").write_bytes(b"junk" * 1000)
    assert "<code>edgeface-enroll restore" in client.http.get("/").text


def test_apply_threshold_analyzes_changed_log_only_below_calibrated(site, client, monkeypatch):
    calibrated, jobs = refresh_analysis(site).calibrated, []
    create_person(site, "Newcomer")
    pool = client.app.extensions["worker_pool"]
    monkeypatch.setattr(pool, "run_job", lambda _directory, job: jobs.append(job) or job(site))
    assert "messages" in client.post_form("/tuning/apply", threshold=calibrated + 0.01, confirmed="1")
    assert not jobs
    assert "does not support" in client.post_form("/tuning/apply", threshold=calibrated - 0.01)["error"]
    assert len(jobs) == 1
