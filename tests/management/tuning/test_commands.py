"""`label`, `tune` and `evaluate`, as an operator runs them."""

import re
import shutil

import cv2
import numpy as np
import pytest
from sklearn.metrics import roc_curve

from edgeface import samples
from edgeface.biometrics.gallery import build_reference
from edgeface.biometrics.thresholds import MAX_TRIES
from edgeface.management.sampling import probe_photos
from edgeface.site.people import set_identity
from edgeface.vision.pipeline_config import PipelineConfig
from edgeface.vision.vectors import normalize_vectors
from tests.support.commands import parse_json_lines, run_enroll
from tests.support.tuning_logs import DoorLog, log_visits
from tools.tuning.simulation import create_simulated_site

MARKUP_NAME = "<b>Zoë</b> O'Neil 王"


def test_tune_empty_site_names_missing_data(tmp_path):
    with create_simulated_site(tmp_path / "site", 0) as site:
        assert (
            "no face attempts" in run_enroll(site.directory, "tune", "--report", tmp_path / "r.html").stdout
        )
        assert "no face attempts" in run_enroll(site.directory, "label").stderr
        assert re.search(r"needs [\d,]+ more", run_enroll(site.directory, "tune", "--apply", ok=False).stderr)


def test_label_tune_apply_undo_flow(tmp_path):
    with create_simulated_site(tmp_path / "site", 150) as site:
        log_visits(site, 2 * MAX_TRIES)
        door = DoorLog(site, "side")
        door.add_face(1, 0.3, runner_up_score=door.gallery.threshold - 0.01)
        refused = door.add_face(2, -0.1)
        set_identity(site, door.get_member_id(1), MARKUP_NAME, None)
    directory, report = site.directory, tmp_path / "report.html"
    assert "Member 3" in run_enroll(directory, "label", refused, "refused", "--was", "member 3").stdout
    listed = parse_json_lines(run_enroll(directory, "label", "--json", "--limit", 10_000))
    assert [row["who"] for row in listed if "operator" in row["basis"]] == ["Member 3"]

    [summary] = parse_json_lines(
        run_enroll(directory, "tune", "--json", "--target", "5%", "--report", report)
    )
    assert [row["door"] for row in summary["doors"]] == ["front", "side"]
    assert (summary["doors"][1]["fnir"]["errors"], summary["doors"][1]["fnir"]["trials"]) == (1, 2)
    assert summary["estimate"]["at_recommended"]["fpir"]["value"] <= 0.05
    assert summary["look_alikes"][0]["name"] == MARKUP_NAME
    page = report.read_text(encoding="utf-8")
    assert "&lt;b&gt;Zoë" in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 3
    assert report.stat().st_mode & 0o077 == 0

    assert "site.db" in run_enroll(directory, "tune", "--report", directory / "site.db", ok=False).stderr
    run_enroll(directory, "tune", "--target", "0.05", "--apply")
    assert parse_json_lines(run_enroll(directory, "tune", "--json"))[0]["threshold"] == summary["recommended"]
    assert f"{summary['calibrated']:.3f}, the calibrated" in run_enroll(directory, "tune", "--undo").stdout


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    directory = tmp_path_factory.mktemp("photos")
    for person in samples.PEOPLE[:8]:
        (directory / str(person)).mkdir()
        for index in range(4):
            cv2.imwrite(str(directory / f"{person}/{index}.png"), samples.render_frame(person, 2 * index))
    return directory


def test_evaluate_agrees_with_scikit_learn(photos, tmp_path):
    [summary] = parse_json_lines(
        run_enroll(tmp_path / "none", "evaluate", photos, "--template=lbp", "--json", "--enroll=1")
    )
    probes = list(probe_photos(PipelineConfig.from_names("lbp"), tmp_path, sorted(photos.glob("*/*.png"))))
    assert summary["no_face"] == 0
    references = normalize_vectors(np.stack([build_reference([probe]) for probe in probes[::4]]))
    scores = normalize_vectors(np.stack([probe for n, probe in enumerate(probes) if n % 4])) @ references.T
    mated = np.repeat(np.eye(8, dtype=bool), 3, axis=0)
    fpr, tpr, _ = roc_curve(mated.ravel(), scores.ravel(), drop_intermediate=False)
    gaps = np.abs(fpr + tpr - 1)
    assert np.isclose((fpr + 1 - tpr)[gaps <= gaps.min() + 1e-12] / 2, summary["eer"]).any()
    assert summary["rank_1"]["value"] == pytest.approx(mated[np.arange(24), scores.argmax(axis=1)].mean())
    passed = scores >= summary["threshold"]
    assert (summary["far"]["errors"], summary["far"]["trials"]) == (passed[~mated].sum(), 24 * 7)
    assert (summary["frr"]["errors"], summary["frr"]["trials"]) == ((~passed[mated]).sum(), 24)
    assert (summary["fpir"]["errors"], summary["fpir"]["trials"]) == ((passed & ~mated).any(axis=1).sum(), 24)
    assert summary["fnir_at_fpir"] == {"0.01": None, "0.001": None}


def test_evaluate_compares_every_template_and_names_unreadable_file(photos, models, tmp_path):
    directory = shutil.copytree(photos, tmp_path / "photos")
    (directory / "5/9.jpg").write_bytes(b"not an image")
    cv2.imwrite(str(directory / "6/9.png"), np.zeros((200, 200), np.uint8))
    result = run_enroll(
        tmp_path / "none",
        "evaluate",
        directory,
        "--models",
        models,
        "--json",
        "--report",
        tmp_path / "r.html",
    )
    summary = parse_json_lines(result)
    assert [row["template"] for row in summary] == ["lbp", "glcm", "ldp", "lbp+sface"]
    assert result.stderr.count("9.jpg") == 1
    assert (summary[-1]["rank_1"]["correct"], summary[-1]["rank_1"]["trials"], summary[-1]["no_face"]) == (
        16,
        17,
        1,
    )
    assert (tmp_path / "r.html").read_text(encoding="utf-8").count("<img") == 9


def test_evaluate_without_models_skips_sface_and_flat_directory_fails(photos, tmp_path):
    result = run_enroll(tmp_path / "none", "evaluate", photos, "--models", tmp_path)
    assert "Leaving out lbp+sface" in result.stderr
    assert "EER" in result.stdout
    assert "subdirectories" in run_enroll(tmp_path / "none", "evaluate", photos / "5", ok=False).stderr
