from dataclasses import replace
from functools import cache
from unittest.mock import patch

import cv2
import numpy as np
import pytest

from edgeface import samples
from edgeface.biometrics.attempt_throttle import FAILURES_BEFORE_PAUSE
from edgeface.biometrics.gallery import Gallery, build_reference
from edgeface.biometrics.outcome import Check, Prompt, TurnPolicy, Verdict
from edgeface.biometrics.recognizer import Recognizer
from edgeface.biometrics.thresholds import MAX_TRIES, compute_threshold
from edgeface.errors import EdgefaceError
from edgeface.samples import visits
from edgeface.samples.visits import TURNS, render_empty_scene, render_still, render_swung_print, render_tablet
from edgeface.vision.pipeline_config import Network
from edgeface.vision.vectors import quantize_vectors

MEMBERS = (10, 26, 35, 5, 12)
BOTH_PIPELINES = pytest.mark.parametrize("name", ["lbp", "lbp+sface"])
HALLWAY = visits.render_hallway()
EMPTY_HALLWAY = [HALLWAY] * 8


class ConstantNet:
    """A passive classifier with a fixed result. ORL's gray photos are outside the real one's domain."""

    def __init__(self, live_probability):
        self.logits = np.log([[1 - live_probability, live_probability, 1e-9]])

    def run(self, image):
        return [self.logits]


def create_nets(live_probability):
    return {Network.MINIFASNET_V2: ConstantNet(live_probability)}


@cache
def render_turn(person, in_hallway=False):
    return visits.render_turn(person, HALLWAY if in_hallway else None)


@cache
def enroll_person(pipeline, person):
    numbers = [number for number in range(10) if number not in TURNS.get(person, ())][:5]
    return build_reference([pipeline.sample(samples.render_frame(person, each)).template for each in numbers])


def build_gallery(pipeline, members=MEMBERS, random_count=0):
    random_references = quantize_vectors(np.random.default_rng(0).normal(size=(random_count, 256)))
    references = np.array([*(enroll_person(pipeline, each) for each in members), *random_references])
    references = references.reshape(-1, 256)
    ids = (*map(str, members), *(f"random {index}" for index in range(random_count)))
    threshold = compute_threshold(pipeline.pipeline_config, references)
    return Gallery(ids, references, pipeline.extractor_id, threshold)


def process_frames(recognizer, frames, frame_rate=15, start=0.0):
    return [recognizer.process_frame(frame, start + index / frame_rate) for index, frame in enumerate(frames)]


def collect_outcomes(pipeline, frames, gallery=None, frame_rate=15, **options):
    recognizer = Recognizer(pipeline, build_gallery(pipeline) if gallery is None else gallery, **options)
    outcomes = [each.outcome for each in process_frames(recognizer, frames, frame_rate)]
    return list(filter(None, [*outcomes, recognizer.finish()]))


def list_identified(*arguments, **options):
    outcomes = collect_outcomes(*arguments, **options)
    return [int(each.best.subject_id) for each in outcomes if each.verdict is Verdict.IDENTIFIED]


def draw_face(scene, frame, zoom, left):
    face = cv2.resize(frame[100:380, 200:440], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    scene = scene.copy()
    scene[100 : 100 + face.shape[0], left : left + face.shape[1]] = face
    return scene


@pytest.fixture
def lbp(pipeline_for):
    return pipeline_for("lbp")


@pytest.mark.parametrize("name", ["lbp", "glcm", "ldp", "lbp+sface", "lbp/yunet", "lbp+sface/haar"])
def test_turn_identifies_member_and_not_stranger(pipeline_for, name):
    assert list_identified(pipeline_for(name), render_turn(26)) == [26]
    assert [each.verdict for each in collect_outcomes(pipeline_for(name), render_turn(18))] == [
        Verdict.UNKNOWN
    ]


@pytest.mark.parametrize("person", [26, 10])
def test_turn_passes_at_5_to_30_frames_a_second(lbp, person):
    frames = render_turn(person)
    assert list_identified(lbp, frames[::3], frame_rate=5) == [person]
    assert list_identified(lbp, frames[1::2], frame_rate=7.5) == [person]
    assert list_identified(lbp, [frame for frame in frames for _ in range(2)], frame_rate=30) == [person]


@BOTH_PIPELINES
@pytest.mark.parametrize("quality", [60, 75])
def test_turn_passes_after_jpeg_compression(pipeline_for, name, quality):
    jpegs = (cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, quality])[1] for frame in render_turn(26))
    assert list_identified(pipeline_for(name), [cv2.imdecode(each, cv2.IMREAD_COLOR) for each in jpegs]) == [
        26
    ]


def test_turn_passes_in_either_direction(lbp):
    assert list_identified(lbp, render_turn(10)) == list_identified(lbp, render_turn(10)[::-1]) == [10]


@BOTH_PIPELINES
def test_swung_or_swapped_prints_are_not_identified(pipeline_for, name):
    pipeline, (front, turned) = pipeline_for(name), TURNS[26]
    swung_print = render_swung_print(26, front)
    assert list_identified(pipeline, swung_print[:3], liveness=False) == [26]
    assert list_identified(pipeline, swung_print) == []
    assert list_identified(pipeline, render_swung_print(26, turned)) == []
    assert list_identified(pipeline, (render_still(26, front, 6) + render_still(26, turned, 6)) * 2) == []


@BOTH_PIPELINES
@pytest.mark.parametrize("person", [10, 26, 35])
def test_ten_prints_in_pose_order_are_not_identified(pipeline_for, name, person):
    pipeline = pipeline_for(name)
    poses = [samples.render_frame(person, number) for number in range(samples.PHOTOS_PER_PERSON)]
    poses.sort(key=lambda pose: pipeline.detector.detect_largest(pose).yaw)
    assert list_identified(pipeline, [frame for frame in poses for _ in range(4)]) == []


@BOTH_PIPELINES
def test_print_then_another_turning_head_is_not_identified(pipeline_for, name):
    printed, intruder = render_still(26, 0, 8), render_turn(40)
    assert list_identified(pipeline_for(name), printed + intruder) == []
    dissolve = list(visits.interpolate_frames(printed[0], intruder[0], 12))
    assert list_identified(pipeline_for(name), printed + dissolve + intruder) == []


def test_still_member_gets_two_no_turn_denials_and_can_turn_later(lbp):
    outcomes = collect_outcomes(lbp, render_still(26, 0, 5 * 20) + render_turn(26), frame_rate=5)
    assert [each.verdict for each in outcomes] == [Verdict.NO_TURN] * 2 + [Verdict.IDENTIFIED]
    assert (outcomes[0].failed_check, outcomes[0].detail) == (
        Check.TURN,
        "turn check: no turn or nod was seen",
    )


def test_member_in_known_scene_passes_all_three_checks(lbp):
    (outcome,) = collect_outcomes(lbp, EMPTY_HALLWAY + render_turn(26, True), passive_nets=create_nets(0.9))
    assert (outcome.verdict, outcome.detail) == (Verdict.IDENTIFIED, None)
    assert outcome.passed_checks == tuple(Check)


def test_grant_without_background_or_classifier_names_skipped_checks(lbp):
    (outcome,) = collect_outcomes(lbp, render_turn(26))
    assert outcome.passed_checks == (Check.TURN,)
    assert "scene check skipped" in outcome.detail
    assert "passive check skipped" in outcome.detail


@BOTH_PIPELINES
@pytest.mark.parametrize("turn_policy", TurnPolicy)
def test_video_on_tablet_or_full_screen_fails_scene_check(pipeline_for, name, turn_policy):
    options = {"passive_nets": create_nets(0.9), "turn_policy": turn_policy}
    (tablet,) = collect_outcomes(
        pipeline_for(name), EMPTY_HALLWAY + render_tablet(render_turn(26), HALLWAY), **options
    )
    (full_screen,) = collect_outcomes(pipeline_for(name), EMPTY_HALLWAY + render_turn(26), **options)
    assert (tablet.verdict, tablet.failed_check) == (Verdict.ATTACK_SUSPECTED, Check.SCENE)
    assert (full_screen.verdict, full_screen.failed_check) == (Verdict.UNPROVEN, Check.SCENE)


def test_saved_background_refuses_screen_after_restart(lbp):
    recognizer = Recognizer(lbp, build_gallery(lbp))
    process_frames(recognizer, [HALLWAY] * 15, frame_rate=5)
    background = recognizer.poll_background()
    assert list_identified(lbp, render_turn(26), background=background) == []
    assert list_identified(lbp, render_turn(26, True), background=background) == [26]


@pytest.mark.parametrize(
    ("probability", "verdict"), [(0.001, Verdict.ATTACK_SUSPECTED), (0.1, Verdict.UNPROVEN)]
)
def test_low_live_probability_fails_passive_check(lbp, probability, verdict):
    frames = EMPTY_HALLWAY + render_turn(26, True)  # A gray face in a color scene.
    (outcome,) = collect_outcomes(lbp, frames, passive_nets=create_nets(probability))
    assert (outcome.verdict, outcome.failed_check) == (verdict, Check.PASSIVE)


def test_infrared_camera_skips_passive_check_and_requires_turn(lbp):
    frames = [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in EMPTY_HALLWAY + render_turn(26, True)]
    (outcome,) = collect_outcomes(lbp, frames, passive_nets=create_nets(0.1), turn_policy=TurnPolicy.FALLBACK)
    assert (outcome.verdict, outcome.passed_checks) == (Verdict.IDENTIFIED, (Check.SCENE, Check.TURN))


def test_fallback_policy_waives_turn_only_if_both_other_checks_ran(lbp):
    still = render_still(26, 0, 4, HALLWAY)
    options = {"passive_nets": create_nets(0.9), "turn_policy": TurnPolicy.FALLBACK}
    assert list_identified(lbp, EMPTY_HALLWAY + still, **options) == [26]
    assert list_identified(lbp, still, **options) == []
    assert list_identified(lbp, EMPTY_HALLWAY + still, **options | {"passive_nets": create_nets(0.3)}) == []
    assert list_identified(lbp, EMPTY_HALLWAY + still, turn_policy=TurnPolicy.FALLBACK) == []
    assert list_identified(lbp, EMPTY_HALLWAY + still, passive_nets=create_nets(0.9)) == []


def test_arriving_face_gets_no_denial(lbp):
    def render_arrival(person):
        return [np.roll(render_turn(person)[0], shift, axis=1) for shift in (-200, -100, 0, 100, 200, 100, 0)]

    outcomes = collect_outcomes(lbp, render_arrival(26) + render_turn(26))
    assert [each.verdict for each in outcomes] == [Verdict.IDENTIFIED]
    assert not any(
        each.outcome for each in process_frames(Recognizer(lbp, build_gallery(lbp)), render_arrival(18))
    )


def test_observations_are_equal_for_member_and_stranger_before_decision(lbp):
    frames = render_empty_scene(1) + render_still(26, 0, 8)
    as_member, as_stranger = (
        process_frames(Recognizer(lbp, build_gallery(lbp, members)), frames) for members in ((26,), (10,))
    )
    assert as_member == as_stranger
    assert (as_member[0].prompt, as_member[-1].prompt) == (Prompt.IDLE, Prompt.TURN)
    box = as_member[-1].face_box
    assert 0.3 < box.left < 0.5 < box.right < 0.7
    assert 0.2 < box.top < 0.5 < box.bottom < 0.9


def test_distant_face_gets_come_closer_prompt(pipeline_for):
    name = "lbp+sface"
    wall, frame = render_empty_scene(1)[0], render_turn(26)[0]
    frames = [draw_face(wall, frame, 0.38, 40 + 20 * index) for index in range(9)]
    observations = process_frames(
        Recognizer(pipeline_for(name), build_gallery(pipeline_for(name))), frames, 5
    )
    assert observations[-1].prompt is Prompt.COME_CLOSER
    assert not any(each.outcome for each in observations)


@pytest.mark.parametrize(("members", "random_count"), [((), 0), ((26,), 0), (MEMBERS, 4995)])
def test_strangers_are_unknown_at_any_gallery_size(lbp, members, random_count):
    gallery = build_gallery(lbp, members, random_count)
    for stranger in (6, 11, 16, 22, 27, 34):
        frames = [samples.render_frame(stranger, number) for number in range(5)]
        outcomes = collect_outcomes(lbp, frames, gallery, frame_rate=5, liveness=False)
        assert {each.verdict for each in outcomes} == {Verdict.UNKNOWN}


def test_lingering_stranger_is_one_throttled_visitor(lbp):
    outcomes = collect_outcomes(lbp, render_still(18, 0, 2 * 120), frame_rate=2)
    assert {(each.verdict, each.visitor_id) for each in outcomes} == {(Verdict.UNKNOWN, 1)}
    assert max(each.tries for each in outcomes) <= MAX_TRIES
    assert len(outcomes) == 2 * FAILURES_BEFORE_PAUSE


def test_returning_stranger_is_paused_and_others_are_not(lbp):
    stranger, other = (render_still(person, 0, 3) + render_empty_scene(5) for person in (18, 40))
    recognizer = Recognizer(lbp, build_gallery(lbp))
    observations = process_frames(recognizer, stranger * 4 + other + render_turn(26), frame_rate=5)
    outcomes = [(each.outcome.verdict, each.outcome.visitor_id) for each in observations if each.outcome]
    assert outcomes == [*[(Verdict.UNKNOWN, 1)] * 3, (Verdict.UNKNOWN, 2), (Verdict.IDENTIFIED, 0)]
    assert observations[3 * len(stranger) + 2].prompt is Prompt.WAIT


def test_repeated_attacks_with_members_face_do_not_pause_member(lbp):
    attack = render_tablet(render_still(26, 0, 6), HALLWAY) + EMPTY_HALLWAY[:5]
    outcomes = collect_outcomes(lbp, EMPTY_HALLWAY + attack * 3 + render_turn(26, True), frame_rate=5)
    assert [each.verdict for each in outcomes] == [Verdict.ATTACK_SUSPECTED] * 3 + [Verdict.IDENTIFIED]
    assert len({each.visitor_id for each in outcomes[:3]}) == 1


def test_member_is_identified_once_per_visit(lbp):
    visit = render_turn(26)
    assert list_identified(lbp, visit + visit[::-1] + render_empty_scene(12) + visit) == [26]
    assert list_identified(lbp, visit + render_empty_scene(45) + visit) == [26, 26]


def test_visit_costs_few_detections_and_templates_at_any_frame_rate(lbp):
    gallery, visit = build_gallery(lbp), EMPTY_HALLWAY * 2 + render_turn(26, True)
    visit += visit[-1:] * 45
    for repeat_count in (1, 4):
        frames = [frame for frame in visit for _ in range(repeat_count)]
        with (
            patch.object(lbp, "detector", wraps=lbp.detector) as detector,
            patch.object(lbp, "extract_template", wraps=lbp.extract_template) as extract_template,
        ):
            assert list_identified(lbp, frames, gallery, frame_rate=15 * repeat_count) == [26]
        assert len(detector.method_calls) <= 35
        assert extract_template.call_count <= 3


def test_turn_of_stranger_is_never_fitted(lbp):
    with patch("edgeface.vision.liveness.turn.estimate_nose_parallax") as estimate:
        assert list_identified(lbp, render_turn(18)) == []
    estimate.assert_not_called()


def test_outline_earlier_in_attempt_outweighs_later_frames(lbp):
    turn = render_turn(26, True)
    outlined = render_tablet(turn[:1] * 12, HALLWAY)
    assert list_identified(lbp, EMPTY_HALLWAY + outlined + turn[5:16]) == []
    assert list_identified(lbp, EMPTY_HALLWAY + turn[:1] * 12 + turn[5:16]) == [26]


def test_aligned_screen_that_arrived_with_face_never_passes(lbp):
    turn = render_turn(26, True)
    arrival = render_tablet(turn[:1] * 2, HALLWAY) + render_turn(26)[:2]
    frames = EMPTY_HALLWAY + arrival + turn[:1] * 35 + turn
    outcomes = collect_outcomes(lbp, frames, frame_rate=5)
    assert {each.detail for each in outcomes} == {"scene check: the background arrived with the face"}


def test_retry_face_identifies_member_again_without_leaving(lbp):
    recognizer, frames = Recognizer(lbp, build_gallery(lbp), liveness=False), render_still(26, 0, 4)
    assert sum(bool(each.outcome) for each in process_frames(recognizer, frames * 2)) == 1
    recognizer.retry_face()
    outcomes = [each.outcome for each in process_frames(recognizer, frames, start=0.6) if each.outcome]
    assert [each.verdict for each in outcomes] == [Verdict.IDENTIFIED]


def test_next_member_is_identified_without_delay(lbp):
    assert list_identified(lbp, render_turn(26) + render_turn(10)) == [26, 10]


@BOTH_PIPELINES
def test_member_behind_stranger_is_not_identified(pipeline_for, name):
    pipeline, wall = pipeline_for(name), render_empty_scene(1)[0]
    alone = [draw_face(wall, frame, 0.7, 20) for frame in render_turn(26)]
    assert list_identified(pipeline, alone[:3], liveness=False) == [26]
    behind = [draw_face(frame, samples.render_frame(18, 4), 1.2, 300) for frame in alone]
    assert list_identified(pipeline, behind[:3], liveness=False) == []
    assert list_identified(pipeline, alone[:3] + behind[3:]) == []


@BOTH_PIPELINES
def test_noise_and_flat_frames_give_no_outcome(pipeline_for, name):
    rng = np.random.default_rng(0)
    noise = [rng.integers(0, 256, (480, 640, 3), np.uint8) for _ in range(4)]
    blotches = [cv2.resize(frame[:24, :32], (640, 480), interpolation=cv2.INTER_CUBIC) for frame in noise]
    flat = [np.full((480, 640, 3), level, np.uint8) for level in (0, 255, 128) for _ in range(3)]
    assert collect_outcomes(pipeline_for(name), noise + blotches + flat, frame_rate=0.01) == []


@BOTH_PIPELINES
@pytest.mark.parametrize(("height", "width"), [(720, 1280), (1920, 1080), (240, 320)])
def test_small_member_in_corner_is_identified_at_any_resolution(pipeline_for, name, height, width):
    zoom = max(0.17 * min(height, width), 56) / 170
    small = cv2.resize(samples.render_frame(26, 0), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    frame = np.pad(small, ((0, height - small.shape[0]), (width - small.shape[1], 0), (0, 0)), mode="edge")
    assert list_identified(pipeline_for(name), [frame] * 3, liveness=False) == [26]


def test_lit_face_on_black_background_is_identified(lbp):
    frame = draw_face(np.zeros_like(HALLWAY), render_turn(26)[0], 0.7, 200)
    assert list_identified(lbp, [frame] * 3, liveness=False) == [26]


@BOTH_PIPELINES
def test_member_at_15_percent_brightness_gets_dark_prompt(pipeline_for, name):
    noise = np.random.default_rng(0).normal(0, 3, (3, *HALLWAY.shape)).astype(np.float32)
    frames = [
        cv2.addWeighted(frame, 0.15, noise[index % 3], 1, 0, dtype=cv2.CV_8U)
        for index, frame in enumerate(EMPTY_HALLWAY + render_turn(26, True)[:8])
    ]
    observations = process_frames(Recognizer(pipeline_for(name), build_gallery(pipeline_for(name))), frames)
    empty, present = observations[len(EMPTY_HALLWAY) - 1], observations[-1]
    assert (empty.dark, empty.motion_in_dark, empty.prompt) == (True, False, Prompt.IDLE)
    assert (present.motion_in_dark, present.prompt) == (True, Prompt.TOO_DARK)


def test_dark_face_is_denied_as_not_acquired(lbp):
    (outcome,) = collect_outcomes(lbp, [samples.render_frame(26, 0) // 7] * 20)
    assert (outcome.verdict, outcome.detail) == (Verdict.NOT_ACQUIRED, "the face is too dark")


def test_member_removed_during_attempt_is_not_identified(lbp):
    recognizer = Recognizer(lbp, build_gallery(lbp))
    process_frames(recognizer, render_turn(26)[:6])
    recognizer.set_gallery(build_gallery(lbp, (10, 35)))
    observations = process_frames(recognizer, render_turn(26)[6:], start=0.4)
    assert not any(each.outcome and each.outcome.verdict is Verdict.IDENTIFIED for each in observations)


def test_gallery_of_another_extractor_raises(lbp):
    with pytest.raises(EdgefaceError, match="made by glcm"):
        Recognizer(lbp, replace(build_gallery(lbp), extractor_id="glcm"))
