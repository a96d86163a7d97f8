"""Concurrent commands on one site, corrupt databases, and start-up imports."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.commands import run_enroll
from tests.support.sites import create_lbp_site, invoke_enroll, list_people_json, write_photos
from tools.harness.sites import add_people


def test_concurrent_commands_lose_and_duplicate_nothing(tmp_path):
    with create_lbp_site(tmp_path / "site") as site:
        add_people(site, ["Leaver", "Holder"])
    for person in (5, 6, 10):
        write_photos(tmp_path / "photos" / str(person), person, range(3))
    (tmp_path / "people.csv").write_text("name,card\n" + "".join(f"P{n},{n + 1}\n" for n in range(300)))
    commands = [
        *[["import", tmp_path / "photos"]] * 2,
        ["import", tmp_path / "people.csv"],
        ["remove", "Leaver", "--yes"],
        *(["card", "add", "Holder", card] for card in (1001, 1002)),
    ]
    with ThreadPoolExecutor(len(commands)) as pool:
        list(pool.map(lambda command: run_enroll(site.directory, *command), commands))
    people = list_people_json(site.directory)
    assert len(people) == 304
    assert [people[name]["photos"] for name in ("5", "6", "10")] == [3, 3, 3]
    assert people["Holder"]["cards"] == ["1001", "1002"]
    run_enroll(site.directory, "check")


def corrupt_name_page(page):
    return b"\xff" * len(page[0]) if b"Person " in page[0] else page[0]


DAMAGE = {
    "empty": lambda content: b"",
    "header": lambda content: b"junk" + content[4:],
    "truncated": lambda content: content[: len(content) // 2],
    "pages": lambda content: re.sub(rb"(?s).{4096}", corrupt_name_page, content),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_corrupt_database_error_names_restore(tmp_path, damage):
    with create_lbp_site(tmp_path) as site:
        add_people(site, (f"Person {number}" for number in range(300)))
    database = tmp_path / "site.db"
    damaged = damage(database.read_bytes())
    database.write_bytes(damaged)
    for command in ("list", "check"):
        stderr = invoke_enroll(tmp_path, command, ok=False).stderr
        assert "is damaged" in stderr and "edgeface-enroll restore" in stderr
    assert database.read_bytes() == damaged


def test_list_and_card_commands_import_no_heavy_library():
    heavy_modules = {"numpy", "cv2", "flask", "cryptography", "PIL"}
    script = "import sys; from edgeface.management.cli import credentials, people; print(*sys.modules)"
    assert not heavy_modules & set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
