from dataclasses import replace

import pytest

from edgeface.access.events import Event, Kind, Method
from edgeface.access.health import Health
from edgeface.access.reasons import Reason
from edgeface.access.rules import Mode
from edgeface.biometrics.outcome import FaceBox, Observation, Prompt
from edgeface.terminal.feedback.presenter import RESULT_SECONDS, Display, Presenter
from edgeface.terminal.feedback.prompts import Message

HEALTH = Health(True, None, False, (), (), "ok", True, 0)
FACE = Observation(Prompt.LOOK, face_box=FaceBox(0.3, 0.2, 0.7, 0.8), motion=True)


def build_display(*events, observation=FACE, mode=Mode.FACE, now=0, **health):
    presenter = Presenter(idle_seconds=10)
    presenter.handle_observation(observation, 0)
    for event in events:
        presenter.handle_event(event, "Ada", mode, 0)
    return presenter.get_display(replace(HEALTH, **health), mode, now)


def create_event(kind, reason=None, method=Method.FACE):
    return Event(kind, 0, method=method, reason=reason, subject_id="a")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, Message.LOOK),
        ({"observation": replace(FACE, prompt=Prompt.TURN)}, Message.TURN),
        ({"observation": Observation(Prompt.COME_CLOSER)}, Message.COME_CLOSER),
        ({"observation": Observation(motion=True, dark=True)}, Message.TOO_DARK),
        ({"mode": Mode.FACE_AND_CARD}, Message.SHOW_CARD),
        ({"observation": replace(FACE, prompt=Prompt.WAIT)}, Message.TRY_AGAIN),
        ({"observation": replace(FACE, prompt=Prompt.WAIT), "mode": Mode.FACE_AND_PIN}, Message.ENTER_PIN),
        ({"mode": Mode.PIN, "camera": "none"}, Message.ENTER_PIN),
        ({"mode": Mode.ANY, "camera": "fault"}, Message.CARD_OR_PIN),
        ({"camera": "fault"}, Message.UNAVAILABLE),
        ({"lockdown": True}, Message.LOCKDOWN),
        ({"locked": False}, Message.UNLOCKED),
    ],
)
def test_prompt_follows_observation_mode_and_health(arguments, expected):
    assert build_display(**arguments).message is expected


def test_grant_shows_name_then_plain_view_then_blank_screen():
    grant = create_event(Kind.GRANTED)
    assert build_display(grant) == Display(Message.GRANTED, "Ada", result_at=0)
    assert build_display(grant, now=RESULT_SECONDS) == Display(None, has_face=True)
    assert build_display(grant, now=10.1) is None
    assert build_display(observation=Observation()) is None


def test_prompts_resume_for_next_visitor_after_grant():
    presenter = Presenter(idle_seconds=10)
    presenter.handle_observation(FACE, 0)
    presenter.handle_event(create_event(Kind.GRANTED), "Ada", Mode.FACE, 0)
    presenter.handle_observation(FACE, 5)
    assert presenter.get_display(HEALTH, Mode.FACE, 5) == Display(Message.LOOK, has_face=True)


def test_denial_is_identical_for_every_reason_and_has_no_name():
    displays = {
        build_display(create_event(Kind.DENIED, reason)) for reason in set(Reason) - {Reason.NOT_ACQUIRED}
    }
    assert displays == {Display(Message.DENIED, result_at=0)}


@pytest.mark.parametrize("mode", [Mode.FACE_AND_CARD, Mode.FACE_AND_PIN])
def test_two_factor_door_shows_same_display_for_matched_and_unknown_face(mode):
    matched = build_display(create_event(Kind.NOTICE, Reason.FIRST_FACTOR), mode=mode)
    assert (
        matched
        == build_display(create_event(Kind.DENIED, Reason.UNKNOWN_FACE), mode=mode)
        == build_display(mode=mode)
    )
    assert (
        build_display(create_event(Kind.DENIED, Reason.UNKNOWN_CARD, Method.CARD), mode=mode).message
        is Message.DENIED
    )


def test_duress_alarm_changes_nothing():
    alarm, grant = (
        create_event(*fields, Method.PIN) for fields in ((Kind.ALARM, "duress"), (Kind.GRANTED, None))
    )
    assert build_display(alarm, alarms=("duress",)) == build_display()
    assert build_display(grant, alarm, alarms=("duress",)) == build_display(grant)


def test_exit_button_does_not_wake_screen_and_bell_does():
    assert (
        build_display(create_event(Kind.GRANTED, method=Method.EXIT_BUTTON), observation=Observation())
        is None
    )
    assert (
        build_display(create_event(Kind.NOTICE, Reason.BELL, None), observation=Observation()).message
        is Message.BELL
    )


def test_enrollment_progress_covers_denials_and_times_out():
    presenter = Presenter(idle_seconds=10)
    for progress, message in ((0.4, Message.ENROLLING), (1, Message.ENROLLED)):
        presenter.show_enrollment(progress, 0)
        presenter.handle_event(create_event(Kind.DENIED, Reason.UNKNOWN_FACE), None, Mode.FACE, 1)
        display = presenter.get_display(HEALTH, Mode.FACE, 1)
        assert (display.message, display.progress) == (message, progress)
        assert presenter.get_display(HEALTH, Mode.FACE, 6).progress is None
