"""The `group`, `schedule`, `holiday` and `door-rules` commands."""

import json
from datetime import date

import pytest
from typer.testing import CliRunner

from edgeface.access.rules import Mode
from edgeface.errors import EdgefaceError
from edgeface.management.cli import app
from edgeface.management.services.doors import pair_door
from edgeface.management.services.people import create_person
from edgeface.site.change_log import list_changes
from edgeface.site.door_rules import build_rules
from tests.support.sites import add_offline_door
from tools.harness.sites import create_synthetic_site
from tools.harness.terminal import Terminal


@pytest.fixture
def site(tmp_path):
    with create_synthetic_site(tmp_path / "site") as site:
        site.configure(time_zone="Europe/Paris")
        yield site


@pytest.fixture
def run_command(site):
    return lambda *arguments: CliRunner().invoke(
        app, ["--site", str(site.directory), *arguments], catch_exceptions=False
    )


def test_rule_commands_set_rules_of_named_door_only(site, run_command):
    front_id, lab_id = add_offline_door(site, "front"), add_offline_door(site, "lab")
    create_person(site, "A")
    run_command("schedule", "set", "Days", "mon-fri", "08:00-18:00")
    run_command("holiday", "add", "25 Dec 2027", "Christmas")
    run_command("group", "add", "Guests")
    run_command("group", "allow", "guests", "Front", "--schedule", "days")
    run_command("group", "join", "Guests", "A")
    run_command(
        "door-rules",
        "front",
        "--mode",
        "card",
        "--unlocked",
        "Days",
        "--no-turn",
        "--snapshots",
        "--snapshot-days",
        "1",
    )

    rules = build_rules(site, front_id)
    (subject,) = rules.subjects
    assert rules.schedules[subject.schedules[0]] == rules.unlocked_hours
    assert (rules.mode, rules.holidays) == (Mode.CARD, {date(2027, 12, 25)})
    assert (rules.skip_turn, rules.snapshots, rules.snapshot_retention_days) == (True, True, 1)
    lab_rules = build_rules(site, lab_id)
    assert (lab_rules.subjects, lab_rules.skip_turn, lab_rules.snapshots) == ((), False, False)
    assert run_command("door-rules", "front").stdout.splitlines()[1].split() == [
        "front",
        "card",
        "Days",
        "no",
        "no",
        "yes",
        "1",
    ]
    assert json.loads(run_command("schedule", "list", "--json").stdout)["hours"] == "mon-fri 08:00-18:00"
    assert {change.action for change in list_changes(site)} >= {
        "schedule.set",
        "holiday.add",
        "group.allow",
        "group.join",
        "door.rules",
    }

    with pytest.raises(EdgefaceError, match="group Guests"):
        run_command("schedule", "remove", "Days")
    assert "no door: 1" in run_command("group", "remove", "Guests").stdout
    assert not build_rules(site, front_id).subjects


def test_group_allow_adds_schedules_unless_replace_is_given(site, run_command):
    add_offline_door(site, "front")
    run_command("schedule", "set", "Days", "08:00-18:00")
    run_command("schedule", "set", "Nights", "22:00-06:00")
    run_command("group", "add", "G")
    run_command("group", "allow", "G", "front")
    assert (
        '"front, any time" still applies'
        in run_command("group", "allow", "G", "front", "--schedule", "Days").stderr
    )
    assert run_command("group", "allow", "G", "front", "--schedule", "Days", "--replace").stdout.endswith(
        ": front, Days\n"
    )
    assert run_command("group", "allow", "G", "front", "--schedule", "Nights").stdout.endswith(
        ": front, Days; front, Nights\n"
    )
    assert run_command("group", "disallow", "G", "front", "--schedule", "Days").stdout.endswith(
        ": front, Nights\n"
    )
    assert run_command("group", "disallow", "G", "front").stdout.endswith(": no door\n")
    with pytest.raises(EdgefaceError, match="no such rule"):
        run_command("group", "disallow", "G", "front")


def test_group_leave_reaches_running_door_unless_no_sync_is_given(site, run_command, tmp_path):
    for name in "AB":
        create_person(site, name)
    for arguments in (("add", "G"), ("allow", "G", "--all-doors"), ("join", "G", "A", "B")):
        run_command("group", *arguments)
    with Terminal(tmp_path / "door") as door:
        pair_door(site, "front", door.address, door.create_code())
        run_command("group", "leave", "G", "A")
        run_command("group", "leave", "G", "B", "--no-sync")
        assert [subject.name for subject in door.door_state.load_bundle().rules.subjects] == ["B"]
    assert "front" in run_command("group", "remove", "G").stderr
