"""gpiozero mock pins that simulate a wired door.

Given a directory, each output level is appended to its file `history`, which outlives the process as a real
pin's level does, and commands written to its FIFO `inputs` drive the switches and the reader.
"""

import logging
import os
import threading
import time
from itertools import count
from pathlib import Path
from typing import Any

from gpiozero.pins.mock import MockFactory, MockPin

from edgeface.access.credentials import parse_card_number
from edgeface.devices.pin_settings import OUTPUTS, SENSORS, SWITCHES, PinSettings
from edgeface.devices.wiegand import FRAME_GAP_SECONDS, Card, Key, WiegandReader, encode_frame
from edgeface.errors import EdgefaceError

_MAX_STATE_COUNT = 1000


class _RecordingPin(MockPin):  # type: ignore[misc]
    def output_with_state(self, state: bool) -> None:
        self._function, self._state = "output", state
        self.clear_states()
        self.factory.record_level(self)

    def _change_state(self, value: bool) -> bool:
        changed = bool(super()._change_state(value))
        del self.states[:-_MAX_STATE_COUNT]
        if changed and self.function == "output":
            self.factory.record_level(self)
        return changed

    def _set_pull(self, value: str) -> None:
        self._pull = value
        self.factory.set_switch(self.factory.part_names[self.info.name], active=False)


class MockDoorFactory(MockFactory):  # type: ignore[misc]
    def __init__(self, settings: PinSettings, directory: Path | None = None) -> None:
        super().__init__(pin_class=_RecordingPin)
        self._settings = settings
        self.part_names = {f"GPIO{pin}": name for name, pin in settings.get_wired_pins().items()}
        self._input_pins = settings.get_wired_pins(SWITCHES + SENSORS)
        self._reader = WiegandReader()
        self._frame_counter = count()
        self._history_path = directory and directory / "history"
        if directory:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not (directory / "inputs").exists():
                os.mkfifo(directory / "inputs", 0o600)
            # O_RDWR keeps the FIFO from reaching end of file when a writer closes it.
            descriptor = os.open(directory / "inputs", os.O_RDWR)
            threading.Thread(target=self._read_commands, args=(descriptor,), daemon=True).start()

    def record_level(self, pin: Any) -> None:
        if self._history_path:
            with self._history_path.open("a") as history:
                print(f"{time.monotonic():.6f} {self.part_names[pin.info.name]} {pin.state:d}", file=history)

    def watch_reader(self, _lines: list[int], reader: WiegandReader) -> None:
        self._reader = reader

    def set_switch(self, name: str, active: bool) -> None:
        if name not in OUTPUTS:
            pin = self.pin(self._input_pins[name])
            (pin.drive_high if active == self._settings.get_active_level(name) else pin.drive_low)()

    def execute_command(self, line: str) -> None:
        """Execute `INPUT on`, `INPUT off`, `card NUMBER`, `keys 1234#` or `bits 0101`."""
        match line.split():
            case ["card", number]:
                self._send_frame(encode_frame(Card(parse_card_number(number))))
            case ["keys", keys]:
                for key in keys:
                    self._send_frame(encode_frame(Key(key)))
            case ["bits", bits]:
                self._send_frame(bits)
            case [name, "on" | "off" as state] if name in self._input_pins:
                self.set_switch(name, state == "on")
            case _:
                raise EdgefaceError("expected card, keys, bits or the name of a wired input")

    def _send_frame(self, bits: str) -> None:
        start_time = next(self._frame_counter)
        for index, bit in enumerate(bits):
            self._reader.add_pulse(int(bit, 2), start_time + index * FRAME_GAP_SECONDS / 12)

    def _read_commands(self, descriptor: int) -> None:
        with os.fdopen(descriptor, errors="replace") as lines:
            for line in lines:
                try:
                    self.execute_command(line)
                except (EdgefaceError, ValueError) as error:
                    logging.warning("Ignored a mock pin command: %s", error)
