"""Lockouts through the controller, and the bounds on guesses that the threat model states."""

from copy import deepcopy
from statistics import NormalDist

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeface.access.admission import Admission, Claim
from edgeface.access.decision import SubjectIndex, WallTime
from edgeface.access.events import Kind, Method
from edgeface.access.lockout import Lockouts
from edgeface.access.reasons import Reason
from edgeface.access.rules import Mode, Rules, Subject
from edgeface.biometrics.outcome import Observation, Prompt, Verdict
from edgeface.biometrics.thresholds import compute_calibrated_threshold, load_calibration
from edgeface.devices.wiegand import Card
from edgeface.terminal.runtime.roster import EXEMPTION_MARGIN, raise_threshold
from edgeface.vision.pipeline_config import PipelineConfig
from tests.support.controller import hash_test_pin, make_ada, make_ben, make_bundle, open_controller

HOUR = 3600
BURST_BY_METHOD = {"face": 8, "card": 20, "pin": 5}
GUESSES_PER_HOUR = {Method.FACE: 144, Method.CARD: 80, Method.PIN: 65}
SECOND_FACTOR_GUESSES_PER_HOUR = 35
UNKNOWN_REASONS = {
    Method.FACE: Reason.UNKNOWN_FACE,
    Method.CARD: Reason.UNKNOWN_CARD,
    Method.PIN: Reason.UNKNOWN_PIN,
}
PRESENT_BY_METHOD = {
    "face": lambda door: door.show_face("a"),
    "card": lambda door: door.send_input("card 1:100"),
    "pin": lambda door: door.send_input("keys 048213#"),
}


def send_guess(door, method, key):
    if method == "face":
        door.show_face("a", Verdict.UNKNOWN, track=100 + key)
    elif method == "card":
        door.controller.handle_reading(Card(9000 + key))
    else:
        door.controller.handle_pin(f"hash {key}", 6)
    door.advance_time(0.05)


def pause_method(door, method):
    for key in range(BURST_BY_METHOD[method]):
        assert method not in door.controller.get_health().paused_methods
        send_guess(door, method, key)
    assert method in door.controller.get_health().paused_methods


@pytest.mark.parametrize("method", BURST_BY_METHOD)
def test_distinct_guesses_pause_only_that_method_within_90_seconds(method):
    with open_controller() as door:
        pause_method(door, method)
        assert [event.detail.split()[0] for event in door.list_events(Kind.NOTICE)] == [method]
        for _ in range(2):
            PRESENT_BY_METHOD[method](door)
        assert door.list_decisions()[-2:] == ["locked_out"] * 2 and door.get_levels() == [0]
        for other_method in PRESENT_BY_METHOD.keys() - {method}:
            PRESENT_BY_METHOD[other_method](door)
        door.send_input("exit_button on")
        assert door.list_decisions()[-3:] == ["granted"] * 3
        door.advance_time(90, step=1)
        PRESENT_BY_METHOD[method](door)
        assert door.is_released and door.controller.get_health().paused_methods == ()


@pytest.mark.parametrize("method", ["card", "pin"])
def test_repeated_credential_counts_once_and_its_log_is_throttled(method):
    with open_controller() as door:
        for _ in range(100):
            send_guess(door, method, 0)
        PRESENT_BY_METHOD[method](door)
        assert door.is_released and 5 <= len(door.list_decisions()) < 15


def test_repeated_attempts_of_few_strangers_do_not_pause_faces():
    with open_controller() as door:
        for track in range(7):
            for _ in range(3):
                door.show_face("a", Verdict.UNKNOWN, track=track)
                door.advance_time(2, step=1)
        door.show_face("a", track=9)
        assert door.is_released


def test_visitor_returning_on_new_tracks_counts_by_visitor_id():
    with open_controller() as door:
        for track in range(20):
            door.show_face("a", Verdict.UNKNOWN, track=track, visitor_id=1)
        assert door.controller.get_health().paused_methods == ()


@pytest.mark.parametrize("verdict", [Verdict.NO_TURN, Verdict.UNPROVEN, Verdict.NOT_ACQUIRED])
def test_inconclusive_attempts_are_not_failures(verdict):
    with open_controller() as door:
        for track in range(30):
            door.show_face("a", verdict, track=track)
        door.show_face("a")
        assert door.is_released


def test_typo_before_each_valid_pin_never_pauses():
    with open_controller() as door:
        for key in range(20):
            send_guess(door, "pin", key)
            PRESENT_BY_METHOD["pin"](door)
        assert door.list_decisions().count("granted") == 20


@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize(
    ("mode", "paused_methods", "factors"),
    [
        (Mode.FACE_AND_CARD, ["face"], ["face", "card"]),
        (Mode.FACE_AND_CARD, ["card"], ["face", "card"]),
        (Mode.FACE_AND_PIN, ["face", "pin"], ["face", "pin"]),
        (Mode.ANY, ["face", "card", "pin"], ["card", "pin"]),
        (Mode.FACE, ["face"], ["face", "card"]),
        (Mode.PIN, ["pin"], ["pin", "card"]),
    ],
)
def test_two_valid_factors_open_during_pause(mode, paused_methods, factors, is_reversed):
    first, second = reversed(factors) if is_reversed else factors
    with open_controller(make_bundle(mode=mode)) as door:
        for method in paused_methods:
            pause_method(door, method)
        PRESENT_BY_METHOD[first](door)
        assert door.get_levels() == [0]
        PRESENT_BY_METHOD[second](door)
        assert door.is_released


@pytest.mark.parametrize(
    ("mode", "commands"),
    [
        (Mode.FACE_AND_CARD, ["card 1:100", "keys 048213#"]),
        (Mode.FACE, ["card 1:100", "keys 048213#"]),
        (Mode.FACE_AND_CARD, ["face", "card 200"]),
        (Mode.FACE_AND_CARD, ["face", "keys 048213#"]),
        (Mode.FACE, ["face", "face"]),
    ],
)
def test_factors_that_do_not_satisfy_mode_stay_denied_during_pause(mode, commands):
    with open_controller(make_bundle(mode=mode)) as door:
        pause_method(door, "face")
        for command in commands:
            door.show_face("a") if command == "face" else door.send_input(command)
        assert door.get_levels() == [0]


@pytest.mark.parametrize("mode", [Mode.PIN, Mode.FACE_AND_PIN])
def test_outputs_during_pause_do_not_reveal_valid_pin(mode):
    histories = []
    for pin in ("048213", "048214"):
        with open_controller(make_bundle(mode=mode)) as door:
            pause_method(door, "pin")
            door.send_input(f"keys {pin}#")
            door.show_face("b")
            door.advance_time(20, step=0.1)
            histories.append([door.get_levels(name) for name in ("lock", "green_led", "red_led", "buzzer")])
    assert histories[0] == histories[1]


def test_face_pause_keeps_prompts_and_retries_member_when_it_ends():
    with open_controller() as door:
        pause_method(door, "face")
        door.controller.handle_observation(Observation(Prompt.TURN))
        door.advance_time(3)
        door.show_face("a")
        assert 1 in door.get_levels("amber_led") and door.retry_count == 0
        door.advance_time(90, step=1)
        assert door.retry_count == 1


def test_newly_enrolled_face_does_not_refill_face_bucket():
    with open_controller(make_bundle(make_ben())) as door:
        pause_method(door, "face")
        door.set_bundle(make_bundle())
        door.show_face("a")
        door.show_face("a", score=0.6)
        assert door.list_decisions()[-2:] == ["locked_out", "granted"]


SERIAL_NUMBER = 0x2C9B4472
GUEST = {"pin_hash": hash_test_pin("48201937"), "valid_from": 0.0}


@pytest.mark.parametrize(
    ("method", "subjects", "command", "expected"),
    [
        ("card", [make_ada(cards=(str(SERIAL_NUMBER),))], f"card {SERIAL_NUMBER}", "granted"),
        ("card", [make_ada(cards=("300:1",)), make_ben(("300:2",))], "card 300:1", "locked_out"),
        ("card", [make_ada(cards=("255:1",))], "card 255:1", "locked_out"),
        ("card", [make_ada(cards=("300:1",), suspended=True)], "card 300:1", "suspended"),
        ("pin", [make_ada(**GUEST)], "keys 48201937#", "granted"),
        ("pin", [make_ada(valid_from=0.0)], "keys 048213#", "locked_out"),
        ("pin", [make_ada(pin_hash=GUEST["pin_hash"])], "keys 48201937#", "locked_out"),
    ],
    ids=["serial number", "facility", "26 bits", "suspended", "guest", "short guest PIN", "chosen PIN"],
)
def test_pause_exempts_only_credentials_that_are_hard_to_guess(method, subjects, command, expected):
    with open_controller(make_bundle(*subjects)) as door:
        pause_method(door, method)
        door.send_input(command)
        assert door.list_decisions()[-1] == expected


def test_continual_strangers_do_not_keep_out_close_match():
    with open_controller() as door:
        for key in range(300):
            send_guess(door, "face", key)
            door.advance_time(2, step=1)
        assert door.controller.get_health().paused_methods == ("face",)
        door.show_face("a", score=0.58)
        assert not door.is_released
        door.show_face("a", score=0.59)
        assert door.is_released


def test_close_match_during_pause_needs_second_factor_at_two_factor_door():
    with open_controller(make_bundle(mode=Mode.FACE_AND_CARD)) as door:
        pause_method(door, "face")
        door.show_face("a", score=0.9)
        assert door.get_levels() == [0]


def test_attacks_during_pause_end_exemption_of_their_target_only():
    with open_controller() as door:
        pause_method(door, "face")
        for _ in range(5):
            door.show_face("a", Verdict.ATTACK_SUSPECTED, score=0.9)
        for subject_id in "ab":
            door.show_face(subject_id, score=0.9)
        assert door.list_decisions()[-2:] == ["locked_out", "granted"]


@pytest.mark.parametrize(("first_number", "guess_count"), [(SERIAL_NUMBER + 1, 5), (1 << 30, 30)])
def test_near_misses_or_flood_during_pause_end_card_exemption(first_number, guess_count):
    with open_controller(make_bundle(make_ada(cards=(str(SERIAL_NUMBER),)))) as door:
        pause_method(door, "card")
        for number in (*range(first_number, first_number + guess_count), SERIAL_NUMBER):
            door.controller.handle_reading(Card(number))
        assert door.get_levels() == [0]


@pytest.mark.parametrize("template", ["lbp", "glcm", "ldp", "lbp+sface"])
@pytest.mark.parametrize("gallery_size", [1, 10_000])
def test_exemption_margin_divides_calibrated_fmr_by_100(template, gallery_size):
    pipeline_config = PipelineConfig.from_names(template)
    calibration = load_calibration(pipeline_config)
    threshold = compute_calibrated_threshold(pipeline_config, gallery_size)
    rates = (NormalDist().cdf(-step / 100) for step in range(100, 800))
    fmr = next(rate for rate in rates if calibration.compute_score_at(rate) >= threshold)
    assert raise_threshold(threshold, EXEMPTION_MARGIN) >= calibration.compute_score_at(fmr / 100)


@given(st.lists(st.tuples(st.sampled_from([0, 1, 30, 59, 61]), st.booleans()), min_size=1, max_size=6))
def test_restarts_do_not_raise_pin_guesses_per_hour(steps):
    lockouts, now, guess_count = Lockouts(), 0, 0
    while now <= HOUR:
        for delay, is_restart in [*steps, (20, False)]:
            if now <= HOUR and not lockouts.list_paused_methods(now):
                guess_count += 1
                lockouts.by_method[Method.PIN].record_failure(guess_count, now)
            if is_restart:
                counts, lockouts = lockouts.export_counts(now), Lockouts()
                lockouts.restore_counts(counts, now)
            now += delay
    assert guess_count <= GUESSES_PER_HOUR[Method.PIN]


def test_exported_counts_keep_subject_pause_and_omit_refilled_buckets():
    lockouts, restored = Lockouts(), Lockouts()
    for _ in range(9):
        lockouts.record_subject_failure("a", 0)
    restored.restore_counts(lockouts.export_counts(1) | {"pin": 10**9, "card": -5}, 0)
    assert restored.is_subject_paused("a", 100) and restored.export_counts(0) == {"a": 5, "pin": 5}
    assert restored.export_counts(600) == {}


@pytest.mark.parametrize(
    ("mode", "pin_count", "expected"),
    [(Mode.ANY, 100, 65), (Mode.ANY, 500, 17), (Mode.ANY, 3000, 11), (Mode.FACE_AND_PIN, 500, 65)],
)
def test_pin_guesses_per_hour_fall_with_number_of_pins(mode, pin_count, expected):
    subjects = tuple(Subject(str(index), "", pin_hash=str(index)) for index in range(pin_count))
    admission, guess_count = Admission(), 0
    admission.set_subject_index(SubjectIndex(Rules(subjects=subjects, mode=mode)), lambda _: True)
    for now in range(HOUR + 1):
        if Method.PIN not in admission.lockouts.list_paused_methods(now):
            guess_count += 1
            evaluate_claim(admission, Method.PIN, None, guess_count, now)
    assert expected - 1 <= guess_count <= expected


def create_admission(mode):
    admission = Admission()
    admission.set_subject_index(SubjectIndex(make_bundle(mode=mode).rules), lambda _: True)
    return admission


def evaluate_claim(admission, method, subject_id, key, now):
    claim = Claim(method, subject_id, UNKNOWN_REASONS[method], key)
    return admission.evaluate_claim(claim, now, WallTime(now, True)).event.reason


def count_evaluated_guesses(method, delays, attempts_per_key):
    admission, now, index, guess_count = create_admission(Mode.ANY), 0.0, 0, 0
    while now <= HOUR:
        key = index // attempts_per_key if method is Method.FACE else index
        guess_count += evaluate_claim(admission, method, None, key, now) is not Reason.LOCKED_OUT
        now += delays[index % len(delays)]
        index += 1
    return guess_count


@given(
    st.sampled_from(list(GUESSES_PER_HOUR)),
    st.lists(st.sampled_from([0, 1, 29, 30, 60, 89, 90, 901]), max_size=8),
    st.sampled_from([1, 3, 4, 10_000]),
)
def test_guesses_per_hour_stay_within_bound(method, delays, attempts_per_key):
    assert count_evaluated_guesses(method, [*delays, 15], attempts_per_key) <= GUESSES_PER_HOUR[method]


@pytest.mark.parametrize("method", GUESSES_PER_HOUR)
def test_optimal_pacing_approaches_bound(method):
    delays = [0, 0, 90] if method is Method.FACE else [1]
    guess_count = count_evaluated_guesses(method, delays, 3)
    assert 0.8 * GUESSES_PER_HOUR[method] <= guess_count <= GUESSES_PER_HOUR[method]


@pytest.mark.parametrize("is_guess_first", [False, True])
@pytest.mark.parametrize(("stolen", "guessed"), [(Method.CARD, Method.FACE), (Method.FACE, Method.PIN)])
def test_stolen_factor_allows_bounded_guesses_at_second(stolen, guessed, is_guess_first):
    """A guess counts if it would have opened the door had it been right."""
    mode = Mode.FACE_AND_CARD if stolen is Method.CARD else Mode.FACE_AND_PIN
    admission, guess_count = create_admission(mode), 0

    def try_pair(target, guessed_id, now):
        claims = [(stolen, "a", "stolen"), (guessed, guessed_id, now)]
        return [evaluate_claim(target, *claim, now) for claim in claims[:: -1 if is_guess_first else 1]]

    for now in range(0, HOUR + 1, 6):
        clone = deepcopy(admission, {id(admission.subject_index): admission.subject_index})
        guess_count += None in try_pair(clone, "a", now)
        assert None not in try_pair(admission, None, now)
    failure_bound = GUESSES_PER_HOUR[guessed] // (3 if guessed is Method.FACE else 1)
    assert failure_bound - 1 <= guess_count <= failure_bound + SECOND_FACTOR_GUESSES_PER_HOUR
