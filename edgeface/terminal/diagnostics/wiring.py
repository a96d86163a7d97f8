"""An interactive test of each configured part, confirmed by an operator who watches the door."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from edgeface.access.credentials import format_card
from edgeface.devices.framebuffer import Framebuffer
from edgeface.devices.pin_settings import OUTPUTS, SWITCHES
from edgeface.devices.pins import Pins
from edgeface.devices.speaker import Speaker
from edgeface.devices.wiegand import Card, InvalidFrame, Reading
from edgeface.errors import EdgefaceError
from edgeface.terminal.config import Config
from edgeface.terminal.feedback.presenter import Display
from edgeface.terminal.feedback.prompts import Message
from edgeface.terminal.feedback.renderer import Renderer
from edgeface.terminal.feedback.voice import SHIPPED_DIRECTORY, find_sound

type Step = Callable[[str], str | None]
"""Takes a part's name, and returns the fix if that part fails."""

# For each input: the question that confirms it is at rest, and the instruction that activates it.
_INSTRUCTIONS_BY_SWITCH = {
    "exit_button": ("Is the exit button released?", "Press the exit button."),
    "door_contact": ("Is the door closed?", "Open the door."),
    "tamper": ("Is the case closed?", "Open the case."),
    "fire_alarm": ("Is the fire alarm off?", "Trigger the fire panel's relay, as its manual describes."),
    "bell": ("Is the bell button released?", "Press the bell button."),
}


@dataclass
class WiringTest:
    config: Config
    pins: Pins
    print_line: Callable[[str], None]
    confirm: Callable[[str], bool]
    pulse_seconds: float = 3.0
    timeout_seconds: float = 20.0

    def run(self) -> list[str]:
        """Test each part, print the fix for each failure, and return the names of the parts that failed."""
        pin_by_part, failed_parts = self.config.pins.get_wired_pins(), []
        for part, step in self._list_steps().items():
            self.print_line(f"\n{part}, on GPIO {pin_by_part[part]}" if part in pin_by_part else f"\n{part}")
            try:
                fix = step(part)
            except EdgefaceError as error:
                fix = str(error)
            if fix:
                self.print_line(f"FAILED. {fix}")
                failed_parts.append(part)
        return failed_parts

    def _list_steps(self) -> dict[str, Step]:
        settings = self.config.pins
        steps: dict[str, Step] = dict.fromkeys(settings.get_wired_pins(OUTPUTS), self._check_output)
        steps["lock"] = self._check_lock
        steps |= dict.fromkeys(settings.get_wired_pins(SWITCHES), self._check_switch)
        optional_steps = (
            ("motion_sensor", settings.motion_sensor, self._check_motion_sensor),
            ("wiegand_d0", settings.wiegand_d0, self._check_wiegand),
            ("osdp", self.config.osdp, self._check_osdp),
            ("screen", self.config.screen, self._check_screen),
            ("voice", self.config.voice, self._check_voice),
        )
        return steps | {part: step for part, setting, step in optional_steps if setting}

    def _confirm_or_skip(self, question: str) -> bool:
        if not (is_confirmed := self.confirm(question)):
            self.print_line("Skipped.")
        return is_confirmed

    def _check_lock(self, part: str) -> str | None:
        if not self.confirm("With the door closed, is it locked now?"):
            return (
                "Check the lock's supply, and the relay's contact: NO for a fail-secure lock, NC for a "
                "fail-safe one. If the relay is energized now, lock_active_low is wrong for this board."
            )
        return self._check_output(part)

    def _check_output(self, part: str) -> str | None:
        action = "Release the lock" if part == "lock" else f"Switch on the {part.replace('_', ' ')}"
        if not self._confirm_or_skip(f"{action} for {self.pulse_seconds:g} seconds?"):
            return None
        try:
            self.pins.set(part, True)
            time.sleep(self.pulse_seconds)
        finally:
            self.pins.set(part, False)
        if self.confirm("Did that happen, and then stop?"):
            return None
        return "Check its wire, its ground and its supply. The settings take GPIO numbers, not header pins."

    def _check_switch(self, part: str) -> str | None:
        question, instruction = _INSTRUCTIONS_BY_SWITCH[part]
        if not self._confirm_or_skip(question):
            return None
        is_initially_active = self.pins.read_switches()[part]
        self.print_line(instruction)
        if not self._wait_until(lambda: self.pins.read_switches()[part] != is_initially_active):
            return "The pin did not change. Wire the switch between the pin and ground."
        if is_initially_active:
            value = str(not self.config.pins.get_active_level(part)).lower()
            return f"Its polarity is reversed. Set {part}_normally_closed = {value} under [pins]."
        self.print_line("It works.")
        return None

    def _check_motion_sensor(self, _part: str) -> str | None:
        self.print_line("Stay out of the sensor's view.")
        if not self._wait_until(lambda: not self.pins.read_motion_sensor()):
            return "The pin stayed high. Turn the sensor's delay to its minimum, and check its ground."
        self.print_line("Move in front of the sensor.")
        if not self._wait_until(self.pins.read_motion_sensor):
            return (
                "The pin stayed low. Check the sensor's supply, and that its output is 3.3 V during motion."
            )
        self.print_line("It works.")
        return None

    def _check_wiegand(self, _part: str) -> str | None:
        reader = self.pins.reader
        assert reader
        fix = "No pulses arrived. Check D0, D1, the level shifter, and the common ground."
        return self._check_reader(lambda: reader.drain_readings(time.monotonic()), fix)

    def _check_osdp(self, _part: str) -> str | None:
        from edgeface.devices.osdp.probe import probe_link  # Loads a native library that few doors need.

        settings = self.config.osdp
        assert settings
        readings: list[Reading] = []
        with probe_link(
            settings, self.config.state, self.config.pins.wiegand_format, readings.append
        ) as fault:
            if fault:
                return fault
            self.print_line("The link is up.")
            if settings.role == "controller":
                return self._check_reader(
                    readings.copy, "Nothing was read. Check that the reader supports the card."
                )
        return None

    def _check_reader(self, poll_readings: Callable[[], list[Reading]], timeout_fix: str) -> str | None:
        self.print_line("Hold a card to the reader, or press a key.")
        match self._wait_until(poll_readings):
            case []:
                return timeout_fix
            case [InvalidFrame(cause), *_]:
                return f"The reader sent {cause}."
            case [Card(number), *_]:
                self.print_line(f"Read card {format_card(number)}.")
            case _:
                self.print_line("Read a key.")
        return None

    def _check_screen(self, _part: str) -> str | None:
        assert self.config.screen
        with closing(Framebuffer(self.config.screen.device, self.config.screen.rotation)) as framebuffer:
            image = Renderer(self.config, framebuffer.size).render_screen(Display(Message.DENIED), None)
            framebuffer.write_image(image)
            try:
                if not self.confirm("Does the screen show a white cross in a red circle?"):
                    return "Check device under [screen]. A blue circle means a wrong color order."
                if not self.confirm("Is the text upright?"):
                    return "Set rotation under [screen] to 0, 90, 180 or 270."
            finally:
                framebuffer.write_image(None)
        return None

    def _check_voice(self, _part: str) -> str | None:
        assert self.config.voice
        path = find_sound(self.config, Message.LOOK) or SHIPPED_DIRECTORY / f"{Message.LOOK}.wav"
        Speaker(self.config.voice.device).play_file(path)
        if self.confirm("Did the speaker play a prompt?"):
            return None
        return "Raise the volume with `alsamixer`, or set device under [voice] to a name from `aplay -L`."

    def _wait_until[Result](self, poll: Callable[[], Result]) -> Result:
        """Return the first true result of `poll`, or its last result after the timeout."""
        deadline = time.monotonic() + self.timeout_seconds
        while not (result := poll()) and time.monotonic() < deadline:
            time.sleep(0.01)
        return result
