"""Checks of the optional screen, voice and lamp. They show nothing and make no sound."""

import tempfile
import wave
from pathlib import Path

from edgeface.devices.framebuffer import Framebuffer
from edgeface.devices.speaker import Speaker, validate_wav
from edgeface.terminal.config import NONE, Config
from edgeface.terminal.diagnostics.doctor.findings import Finding, Findings, Level
from edgeface.terminal.feedback.prompts import Message
from edgeface.terminal.feedback.renderer import list_missing_glyphs
from edgeface.terminal.feedback.voice import find_sound

_MIN_SCREEN_SIDE = 240


def check_screen(config: Config) -> Findings:
    if not config.screen:
        return
    framebuffer = Framebuffer(config.screen.device, config.screen.rotation)
    framebuffer.close()
    width, height = framebuffer.size
    yield Finding(Level.OK, f"{config.screen.device} is writable, at {width}x{height} pixels.")
    if min(width, height) < _MIN_SCREEN_SIDE:
        yield Finding(
            Level.NOTE, "The prompts will be hard to read.", "Use a display of at least 240x240 pixels."
        )
    if characters := list_missing_glyphs(config.screen.font, "".join(map(config.get_text, Message))):
        yield Finding(
            Level.FAULT,
            f"The screen's font cannot draw: {' '.join(characters)}.",
            "Set font under [screen] to a font file that covers the language of [prompts].",
        )


def check_voice(config: Config) -> Findings:
    if not config.voice:
        return
    if directory := config.voice.directory:
        sound_names = {f"{message}.wav" for message in Message}
        if not directory.is_dir():
            yield Finding(Level.FAULT, f"{directory} is not a directory.", "Correct directory under [voice].")
        elif unused_names := sorted({path.name for path in directory.glob("[!.]*")} - sound_names):
            yield Finding(
                Level.NOTE,
                f"These files are never played: {', '.join(unused_names)}.",
                "Name each file after a key of [prompts], like granted.wav.",
            )
    paths = {message: find_sound(config, message) for message in Message if config.get_text(message)}
    if silent_messages := [message for message, path in paths.items() if path is None]:
        yield Finding(
            Level.NOTE,
            f"These prompts have new text and no recording, so are silent: {', '.join(silent_messages)}.",
            "Put a WAV file for each in the directory that [voice] names.",
        )
    for path in filter(None, paths.values()):
        validate_wav(path)
    _play_silence(config.voice.device)
    yield Finding(Level.OK, f"The ALSA device {config.voice.device} accepts sound.")


def check_lamp(config: Config) -> Findings:
    if config.pins.lamp is None:
        if "lamp" in config.model_fields_set:
            yield Finding(Level.NOTE, "[lamp] has no effect without a pin.", "Set lamp under [pins].")
    elif config.camera.source == NONE:
        yield Finding(
            Level.FAULT, "The lamp needs the camera to detect darkness.", "Set source under [camera]."
        )
    elif config.pins.motion_sensor is None:
        yield Finding(
            Level.NOTE,
            "The lamp follows motion in the camera's view, which total darkness hides.",
            "If the doorway has no ambient light, wire a PIR sensor and set motion_sensor under [pins].",
        )
    else:
        yield Finding(Level.OK, "The lamp follows the camera and the motion sensor.")


def _play_silence(device: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "silence.wav")
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes(bytes(3200))
        Speaker(device).play_file(path)
