"""The console in Chromium, against real terminal processes."""

import signal
import time
from datetime import date

import pytest
from playwright.sync_api import expect

from edgeface.access.events import Event, FaceEvidence, Kind, Method
from edgeface.management.services import groups
from edgeface.management.services.accounts import create_account, remove_account
from edgeface.management.services.doors import pair_door
from edgeface.management.services.people import create_person, remove_person, update_person
from edgeface.management.web.server import ServerOptions, serve_console, serve_site
from edgeface.samples import visits
from edgeface.site import people
from edgeface.site.accounts import Role, find_account
from edgeface.site.collection import add_events
from edgeface.site.events import get_newest_event_id
from edgeface.site.groups import list_groups
from edgeface.site.labels import Mark, get_labels
from tests.support.console import open_browser
from tests.support.server import PASSWORD
from tests.support.sites import encode_jpeg, write_photos
from tests.support.waiting import wait_until
from tools.harness.terminal import Terminal

NAME = "<b>Zoë</b> & O'Neil"


@pytest.fixture
def console_url(site):
    with serve_console(site.directory, 0) as guard:
        yield guard.create_url()


def click_links(page, *labels):
    for label in labels:
        with page.expect_navigation():
            page.get_by_role("link", name=label, exact=True).first.click()


def click_button(page, label, expected_message=None, *, confirm=False):
    page.get_by_role("button", name=label, exact=True).first.click()
    if confirm:
        page.get_by_role("dialog").get_by_role("button").last.click()
    if expected_message:
        expect(page.locator("#toasts")).to_contain_text(expected_message)


def add_person(page):
    click_links(page, "People", "Add a person")
    page.get_by_label("Name", exact=True).fill(NAME)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text(NAME)


def test_console_enroll_pair_grant_label_remove_flow(site, console_url, tmp_path):
    camera_directory = tmp_path / "camera"
    camera_directory.mkdir()
    for index, pixels in enumerate([*visits.render_empty_scene(40), *visits.render_turn(26)]):
        (camera_directory / f"{index}.jpg").write_bytes(encode_jpeg(pixels))
    (tmp_path / "notes.jpg").write_text("not an image")
    with open_browser(console_url) as page:
        expect(page.get_by_text("Two steps to a working door")).to_be_visible()
        assert "key" not in page.url
        add_person(page)

        # The second selection is made while the first upload is held.
        held_routes = []
        page.route("**/photos", lambda route: held_routes.append(route), times=1)
        page.locator("[name=photos]").set_input_files(
            [*write_photos(tmp_path, 26, [1, 2, 3]), tmp_path / "notes.jpg"]
        )
        page.locator("[name=photos]").set_input_files(write_photos(tmp_path, 26, [5, 6]))
        wait_until(lambda: page.title() and held_routes)[0].continue_()
        expect(page.locator("#chips img")).to_have_count(5)
        expect(page.locator("#photo-results li")).to_have_count(6)
        expect(page.locator("#photo-results .bad")).to_contain_text("notes.jpg: refused")

        with Terminal(tmp_path / "door", camera=camera_directory) as door:
            click_links(page, "Doors")
            page.get_by_label("Name", exact=True).fill("Front")
            page.get_by_label("Address").fill(door.address)
            page.get_by_label("Code").fill(door.create_code())
            click_button(page, "Pair", "Paired Front")
            door.wait_for(120, event="granted", name=NAME)
            expect(page.locator("#access")).to_contain_text("May enter")

            click_button(page, "Start")
            expect(page.get_by_alt_text("The door camera's image")).to_have_js_property("naturalWidth", 640)
            click_button(page, "Stop")
            page.get_by_label("Store snapshots").check()
            click_button(page, "Save", "Saved")
            wait_until(lambda: door.door_state.load_bundle().rules.snapshots)
            door.send("bell on")
            expect(page.locator("tr", has_text="doorbell").get_by_role("img")).not_to_have_js_property(
                "naturalWidth", 0
            )
            click_button(page, "Unlock Front", "Unlocked Front", confirm=True)
            door.wait_for(event="granted", method="remote")

            click_links(page, "Events")
            row = page.locator("tr", has_text="Admitted by face").last
            row.get_by_text("Wrong person").click()
            row.get_by_role("button", name="It was a stranger").click()
            expect(row).to_contain_text("Undo")
            assert [label.mark for label in get_labels(site).values()] == [Mark.SOMEONE_ELSE]

            click_links(page, NAME)
            click_button(page, "Use a door's camera")
            expect(page.locator("#photo-results")).to_contain_text("door Front")
            click_button(page, "Remove", "Erased", confirm=True)
            wait_until(lambda: not door.door_state.load_bundle().rules.subjects)
            expect(page.locator("#undelivered")).to_have_count(0)


def test_console_door_off_hung_or_killed_warns_until_restriction_is_delivered(site, console_url, tmp_path):
    subject_id = create_person(site, "Member 01", {"cards": ["7"]})
    create_person(site, "Member 02", {"cards": ["8"]})
    with Terminal(tmp_path / "door") as door, open_browser(console_url) as page:
        pair_door(site, "Front", door.address, door.create_code())
        warning, status = page.locator("#undelivered"), page.locator("#status")
        click_links(page, "Doors", "Front")
        expect(status).to_contain_text("Up to date")

        door.process.send_signal(signal.SIGSTOP)
        click_button(page, "Lock down", confirm=True)
        expect(warning).to_contain_text("Front: the lockdown is not in force")
        door.kill()
        expect(page.locator("#toasts")).to_contain_text("the lockdown is not confirmed")
        expect(status).to_contain_text("Not reachable")
        expect(status).not_to_contain_text("Locked")
        expect(page.get_by_role("button", name="End lockdown")).to_have_count(0)
        remove_person(site, subject_id)
        click_links(page, "Events")
        expect(warning).to_contain_text("Front: Member 01 is not yet removed")
        expect(page.locator("#gaps")).to_contain_text("Front is not reachable")

        door.start()
        expect(warning).to_have_count(0)
        door.send("card 8")
        door.wait_for(event="denied", reason="lockdown")
        door.send("tamper on")
        expect(page.locator("#open-alarms")).to_contain_text("Front: The terminal's case was opened")
        click_button(page, "Acknowledge", "Acknowledged")
        expect(page.locator("#open-alarms")).to_have_count(0)

        click_links(page, "Doors", "Front")
        door.stop()
        click_button(page, "End lockdown", "is not confirmed", confirm=True)
        expect(warning).to_contain_text("Front: the lockdown has not ended")
        door.start()
        expect(status).to_contain_text("Up to date")
        door.send("card 8")
        door.wait_for(event="granted", name="Member 02")


def test_console_forms_keep_typed_text_and_show_errors_at_fields(site, console_url, tmp_path):
    webcam_path = tmp_path / "webcam.mjpeg"
    webcam_path.write_bytes(b"".join(map(encode_jpeg, visits.render_turn(26))))
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    with open_browser(console_url, *flags, f"--use-file-for-fake-video-capture={webcam_path}") as page:
        click_links(page, "Rules")
        page.get_by_label("New group").fill("Staff")
        form = page.locator("#new-schedule")
        form.get_by_label("New schedule").fill("Days")
        form.locator("[name=hours]").fill("mon-fri 9-5")
        click_button(page, "Add schedule")
        expect(form.locator(".field:has([name=hours]) .error")).to_contain_text("ambiguous")
        expect(form.locator("[name=hours]")).to_be_focused()
        page.keyboard.press("ControlOrMeta+a")
        page.keyboard.type("mon-fri 9am-5pm\n")
        expect(page.locator("#toasts")).to_contain_text("Added the schedule")
        click_button(page, "Add group", "Added the group")
        page.locator("select[name=door]").select_option("any")
        page.locator("select[name=schedule]").select_option(label="Days")
        click_button(page, "Allow", "Added the rule")
        assert list(map(str, list_groups(site)[0].permits)) == ["every door, Days"]

        add_person(page)
        expect(page.locator("h1")).to_contain_text("No door")
        click_button(page, "Use the webcam")
        click_button(page, "Take photos")
        expect(page.locator("#photo-results")).to_contain_text("webcam, view 1: enrolled")

        # A concurrent change reaches an unedited field of a form that has focus and an edited field.
        subject_id = people.get_person_by_name(site, NAME).id
        page.get_by_label("Staff").check()
        page.locator("[name=external_id]").fill("1042")
        update_person(site, subject_id, {"last_day": date(2040, 1, 1)})
        expect(page.locator("[name=last_day]")).to_have_value("2040-01-01")
        expect(page.locator("[name=external_id]")).to_be_focused()
        click_button(page, "Save", "Saved")
        page.get_by_text("Set the PIN").click()
        for name in ("pin", "repeated_pin"):
            page.locator(f"[name={name}]").first.fill("730419")
        page.keyboard.press("Enter")
        expect(page.locator("#toasts")).to_contain_text("Set the PIN")
        person = people.get_person(site, subject_id)
        assert (person.groups, person.external_id, person.last_day) == (["Staff"], "1042", date(2040, 1, 1))
        assert person.has_pin

        remove_person(site, subject_id)
        expect(page.locator("#content")).to_have_text(
            "Removed That person has been removed. Back to the overview", use_inner_text=True
        )


def test_server_console_at_phone_width_imports_labels_by_keyboard_and_fits_viewport(site, tmp_path):
    create_account(site, "operator", Role.OPERATOR, PASSWORD)
    long_name = "W" * 60
    group_id = groups.create_group(site, long_name)
    groups.allow_door(site, group_id, None, None)
    subject_id = create_person(site, long_name, {"group_ids": [group_id]})
    (photo_path,) = write_photos(tmp_path / "badges", 26, [1])
    photo_path.rename(photo_path.with_name("Member Photo.jpg"))

    def add_refusal():
        face = FaceEvidence(site.get_setting("extractor_id"), 0.5, 1, 1, 1, subject_id, 0.4)
        add_events(
            site,
            "front",
            [(None, Event(Kind.DENIED, time.time(), True, Method.FACE, "unknown_face", None, face))],
        )
        return page.locator(f"#event-{get_newest_event_id(site)}")

    with serve_site(site.directory, ServerOptions("127.0.0.1:0")) as server, open_browser(server.url) as page:
        page.set_viewport_size({"width": 360, "height": 740})
        page.locator("[name=name]").fill("operator")
        page.locator("[name=password]").fill(PASSWORD)
        click_button(page, "Sign in")
        wait_until(lambda: page.evaluate("localStorage.length"))
        page.goto(f"{server.url}people")
        page.wait_for_url(f"{server.url}s-*/people")
        click_links(page, "People", "Import")
        page.get_by_label("A directory of photos").set_input_files(tmp_path / "badges")
        click_button(page, "Preview")
        expect(page.locator("#plan")).to_contain_text("Member Photo")
        click_button(page, "Apply", "1 added")
        assert people.get_person_by_name(site, "Member Photo").photos == 1

        row = add_refusal()
        click_links(page, "Events")
        row.locator("summary").focus()
        row.locator("summary").hover()
        expect(add_refusal()).to_be_visible()
        assert row.locator("summary:hover").count() == 1
        for key in ("Enter", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(row.get_by_role("button", name="Undo")).to_be_focused()
        page.get_by_label("Person", exact=True).fill("photo")
        with page.expect_download() as download:
            click_button(page, "Export CSV")
        assert len(download.value.path().read_text(encoding="utf-8").splitlines()) == 1

        console_url = page.url.partition("events")[0]
        for path in (
            "",
            "people",
            f"people/{subject_id}",
            "people/guests",
            "rules",
            f"rules/groups/{group_id}",
            "events",
        ):
            page.goto(console_url + path)
            assert page.evaluate("document.documentElement.scrollWidth") == 360, path

        remove_account(site, find_account(site, "operator").id)
        expect(page.get_by_role("button", name="Sign in")).to_be_visible()
