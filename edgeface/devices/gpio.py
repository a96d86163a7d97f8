"""A gpiozero pin factory on lgpio that, unlike gpiozero's own, never glitches or floats an output."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import lgpio
from gpiozero.pins.lgpio import LGPIOFactory, LGPIOPin
from gpiozero.pins.local import LocalPiPin

from edgeface.devices.pin_settings import OUTPUTS, PinError, PinSettings
from edgeface.devices.wiegand import WiegandReader

DEVICE_DIRECTORY = Path("/dev")
_HEADER_LABELS = ("pinctrl-rp1", "pinctrl-bcm2711", "pinctrl-bcm2835")
_WAKE_INTERVAL_SECONDS = 0.1


def find_chip() -> int:
    """Return the number of the header's gpiochip, which differs between boards and kernels."""
    suffixes = (path.name.removeprefix("gpiochip") for path in DEVICE_DIRECTORY.glob("gpiochip*"))
    fix = "This is not a Raspberry Pi: pass --pins mock."
    for number in sorted(int(suffix) for suffix in suffixes if suffix.isdecimal()):
        try:
            handle = lgpio.gpiochip_open(number)
        except lgpio.error:
            fix = "Add this user to the group gpio."
            continue
        *_, label = lgpio.gpio_get_chip_info(handle)
        lgpio.gpiochip_close(handle)
        if label in _HEADER_LABELS:
            return number
    raise PinError(f"Cannot open the GPIO header. {fix}")


@contextmanager
def _translate_claim_error(pin: int) -> Iterator[None]:
    try:
        yield
    except lgpio.error as error:
        raise PinError(
            f"Cannot claim GPIO {pin}: {error}. Stop the process that holds it "
            "(`sudo systemctl stop edgeface`), or choose another pin."
        ) from None


class _OutputPin(LocalPiPin):  # type: ignore[misc]
    """Claimed at its inactive level in one call, and never reconfigured as a floating input."""

    def output_with_state(self, state: bool) -> None:
        # The pull holds this level on a kernel that turns a released pin into an input.
        pull = lgpio.SET_PULL_UP if state else lgpio.SET_PULL_DOWN
        with _translate_claim_error(self._number):
            lgpio.gpio_claim_output(self.factory.handle, self._number, int(state), pull)

    def _set_state(self, value: bool) -> None:
        lgpio.gpio_write(self.factory.handle, self._number, int(value))


class HeaderFactory(LGPIOFactory):  # type: ignore[misc]
    def __init__(self, settings: PinSettings) -> None:
        chip = find_chip()
        # Skips LGPIOFactory.__init__, which ignores its `chip` argument in gpiozero 2.0.1.
        super(LGPIOFactory, self).__init__()
        self._chip = chip
        self._handle = self.handle = lgpio.gpiochip_open(chip)
        self._output_names = {f"GPIO{pin}" for pin in settings.get_wired_pins(OUTPUTS).values()}
        self._callbacks: list[Any] = []
        self._closed = threading.Event()
        self.pin_class = self._create_pin

    def _create_pin(self, factory: Any, info: Any) -> Any:
        with _translate_claim_error(int(info.name.removeprefix("GPIO"))):
            return (_OutputPin if info.name in self._output_names else LGPIOPin)(factory, info)

    def watch_reader(self, lines: list[int], reader: WiegandReader) -> None:
        """Pass each falling edge on `lines` (D0, D1) to `reader` with its kernel timestamp."""

        def handle_edge(bit: int, _chip: int, _pin: int, _level: int, nanoseconds: int) -> None:
            reader.add_pulse(bit, nanoseconds / 1e9)

        for bit, pin in enumerate(lines):
            with _translate_claim_error(pin):
                lgpio.gpio_claim_alert(self.handle, pin, lgpio.FALLING_EDGE, lgpio.SET_PULL_UP)
            self._callbacks.append(
                lgpio.callback(self.handle, pin, lgpio.FALLING_EDGE, partial(handle_edge, bit))
            )
        threading.Thread(target=self._notify_alert_thread, daemon=True).start()

    def _notify_alert_thread(self) -> None:
        """lgpio's alert thread waits on a condition without a predicate, so it can miss a claim's signal.

        It then reports no edge until the next signal, which closing any chip handle sends. Nothing shows
        whether a signal has arrived, so they continue for as long as the reader is watched.
        """
        while not self._closed.wait(_WAKE_INTERVAL_SECONDS):
            with suppress(lgpio.error):
                lgpio.gpiochip_close(lgpio.gpiochip_open(self._chip))

    def close(self) -> None:
        self._closed.set()
        while self._callbacks:
            self._callbacks.pop().cancel()
        super().close()
