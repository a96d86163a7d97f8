"""The `[screen]`, `[voice]`, `[lamp]` and `[prompts]` sections. Imports no imaging library."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from edgeface.devices.settings import Rotation, Seconds, Section
from edgeface.terminal.feedback.prompts import DEFAULT_TEXTS, Message


def _require_pattern(pattern: str, description: str) -> AfterValidator:
    def validate_text(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {description}")
        return text

    return AfterValidator(validate_text)


class ScreenSettings(Section):
    device: Annotated[str, _require_pattern(r"/dev/fb[0-9]{1,2}", 'a framebuffer, like "/dev/fb0"')] = (
        "/dev/fb0"
    )
    rotation: Rotation = 0
    idle_seconds: Annotated[Seconds, Field(ge=1, le=3600)] = 10
    names: bool = True
    """Whether a grant shows the subject's name."""
    font: Path | None = None


class VoiceSettings(Section):
    device: Annotated[str, _require_pattern(r"\w[\w:,=.-]{0,99}", "an ALSA name from `aplay -L`")] = "default"
    directory: Path | None = None
    """WAV files that replace the shipped ones."""


class LampSettings(Section):
    hold_seconds: Annotated[Seconds, Field(ge=10, le=600)] = 30


class FeedbackSettings(Section):
    screen: ScreenSettings | None = None
    voice: VoiceSettings | None = None
    lamp: LampSettings = LampSettings()
    prompts: dict[Message, Annotated[str, StringConstraints(max_length=60)]] = Field(default_factory=dict)

    def get_text(self, message: Message) -> str:
        return self.prompts.get(message, DEFAULT_TEXTS[message])
