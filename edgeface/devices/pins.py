"""The door's outputs and inputs, addressed by name and independent of polarity."""

import importlib
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from gpiozero import GPIOZeroError, InputDevice, OutputDevice

from edgeface.devices.pin_settings import OUTPUTS, READER_LINES, SWITCHES, PinError, PinSettings
from edgeface.devices.wiegand import WiegandReader

DEBOUNCE_SECONDS = 0.025


class Pins:
    """Every output starts and ends off, the lock first. For the lock, on means released."""

    def __init__(self, settings: PinSettings, factory: Any) -> None:
        self.factory = factory
        self._outputs = {
            name: OutputDevice(pin, active_high=settings.get_active_level(name), pin_factory=factory)
            for name, pin in settings.get_wired_pins(OUTPUTS).items()
        }
        self._output_states = dict.fromkeys(self._outputs, False)
        self._default_indicators = set(self._outputs) - settings.model_fields_set - {"lock"}
        self.is_wiring_known = True
        """While False, indicators on default pins stay off, since the lock may be wired to one of those."""
        self._switches = {
            name: InputDevice(pin, pull_up=True, pin_factory=factory)
            for name, pin in settings.get_wired_pins(SWITCHES).items()
        }
        self._active_levels = {name: settings.get_active_level(name) for name in self._switches}
        self._debounced_states: dict[str, bool] = {}
        self._changing_since: dict[str, float] = {}
        self._motion_sensor = None
        if settings.motion_sensor:
            self._motion_sensor = InputDevice(settings.motion_sensor, pull_up=False, pin_factory=factory)
        self.reader: WiegandReader | None = None
        if lines := settings.get_wired_pins(READER_LINES):
            self.reader = WiegandReader(settings.wiegand_format)
            factory.watch_reader(list(lines.values()), self.reader)

    @property
    def has_inputs(self) -> bool:
        """Whether any input needs polling by the controller."""
        return bool(self._switches or self.reader)

    def has_output(self, name: str) -> bool:
        return name in self._outputs

    def set(self, name: str, on: bool) -> None:
        """Switch the output `name`. An unwired output is ignored."""
        on = on and (self.is_wiring_known or name not in self._default_indicators)
        if self._output_states.get(name, on) != on:
            self._outputs[name].value = self._output_states[name] = on

    def read_switches(self) -> dict[str, bool]:
        """Return whether each wired switch is active (pressed, open or in alarm), without debouncing."""
        return {
            name: bool(device.pin.state) == self._active_levels[name]
            for name, device in self._switches.items()
        }

    def read_motion_sensor(self) -> bool:
        return bool(self._motion_sensor and self._motion_sensor.value)

    def poll_changes(self, now: float) -> dict[str, bool]:
        """Return the switches whose debounced state changed. The initial state counts as a change."""
        changes = {}
        for name, active in self.read_switches().items():
            if active == self._debounced_states.get(name):
                self._changing_since.pop(name, None)
            elif now - self._changing_since.setdefault(name, now) >= DEBOUNCE_SECONDS:
                changes[name] = self._debounced_states[name] = active
                del self._changing_since[name]
        return changes

    def close(self) -> None:
        for name in self._outputs:
            self.set(name, False)
        for device in filter(None, (*self._outputs.values(), *self._switches.values(), self._motion_sensor)):
            device.close()


@contextmanager
def open_pins(settings: PinSettings, mock_directory: Path | None = None) -> Iterator[Pins]:
    """Claim the pins, or raise PinError. Mock pins log to and read from `mock_directory`."""
    with ExitStack() as stack:
        try:
            factory = stack.enter_context(closing(_create_factory(settings, mock_directory)))
            pins = stack.enter_context(closing(Pins(settings, factory)))
        except GPIOZeroError as error:
            raise PinError(
                f"Cannot use the GPIO pins: {error}. To run without them, pass --pins mock."
            ) from None
        yield pins


def _create_factory(settings: PinSettings, mock_directory: Path | None) -> Any:
    # Only the selected backend is imported: lgpio exists only on a Pi.
    if settings.driver == "mock":
        from edgeface.devices.mock_pins import MockDoorFactory

        return MockDoorFactory(settings, mock_directory)
    try:
        _import_lgpio()
        from edgeface.devices.gpio import HeaderFactory
    except ImportError:
        raise PinError(
            "lgpio is not installed. On a Pi, run `sudo apt install python3-lgpio`. "
            "Elsewhere, pass --pins mock."
        ) from None
    except OSError as error:
        raise PinError(f"lgpio cannot create its notification pipe: {error}.") from None
    return HeaderFactory(settings)


def _import_lgpio() -> None:
    """Import lgpio from a temporary directory, because the import creates a pipe in the working directory.

    lgpio keeps both ends of the pipe open, so the directory can be deleted immediately.
    """
    if "lgpio" in sys.modules:
        return
    original_directory = Path.cwd()
    with tempfile.TemporaryDirectory(dir=os.environ.get("RUNTIME_DIRECTORY")) as pipe_directory:
        os.environ["LG_WD"] = pipe_directory
        os.chdir(pipe_directory)
        try:
            importlib.import_module("lgpio")
        finally:
            os.chdir("/")
            with suppress(OSError):  # After a privilege drop, the caller's home directory is inaccessible.
                os.chdir(original_directory)
