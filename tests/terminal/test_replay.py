import json
from contextlib import closing
from itertools import islice

import pytest
from typer.testing import CliRunner

from edgeface.devices.cameras import read_recording
from edgeface.errors import EdgefaceError
from edgeface.protocol.bundle import pack_bundle
from edgeface.samples import visits
from edgeface.terminal.cli.replay import app
from edgeface.terminal.replay import REPLAY_DETAIL
from edgeface.terminal.storage.bundle_sources import SiteSource
from edgeface.terminal.storage.state import DoorState
from tests.support.commands import parse_json_lines
from tests.support.sites import create_lbp_site, encode_jpeg, invoke_enroll, write_photos


def invoke_replay(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def list_decisions(*arguments):
    lines = parse_json_lines(invoke_replay("--json", *arguments))
    return [(line["event"], line["name"], line["reason"]) for line in lines]


def write_frames(directory, frames):
    directory.mkdir()
    for index, frame in enumerate(frames):
        (directory / f"{index:03}.jpg").write_bytes(encode_jpeg(frame))
    return directory


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def site(tmp_path):
    directory = tmp_path / "site"
    create_lbp_site(directory)
    write_photos(tmp_path / "photos", 26, (1, 2, 3, 5, 6))
    invoke_enroll(directory, "add", "Ada", tmp_path / "photos", "--all-doors")
    return directory


def test_replay_requires_turn_and_changes_no_file(site, tmp_path):
    state = DoorState(tmp_path / "state")
    state.store_bundle(pack_bundle(SiteSource(site).load_bundle()))
    turn = write_frames(tmp_path / "turn", visits.render_turn(26))
    still = write_frames(tmp_path / "still", visits.render_still(26, 0, 4))
    files = read_files(tmp_path)

    assert list_decisions("--state", state.directory, turn) == [("granted", "Ada", None)]
    assert list_decisions("--site", site, still) == [("denied", None, "no_turn")]
    lines = [
        line.split() for line in invoke_replay("--site", site, "--no-liveness", still).stdout.splitlines()
    ]
    assert [line[2] for line in lines] == ["granted", "unlocked", "locked"]
    assert 5 <= float(lines[2][0]) - float(lines[1][0]) <= 5.1
    assert read_files(tmp_path) == files


def test_replay_record_stores_attempts_in_site(site, tmp_path):
    frames = visits.render_turn(26) + visits.render_empty_scene(12) + visits.render_still(18, 0, 4)
    invoke_replay("--site", site, "--record", write_frames(tmp_path / "frames", frames))
    events = [json.loads(line) for line in invoke_enroll(site, "events", "--json").stdout.splitlines()]
    assert sorted(event["reason"] or "" for event in events) == ["", "unknown_face"]
    assert all(event["detail"].endswith(REPLAY_DETAIL) and event["score"] is not None for event in events)


def test_replay_invalid_arguments_raise(site, tmp_path):
    for arguments, message in (
        (["--site", site], "does not exist"),
        ([], "either --site DIR or --state DIR"),
        (["--state", tmp_path, "--record"], "needs --site"),
        (["--state", tmp_path], "holds no gallery"),
    ):
        with pytest.raises(EdgefaceError, match=message):
            invoke_replay(tmp_path / "absent", *arguments)


@pytest.mark.usefixtures("passive_classifier")
@pytest.mark.parametrize("template", ["lbp", "lbp+sface"])
def test_replay_grants_member_from_real_video(faces, models, tmp_path, template):
    video = faces / "video/head-pose-female.mp4"
    with closing(read_recording(video)) as frames:
        photos = write_frames(tmp_path / "photos", [frame.pixels for frame in islice(frames, 17, 20)])
    invoke_enroll(tmp_path / "site", "init", "--template", template, "--models", models)
    invoke_enroll(tmp_path / "site", "add", "Ada", photos, "--all-doors")
    assert list_decisions("--site", tmp_path / "site", video) == [("granted", "Ada", None)]
