import cv2

from edgeface import samples
from tests.support.commands import parse_json_lines, run_enroll
from tools.harness.terminal import Terminal


def test_tune_reads_card_after_denied_face_from_running_door(tmp_path):
    site, camera = tmp_path / "site", tmp_path / "camera"
    camera.mkdir()
    cv2.imwrite(str(camera / "1.png"), samples.render_frame(40, 0))
    run_enroll(site, "init", "--template", "lbp")
    for name, person in (("Ada", 5), ("Ben", 6)):
        cv2.imwrite(str(tmp_path / "photo.png"), samples.render_frame(person, 0))
        run_enroll(site, "add", name, tmp_path / "photo.png")
    run_enroll(site, "card", "add", "Ben", "12:345")
    with Terminal(tmp_path / "door", site=site, camera=camera) as door:
        door.wait_for(reason="unknown_face")
        door.send("card 12:345")
        door.wait_for(event="granted")
    [summary] = parse_json_lines(run_enroll(site, "tune", "--json"))
    [by_card] = [row for row in summary["evidence"] if "card" in row["source"]]
    assert (by_card["attempts"], by_card["refused"], summary["doors"][0]["door"]) == (1, 1, "local")
