"""The controller's outputs (lock, LEDs, buzzer and alarm) for its inputs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeface.access.events import Kind
from edgeface.access.health import LockdownSource
from edgeface.access.reasons import Reason
from edgeface.access.rules import Schedule
from edgeface.access.schedules import parse_spans
from edgeface.biometrics.outcome import Observation, Prompt, Verdict
from tests.support.controller import make_ada, make_ben, make_bundle, open_controller

ACTIVE_LOW = {"lock": 4, "lock_active_low": True}


@pytest.mark.parametrize(("pins", "history"), [({}, [0, 1, 0]), (ACTIVE_LOW, [1, 0, 1])])
def test_grant_pulses_relay_at_either_polarity(pins, history):
    with open_controller(**pins) as door:
        door.show_face("a")
        door.advance_time(4.9)
        assert door.is_released
        door.advance_time(0.1)
        assert door.get_levels() == history
        assert door.get_levels("green_led") == [0, 1, 0]


def test_exit_button_in_lockdown_releases_once():
    with open_controller(make_bundle(lockdown=True)) as door:
        door.show_face("a")
        door.send_input("card 1:100")
        assert not door.controller.unlock("laptop")
        assert door.list_decisions() == ["lockdown"] * 3 and door.get_levels() == [0]
        door.send_input("exit_button on")
        door.advance_time(20)
        assert door.get_levels() == [0, 1, 0]


def test_exit_button_stuck_or_glitching_does_not_release():
    with open_controller(initial_commands=["exit_button on"]) as door:
        door.send_input("exit_button off")
        door.pins.factory.execute_command("exit_button on")
        door.advance_time(0.02, step=0.02)
        door.send_input("exit_button off")
        assert door.get_levels() == [0]


@pytest.mark.parametrize("normally_closed", [False, True])
def test_fire_input_releases_lock_while_active(normally_closed):
    with open_controller(make_bundle(lockdown=True), fire_alarm_normally_closed=normally_closed) as door:
        door.send_input("fire_alarm on")
        door.send_input("door_contact on")
        door.advance_time(60)
        assert door.is_released and door.controller.get_health().alarms == ("fire",)
        door.send_input("fire_alarm off")
        assert door.get_levels() == [0, 1, 0]


@pytest.mark.parametrize(("switch", "alarm"), [("door_contact", "forced_open"), ("tamper", "tamper")])
def test_alarm_output_follows_its_cause(switch, alarm):
    with open_controller() as door:
        door.send_input(f"{switch} on")
        door.advance_time(2)
        door.send_input(f"{switch} off")
        assert [(event.reason, event.detail) for event in door.list_events()] == [
            (alarm, None),
            ("cleared", alarm),
        ]
        assert door.get_levels("alarm") == [0, 1, 0] and door.get_levels() == [0]
        assert sum(door.get_levels("buzzer")) >= 2 and door.get_levels("buzzer")[-1] == 0


def test_held_open_alarm_starts_after_timeout():
    with open_controller() as door:
        door.send_input("card 1:100")
        door.send_input("door_contact on")
        door.advance_time(29)
        assert door.get_levels("alarm") == [0]
        door.advance_time(2)
        assert (
            door.controller.get_health().alarms == ("held_open",) and door.controller.get_health().door_open
        )


def test_duress_pin_outputs_equal_normal_pin_outputs():
    observations = []
    for pin in ("048213", "991177"):
        with open_controller() as door:
            door.send_input(f"keys {pin}#")
            health = door.controller.get_health()
            door.advance_time(6)
            outputs = ("lock", "green_led", "red_led", "amber_led", "buzzer", "alarm")
            observations.append((health, [door.get_levels(output) for output in outputs]))
            assert pin not in repr(door.emitted) and door.get_levels() == [0, 1, 0]
    assert observations[0] == observations[1]
    assert [(event.reason, event.subject_id) for event in door.list_events(Kind.ALARM)] == [("duress", "a")]


def test_indicators_follow_prompts_and_grant():
    with open_controller() as door:
        door.controller.handle_observation(Observation(Prompt.LOOK))
        door.advance_time(1)
        assert door.get_levels("amber_led") == [0, 1] and door.get_levels("buzzer") == [0]
        door.controller.handle_observation(Observation(Prompt.TURN))
        door.advance_time(1.5)
        assert sum(door.get_levels("amber_led")) >= 4 and sum(door.get_levels("buzzer")) == 2
        door.show_face("a")
        assert [door.get_levels(part)[-1] for part in ("green_led", "amber_led", "buzzer")] == [1, 0, 1]


def test_unlocked_hours_require_trusted_clock_and_no_lockdown():
    hours = Schedule(parse_spans("mon 12:01-12:02"))
    with open_controller(make_bundle(unlocked_hours=hours)) as door:
        door.advance_time(61, step=1)
        assert door.is_released
        door.trusted = False
        door.advance_time(1)
        assert not door.is_released
        door.trusted = True
        door.advance_time(1)
        door.set_bundle(make_bundle(unlocked_hours=hours, lockdown=True))
        assert not door.is_released
        door.set_bundle(make_bundle(unlocked_hours=hours))
        door.advance_time(70, step=1)
        assert door.get_levels() == [0, 1, 0, 1, 0, 1, 0]


@pytest.mark.parametrize("age", [2.5, -1, float("nan")])
def test_stale_frame_is_denied(age):
    with open_controller() as door:
        door.show_face("a", age=age)
        assert door.list_decisions() == ["stale_frame"] and door.get_levels() == [0]


def test_match_from_replaced_gallery_is_revalidated():
    with open_controller(make_bundle(make_ben())) as door:
        door.show_face("a")
        door.show_face("b", extractor_id="older")
        door.set_bundle(make_bundle(threshold=0.9))
        door.show_face("b")
        assert door.list_decisions() == ["gallery_changed"] * 3 and door.get_levels() == [0]
        door.set_bundle(make_bundle(make_ben()))
        door.show_face("b")
        assert door.is_released


def test_repeated_faults_for_a_day_are_throttled():
    with open_controller() as door:
        for second in range(0, 86_400, 20):
            door.show_face("a", Verdict.NOT_ACQUIRED)
            door.controller.conditions.set_detail(Reason.CAMERA_FAULT, "gone" if second % 40 else None)
            door.pins.factory.execute_command("bits 101")
            door.advance_time(20, step=10)
        assert 4 * 24 <= len(door.list_events()) < 130
        assert door.get_levels() == door.get_levels("buzzer") == [0]
        door.show_face("a")
        assert door.is_released


ACTIONS = {
    "member": lambda door: door.show_face("a"),
    "member's card": lambda door: door.send_input("card 1:100"),
    "member's PIN": lambda door: door.send_input("keys 048213#"),
    "exit": lambda door: (door.send_input("exit_button on"), door.send_input("exit_button off")),
    "stranger": lambda door: door.show_face("a", Verdict.UNKNOWN),
    "no turn": lambda door: door.show_face("a", Verdict.NO_TURN),
    "photograph": lambda door: door.show_face("a", Verdict.ATTACK_SUSPECTED),
    "late": lambda door: door.show_face("a", age=3),
    "removed": lambda door: door.show_face("b"),
    "other card": lambda door: door.send_input("card 200"),
    "other PIN": lambda door: door.send_input("keys 2222#"),
    "open": lambda door: door.send_input("door_contact on"),
    "close": lambda door: door.send_input("door_contact off"),
    "tamper": lambda door: door.send_input("tamper on"),
    "clock back": lambda door: setattr(door, "origin", 0),
    "lockdown": lambda door: door.set_bundle(make_bundle(make_ada(), lockdown=True)),
    "all clear": lambda door: door.set_bundle(make_bundle(make_ada())),
}


@given(
    st.lists(st.tuples(st.sampled_from(list(ACTIONS)), st.sampled_from([0, 1, 4, 6])), max_size=30),
    st.booleans(),
)
def test_relay_release_requires_cause_and_ends_on_time(script, active_low):
    with open_controller(make_bundle(make_ada()), **ACTIVE_LOW if active_low else {}) as door:
        caused_at, cause_count, lockdown = -100.0, 0, False
        for action, seconds in script:
            ACTIONS[action](door)
            lockdown = {"lockdown": True, "all clear": False}.get(action, lockdown)
            if action == "exit" or (action.startswith("member") and not lockdown):
                caused_at, cause_count = door.elapsed, cause_count + 1
            door.advance_time(seconds, step=0.5)
            assert not door.is_released or door.elapsed < caused_at + 5
            assert door.get_levels().count(not active_low) <= cause_count


def test_refused_match_is_retried_a_limited_number_of_times_per_track():
    with open_controller() as door:
        for _ in range(5):
            door.show_face("a", age=3)
        assert door.retry_count == 3
        door.show_face("a", age=3, track=2)
        door.show_face("a", track=2)
        door.show_face("a", Verdict.UNKNOWN, track=3)
        assert door.retry_count == 4 and door.is_released


def test_match_refused_in_lockdown_is_retried_when_it_ends():
    with open_controller(make_bundle(lockdown=True)) as door:
        door.show_face("a")
        assert door.retry_count == 0
        door.set_bundle(make_bundle())
        assert door.retry_count == 1


def test_lockdown_lasts_until_every_source_ends_it():
    hours = Schedule(parse_spans("daily all day"))
    with open_controller(make_bundle(unlocked_hours=hours)) as door:
        door.controller.set_lockdown_overrides([LockdownSource.MQTT])
        door.send_input("card 1:100")
        door.set_bundle(make_bundle(lockdown=True))
        assert door.controller.get_health().lockdown_sources == ("bundle", "mqtt")
        door.controller.set_lockdown_overrides([])
        door.show_face("a")
        assert not door.controller.unlock("site")
        assert door.list_decisions() == ["lockdown"] * 3 and door.get_levels() == [0, 1, 0]
        door.set_bundle(make_bundle())
        door.send_input("card 1:100")
        assert door.is_released


def test_bell_logs_one_event_per_interval_and_never_releases():
    with open_controller(initial_commands=["bell on"], bell=16) as door:
        for _ in range(20):  # 8 s
            door.send_input("bell off")
            door.send_input("bell on")
        assert [(event.kind, event.reason) for event in door.list_events()] == [("notice", "bell")] * 2
        assert door.get_levels() == [0]
