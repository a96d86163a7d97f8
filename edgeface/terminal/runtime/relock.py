"""Locks the door after the terminal has exited. A Pi's output keeps its level when its process is killed."""

import os
from contextlib import suppress
from pathlib import Path

from edgeface.devices.pin_settings import INPUTS, PinSettings
from edgeface.devices.pins import open_pins


def _get_saved_settings_path() -> Path | None:
    """Return a path in systemd's runtime directory, which exists until `ExecStopPost` has run."""
    directory = os.environ.get("RUNTIME_DIRECTORY")
    return Path(directory, "pins.json") if directory else None


def save_pin_settings(settings: PinSettings) -> None:
    """Save the `settings` in use, because the settings file may change while the service runs."""
    if path := _get_saved_settings_path():
        with suppress(OSError):
            path.write_text(settings.model_dump_json())


def load_pin_settings() -> PinSettings | None:
    if path := _get_saved_settings_path():
        with suppress(OSError, ValueError):
            return PinSettings.model_validate_json(path.read_bytes())
    return None


def relock_door(settings: PinSettings, mock_directory: Path | None = None) -> None:
    """Claim and release the outputs, which drives each to its inactive level."""
    with open_pins(settings.model_copy(update=dict.fromkeys(INPUTS)), mock_directory):
        pass
