"""gpiozero's real lgpio backend, over a fake lgpio that records every call."""

import gc
import importlib
import sys
import types

import pytest
from gpiozero.pins.local import LocalPiFactory

from edgeface.devices.pin_settings import PinError, PinSettings
from edgeface.devices.pins import open_pins
from edgeface.devices.wiegand import Card, encode_frame
from edgeface.terminal.runtime.relock import relock_door

RELAY_SETTINGS = [PinSettings(), PinSettings(lock=5, lock_active_low=True)]


class FakeLgpio(types.ModuleType):
    SET_PULL_UP, SET_PULL_DOWN, SET_PULL_NONE = 32, 64, 128
    RISING_EDGE, FALLING_EDGE, BOTH_EDGES = 1, 2, 3
    error = type("error", (Exception,), {})

    def __init__(self):
        super().__init__("lgpio")
        self.labels = {0: "gpio-brcmstb@107d508500", 11: "pinctrl-rp1"}
        self.calls, self.callbacks, self.flags, self.levels = [], {}, {}, {}
        self.busy_pins, self.handles = set(), []

    def open_chip(self, chip):
        if chip not in self.labels:
            raise self.error("can not open gpiochip")
        self.handles.append(chip << 16)
        return chip << 16

    def close_chip(self, handle):
        self.handles.remove(handle)

    def get_chip_info(self, handle):
        return [0, 54, f"gpiochip{handle >> 16}", self.labels[handle >> 16]]

    def _record_call(self, handle, pin, action):
        assert handle in self.handles and self.labels[handle >> 16].startswith("pinctrl")
        if pin in self.busy_pins:
            raise self.error("GPIO busy")
        self.calls.append((pin, action))

    def claim_output(self, handle, pin, level=0, flags=0):
        self._record_call(handle, pin, level)
        self.flags[pin] = flags

    def write_pin(self, handle, pin, level):
        self._record_call(handle, pin, level)

    def claim_input(self, handle, pin, flags=0):
        self._record_call(handle, pin, "input")
        self.flags[pin] = flags

    def claim_alert(self, handle, pin, edge, flags=0):
        self._record_call(handle, pin, f"alert {edge}")

    def release_pin(self, handle, pin):
        self._record_call(handle, pin, "free")

    def get_mode(self, handle, pin):
        return self.flags[pin]

    def read_pin(self, handle, pin):
        return self.levels.get(pin, int(self.flags[pin] == self.SET_PULL_UP))

    def register_callback(self, handle, pin, edge, function):
        self.callbacks[pin] = function
        return types.SimpleNamespace(cancel=lambda: self.callbacks.pop(pin))

    # The names under which lgpio exports these functions.
    gpiochip_open, gpiochip_close, gpio_get_chip_info = open_chip, close_chip, get_chip_info
    gpio_claim_output, gpio_claim_input, gpio_claim_alert = claim_output, claim_input, claim_alert
    gpio_read, gpio_write, gpio_get_mode, gpio_free = read_pin, write_pin, get_mode, release_pin
    callback = register_callback

    def get_history(self, pin):
        return [action for called_pin, action in self.calls if called_pin == pin]


@pytest.fixture
def lgpio(monkeypatch, tmp_path):
    fake = FakeLgpio()
    monkeypatch.setitem(sys.modules, "lgpio", fake)
    monkeypatch.setattr(LocalPiFactory, "_get_revision", lambda _: 0xD04170)
    for number in fake.labels:
        (tmp_path / f"gpiochip{number}").touch()
    importlib.import_module("edgeface.devices.gpio").DEVICE_DIRECTORY = tmp_path
    yield fake
    LocalPiFactory.pins.clear()
    for name in ("edgeface.devices.gpio", "gpiozero.pins.lgpio"):
        del sys.modules[name]


@pytest.mark.parametrize("settings", RELAY_SETTINGS)
def test_open_pins_repeatedly_never_releases_or_floats_relay(lgpio, settings):
    locked_level = int(settings.lock_active_low)
    for _ in range(100):
        with open_pins(settings):
            pass
        relock_door(settings)
    gc.collect()
    assert lgpio.calls[0] == (settings.lock, locked_level)
    assert lgpio.get_history(settings.lock) == [locked_level] * 200
    assert lgpio.flags[settings.lock] == (lgpio.SET_PULL_UP if locked_level else lgpio.SET_PULL_DOWN)
    assert lgpio.handles == []


@pytest.mark.parametrize("settings", RELAY_SETTINGS)
def test_open_pins_exception_during_unlock_relocks(lgpio, settings):
    locked_level = int(settings.lock_active_low)
    with pytest.raises(ZeroDivisionError), open_pins(settings) as pins:
        pins.set("lock", True)
        raise ZeroDivisionError
    assert lgpio.get_history(settings.lock) == [locked_level, 1 - locked_level, locked_level]


def test_read_switches_applies_pull_up_and_polarity(lgpio):
    with open_pins(PinSettings(exit_button=5, door_contact=6)) as pins:
        assert pins.read_switches() == {"exit_button": False, "door_contact": True}
        lgpio.levels = {5: 0, 6: 0}
        assert pins.read_switches() == {"exit_button": True, "door_contact": False}


def test_reader_decodes_card_from_falling_edges(lgpio):
    with open_pins(PinSettings(wiegand_d0=20, wiegand_d1=21)) as pins:
        for index, bit in enumerate(encode_frame(Card(4711))):
            lgpio.callbacks[20 + int(bit)](11, 20 + int(bit), 0, 10**15 + index * 2_000_000)
        assert pins.reader.drain_readings(0) + pins.reader.drain_readings(1) == [Card(4711)]
    assert lgpio.get_history(20) == lgpio.get_history(21) == ["alert 2"]


def test_open_pins_busy_pin_is_named_and_lock_stays_locked(lgpio):
    lgpio.busy_pins = {23}
    with pytest.raises(PinError, match=r"GPIO 23.*busy"), open_pins(PinSettings()):
        pass
    assert lgpio.get_history(17) == [0]


@pytest.mark.parametrize(("labels", "fix"), [({}, "group gpio"), ({0: "other", 11: "other"}, "--pins mock")])
def test_open_pins_without_header_names_fix(lgpio, labels, fix):
    lgpio.labels = labels
    with pytest.raises(PinError, match=fix), open_pins(PinSettings()):
        pass
