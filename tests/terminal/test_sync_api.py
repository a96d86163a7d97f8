"""The routes of protocol version 2, over TLS against one real terminal process."""

import resource
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import pytest

from edgeface.access.rules import Mode
from edgeface.errors import EdgefaceError
from edgeface.management.sync.client import DoorClient, load_site_identity
from edgeface.management.sync.discovery import discover_doors
from edgeface.management.sync.pairing import add_door
from edgeface.protocol import messages
from edgeface.protocol.bundle import pack_bundle
from edgeface.protocol.hash_chain import Page, parse_event
from edgeface.site.doors import list_doors
from edgeface.storage.codec import decode_json, encode_json
from edgeface.storage.files import get_draft_path
from edgeface.terminal.storage.overrides import load_lockout_counts
from edgeface.terminal.sync.long_polls import MAX_LONG_POLLS
from edgeface.vision.extractor_id import compute_extractor_id
from tests.support.commands import run_command
from tests.support.controller import make_ada, make_ben, make_bundle
from tests.support.waiting import wait_until
from tools.harness.sites import create_synthetic_site
from tools.harness.terminal import ALL_INPUTS, Terminal

ADA, BEN = "card 1:100", "card 200"


class PairedDoor:
    def __init__(self, terminal, site):
        add_door(site, "front", terminal.address, terminal.create_code())
        (door,) = list_doors(site)
        self.terminal, self._identity = terminal, load_site_identity(site)
        self._ids = {"site_id": site.get_setting("site_id"), "door_id": door.id}
        self._serials = count(100)
        self.client = DoorClient(door, self._identity)

    def post_message(self, path, message, response_type=messages.DoorReport):
        return decode_json(response_type, self.client.request("POST", path, encode_json(message)))

    def fetch_report(self):
        return decode_json(messages.DoorReport, self.client.request("GET", "/status"))

    def set_lockdown(self, active):
        return self.post_message("/lockdown", messages.LockdownRequest(active)).health

    def send_rules(self, *subjects, **rules):
        bundle = make_bundle(*subjects, **{"mode": Mode.CARD, **rules})
        gallery = replace(bundle.gallery, extractor_id=compute_extractor_id(bundle.pipeline_config))
        bundle = replace(bundle, gallery=gallery, serial=next(self._serials), **self._ids)
        self.client.request("PUT", "/bundle", self._identity.sign(pack_bundle(bundle)))

    def send_credential(self, command):
        """Return the reason for the denial, or None for a grant."""
        self.terminal.skip_lines()
        self.terminal.send(command)
        return self.terminal.wait_for(method="card")["reason"]

    def restart_terminal(self):
        self.terminal.kill()
        self.terminal.start()


@pytest.fixture(scope="module")
def door(tmp_path_factory):
    directory = tmp_path_factory.mktemp("door")
    config = f"[door]\nclock = 'trusted'\nunlock_seconds = 0.5\n[pins]{ALL_INPUTS}"
    with Terminal(directory, config=config) as terminal, create_synthetic_site(directory / "site") as site:
        yield PairedDoor(terminal, site)


def test_status_reports_version_models_settings_and_missing_camera(door):
    door.send_rules(mode=Mode.FACE_AND_CARD)
    report = door.fetch_report()
    assert (report.protocol_version, report.health.faults) == (2, ("camera_missing",))
    assert run_command("edgeface", "--version").stdout.split() == ["edgeface", report.version]
    assert report.missing_models == ("minifasnet-v2", "minifasnet-v1se")
    assert '"unlock_seconds":0.5' in report.settings
    door.send_rules()
    assert door.fetch_report().health.faults == ()


def test_direct_lockdown_used_guest_and_pause_survive_kill(door):
    door.send_rules(make_ada(single_use=True, valid_until=time.time() + 3600), make_ben(), mode=Mode.ANY)
    draft_path = get_draft_path(door.terminal.door_state.used_entries_path)
    draft_path.mkdir()  # Makes the write fail.
    assert door.send_credential(ADA) == "storage_fault"
    draft_path.rmdir()
    assert door.send_credential(ADA) is None
    assert "a None" in door.terminal.door_state.used_entries_path.read_text()
    for digit in range(5):
        door.terminal.send(f"keys 111{digit}#")
        door.terminal.wait_for(reason="unknown_pin")
    wait_until(lambda: load_lockout_counts(door.terminal.door_state) == {"pin": 5})
    assert door.set_lockdown(True).lockdown_sources == ("site",)
    door.restart_terminal()
    assert door.send_credential(BEN) == "lockdown"
    assert door.fetch_report().health.paused_methods == ("pin",)
    door.send_rules(make_ada(single_use=True), make_ben())
    assert door.send_credential(BEN) == "lockdown"
    assert not door.set_lockdown(False).lockdown
    assert [door.send_credential(card) for card in (ADA, BEN)] == ["already_used", None]


def test_bundle_lockdown_absorbs_direct_lockdown_and_outlasts_its_end(door):
    door.set_lockdown(True)
    door.send_rules(lockdown=True)
    assert door.fetch_report().health.lockdown_sources == ("bundle",)
    assert door.set_lockdown(False).lockdown
    door.send_rules()
    assert door.send_credential(BEN) is None


def wait_for_stable_token(door):
    """Return the token once a short poll times out."""

    def poll_briefly():
        token = door.fetch_report().change_token
        report = door.post_message("/changes", messages.ChangeRequest(token, 0.8))
        return token if report.change_token == token and report.health.locked else None

    return wait_until(poll_briefly)


def test_long_polls_are_held_until_alarm_and_excess_one_is_released(door):
    request = messages.ChangeRequest(wait_for_stable_token(door), 60)
    with ThreadPoolExecutor(MAX_LONG_POLLS + 1) as pool:
        polls = [pool.submit(door.post_message, "/changes", request) for _ in range(MAX_LONG_POLLS + 1)]
        wait(polls, 10, "FIRST_COMPLETED")
        released, held = wait(polls, 0.3)
        assert [poll.result().change_token for poll in released] == [request.change_token]
        door.terminal.send("tamper on")
        assert [poll.result(10).health.alarms for poll in held] == [("tamper",)] * MAX_LONG_POLLS
    door.terminal.send("tamper off")
    with pytest.raises(EdgefaceError, match="timeout_seconds"):
        door.client.request("POST", "/changes", b'{"change_token": "", "timeout_seconds": 61}')


def test_alarm_on_full_disk_is_served_from_memory(door):
    def list_reasons():
        reasons, position, has_more = [], None, True
        while has_more:
            page = door.post_message("/events", messages.EventRequest(position), Page)
            reasons += [parse_event(entry).reason for entry in page.entries]
            position, has_more = page.end, page.more
        return reasons

    door.send_rules()
    wait_for_stable_token(door)  # Unlike a full disk, the limit would also block the rollback of a commit.
    pid, limits = door.terminal.process.pid, resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        door.terminal.send("keys 991177#")
        wait_until(lambda: "duress" in list_reasons())
        wait_until(lambda: "storage_fault" in door.fetch_report().health.faults)
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    wait_until(lambda: not door.fetch_report().health.faults)
    assert list_reasons().count("duress") == 1


def test_pair_on_paired_door_warns_and_announces_on_loopback_until_code_ends(door):
    def list_addresses():
        return [found.address for found in discover_doors(0.7, ["127.0.0.1"])]

    door.send_rules()
    terminal = door.terminal
    result = run_command("edgeface", "pair", "--state", terminal.state, input="")
    assert ".local:8443 CODE" in result.stderr
    assert "its 2 people" in result.stderr and "erased" in result.stderr
    wait_until(lambda: terminal.address in list_addresses())
    assert "/zeroconf/" not in Path(f"/proc/{terminal.process.pid}/maps").read_text()
    terminal.door_state.pending_code_path.unlink()
    wait_until(lambda: not terminal.list_child_pids())
    assert terminal.address not in list_addresses()


def test_replacement_door_gets_wiring_and_serves_opt_in_snapshots(door, tmp_path):
    frames_directory = tmp_path / "frames"
    frames_directory.mkdir()
    cv2.imwrite(str(frames_directory / "0.png"), np.full((720, 960, 3), 120, np.uint8))
    with (
        Terminal(tmp_path, config="", camera=frames_directory) as terminal,
        create_synthetic_site(tmp_path / "site") as site,
    ):
        replacement = PairedDoor(terminal, site)
        replacement.send_rules()
        assert "reader_missing" in replacement.fetch_report().health.faults
        with pytest.raises(EdgefaceError, match=r"pins\.lock"):
            replacement.client.request("PUT", "/settings", b'{"values": {"pins": {"lock": 99}}}')
        replacement.client.request("PUT", "/settings", door.fetch_report().settings.encode())
        replacement.restart_terminal()
        terminal.wait_for(event="camera", state="ok")
        assert replacement.send_credential("card 9:999") == "unknown_card"
        assert not terminal.door_state.snapshots_directory.exists()

        replacement.send_rules(snapshots=True)
        terminal.send("bell on")

        def find_snapshot_ids():
            page = replacement.post_message("/events", messages.EventRequest(None), Page)
            return [event.snapshot_id for event in map(parse_event, page.entries) if event.snapshot_id]

        (snapshot_id,) = wait_until(find_snapshot_ids)
        jpeg = replacement.client.request("GET", f"/snapshots/{snapshot_id}")
        assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).shape == (480, 640, 3)
        replacement.send_rules()
        with pytest.raises(EdgefaceError, match="erased"):
            replacement.client.request("GET", f"/snapshots/{snapshot_id}")
