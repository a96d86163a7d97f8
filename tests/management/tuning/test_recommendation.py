import shutil

import numpy as np
import pytest

from edgeface.errors import EdgefaceError
from edgeface.management.services.settings import change_settings
from edgeface.management.services.tuning import (
    analyze_site,
    apply_threshold,
    is_analysis_stale,
    load_analysis,
    refresh_analysis,
    undo_threshold,
)
from edgeface.management.tuning.recommendation import estimate_operating_point, recommend_threshold
from edgeface.management.tuning.sections import build_sections
from edgeface.site.applied_thresholds import list_applied_thresholds
from edgeface.site.bundles import build_bundle
from edgeface.site.database import Site
from edgeface.site.erasure import remove_people
from edgeface.site.labels import Mark, set_label
from edgeface.site.revisions import get_revision
from tests.support.tuning_logs import DoorLog, log_visits
from tools.tuning.simulation import add_members, create_simulated_site, draw_stranger_scores

TARGET = 0.01


@pytest.fixture(scope="module")
def original_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tuned") / "site"
    with create_simulated_site(directory, 20) as site:
        log_visits(site, 35, non_mated_margin=0.3)
    return directory


@pytest.fixture
def site(original_directory, tmp_path):
    with Site.open(shutil.copytree(original_directory, tmp_path / "site")) as site:
        yield site


def get_bundle_threshold(site):
    return build_bundle(site, None).gallery.threshold


def get_recommended(site, target=TARGET):
    return recommend_threshold(analyze_site(site), target).threshold


def apply_to_site(site, threshold=None, target=TARGET):
    return apply_threshold(site, analyze_site(site), threshold, target)


def test_recommendation_for_20_members_meets_target_on_strangers(site):
    analysis = analyze_site(site)
    strangers = draw_stranger_scores(
        np.random.default_rng(1), 50_000, 1, get_bundle_threshold(site) - 0.3
    ).max(axis=2)
    for threshold in analysis.thresholds[::4]:
        assert (strangers >= threshold).mean() <= analysis.count_rates(threshold).fpir.upper
    assert (strangers >= get_recommended(site)).mean() <= TARGET
    assert TARGET * 0.9 < estimate_operating_point(analysis, get_recommended(site)).fpir.upper <= TARGET


def test_apply_reaches_bundle_and_undo_reverts_each_step(site):
    calibrated, lower, before = get_bundle_threshold(site), get_recommended(site), get_revision(site)
    refresh_analysis(site)
    assert get_bundle_threshold(site) == calibrated
    apply_to_site(site, target=TARGET)
    assert get_bundle_threshold(site) == lower < calibrated
    assert get_revision(site) > before
    apply_to_site(site, 0.95)
    apply_to_site(site, 0.95)
    for expected in (0.95, lower):
        assert get_bundle_threshold(site) == load_analysis(site).site.threshold == expected
        undo_threshold(site)
    assert get_bundle_threshold(site) == calibrated
    with pytest.raises(EdgefaceError, match="nothing to undo"):
        undo_threshold(site)


def test_lowered_threshold_rises_with_gallery_then_lapses(site):
    calibrated, lower = get_bundle_threshold(site), get_recommended(site)
    apply_to_site(site, target=TARGET)
    add_members(site, 20)
    assert lower + 0.01 < get_bundle_threshold(site) < calibrated
    add_members(site, 1)
    assert get_bundle_threshold(site) >= calibrated


def test_lowered_threshold_lapses_when_fpir_setting_changes(site):
    calibrated = get_bundle_threshold(site)
    apply_to_site(site, target=TARGET)
    change_settings(site, fpir=1e-5)
    assert get_bundle_threshold(site) > calibrated


def test_recommendation_rises_for_gallery_larger_than_log(site):
    before = get_recommended(site)
    add_members(site, 180)
    assert analyze_site(site).site.growth == pytest.approx(200 / 19)
    assert get_recommended(site) > before + 0.03


def test_other_extractor_scores_and_threshold_are_ignored(site):
    calibrated = get_bundle_threshold(site)
    apply_to_site(site, target=TARGET)
    refresh_analysis(site)
    site.configure(extractor_id="another")
    assert (get_bundle_threshold(site), analyze_site(site).site.attempt_count, load_analysis(site)) == (
        calibrated,
        0,
        None,
    )


@pytest.mark.parametrize(
    ("threshold", "target"),
    [
        (0.0, TARGET),
        (-5, TARGET),
        (float("nan"), TARGET),
        (None, 0.5),
        (None, 0),
        (None, np.nan),
    ],
)
def test_apply_unsupported_threshold_or_target_raises(site, threshold, target):
    with pytest.raises(EdgefaceError):
        apply_to_site(site, threshold, target)
    assert not list_applied_thresholds(site)


@pytest.mark.parametrize(("member_count", "missing_count"), [(4, 1), (5, 0)])
def test_recommendation_requires_five_members(tmp_path, member_count, missing_count):
    with create_simulated_site(tmp_path / "site", member_count) as site:
        log_visits(site, 1)
        recommendation = recommend_threshold(analyze_site(site))
    assert recommendation.missing_member_count == missing_count
    assert (recommendation.threshold is None) == bool(missing_count)


def test_low_scoring_labelled_strangers_do_not_lower_recommendation(site):
    before, door = get_recommended(site), DoorLog(site)
    with site.write():
        for _ in range(100):
            set_label(site, door.add_face(1, -0.39), Mark.RIGHT)
    assert analyze_site(site).site.strangers.trials == 100
    assert get_recommended(site) == before


def test_labelled_wrong_grant_raises_recommendation(site):
    set_label(site, DoorLog(site).add_face(1, 0.02), Mark.SOMEONE_ELSE)
    assert get_recommended(site) > get_bundle_threshold(site) + 0.02


def test_one_door_clearly_above_target_raises_recommendation(site):
    before, door = get_recommended(site, 0.05), DoorLog(site, "garage")
    with site.write():
        for member in range(3):
            door.add_face(member, 0.2, runner_up_score=before + 0.08)
    assert get_recommended(site, 0.05) > before + 0.08


def test_false_match_with_too_few_members_gives_precaution(tmp_path):
    with create_simulated_site(tmp_path / "site", 6) as site:
        door = DoorLog(site)
        door.add_face(1, 0.2, runner_up_score=get_bundle_threshold(site) + 0.05)
        analysis = analyze_site(site)
        recommendation = recommend_threshold(analysis)
        assert recommendation.threshold is None
        assert recommendation.precaution == pytest.approx(get_bundle_threshold(site) + 0.053, abs=0.003)
        assert (analysis.look_alikes[0].subject_id, analysis.look_alikes[0].other_id) == (
            door.get_member_id(1),
            door.get_member_id(0),
        )
        apply_to_site(site, recommendation.precaution)
        assert get_bundle_threshold(site) == recommendation.precaution


def test_report_with_too_few_members_states_no_fpir(tmp_path):
    with create_simulated_site(tmp_path / "site", 2) as site:
        DoorLog(site).add_face(1, 0.2)
        analysis = analyze_site(site)
    text = " ".join(section.text for section in build_sections(analysis, recommend_threshold(analysis), {}))
    assert "Strangers admitted: not known" in text and "Counting FPIR takes 5 attempts" in text


def test_apply_threshold_above_max_refusal_rate_raises(site):
    set_label(site, DoorLog(site).add_face(1, 0.25), Mark.SOMEONE_ELSE)
    with pytest.raises(EdgefaceError, match="refuse most"):
        apply_to_site(site)


def test_truncated_attempts_widen_fnir_bounds_above_threshold(site):
    analysis = analyze_site(site)
    now, higher = (
        analysis.count_rates(get_bundle_threshold(site)).fnir,
        analysis.count_rates(get_bundle_threshold(site) + 0.1).fnir,
    )
    assert higher.value > 3 * now.value
    assert higher.lower < now.upper


def test_new_photo_clears_member_from_refused_list(tmp_path):
    with create_simulated_site(tmp_path / "site", 4) as site:
        door = DoorLog(site)
        for margin in (-0.1, -0.1, -0.1, 0.1):
            door.add_face(2, margin)
            door.add_card(2)
            door.add_face(3, 0.1)
        listed = analyze_site(site).refused_members
        assert [(m.subject_id, m.refusal_count, m.attempt_count) for m in listed] == [
            (door.get_member_id(2), 3, 4)
        ]
        site.db.execute("UPDATE samples SET added_at = ?", (door.at + 1,))
        assert analyze_site(site).refused_members == []


def test_cached_analysis_is_stale_after_event_label_or_removal(site):
    assert load_analysis(site) is None
    analysis = refresh_analysis(site)
    assert load_analysis(site) == analysis
    door = DoorLog(site)
    changes = [lambda: door.add_face(1, 0.1), lambda: set_label(site, 1, Mark.RIGHT)]
    for change in [*changes, lambda: remove_people(site, [door.get_member_id(5)])]:
        assert not is_analysis_stale(site, analysis)
        change()
        assert is_analysis_stale(site, analysis)
        analysis = analyze_site(site)
