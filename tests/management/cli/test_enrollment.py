"""The `add`, `import`, `identify` and `remove` commands, with real faces."""

import os
import shutil
import unicodedata

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from edgeface.samples import load_portrait, render_frame, visits
from edgeface.site.database import Site
from edgeface.site.faces import load_chip
from tests.support.commands import parse_json_lines, run_enroll
from tests.support.sites import create_lbp_site, encode_jpeg, invoke_enroll, list_people_json, write_photos

NAMES = ["Zoë Müller", "王小明", "علی\u200cرضا کریمی", "O'Neil", "a/b", "#+", "=1+1", "<b>"]  # noqa: RUF001


@pytest.fixture(scope="module")
def enrolled_site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("enrolled")
    for person in (5, 6, 10):
        write_photos(directory / "photos" / f"ORL {person}", person)
    create_lbp_site(directory / "site").db.close()
    invoke_enroll(directory / "site", "import", directory / "photos")
    return directory / "site"


@pytest.fixture
def site(enrolled_site, tmp_path):
    return shutil.copytree(enrolled_site, tmp_path / "site")


def write_jpeg(path, pixels):
    path.write_bytes(encode_jpeg(pixels))
    return path


def parse_verdicts(process):
    return {
        line["file"].rpartition(os.sep)[2]: line["cause"] or line["verdict"]
        for line in parse_json_lines(process)
    }


def test_identify_prints_one_line_per_file_in_order(site, tmp_path):
    (tmp_path / "notes.jpg").write_text("no picture")
    wall = write_jpeg(tmp_path / "wall.jpg", visits.render_empty_scene(1)[0])
    files = [
        *write_photos(tmp_path, 6, [0]),
        tmp_path / "notes.jpg",
        wall,
        "./missing.jpg",
        *write_photos(tmp_path, 27, [0]),
    ]
    member, text, empty, missing, stranger = results = parse_json_lines(
        invoke_enroll(site, "identify", "--json", *files)
    )
    assert [result["file"] for result in results] == list(map(str, files))
    assert member["match"] == member["nearest"] == "ORL 6"
    assert member["score"] >= member["threshold"] > stranger["score"]
    assert stranger["nearest"] and stranger["match"] is None
    assert all(
        (result["match"], result["nearest"], result["score"]) == (None,) * 3
        for result in (text, empty, missing)
    )
    assert "not a" in text["error"]
    assert len(invoke_enroll(site, "identify", *files).stdout.splitlines()) == len(files)


def test_identify_and_add_accept_every_orientation_and_format(site, tmp_path):
    upright = Image.fromarray(render_frame(5, 0))
    transposes = Image.Transpose
    transpositions = [
        None,
        transposes.FLIP_LEFT_RIGHT,
        transposes.ROTATE_180,
        transposes.FLIP_TOP_BOTTOM,
        transposes.TRANSPOSE,
    ]
    directory = tmp_path / "phone"
    directory.mkdir()
    for orientation, transposition in enumerate(
        [*transpositions, transposes.ROTATE_90, transposes.TRANSVERSE, transposes.ROTATE_270], 1
    ):
        exif = Image.Exif()
        exif[0x0112] = orientation
        (upright if transposition is None else upright.transpose(transposition)).save(
            directory / f"{orientation}.JPG", exif=exif
        )
    pillow_heif.from_pillow(upright).save(directory / "apple.HEIC", quality=80)
    pillow_heif.from_pillow(upright).save(directory / "renamed.jpg", quality=70)
    cutout = upright.convert("RGBA")
    cutout.paste((0, 0, 0, 0), (0, 0, 150, 480))
    cutout.save(directory / "cutout.PNG")
    results = parse_json_lines(invoke_enroll(site, "identify", "--json", *sorted(directory.iterdir())))
    assert [result["match"] for result in results] == ["ORL 5"] * 11
    assert (
        list(parse_verdicts(invoke_enroll(site, "add", "ORL 5", directory, "--json")).values())
        == ["enrolled"] * 11
    )


def test_add_accepts_large_and_small_photos_and_refuses_group_photo(site, tmp_path):
    selfie = np.full((4000, 3000), 50, np.uint8)
    selfie[800:3040, 580:2420] = cv2.resize(
        load_portrait(26, 0), None, fx=20, fy=20, interpolation=cv2.INTER_CUBIC
    )
    small = cv2.resize(
        render_frame(26, 0)[60:420, 180:460], None, fx=0.34, fy=0.34, interpolation=cv2.INTER_AREA
    )
    passer_by = render_frame(26, 0)
    passer_by[20:132, 20:112] = load_portrait(5, 0)[..., None]
    files = {
        "selfie": selfie,
        "id": small,
        "group": np.hstack([render_frame(n, 0) for n in (5, 26, 6)]),
        "clear": passer_by,
    }
    paths = [write_jpeg(tmp_path / f"{name}.jpg", pixels) for name, pixels in files.items()]
    verdicts = parse_verdicts(invoke_enroll(site, "add", "New", *paths, "--json"))
    assert "3 faces" in verdicts.pop("group.jpg")
    assert set(verdicts.values()) == {"enrolled"}
    assert parse_json_lines(invoke_enroll(site, "identify", "--json", paths[3]))[0]["match"] == "New"


def test_import_directory_reports_refusals_and_is_idempotent(site, tmp_path):
    root = tmp_path / "photos"
    valid_paths = write_photos(root / "Ann", 12)
    write_photos(root / "Ann", 35, [0])
    (root / "Ann" / "cut.jpg").write_bytes(valid_paths[0].read_bytes()[:3000])
    (root / "Ann" / "empty.jpg").touch()
    shutil.copy(valid_paths[1], root / "Ann" / "copy.jpg")
    (root / "Bob").mkdir()
    (root / "Bob" / "cv.pdf").write_text("%PDF-1.4")
    for clutter in (".DS_Store", "Ann/.DS_Store", "Ann/._12-0.jpg", "Ann/Thumbs.db"):
        (root / clutter).write_text("clutter")

    verdicts = parse_verdicts(invoke_enroll(site, "import", root, "--json", "--consent", "signed form"))
    causes = {
        "35-0.jpg": "someone else",
        "cut.jpg": "truncated",
        "empty.jpg": "empty",
        "cv.pdf": "not a",
    }
    assert all(cause in verdicts.pop(file) for file, cause in causes.items())
    assert verdicts == {path.name: "enrolled" for path in valid_paths} | {"copy.jpg": "already enrolled"}

    repeated = invoke_enroll(site, "import", root)
    assert "0 enrolled, 6 already enrolled, 4 refused" in repeated.stdout
    assert "cut.jpg" in repeated.stderr
    assert "DS_Store" not in repeated.stdout + repeated.stderr
    people = list_people_json(site)
    assert "Bob" not in people
    assert (people["Ann"]["photos"], people["Ann"]["consent_note"]) == (5, "signed form")


def test_add_warns_only_of_similar_member(site, tmp_path):
    assert (
        "resembles ORL 5" in invoke_enroll(site, "add", "Twin", *write_photos(tmp_path, 5, [5, 6, 7])).stderr
    )
    assert "resembles" not in invoke_enroll(site, "add", "Other", *write_photos(tmp_path, 27)).stderr


def test_add_outlier_photo_requires_trust(site, tmp_path):
    other = write_photos(tmp_path, 35, [0])
    assert "--trust" in invoke_enroll(site, "add", "ORL 5", *other, ok=False).stderr
    invoke_enroll(site, "add", "ORL 5", *other, "--trust")
    assert list_people_json(site)["ORL 5"]["photos"] == 6


@pytest.mark.parametrize("flag", [(), ("--camera",)], ids=["video", "camera"])
def test_add_from_video_enrolls_best_frames(site, tmp_path, flag):
    video = cv2.VideoWriter(str(tmp_path / "turn.AVI"), cv2.VideoWriter.fourcc(*"MJPG"), 15, (640, 480))
    for pixels in visits.render_turn(26):
        video.write(pixels)
    video.release()
    invoke_enroll(site, "add", "Turner", *flag, tmp_path / "turn.AVI")
    assert 1 <= list_people_json(site)["Turner"]["photos"] <= 5
    assert (
        parse_json_lines(invoke_enroll(site, "identify", "--json", *write_photos(tmp_path, 26, [0])))[0][
            "match"
        ]
        == "Turner"
    )


def test_unicode_names_survive_ascii_locale(site, tmp_path):
    ascii_locale = {"env": os.environ | {"LANG": "C", "LC_ALL": "C"}}
    (photo,) = write_photos(tmp_path / unicodedata.normalize("NFD", "dossier/ZOË MÜLLER"), 12, [1])
    for name in NAMES:
        assert name in invoke_enroll(site, "add", name, *write_photos(tmp_path, 12, [0])).stdout
    run_enroll(site, "add", NAMES[1], photo, **ascii_locale)
    run_enroll(site, "import", photo.parent.parent, **ascii_locale)
    people = list_people_json(site)
    assert set(people) == {*NAMES, "ORL 5", "ORL 6", "ORL 10"}
    assert people["Zoë Müller"]["photos"] == 2
    output = run_enroll(site, "list", **ascii_locale).stdout
    assert all(name in output for name in NAMES[:3])
    assert [path.name for path in site.rglob("*")] == ["site.db"]


def test_remove_confirms_then_erases_name_and_chip(site):
    with Site.open(site) as opened:
        chip = load_chip(opened, list_people_json(site)["ORL 6"]["id"], 6)
    assert chip[-64:] in (site / "site.db").read_bytes()
    assert "--yes" in invoke_enroll(site, "remove", "ORL 6", input="", ok=False).stderr
    assert 'Did you mean "ORL 10"' in invoke_enroll(site, "remove", "ORL10", "--yes", ok=False).stderr
    invoke_enroll(site, "remove", "orl 6", "--yes")
    assert set(list_people_json(site)) == {"ORL 5", "ORL 10"}
    content = b"".join(path.read_bytes() for path in site.iterdir() if path.is_file())
    assert not any(trace in content for trace in (b"ORL 6", b"orl 6", chip[-64:], chip[700:764]))
