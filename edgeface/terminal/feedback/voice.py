"""Speaks the displayed messages from WAV files."""

from math import inf
from pathlib import Path

from edgeface.devices.speaker import Speaker
from edgeface.terminal.feedback.presenter import Display
from edgeface.terminal.feedback.prompts import DEFAULT_TEXTS, Message
from edgeface.terminal.feedback.settings import FeedbackSettings

SHIPPED_DIRECTORY = Path(__file__).with_name("sounds")

# A prompt is spoken only once it has lasted this long, so a quick grant is not talked over.
_PROMPT_DELAY_SECONDS = 0.5
_REPEAT_INTERVAL_SECONDS = 15.0
# Spoken without a detected face, because they explain why there is none.
_ACQUISITION_MESSAGES = (Message.COME_CLOSER, Message.STEP_BACK, Message.TOO_DARK)
_MAX_REPEAT_COUNT = 2


def find_sound(settings: FeedbackSettings, message: Message) -> Path | None:
    """Return the operator's WAV file for `message`, else the shipped one unless its text was changed."""
    directory = settings.voice and settings.voice.directory
    if directory and (path := directory / f"{message}.wav").is_file():
        return path
    return (
        SHIPPED_DIRECTORY / f"{message}.wav" if settings.get_text(message) == DEFAULT_TEXTS[message] else None
    )


class SpeechScheduler:
    """Speaks each result once and at once. Speaks a prompt only to a visitor, and at most twice a visit."""

    def __init__(self) -> None:
        self._message: Message | None = None
        self._shown_at = -inf
        self._result_at: float | None = None
        self._spoken_times: dict[Message, list[float]] = {}

    def select_message(self, display: Display | None, is_speaking: bool, now: float) -> Message | None:
        """Return the message to start speaking at `now`, if any."""
        if display is None or display.message is None:
            self._message = None
            self._spoken_times.clear()
            return None
        message = display.message
        if message is not self._message:
            self._message, self._shown_at = message, now
        if display.result_at is not None:
            is_new, self._result_at = display.result_at != self._result_at, display.result_at
            if is_new:
                self._spoken_times.clear()
            return message if is_new else None
        times = self._spoken_times.setdefault(message, [])
        if (
            is_speaking
            or message is Message.UNLOCKED
            or not (display.has_face or message in _ACQUISITION_MESSAGES)
            or now - self._shown_at < _PROMPT_DELAY_SECONDS
            or len(times) >= _MAX_REPEAT_COUNT
            or (times and now - times[-1] < _REPEAT_INTERVAL_SECONDS)
        ):
            return None
        times.append(now)
        return message


class Voice:
    def __init__(self, settings: FeedbackSettings, device: str) -> None:
        self._settings = settings
        self._speaker = Speaker(device)
        self._scheduler = SpeechScheduler()

    def update(self, display: Display | None, now: float) -> None:
        """Start any speech that is due. Raises SpeakerError if it or the previous playback failed."""
        message = self._scheduler.select_message(display, self._speaker.poll_playback(), now)
        if message and (path := find_sound(self._settings, message)):
            self._speaker.start_playback(path)

    def close(self) -> None:
        self._speaker.stop_playback()
