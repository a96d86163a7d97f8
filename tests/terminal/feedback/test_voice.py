import wave

import pytest

from edgeface.devices.speaker import Speaker, SpeakerError
from edgeface.terminal.feedback.presenter import Display
from edgeface.terminal.feedback.prompts import Message
from edgeface.terminal.feedback.settings import FeedbackSettings
from edgeface.terminal.feedback.voice import SHIPPED_DIRECTORY, SpeechScheduler, find_sound
from tests.devices.virtual_outputs import VirtualSoundCard


def list_spoken(get_display, seconds=60, is_speaking=False):
    scheduler, times = SpeechScheduler(), [index / 10 for index in range(seconds * 10)]
    messages = [(now, scheduler.select_message(get_display(now), is_speaking, now)) for now in times]
    return [(now, message) for now, message in messages if message]


@pytest.mark.parametrize("message", Message)
def test_every_message_ships_short_wav(message):
    with wave.open(str(find_sound(FeedbackSettings(), message))) as file:
        assert 0.3 < file.getnframes() / file.getframerate() < 2.5


def test_find_sound_prefers_operator_file_and_never_speaks_english_over_translation(tmp_path):
    (tmp_path / "granted.wav").touch()
    prompts = {"granted": "Willkommen", "denied": "Kein Zutritt"}
    settings = FeedbackSettings(voice={"directory": tmp_path}, prompts=prompts)
    sounds = [find_sound(settings, message) for message in (Message.GRANTED, Message.DENIED, Message.TURN)]
    assert sounds == [tmp_path / "granted.wav", None, SHIPPED_DIRECTORY / "turn.wav"]


def test_scheduler_speaks_lasting_prompt_twice_and_nothing_to_passer_by():
    assert list_spoken(lambda _: Display(Message.TURN, has_face=True)) == [(0.5, "turn"), (15.5, "turn")]
    assert list_spoken(lambda _: Display(Message.LOOK)) == []
    assert list_spoken(lambda now: Display(Message.TURN, has_face=True) if now < 0.4 else None) == []


def test_scheduler_interrupts_for_each_result_once():
    spoken = list_spoken(lambda now: Display(Message.DENIED, result_at=now // 2), 4, is_speaking=True)
    assert spoken == [(0, "denied"), (2, "denied")]


def test_speaker_names_unknown_device_and_refuses_other_formats(tmp_path, monkeypatch):
    sound_card = VirtualSoundCard(tmp_path, monkeypatch)
    with pytest.raises(SpeakerError, match="ALSA device absent"):
        Speaker("absent").play_file(SHIPPED_DIRECTORY / "turn.wav")
    (tmp_path / "turn.wav").write_bytes(b"ID3" + bytes(range(256)))
    with pytest.raises(SpeakerError, match="not a WAV file"):
        Speaker("virtual").play_file(tmp_path / "turn.wav")
    assert not sound_card.path.read_bytes()
