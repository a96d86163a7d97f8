"""What each release stored must open whole in every later one. Never change an archive.

Each holds a site, its backup and a paired door's state, written by that release's own commands. The keys in
them protect nothing. The faces are of ORL, AT&T Laboratories Cambridge.
"""

import tarfile
from pathlib import Path

import cv2
import pytest

from edgeface import samples
from edgeface.site.database import Site
from tests.support.commands import parse_json_lines, run_enroll
from tools.harness.terminal import Terminal

PASSPHRASE = "released for ever\n"


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def release_directory(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="tar")
    return tmp_path


def read_json_output(site, *command):
    return parse_json_lines(run_enroll(site, *command, "--json"))


def check_site(site, photo):
    with Site.open(site) as open_site:
        open_site.configure(retention_days=1_000_000)  # The events would expire, as they should.
    people = {person["name"]: person for person in read_json_output(site, "list")}
    assert list(people) == ["ORL 05", "ORL 26", "Zoë O'Neil"]
    assert people["Zoë O'Neil"]["cards"] == ["0008106606"]
    assert people["ORL 26"]["groups"] == ["Cleaners"]
    assert "22:00-06:00" in run_enroll(site, "schedule", "list").stdout
    grants = read_json_output(site, "events", "--kind", "granted")
    assert [(event["name"], event["method"]) for event in grants[:2]] == [
        ("ORL 05", "face"),
        ("Zoë O'Neil", "card"),
    ]

    cv2.imwrite(str(photo), samples.render_frame(5, 1))
    assert read_json_output(site, "identify", photo)[0]["match"] == "ORL 05"


def test_released_site_opens_and_identifies_member(release_directory):
    check_site(release_directory / "site", release_directory / "probe.png")


def test_released_backup_restores(release_directory):
    run_enroll(release_directory / "restored", "restore", release_directory / "site.backup", input=PASSPHRASE)
    check_site(release_directory / "restored", release_directory / "probe.png")


def test_released_door_keeps_people_pairing_and_log(release_directory):
    with Terminal(release_directory / "run", state=release_directory / "state") as door:
        door.send("keys 246810#")
        door.wait_for(event="granted", name="Zoë O'Neil", method="pin")
        run_enroll(release_directory / "site", "door", "move", "front", f"127.0.0.1:{door.port}")
        run_enroll(release_directory / "site", "sync")
    assert read_json_output(release_directory / "site", "events", "--method", "pin")[-1]["event"] == "granted"


@pytest.mark.parametrize("release_directory", [Path(__file__).with_name("0.2.0.tar.xz")], indirect=True)
def test_released_site_keeps_accounts_and_tokens(release_directory):
    assert "admin" in run_enroll(release_directory / "site", "user", "list").stdout
    assert "reports" in run_enroll(release_directory / "site", "token", "list").stdout
