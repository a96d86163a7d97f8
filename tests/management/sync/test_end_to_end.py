"""The two commands as real processes, over loopback."""

import json
import signal
import subprocess
import sys
import time

import cv2
import pytest

from edgeface import samples
from edgeface.site.door_rules import set_lockdown
from tests.support.api_door import find_files_containing
from tests.support.commands import get_script_path, parse_json_lines, run_command, run_enroll
from tests.support.waiting import wait_until
from tools.harness.terminal import Terminal

STILL_FACES = "[camera]\nliveness = false\n"


def write_visit_frames(camera, person, number=0):
    """Fill the camera's directory with frames of one face, followed by an empty scene."""
    for index, frame in enumerate(
        [samples.render_frame(person, number)] * 12 + [samples.render_frame(person, 0) * 0 + 128] * 25
    ):
        cv2.imencode(".jpg", frame)[1].tofile(camera.parent / "next")
        (camera.parent / "next").replace(camera / f"{index:02}.jpg")


def create_code(state, *flags):
    return run_command("edgeface", "pair", "--state", state, *flags).stdout.split()[-1]


def test_enroll_pair_sync_grant_remove_deny_flow(tmp_path):
    site, camera = tmp_path / "site", tmp_path / "camera"
    camera.mkdir()
    write_visit_frames(camera, 5)
    photos = [tmp_path / f"{number}.png" for number in range(5)]
    for number, photo in enumerate(photos):
        cv2.imwrite(str(photo), samples.render_frame(5, number))
    run_enroll(site, "init", "--template", "lbp")
    run_enroll(site, "add", "Ann Lee", *photos)
    door = Terminal(tmp_path / "door", camera=camera, config=STILL_FACES)
    code = create_code(door.state)
    with door:
        run_enroll(site, "door", "add", "front", f"127.0.0.1:{door.port}", code)
        run_enroll(site, "sync")
        door.wait_for(event="granted", name="Ann Lee")
        wait_until(lambda: 1 in door.read_lock_history())

        run_enroll(site, "remove", "Ann Lee", "--yes")
        door.wait_for(reason="bundle_installed")
        door.skip_lines()
        grant_count = len(door.find_lines(event="granted"))
        door.wait_for(event="denied")
        assert len(door.find_lines(event="granted")) == grant_count
        assert not find_files_containing(door.state, b"Ann Lee")

        (status,) = parse_json_lines(run_enroll(site, "status", "--json"))
        assert {
            "reachable": True,
            "up_to_date": True,
            "camera": "ok",
            "clock_trusted": True,
        }.items() <= status.items()
        assert len(parse_json_lines(run_enroll(site, "events", "--json", "--kind", "granted"))) == grant_count

        run_enroll(site, "add", "Ann again", "--door", "front")
        assert parse_json_lines(run_enroll(site, "identify", "--json", photos[1]))[0]["match"] == "Ann again"
        door.wait_for(reason="snapshot_taken")


@pytest.fixture
def terminal(tmp_path):
    with Terminal(tmp_path / "terminal") as terminal:
        yield terminal


def test_unlock_and_lockdown_apply_immediately_and_appear_in_follow(site, terminal, enroll):
    enroll("door", "add", "front", f"127.0.0.1:{terminal.port}", create_code(terminal.state))
    command = [get_script_path("edgeface-enroll"), "--site", site.directory, "events", "--follow", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as follower:
        try:
            enroll("unlock", "front")
            assert 1 in terminal.read_lock_history()
            assert "front: in lockdown" in enroll("lockdown").stdout
            history = terminal.read_lock_history()
            assert history[-1] == 0
            assert "lockdown" in enroll("unlock", "front", ok=False).stderr
            assert terminal.read_lock_history() == history
            enroll("lockdown", "front", "--off")
            received = []
            while ("notice", None, "lockdown_ended") not in received:
                event = json.loads(follower.stdout.readline())
                received.append((event["event"], event["method"], event["reason"]))
        finally:
            follower.send_signal(signal.SIGINT)
    assert follower.returncode == 0
    expected = [
        ("granted", "remote", None),
        ("notice", None, "lockdown_began"),
        ("denied", "remote", "lockdown"),
    ]
    assert [each for each in received if each in expected] == expected

    terminal.skip_lines()
    enroll("door", "remove", "front")
    terminal.wait_for(reason="unpaired")
    assert not find_files_containing(terminal.state, b"Ann")


def test_running_terminal_without_network_syncs_by_usb(tmp_path, enroll):
    usb_directory = tmp_path / "drive"
    usb_directory.mkdir()
    enroll("card", "add", "Ann", "12:345")
    with Terminal(tmp_path / "shed", listen=None) as door:
        enroll(
            "door",
            "add",
            "shed",
            usb_directory,
            create_code(door.state, "--usb", usb_directory),
        )
        run_command("edgeface", "usb", usb_directory, "--state", door.state)
        door.wait_for(reason="bundle_installed")
        door.send("card 12:345")
        door.wait_for(event="granted", name="Ann")
        wait_until(lambda: any(event.kind == "granted" for event in door.read_audit_log()))
        run_command("edgeface", "usb", usb_directory, "--state", door.state)
        assert "shed: up to date" in enroll("sync", "--usb", usb_directory).stdout
        assert [
            event["name"] for event in parse_json_lines(enroll("events", "--json", "--method", "card"))
        ] == ["Ann"]

        run_command("edgeface", "unpair", "--yes", "--state", door.state)

        def is_card_denied():
            door.send("card 12:345")
            time.sleep(0.3)  # Wiegand frames are delimited by a gap.
            return door.find_lines(reason="unknown_card")

        wait_until(is_card_denied)


def test_door_api_imports_no_vision_library():
    script = "import sys, edgeface.terminal.sync.api; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"cv2", "onnx", "onnxruntime"} & set(loaded.split())


def test_door_add_replace_restores_settings_of_old_device(tmp_path, site, enroll):
    with Terminal(tmp_path / "old", config="[pins]\nexit_button = 4\n") as old:
        enroll("door", "add", "front", old.address, old.create_code())
        enroll("sync")
    settings = enroll("door", "settings", "front").stdout
    assert "exit_button" in settings
    with Terminal(tmp_path / "new", config="") as new:
        assert "--replace" in enroll("door", "add", "front", new.address, new.create_code(), ok=False).stderr
        assert (
            "were restored"
            in enroll("door", "add", "front", new.address, new.create_code(), "--replace").stderr
        )
        enroll("sync")
    assert "exit_button" in enroll("door", "settings", "front").stdout


def test_replacement_device_never_raises_default_pin_that_old_lock_used(tmp_path, site, enroll):
    def deny_card(door):
        door.skip_lines()
        door.send("card 123")
        door.wait_for(event="denied")

    with Terminal(tmp_path / "old", config="[pins]\nlock = 23\nred_led = 17\n") as old:
        enroll("door", "add", "front", old.address, old.create_code())
        enroll("sync")
    with Terminal(tmp_path / "new") as new:
        deny_card(new)
        enroll("door", "add", "front", new.address, new.create_code(), "--replace")
        enroll("sync")
        deny_card(new)
    assert {level for _, level in new.read_history("red_led")} == {0}
    with new:
        deny_card(new)
        wait_until(lambda: any(level for _, level in new.read_history("red_led")))


def test_loop_delivers_lockdown_to_terminal_that_hung(site, terminal, loop, enroll):
    def get_state():
        return loop.list_statuses(site)[0].state

    enroll("door", "add", "front", terminal.address, terminal.create_code())
    wait_until(lambda: get_state() == "current")
    terminal.process.send_signal(signal.SIGSTOP)
    set_lockdown(site, None, True)
    wait_until(lambda: get_state() == "offline")
    assert not loop.list_statuses(site)[0].lockdown_confirmed
    terminal.process.send_signal(signal.SIGCONT)
    terminal.wait_for(reason="lockdown_began")
    wait_until(lambda: get_state() == "current")
