"""Modes, rules and second factors, through the controller and its reader."""

from dataclasses import replace
from datetime import date, datetime

import pytest

from edgeface.access.events import Kind
from edgeface.access.health import LockdownSource
from edgeface.access.rules import Mode, Schedule, Subject
from edgeface.access.schedules import parse_spans
from edgeface.biometrics.outcome import Check, Verdict
from tests.support.controller import hash_test_pin, make_ada, make_ben, make_bundle, open_controller

PRESENT_BY_METHOD = {
    "face": lambda door: door.show_face("a"),
    "card": lambda door: door.send_input("card 1:100"),
    "pin": lambda door: door.send_input("keys 048213#"),
}
RULES = {
    "time_zone": "Europe/Berlin",
    "holidays": frozenset({date(2027, 1, 6)}),
    "schedules": {
        "office": Schedule(parse_spans("mon-fri 08:00-18:00")),
        "nights": Schedule(parse_spans("daily 22:00-06:00")),
        "guards": Schedule(parse_spans("daily all day"), on_holidays=True),
        "early": Schedule(parse_spans("sun 02:00-02:45")),
    },
}
OFFICE, NIGHTS, EARLY = ({"schedules": (name,)} for name in ("office", "nights", "early"))
GUEST = {
    "valid_from": datetime.fromisoformat("2027-01-04T14:00+01").timestamp(),
    "valid_until": datetime.fromisoformat("2027-01-04T15:30+01").timestamp(),
}
VISIT = {"first_day": date(2027, 1, 4), "last_day": date(2027, 1, 5)}


@pytest.mark.parametrize(
    ("subject", "time_text", "expected"),
    [
        ({}, "2027-01-06T03:00+01", "granted"),
        ({}, None, "granted"),
        ({"suspended": True}, "2027-01-04T12:00+01", "suspended"),
        ({"schedules": ()}, "2027-01-04T12:00+01", "outside_schedule"),
        ({"schedules": ("deleted",)}, "2027-01-04T12:00+01", "outside_schedule"),
        (VISIT, "2027-01-03T23:59+01", "not_yet_valid"),
        (VISIT, "2027-01-04T00:00+01", "granted"),
        (VISIT, "2027-01-05T23:59+01", "granted"),
        (VISIT, "2027-01-06T00:00+01", "expired"),
        (GUEST, "2027-01-04T13:59+01", "not_yet_valid"),
        (GUEST, "2027-01-04T14:00+01", "granted"),
        (GUEST, "2027-01-04T15:29+01", "granted"),
        (GUEST, "2027-01-04T15:30+01", "expired"),
        (GUEST, None, "clock_untrusted"),
        (VISIT, None, "clock_untrusted"),
        (OFFICE, None, "clock_untrusted"),
        (OFFICE, "2027-01-04T07:59+01", "outside_schedule"),
        (OFFICE, "2027-01-04T08:00+01", "granted"),
        (OFFICE, "2027-01-04T18:00+01", "outside_schedule"),
        (OFFICE, "2027-01-09T12:00+01", "outside_schedule"),
        (OFFICE, "2027-01-06T12:00+01", "holiday"),
        ({"schedules": ("office", "guards")}, "2027-01-06T12:00+01", "granted"),
        (NIGHTS, "2027-01-04T21:59+01", "outside_schedule"),
        (NIGHTS, "2027-01-04T22:00+01", "granted"),
        (NIGHTS, "2027-01-04T05:59+01", "granted"),
        (NIGHTS, "2027-01-04T06:00+01", "outside_schedule"),
        (NIGHTS, "2027-01-06T03:00+01", "granted"),
        (NIGHTS, "2027-01-07T03:00+01", "holiday"),
        # The clocks go forward on 28 March, and back on 31 October.
        (NIGHTS, "2027-03-28T03:59Z", "granted"),
        (NIGHTS, "2027-03-28T04:00Z", "outside_schedule"),
        (NIGHTS, "2027-10-31T04:59Z", "granted"),
        (NIGHTS, "2027-10-31T05:00Z", "outside_schedule"),
        (EARLY, "2027-03-28T01:30Z", "outside_schedule"),
        (EARLY, "2027-10-31T00:30Z", "granted"),
        (EARLY, "2027-10-31T01:30Z", "granted"),
    ],
)
def test_subject_rules_give_same_result_for_face_card_and_pin(subject, time_text, expected):
    with open_controller(make_bundle(make_ada(**subject), **RULES)) as door:
        door.origin, door.trusted = (
            (datetime.fromisoformat(time_text).timestamp(), True) if time_text else (door.origin, False)
        )
        for present in PRESENT_BY_METHOD.values():
            present(door)
        assert door.list_decisions() == [expected] * 3
        assert door.is_released == (expected == "granted")
        assert {event.clock_trusted for event in door.list_events()} == {time_text is not None}


@pytest.mark.parametrize("mode", Mode)
@pytest.mark.parametrize("method", PRESENT_BY_METHOD)
def test_single_factor_opens_only_matching_mode(mode, method):
    with open_controller(make_bundle(mode=mode)) as door:
        PRESENT_BY_METHOD[method](door)
        PRESENT_BY_METHOD[method](door)
        door.advance_time(16, step=1)
        if mode in (method, "any"):
            assert door.get_levels() == [0, 1, 0]
        else:
            assert door.get_levels() == [0]
            assert door.list_decisions() == ["second_factor_missing" if method in mode else "wrong_method"]


@pytest.mark.parametrize("order", [("face", "card"), ("card", "face"), ("face", "pin"), ("pin", "face")])
def test_two_factors_within_timeout_open_once_in_either_order(order):
    first, second = (PRESENT_BY_METHOD[method] for method in order)
    with open_controller(make_bundle(mode=Mode("face+card" if "card" in order else "face+pin"))) as door:
        first(door)
        door.advance_time(16, step=1)
        second(door)
        assert door.get_levels() == [0]
        first(door)
        door.advance_time(6)
        first(door)
        assert door.get_levels() == [0, 1, 0]


def test_two_factors_of_different_or_removed_subject_are_denied():
    with open_controller(make_bundle(mode=Mode.FACE_AND_CARD)) as door:
        door.show_face("b")
        door.send_input("card 1:100")
        door.show_face("a")
        door.set_bundle(make_bundle(make_ben(), mode=Mode.FACE_AND_CARD))
        door.send_input("card 1:100")
        assert door.list_decisions() == ["factors_differ", "unknown_card"] and door.get_levels() == [0]


def test_card_shared_by_two_subjects_is_unknown():
    with open_controller(make_bundle(make_ada(), Subject("c", "Cy", cards=("65636",)))) as door:
        door.send_input("card 1:100")
        assert [(event.reason, event.detail) for event in door.list_events()] == [("unknown_card", "1:00100")]


def test_duress_pin_in_lockdown_raises_alarm():
    with open_controller(make_bundle(lockdown=True)) as door:
        door.send_input("keys 991177#")
        assert door.get_levels() == [0] and [event.reason for event in door.list_events(Kind.ALARM)] == [
            "duress"
        ]


def test_first_credential_after_face_attempt_carries_its_evidence():
    with open_controller() as door:
        door.show_face("a", Verdict.UNKNOWN, track=7)
        door.send_input("card 1:100")
        door.send_input("card 200")
        door.show_face("a", Verdict.UNKNOWN, track=8)
        door.advance_time(21, step=1)
        door.send_input("keys 048213#")
        assert [event.face and event.face.track for event in door.list_events()] == [7, 7, None, 8, None]


def remove_face(bundle):
    return replace(bundle, gallery=make_bundle(make_ben()).gallery)


@pytest.mark.parametrize(
    ("first", "second", "revoke"),
    [
        ("card", "face", lambda mode: make_bundle(make_ada(cards=()), mode=mode)),
        (
            "card",
            "face",
            lambda mode: make_bundle(
                make_ada(cards=("7",)), replace(make_ben(), cards=("1:100",)), mode=mode
            ),
        ),
        ("pin", "face", lambda mode: make_bundle(make_ada(pin_hash=hash_test_pin("2222")), mode=mode)),
        ("face", "card", lambda mode: remove_face(make_bundle(mode=mode))),
        ("face", "pin", lambda mode: make_bundle(mode=mode, threshold=0.9)),
        ("card", "face", lambda mode: make_bundle(make_ada(suspended=True), mode=mode)),
    ],
)
def test_first_factor_revoked_before_second_does_not_open(first, second, revoke):
    mode = Mode.FACE_AND_CARD if "card" in (first, second) else Mode.FACE_AND_PIN
    with open_controller(make_bundle(mode=mode)) as door:
        PRESENT_BY_METHOD[first](door)
        door.set_bundle(revoke(mode))
        PRESENT_BY_METHOD[second](door)
        door.advance_time(16, step=1)
        assert door.get_levels() == [0] and door.list_events(Kind.DENIED)


def test_first_factor_survives_unrelated_bundle_change():
    with open_controller(make_bundle(mode=Mode.FACE_AND_CARD)) as door:
        door.send_input("card 1:100")
        door.set_bundle(make_bundle(make_ada(), mode=Mode.FACE_AND_CARD))
        door.show_face("a")
        assert door.is_released


def test_single_use_subject_is_granted_once_and_denial_does_not_use_it():
    guest = make_ada(single_use=True)
    with open_controller(make_bundle(guest, lockdown=True)) as door:
        door.send_input("keys 048213#")
        door.set_bundle(make_bundle(guest))
        door.send_input("keys 048213#")
        door.set_bundle(make_bundle(guest))
        door.send_input("card 1:100")
        door.set_bundle(make_bundle(replace(guest, valid_from=door.origin)))
        door.send_input("card 1:100")
        assert door.list_decisions() == ["lockdown", "granted", "already_used", "granted"]


class ManualUseStore:
    """Completes a write only when the test calls its entry in `callbacks`."""

    def __init__(self):
        self.callbacks, self.cancelled_keys = [], []
        self.cancel_use = self.cancelled_keys.append

    def store_use(self, _use_key, on_result):
        self.callbacks.append(on_result)


def test_single_use_grant_waits_for_write_but_duress_alarm_does_not():
    with open_controller(make_bundle(make_ada(single_use=True))) as door:
        use_store = door.controller.use_store = ManualUseStore()
        door.send_input("keys 991177#")
        door.send_input("card 1:100")
        assert door.get_levels() == [0]
        use_store.callbacks.pop()(True)
        assert [event.reason for event in door.list_events()] == ["duress", "already_used", None]
        assert door.is_released and not use_store.cancelled_keys


@pytest.mark.parametrize(
    ("is_stored", "interrupt", "expected"),
    [
        (False, lambda door: None, "storage_fault"),
        (True, lambda door: door.advance_time(6, step=1), "storage_fault"),
        (True, lambda door: door.controller.set_lockdown_overrides({LockdownSource.SITE}), "lockdown"),
        (True, lambda door: door.set_bundle(make_bundle(make_ben())), "gallery_changed"),
    ],
)
def test_single_use_grant_failed_or_overtaken_write_stays_locked_and_unused(is_stored, interrupt, expected):
    guest = make_ada(single_use=True)
    with open_controller(make_bundle(guest)) as door:
        use_store = door.controller.use_store = ManualUseStore()
        door.send_input("card 1:100")
        interrupt(door)
        use_store.callbacks.pop()(is_stored)
        assert door.list_decisions() == [expected] and door.get_levels() == [0]
        assert use_store.cancelled_keys == [guest.use_key] and not door.controller.admission.used_keys


@pytest.mark.parametrize(
    ("rules", "is_accepted"),
    [
        ({}, False),
        ({"mode": Mode.FACE}, False),
        ({"skip_turn": True}, True),
        ({"mode": Mode.FACE_AND_CARD}, True),
        ({"mode": Mode.FACE_AND_PIN}, True),
    ],
)
def test_match_without_turn_is_accepted_only_where_turn_is_optional(rules, is_accepted):
    with open_controller(make_bundle(**rules)) as door:
        door.show_face("a", passed_checks=(Check.SCENE, Check.PASSIVE))
        assert door.list_decisions() in (([], ["granted"]) if is_accepted else (["gallery_changed"],))
        assert door.retry_count == (not is_accepted)


@pytest.mark.parametrize(
    ("verdict", "reason"),
    [
        (Verdict.IDENTIFIED, None),
        (Verdict.UNPROVEN, "unproven"),
        (Verdict.NO_TURN, "no_turn"),
        (Verdict.ATTACK_SUSPECTED, "attack_suspected"),
    ],
)
def test_face_event_carries_liveness_detail(verdict, reason):
    with open_controller() as door:
        door.show_face("a", verdict, detail="scene check skipped")
        assert [(event.reason, event.detail) for event in door.list_events()] == [
            (reason, "scene check skipped")
        ]


def test_stored_card_zero_is_unknown():
    with open_controller(make_bundle(replace(make_ada(), cards=("0",)))) as door:
        door.send_input("card 0")
        assert door.list_decisions() == ["unknown_card"]
