"""Both OSDP roles against libosdp's other end, over a pseudo-terminal."""

import os
import stat
import threading
import time
import tty
from contextlib import ExitStack, closing, suppress

import osdp
import pytest
from osdp import commands, events
from pydantic import ValidationError

from edgeface.access.rules import Mode
from edgeface.devices.osdp import panel_link, reader_link
from edgeface.devices.osdp.panel_link import PanelLink, PanelResult
from edgeface.devices.osdp.probe import probe_link
from edgeface.devices.osdp.reader_link import ReaderLink
from edgeface.devices.osdp.settings import OsdpSettings
from edgeface.devices.wiegand import Card, WiegandFormat
from edgeface.protocol.bundle import pack_bundle
from tests.support.controller import make_ada, make_ben, make_bundle
from tests.support.waiting import wait_until
from tools.harness.terminal import ALL_INPUTS, Terminal

KEY, WRONG_KEY = bytes(range(100, 116)), bytes(range(16))
ADDRESS = 5
# Facility code 1 and number 100, between an even and an odd parity bit.
ADA_BITS = "1" + "00000001" + "0000000001100100" + "0"
ADA_READ = events.CardRead(data=int(ADA_BITS + "000000", 2).to_bytes(4), bits=26)
ADA_CARD = Card(65636)
GREEN = commands.LED(
    temporary=commands.TemporaryLEDParams(on_color=osdp.LEDColor.Green, on_count=1, timer_count=600)
)
RED = commands.LED(
    temporary=commands.TemporaryLEDParams(on_color=osdp.LEDColor.Red, on_count=1, timer_count=600)
)


class Bus(osdp.Channel):
    """The far end of a pseudo-terminal. While `is_cut`, it loses data in both directions."""

    def __init__(self, cleanup):
        self._descriptor, near_descriptor = os.openpty()
        tty.setraw(near_descriptor)
        os.set_blocking(self._descriptor, False)
        self.port, self.is_cut, self.traffic = os.ttyname(near_descriptor), False, bytearray()
        self.cleanup = cleanup
        cleanup.callback(os.close, self._descriptor)
        cleanup.callback(os.close, near_descriptor)

    def read(self, max_bytes):
        with suppress(OSError):
            data = os.read(self._descriptor, max_bytes)
            self.traffic += data
            return b"" if self.is_cut else data
        return b""

    def write(self, packet):
        self.traffic += packet
        if not self.is_cut:
            with suppress(OSError):
                os.write(self._descriptor, packet)
        return len(packet)

    def flush(self):
        self.read(2**16)

    def start_device(self, device):
        self.flush()
        device.start()
        self.cleanup.callback(lambda: device.thread and device.teardown())
        return device

    def start_panel(self, key=KEY, flags=(osdp.LibFlag.EnforceSecure,)):
        info = osdp.PDInfo(ADDRESS, self, key, flags=list(flags))
        return self.start_device(osdp.ControlPanel([info], osdp.LogLevel.Emergency))

    def start_reader(self, key=KEY, flags=(osdp.LibFlag.EnforceSecure,)):
        capabilities = [(osdp.Capability.LEDControl, 4, 1), (osdp.Capability.AudibleControl, 2, 1)]
        info = osdp.PDInfo(ADDRESS, self, key, flags=list(flags))
        return self.start_device(
            osdp.PeripheralDevice(info, osdp.PDCapabilities(capabilities), osdp.LogLevel.Emergency)
        )

    def build_settings(self, role, **settings):
        return OsdpSettings(
            **{"role": role, "port": self.port, "address": ADDRESS, "key": KEY.hex(), **settings}
        )

    def start_link(self, role, state_directory, **settings):
        """The link gets the lists `faults` and `readings`, which collect its callbacks."""
        faults, readings, osdp_settings = [], [], self.build_settings(role, **settings)
        if role == "reader":
            link = PanelLink(osdp_settings, state_directory, faults.append)
        else:
            link = ReaderLink(
                osdp_settings, state_directory, faults.append, WiegandFormat(), readings.append, print
            )
        link.faults, link.readings = faults, readings
        self.cleanup.enter_context(closing(link)).start()
        return link

    def start_terminal(self, directory, role, bundle, pins=""):
        config = f"[osdp]\nrole = '{role}'\nport = '{self.port}'\naddress = {ADDRESS}\n"
        config += f"key = '{KEY.hex()}'\n[pins]{pins}"
        terminal = Terminal(directory, config=config, listen=None)
        terminal.door_state.store_bundle(pack_bundle(bundle))
        return self.cleanup.enter_context(terminal)


@pytest.fixture
def bus(monkeypatch):
    monkeypatch.setattr(panel_link, "OFFLINE_REPORT_SECONDS", 1.5)
    monkeypatch.setattr(reader_link, "CONNECT_TIMEOUT_SECONDS", 2.0)
    with ExitStack() as cleanup:
        yield Bus(cleanup)


def wait_for_command(reader, predicate):
    return wait_until(lambda: (command := reader.get_command(0.1)) and predicate(command))


def test_terminal_as_controller_takes_cards_pins_and_tamper_over_secure_channel(bus, tmp_path):
    reader = bus.start_reader()
    terminal = bus.start_terminal(tmp_path, "controller", make_bundle(mode=Mode.CARD))
    wait_for_command(reader, lambda command: isinstance(command, commands.LED))
    reader.submit_event(ADA_READ)
    terminal.wait_for(event="granted", name="Ada", method="card")
    wait_for_command(
        reader,
        lambda command: (
            isinstance(command, commands.LED) and command.permanent.on_color is osdp.LEDColor.Green
        ),
    )
    assert terminal.read_lock_history()[:2] == [0, 1] and not terminal.find_lines(reason="reader_missing")

    reader.submit_event(events.KeyPress(data=b"12\x7f048213\r"))
    terminal.wait_for(event="denied", name="Ada", method="pin", reason="wrong_method")
    wait_for_command(reader, lambda command: isinstance(command, commands.LED) and command.temporary)
    assert b"048213" not in bus.traffic and ADA_READ.data not in bus.traffic

    reader.submit_event(events.CardRead(data=b"\xff\xff\xff"))
    terminal.wait_for(event="fault", reason="reader_fault")
    reader.submit_event(events.Status(type=osdp.StatusReportType.Local, report=b"\1\0"))
    terminal.wait_for(event="alarm", reason="tamper")


def test_terminal_as_reader_sends_card_shows_panel_and_never_releases(bus, tmp_path):
    subjects = (make_ada(cards=("000:00007", "001:00100")), make_ben(cards=("4000000000",)))
    terminal = bus.start_terminal(tmp_path, "reader", make_bundle(*subjects), ALL_INPUTS)
    terminal.send("card 1:100")
    terminal.wait_for(event="denied", reason="panel_offline")
    panel = bus.start_panel()
    assert panel.sc_wait(ADDRESS, 30)
    wait_until(
        lambda: terminal.send("card 1:100") or time.sleep(0.5) or terminal.find_lines(reason="sent_to_panel")
    )
    assert panel.get_event(ADDRESS, 30) == ADA_READ
    time.sleep(0.3)  # A slow decision.
    panel.submit_command(ADDRESS, GREEN)
    panel.submit_command(ADDRESS, commands.Buzzer(on_count=1, off_count=1, rep_count=2))
    terminal.wait_for(event="granted", name="Ada", detail="by the access panel")
    wait_until(lambda: terminal.read_history("green_led")[-1][1] == 1)

    terminal.send("keys 2222#")
    terminal.wait_for(event="denied", name="Ben", reason="no_card")
    terminal.send("card 9:999")
    terminal.wait_for(event="denied", reason="unknown_card")
    terminal.send("keys 048213#")
    card_read = wait_until(lambda: (event := panel.get_event(ADDRESS)) != ADA_READ and event)
    assert int.from_bytes(card_read.data) >> 7 & 0xFFFFFF == 7
    panel.submit_command(ADDRESS, RED)
    terminal.wait_for(event="denied", name="Ada", reason="panel_denied")
    terminal.send("tamper on")
    assert panel.get_event(ADDRESS, 30).report == b"\1\0"
    assert terminal.read_lock_history() == [0]


@pytest.mark.parametrize(("key", "flags"), [(WRONG_KEY, []), (None, [])], ids=["wrong key", "plaintext"])
@pytest.mark.parametrize("role", ["reader", "controller"])
def test_peer_without_key_never_connects(bus, tmp_path, role, key, flags):
    link = bus.start_link(role, tmp_path)
    if role == "reader":
        bus.start_panel(key, flags)
    else:
        bus.start_reader(key, flags).submit_event(ADA_READ)
    assert "Check the key" in wait_until(lambda: link.faults)[0]
    assert None not in link.faults and not link.is_online and link.readings == []


def test_reader_link_after_cut_line_reconnects_and_discards_backlog(bus, tmp_path):
    reader, link = bus.start_reader(), bus.start_link("controller", tmp_path)
    wait_until(lambda: link.is_online)
    bus.is_cut = True
    reader.submit_event(events.KeyPress(data=b"048213\r"))
    wait_until(lambda: link.faults[-1], 60)
    bus.is_cut = False
    wait_until(lambda: link.faults[-1] is None, 60)
    reader.submit_event(ADA_READ)
    assert wait_until(lambda: link.readings) == [ADA_CARD]


def test_panel_link_with_stalled_panel_withdraws_card(bus, tmp_path, monkeypatch):
    monkeypatch.setattr(panel_link, "DELIVERY_TIMEOUT_SECONDS", 0.5)
    link, panel, results = bus.start_link("reader", tmp_path), bus.start_panel(), []
    wait_until(lambda: link.is_online and panel.is_sc_active(ADDRESS))
    with panel.lock:  # Stops the panel's polling.
        time.sleep(0.2)
        link.send_frame("0" * 25 + "1", results.append)
        assert wait_until(lambda: results) == [PanelResult.UNDELIVERED]
    monkeypatch.setattr(panel_link, "DELIVERY_TIMEOUT_SECONDS", 30)
    link.send_frame(ADA_BITS, results.append)
    assert panel.get_event(ADDRESS, 30) == ADA_READ


def test_panel_link_after_cut_line_reports_fault_and_reconnects(bus, tmp_path):
    link, panel = bus.start_link("reader", tmp_path), bus.start_panel()
    wait_until(lambda: link.is_online and panel.is_sc_active(ADDRESS))
    panel.submit_command(ADDRESS, GREEN)
    wait_until(lambda: link.get_levels(time.monotonic()) == {"green_led": True})
    assert link.get_levels(time.monotonic() + 61) == {}
    panel.submit_command(ADDRESS, commands.Buzzer(on_count=250, rep_count=1))
    wait_until(lambda: link.get_levels(time.monotonic()).get("buzzer"))
    assert link.get_levels(time.monotonic() + 26) == {"green_led": True}
    panel.teardown()
    assert "No data from the panel" in wait_until(lambda: link.faults[-1], 60)
    assert link.get_levels(time.monotonic()) == {}
    bus.start_panel()
    wait_until(lambda: link.is_online)


def test_panel_link_install_key_stores_first_key_only(bus, tmp_path):
    link = bus.start_link("reader", tmp_path, key=None, install_key=True)
    panel = bus.start_panel(flags=[])
    wait_until((tmp_path / "osdp.key").exists)
    assert stat.S_IMODE((tmp_path / "osdp.key").stat().st_mode) == 0o600
    wait_until(lambda: link.is_online and panel.is_sc_active(ADDRESS), 60)
    panel.teardown()
    link.close()

    link = bus.start_link("reader", tmp_path, key=None, install_key=True)
    bus.start_panel(WRONG_KEY, flags=[])
    assert "Check the key" in wait_until(lambda: link.faults)[0]
    assert (tmp_path / "osdp.key").read_bytes() == KEY


def test_reader_link_install_key_provisions_new_reader(bus, tmp_path):
    reader = bus.start_reader(None, [osdp.LibFlag.InstallMode])
    link = bus.start_link("controller", tmp_path, install_key=True)
    wait_for_command(reader, lambda command: isinstance(command, commands.Keyset) and command.data == KEY)
    wait_until(lambda: link.is_online, 60)
    reader.submit_event(ADA_READ)
    assert wait_until(lambda: link.readings) == [ADA_CARD]
    assert (tmp_path / "osdp.key").exists()


def test_probe_link_without_secure_channel_reads_card(bus, tmp_path):
    reader, readings = bus.start_reader(None, []), []
    settings = bus.build_settings("controller", key=None, secure_channel=False)
    with probe_link(settings, tmp_path, WiegandFormat(), readings.append) as fault:
        assert fault is None
        reader.submit_event(ADA_READ)
        assert wait_until(lambda: readings) == [ADA_CARD]


def test_link_with_missing_port_reports_fault_and_opens_it_later(bus, tmp_path):
    port_path, thread_count = tmp_path / "ttyUSB0", threading.active_count()
    link = bus.start_link("controller", tmp_path, port=str(port_path))
    assert f"Cannot use {port_path}" in wait_until(lambda: link.faults)[0]
    port_path.symlink_to(bus.port)
    reader = bus.start_reader()
    wait_until(lambda: link.is_online)
    link.close()
    reader.teardown()
    wait_until(lambda: threading.active_count() <= thread_count)


@pytest.mark.parametrize("text", [KEY.hex().upper(), KEY.hex(" "), KEY.hex(":"), f"0x{KEY.hex()}"])
def test_settings_accept_key_notations_and_hide_key(text):
    settings = OsdpSettings(role="reader", port="p", key=text)
    assert settings.get_key_bytes() == KEY and KEY.hex() not in repr(settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "needs key"),
        ({"role": "controller", "install_key": True}, "needs key"),
        ({"key": "abc"}, "32 hexadecimal digits"),
        ({"key": 1234}, "in quotes"),
        ({"key": "303132333435363738393a3b3c3d3e3f"}, "publicly known"),
        ({"key": "00" * 16}, "publicly known"),
        ({"key": KEY.hex(), "secure_channel": False}, "secure_channel = true"),
        ({"key": KEY.hex(), "install_key": True}, "remove key"),
        ({"key": KEY.hex(), "address": 127}, "126"),
    ],
)
def test_settings_invalid_combination_raises(settings, message):
    with pytest.raises(ValidationError, match=message):
        OsdpSettings(**{"role": "reader", "port": "p", **settings})
