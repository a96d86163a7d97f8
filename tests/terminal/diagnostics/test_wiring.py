import signal
import subprocess

import pytest

from edgeface.devices.pin_settings import OUTPUTS
from edgeface.devices.pins import open_pins
from edgeface.terminal.config import Config
from edgeface.terminal.diagnostics.wiring import WiringTest
from edgeface.terminal.feedback.voice import SHIPPED_DIRECTORY
from tests.devices.virtual_outputs import VirtualDisplay, VirtualSoundCard
from tests.support.commands import get_script_path, run_command
from tests.support.waiting import wait_until
from tests.support.wiring import ALL_OPTIONAL_PINS

COMMAND_BY_INSTRUCTION = {
    "Press the exit": "exit_button on",
    "Open the door": "door_contact on",
    "Open the case": "tamper on",
    "Trigger the fire": "fire_alarm on",
    "Press the bell": "bell on",
    "Move in front": "motion_sensor on",
    "Hold a card": "card 123:45678",
}


def run_wiring_test(directory, commands=None, initial_command=None, confirm=lambda _: True, **sections):
    """Return the failed parts, the printed text, and the outputs that were switched on."""
    config, lines = Config(pins={"driver": "mock", **ALL_OPTIONAL_PINS}, state=directory, **sections), []
    with open_pins(config.pins, directory) as pins:

        def execute_instruction(text):
            lines.append(text)
            for instruction, command in (COMMAND_BY_INSTRUCTION | (commands or {})).items():
                if text.startswith(instruction):
                    pins.factory.execute_command(command)

        if initial_command:
            pins.factory.execute_command(initial_command)
        failed_parts = WiringTest(config, pins, execute_instruction, confirm, 0, 0.5).run()
    history = [line.split()[1:] for line in (directory / "history").read_text().splitlines()]
    assert set(dict(history).values()) == {"0"}
    return failed_parts, "\n".join(lines), [part for part, level in history if level == "1"]


def test_correct_wiring_passes_with_one_pulse_per_output(tmp_path):
    failed_parts, output, pulsed_parts = run_wiring_test(tmp_path)
    assert (failed_parts, pulsed_parts) == ([], list(OUTPUTS))
    assert "123:45678" in output and output.count("It works.") == 6


@pytest.mark.parametrize(
    ("declined", "expected"), [("Release the lock", []), ("With the door closed", ["lock"])]
)
def test_lock_is_released_only_after_confirmation(tmp_path, declined, expected):
    failed_parts, _, pulsed_parts = run_wiring_test(
        tmp_path, confirm=lambda text: not text.startswith(declined)
    )
    assert failed_parts == expected
    assert "lock" not in pulsed_parts


def test_each_miswired_input_gets_its_own_fix(tmp_path):
    commands = {
        "Open the door": "door_contact off",
        "Open the case": "tamper off",
        "Move in front": "motion_sensor off",
        "Hold a card": f"bits {'0' * 26}",
    }
    osdp = {"role": "controller", "port": "/dev/absent", "secure_channel": False}
    failed_parts, output, _ = run_wiring_test(tmp_path, commands, "door_contact on", osdp=osdp)
    assert failed_parts == ["door_contact", "tamper", "motion_sensor", "wiegand_d0", "osdp"]
    for fix in (
        "door_contact_normally_closed = false",
        "did not change",
        "stayed low",
        "swapped",
        "/dev/absent",
    ):
        assert fix in output


def test_screen_and_voice_are_exercised_before_confirmation(tmp_path, monkeypatch):
    display, sound_card = VirtualDisplay(tmp_path, monkeypatch), VirtualSoundCard(tmp_path, monkeypatch)

    def confirm(question):
        if "red circle" in question:
            return display.read_pixels()[-1, 0].argmax() == 0
        if "speaker" in question:
            return wait_until(lambda: sound_card.has_played(SHIPPED_DIRECTORY / "look.wav"))
        return "upright" not in question

    sections = {"screen": {"device": "/dev/fb1"}, "voice": {"device": "virtual"}}
    failed_parts, output, _ = run_wiring_test(tmp_path, confirm=confirm, **sections)
    assert failed_parts == ["screen"] and "Set rotation under [screen]" in output
    assert not display.read_pixels().any()


def test_wiring_command_fails_if_part_failed():
    result = run_command("edgeface", "wiring", "--pins", "mock", input="n\n" * 6, ok=False)
    assert "Fix the wiring of: lock." in result.stderr


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGTERM, signal.SIGTSTP])
def test_wiring_command_interrupted_during_unlock_relocks(tmp_path, signal_number):
    command = [get_script_path("edgeface"), "wiring", "--pins", "mock", "--bench", tmp_path]
    history_path = tmp_path / "history"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0) as process:
        process.stdin.write(b"y\ny\n")
        wait_until(lambda: history_path.exists() and " lock 1" in history_path.read_text())
        process.send_signal(signal_number)
        assert process.wait(30) == 1
    assert history_path.read_text().endswith(" lock 0\n")
