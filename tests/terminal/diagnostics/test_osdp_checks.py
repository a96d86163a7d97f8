"""`doctor` and `wiring` against a libosdp reader, over a pseudo-terminal."""

from contextlib import ExitStack

import pytest

from edgeface.devices.pins import open_pins
from edgeface.terminal.config import Config
from edgeface.terminal.diagnostics.doctor import Level, board
from edgeface.terminal.diagnostics.wiring import WiringTest
from tests.devices.test_osdp import ADA_READ, Bus


@pytest.fixture
def bus():
    with ExitStack() as cleanup:
        yield Bus(cleanup)


def test_check_osdp_connected_reader_is_ok(bus, tmp_path):
    bus.start_reader()
    findings = board.check_osdp(Config(state=tmp_path, osdp=bus.build_settings("controller")))
    assert [finding.level for finding in findings] == [Level.OK]


def test_wiring_prints_card_from_osdp_reader(bus, tmp_path):
    reader, lines = bus.start_reader(), []
    config = Config(state=tmp_path, pins={"driver": "mock"}, osdp=bus.build_settings("controller"))

    def execute_instruction(text):
        lines.append(text)
        if text.startswith("Hold a card"):
            reader.submit_event(ADA_READ)

    with open_pins(config.pins) as pins:
        assert WiringTest(config, pins, execute_instruction, lambda _: True, 0).run() == []
    assert "Read card 1:00100." in lines
