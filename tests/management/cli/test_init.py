"""The `init`, `settings` and `template` commands, and the automatic upgrade of templates."""

import os
import shutil
import stat
import time

import pytest

from edgeface import samples
from edgeface.access.events import Event, Kind
from edgeface.management.services.enrollment import Photo, enroll_new_person
from edgeface.management.services.templates import change_template
from edgeface.models.registry import find_missing_models, get_published_path
from edgeface.site.bundles import build_gallery
from edgeface.site.collection import add_events
from edgeface.site.database import Site
from edgeface.site.faces import load_references, load_templates
from edgeface.vision.extractor_id import compute_extractor_id
from edgeface.vision.pipeline_config import PASSIVE_NETWORKS, PipelineConfig
from edgeface.vision.vectors import compute_cosine
from tests.support.commands import parse_json_lines, run_enroll
from tests.support.sites import create_lbp_site, invoke_enroll, write_photos


def invoke_settings(directory, *options):
    return parse_json_lines(invoke_enroll(directory, "settings", "--json", *options))[0]


@pytest.mark.usefixtures("passive_classifier")
def test_init_with_models_selects_sface_local_zone_and_passive_classifier(tmp_path, models):
    directory = tmp_path / "site"
    run_enroll(directory, "init", env=os.environ | {"EDGEFACE_MODELS": str(models), "TZ": "Asia/Tokyo"})
    expected = {"template": "lbp+sface", "time_zone": "Asia/Tokyo", "fpir": 1e-4}
    assert invoke_settings(directory).items() >= expected.items()
    assert not find_missing_models(PASSIVE_NETWORKS, directory / "models")
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (directory, *directory.rglob("*")))
    assert "already holds a site" in invoke_enroll(directory, "init", ok=False).stderr


def test_init_offline_falls_back_to_lbp_with_warnings(tmp_path):
    stderr = invoke_enroll(tmp_path, "init").stderr
    assert "Failed to download" in stderr
    assert "edgeface-enroll template lbp+sface" in stderr
    assert "passive liveness classifier" in stderr
    assert invoke_settings(tmp_path)["template"] == "lbp"


@pytest.mark.usefixtures("passive_classifier")
def test_init_with_only_passive_models_installs_them_and_tries_download(tmp_path, models):
    for network in PASSIVE_NETWORKS:
        shutil.copy(get_published_path(network, models), tmp_path)
    assert "Using lbp" in invoke_enroll(tmp_path / "site", "init", "--models", tmp_path).stderr
    assert not find_missing_models(PASSIVE_NETWORKS, tmp_path / "site" / "models")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--models", "nowhere"], "nowhere is missing"),
        (["--models", "tests"], "onnx is missing"),
        (["--template", "lbp", "--models", "nowhere"], "nowhere is missing"),
        (["--detector", "yunet"], "Failed to download"),
        (["--time-zone", "Mars/Olympus"], "not a time zone"),
    ],
)
def test_init_invalid_option_leaves_no_site(tmp_path, options, cause):
    assert cause in invoke_enroll(tmp_path / "site", "init", *options, ok=False).stderr
    assert not list(tmp_path.iterdir())


def test_settings_apply_atomically(tmp_path):
    create_lbp_site(tmp_path).db.close()
    old, new = invoke_settings(tmp_path), invoke_settings(tmp_path, "--fpir", "0.01%", "--retention-days", 30)
    assert (new["fpir"], new["retention_days"]) == (pytest.approx(1e-4), 30)
    assert new["threshold"] > old["threshold"]
    assert (
        "must be from"
        in invoke_enroll(tmp_path, "settings", "--retention-days", 7, "--fpir", 1, ok=False).stderr
    )
    assert invoke_settings(tmp_path) == new


def test_settings_retention_that_erases_events_needs_confirmation(tmp_path):
    with create_lbp_site(tmp_path) as site:
        events = [Event(Kind.NOTICE, time.time() - days * 86_400, True) for days in (30, 20, 1)]
        add_events(site, "door", [(None, event) for event in events])
        stderr = invoke_enroll(tmp_path, "settings", "--retention-days", 9, ok=False).stderr
        assert "erases 2 stored events" in stderr
        assert site.retention_days == 90
        invoke_enroll(tmp_path, "settings", "--retention-days", 25, input="y\n")
        assert site.retention_days == 25
        assert invoke_settings(tmp_path, "--retention-days", 9, "--yes")["retention_days"] == 9


def enroll_sample_person(site, directory, person):
    enroll_new_person(
        site, str(person), [Photo(path.name, path) for path in write_photos(directory, person, range(3))]
    )


def identify_names(site, *paths):
    return [
        result["match"]
        for result in parse_json_lines(invoke_enroll(site.directory, "identify", "--json", *paths))
    ]


@pytest.fixture
def site(tmp_path):
    with create_lbp_site(tmp_path / "site") as site:
        for person in (5, 6):
            enroll_sample_person(site, tmp_path, person)
        yield site


@pytest.mark.usefixtures("passive_classifier")
def test_template_change_reextracts_and_keeps_explicit_fpir(site, tmp_path, models):
    def change_to(template):
        stderr = invoke_enroll(site.directory, "template", template, "--models", models).stderr
        assert build_gallery(site).extractor_id.startswith(f"{template}/")
        assert identify_names(site, *probes) == ["5", "6"]
        return stderr

    probes = [*write_photos(tmp_path, 5, [1]), *write_photos(tmp_path, 6, [1])]
    assert "from 1 in 1,000 to 1 in 10,000" in change_to("lbp+sface")
    assert not find_missing_models(PASSIVE_NETWORKS, site.models_directory)
    invoke_settings(site.directory, "--fpir", "1/10000")
    assert "changed from" not in change_to("lbp")
    assert invoke_settings(site.directory)["fpir"] == 1e-4


def test_template_change_with_corrupt_chip_changes_nothing(site):
    before = load_references(site)[1].tobytes(), site.get_setting("extractor_id")
    site.db.execute("UPDATE sample_data SET chip = x'00' WHERE sample_id = 6")
    assert "6: a stored face chip is" in invoke_enroll(site.directory, "template", "ldp", ok=False).stderr
    assert (load_references(site)[1].tobytes(), site.get_setting("extractor_id")) == before


def test_template_change_includes_concurrent_enrollment(site, tmp_path, pipeline_for):
    def enroll_concurrently(items, label, total):
        if total == 6:
            with Site.open(site.directory) as other_site:
                enroll_sample_person(other_site, tmp_path, 10)
        return items

    assert change_template(site, PipelineConfig.from_names("ldp"), None, enroll_concurrently) == 9
    subject_ids, _ = load_references(site)
    templates = [template for subject_id in subject_ids for template in load_templates(site, subject_id)]
    probe = pipeline_for("ldp").probe(samples.render_frame(10, 0))
    assert max(compute_cosine(probe, template) for template in templates) > 0.9


@pytest.mark.parametrize("command", [["add", "new"], ["identify"]])
def test_outdated_templates_are_reextracted_automatically(site, tmp_path, command):
    site.configure(extractor_id="lbp/haar/older")
    site.db.execute("UPDATE sample_data SET template = zeroblob(7)")
    site.db.execute("UPDATE face_references SET vector = zeroblob(7)")
    invoke_enroll(site.directory, *command, *write_photos(tmp_path, 10, [0]))
    assert site.get_setting("extractor_id") == compute_extractor_id(site.pipeline_config)
    assert identify_names(site, *write_photos(tmp_path, 5, [1])) == ["5"]
