"""The commands for access, credentials, guests, export and spreadsheet import."""

import json
import os
import pty
import shutil
import subprocess
import time
from zipfile import ZipFile

import pytest

from edgeface.access.events import Event, FaceEvidence, Kind, Method
from edgeface.errors import EdgefaceError
from edgeface.management.services import export
from edgeface.management.services.people import create_person
from edgeface.management.sync import network
from edgeface.site.collection import add_events
from edgeface.site.database import Site
from tests.support.commands import get_script_path, parse_json_lines
from tests.support.sites import (
    add_offline_door,
    create_lbp_site,
    invoke_enroll,
    list_people_json,
    write_photos,
)


@pytest.fixture
def site(tmp_path):
    with create_lbp_site(tmp_path / "site") as site:
        return site.directory


def test_add_grants_every_door_by_default_only_without_groups(site):
    assert "Ann may use every door" in invoke_enroll(site, "add", "Ann", "--no-face").stdout
    invoke_enroll(site, "group", "add", "Staff")
    assert "Bob may use no door" in invoke_enroll(site, "add", "Bob", "--no-face").stdout
    invoke_enroll(site, "add", "Cy", "--no-face", "--group", "Staff")
    invoke_enroll(site, "add", "Dee", "--no-face", "--all-doors")
    invoke_enroll(site, "add", "Ann", "--no-face")
    invoke_enroll(site, "add", "Eve", "--no-face", "--all-doors", "--group", "Staff", ok=False)
    access = [(person["all_doors"], person["groups"]) for person in list_people_json(site).values()]
    assert access == [(True, []), (False, []), (False, ["Staff"]), (True, [])]


def test_commands_select_namesakes_by_id(site):
    for external_id in ("1", "2"):
        invoke_enroll(site, "add", "Ann Lee", "--no-face", "--id", external_id)
    assert "Give the id" in invoke_enroll(site, "suspend", "Ann Lee", ok=False).stderr
    assert "Ann Lee (2): every door, suspended" in invoke_enroll(site, "suspend", "2").stdout
    assert "Ann Ray (E1)" in invoke_enroll(site, "rename", "1", "Ann Ray", "--id", "E1").stdout


def test_add_directory_of_different_people_is_refused(site, tmp_path):
    for person in (5, 6, 10, 12, 26):
        write_photos(tmp_path / "badges", person, [0])
    assert "different people" in invoke_enroll(site, "add", "Ann", tmp_path / "badges", ok=False).stderr
    assert not list_people_json(site)


def test_add_photo_after_withdrawal_requires_new_consent(site, tmp_path):
    photos = write_photos(tmp_path, 5, [0])
    invoke_enroll(site, "add", "Ann", *photos)
    invoke_enroll(site, "consent", "Ann", "--withdraw")
    assert "withdrawn consent" in invoke_enroll(site, "add", "Ann", *photos, ok=False).stderr
    invoke_enroll(site, "add", "Ann", *photos, "--consent", "signed again")
    assert list_people_json(site)["Ann"]["photos"] == 1


@pytest.mark.parametrize("pin", ["1234", "0000", "123456", "000000"])
def test_pin_set_refuses_weak_pin(site, pin):
    invoke_enroll(site, "add", "Ann", "--no-face")
    assert "A new PIN" in invoke_enroll(site, "pin", "set", "Ann", input=pin, ok=False).stderr
    assert not list_people_json(site)["Ann"]["has_pin"]


def test_guest_add_prints_pin_and_period(site):
    arguments = ["guest", "add", "Plumber", "--from", "2031-03-01 09:00", "--until", "17:00", "--single-use"]
    stdout = invoke_enroll(site, *arguments).stdout
    assert "single use, from 2031-03-01 09:00 until 2031-03-01 17:00" in stdout
    assert len(pin := stdout.split()[-1]) == 8
    listing = invoke_enroll(site, "guest", "list").stdout
    assert "Plumber" in listing
    assert pin not in listing


def test_export_failure_leaves_no_file_and_retry_succeeds(site, tmp_path, monkeypatch):
    def fail_export(*_):
        raise EdgefaceError("simulated failure")

    invoke_enroll(site, "add", "Ann", "--no-face")
    with monkeypatch.context() as patch:
        patch.setattr(export, "export_person", fail_export)
        invoke_enroll(site, "export", "Ann", tmp_path / "ann.zip", ok=False)
    assert list(tmp_path.iterdir()) == [site]
    invoke_enroll(site, "export", "Ann", tmp_path / "ann.zip")
    with ZipFile(tmp_path / "ann.zip") as archive:
        assert json.loads(archive.read("person.json"))["name"] == "Ann"
        assert json.loads(archive.read("changes.json"))[0]["action"] == "person.add"
    assert "already exists" in invoke_enroll(site, "export", "Ann", tmp_path / "ann.zip", ok=False).stderr


def test_import_dry_run_and_column_options(site, tmp_path):
    path = tmp_path / "staff.csv"
    path.write_text("Name,Department,Desk\nAnn,Sales,4\n")
    assert '--column "HEADING=FIELD"' in invoke_enroll(site, "import", path, ok=False).stderr
    options = ["--column", "Department=groups", "--ignore", "Desk"]
    assert "add Ann: group Sales" in invoke_enroll(site, "import", path, *options, "--dry-run").stdout
    assert not list_people_json(site)
    invoke_enroll(site, "import", path, ok=False)
    (result,) = parse_json_lines(invoke_enroll(site, "import", path, *options, "--json"))
    assert result["plan"] == [{"name": "Ann", "action": "add", "details": ["group Sales"]}]
    assert "1 unchanged" in invoke_enroll(site, "import", path).stdout


@pytest.mark.parametrize(("reply", "expected_cards"), [(b"n\n", []), (b"y\n", ["42"])])
def test_import_on_terminal_asks_before_changing_existing_person(site, tmp_path, reply, expected_cards):
    invoke_enroll(site, "add", "Ann", "--no-face")
    (tmp_path / "staff.csv").write_text("name,card\nAnn,42\n")
    controller, terminal = pty.openpty()
    os.write(controller, reply)
    command = [get_script_path("edgeface-enroll"), "--site", site, "import", tmp_path / "staff.csv"]
    process = subprocess.run(command, stdin=terminal, capture_output=True, text=True)
    os.close(controller)
    os.close(terminal)
    assert "change Ann: gains card 42" in process.stderr
    assert list_people_json(site)["Ann"]["cards"] == expected_cards


def test_person_commands_change_card_dates_name_and_access(site):
    invoke_enroll(site, "add", "Vi", "--no-face")
    invoke_enroll(site, "card", "add", "Vi", "0008106606")
    invoke_enroll(site, "dates", "Vi", "--from", "2031-03-01", "--until", "2031-03-05")
    invoke_enroll(site, "rename", "Vi", "Vivi")
    stdout = invoke_enroll(site, "access", "Vivi", "--no-doors").stdout
    assert stdout == "Vivi: no door, from 2031-03-01 until 2031-03-05.\n"
    assert "0008106606" in invoke_enroll(site, "show", "vivi").stdout
    assert "Vivi" in invoke_enroll(site, "list", "123:45678").stdout


def test_pins_are_unique_and_stored_only_as_hashes(site):
    for name in "AB":
        invoke_enroll(site, "add", name, "--no-face")
    process = invoke_enroll(site, "pin", "set", "A", input="00731942\n")
    assert "already in use" in invoke_enroll(site, "pin", "set", "B", input="00731942\n", ok=False).stderr
    invoke_enroll(site, "pin", "set", "A", "--duress", input="00731943\n")
    assert b"731942" not in (site / "site.db").read_bytes() + (process.stdout + process.stderr).encode()
    assert "duress PIN still opens" in invoke_enroll(site, "pin", "remove", "A").stdout


@pytest.mark.parametrize(
    "command",
    [
        ["remove", "Ann", "--yes"],
        ["suspend", "Ann"],
        ["card", "remove", "Ann", "42"],
        ["pin", "remove", "Ann"],
        ["consent", "Ann", "--withdraw"],
        ["access", "Ann", "--no-doors"],
        ["dates", "Ann", "--until", "2020-01-01"],
        ["import", "revoke.csv"],
    ],
    ids=" ".join,
)
def test_restricting_command_contacts_doors_unless_no_sync(site, tmp_path, monkeypatch, command):
    pushed_door_names = []
    monkeypatch.setattr(
        network, "push_changes", lambda _, doors: pushed_door_names.extend(d.name for d in doors) or []
    )
    monkeypatch.chdir(tmp_path)
    (tmp_path / "revoke.csv").write_text("name,card\nAnn,none\n")
    with Site.open(site) as opened_site:
        create_person(opened_site, "Ann", {"cards": ["42"]})
        add_offline_door(opened_site, "front")
    invoke_enroll(shutil.copytree(site, tmp_path / "copy"), *command, "--no-sync")
    assert not pushed_door_names
    invoke_enroll(site, *command)
    assert pushed_door_names == ["front"]


def test_import_ambiguous_date_names_line_and_option(site, tmp_path):
    path = tmp_path / "people.csv"
    path.write_text("name,until\nA,01/02/2027\n")
    stderr = invoke_enroll(site, "import", path, ok=False).stderr
    assert "Line 2" in stderr and "--dates dmy" in stderr
    invoke_enroll(site, "import", path, "--dates", "mdy")
    assert list_people_json(site)["A"]["last_day"] == "2027-01-02"


def test_export_holds_one_person_and_nothing_of_others(site, tmp_path):
    invoke_enroll(site, "add", "Ann", *write_photos(tmp_path, 5, [0, 1]))
    invoke_enroll(site, "consent", "Ann", "signed form", "--on", "2026-12-01")
    with Site.open(site) as opened_site:
        ann_id, bob_id = list_people_json(site)["Ann"]["id"], create_person(opened_site, "Bob")
        face = FaceEvidence("x", 0.5, 2, 1, 1, bob_id, 0.9, ann_id, 0.25)
        events = [
            Event(Kind.GRANTED, time.time(), True, Method.CARD, None, ann_id),
            Event(Kind.GRANTED, time.time(), True, Method.FACE, None, bob_id, face),
            Event(Kind.GRANTED, time.time(), True, Method.CARD, None, bob_id),
        ]
        add_events(opened_site, "front", [(None, event) for event in events])
    invoke_enroll(site, "export", "Ann", tmp_path / "ann.zip")
    assert not (tmp_path / "ann.zip").stat().st_mode & 0o077
    with ZipFile(tmp_path / "ann.zip") as archive:
        person, records = (json.loads(archive.read(f"{name}.json")) for name in ("person", "events"))
        assert all(archive.read(photo["file"]).startswith(b"\xff\xd8") for photo in person["photos"])
    assert (person["consent_day"], len(person["photos"])) == ("2026-12-01", 2)
    scores = [
        (record["identified_as_this_person"], record["score_against_this_person"]) for record in records
    ]
    assert scores == [(True, None), (False, 0.25)]
    assert bob_id not in str(records) and "Bob" not in str(records)
