"""The installer, the example settings and the manual agree with the code."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from gpiozero.pins.mock import MockFactory

from edgeface.devices.pin_settings import PinSettings
from edgeface.terminal.config import CameraSettings, DoorSettings, load_config
from edgeface.terminal.feedback.prompts import DEFAULT_TEXTS
from edgeface.terminal.feedback.settings import LampSettings, ScreenSettings, VoiceSettings
from edgeface.terminal.mqtt.settings import MqttSettings
from tests.support.requirements import require_program
from tests.support.wiring import ALL_OPTIONAL_PINS

ROOT = Path(__file__).parents[2]
EXAMPLE_PATH, INSTALLER_PATH = ROOT / "deploy/edgeface.toml", ROOT / "deploy/install.sh"
DIAGRAM_PINS = PinSettings().get_wired_pins() | ALL_OPTIONAL_PINS


def read_page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def load_text(text, directory):
    (directory / "door.toml").write_text(text, encoding="utf-8")
    return load_config(directory / "door.toml")


def test_example_shows_defaults_and_loads_with_every_line_enabled(tmp_path):
    defaults = load_text("", tmp_path)
    assert load_config(EXAMPLE_PATH).model_dump() == defaults.model_dump()
    config = load_text(re.sub(r"^#(?=\S)", "", EXAMPLE_PATH.read_text(), flags=re.MULTILINE), tmp_path)
    assert config.pins.get_wired_pins() == DIAGRAM_PINS
    assert (config.listen, config.door) == (defaults.listen, defaults.door)
    assert (config.screen.model_dump(), config.voice.device) == (ScreenSettings().model_dump(), "default")


def test_wiring_diagram_matches_example_pins_and_header_positions():
    header_pins = MockFactory().board_info.headers["J8"].pins
    position_by_name = {pin.name: position for position, pin in header_pins.items()}
    rows = re.findall(r"^(\w+) +GPIO (\d+) +\(pin (\d+)\)", read_page("hardware.md"), re.MULTILINE)
    assert {part: int(gpio) for part, gpio, _ in rows} == DIAGRAM_PINS
    assert all(position_by_name[f"GPIO{gpio}"] == int(position) for _, gpio, position in rows)


@pytest.mark.parametrize("name", ["configuration.md", "hardware.md", "screen.md", "mqtt.md"])
def test_toml_examples_load(tmp_path, name):
    examples = re.findall(r"```toml\n(.*?)```", read_page(name), re.DOTALL)
    assert examples
    assert all(load_text(example, tmp_path) for example in examples)


@pytest.mark.parametrize(
    ("name", "sections"),
    [
        ("configuration.md", [CameraSettings, DoorSettings, PinSettings, LampSettings]),
        ("screen.md", [ScreenSettings, VoiceSettings]),
        ("mqtt.md", [MqttSettings]),
    ],
)
def test_manual_names_every_setting(name, sections):
    keys = [key for section in sections for key in section.model_fields]
    assert [key for key in keys if not re.search(f"`{key}[` ]", read_page(name))] == []


def test_manual_lists_every_prompt_text():
    assert all(
        f"| `{message}` | {text} |" in read_page("screen.md") for message, text in DEFAULT_TEXTS.items()
    )


def test_installer_passes_shellcheck():
    result = subprocess.run([require_program("shellcheck"), INSTALLER_PATH], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(("flag", "exit_status"), [("--help", 0), ("--remove", 2)])
def test_installer_prints_usage(flag, exit_status):
    result = subprocess.run([INSTALLER_PATH, flag], capture_output=True, text=True)
    assert result.returncode == exit_status
    assert "Usage" in result.stdout + result.stderr


@pytest.mark.parametrize("flags", [[], ["--server"]])
def test_installer_on_bookworm_stops_before_any_change(tmp_path, flags):
    # The copy's PATH has only these read-only programs, so any further step would fail with another message.
    for program in ("dirname", "readlink", "sed"):
        (tmp_path / program).symlink_to(shutil.which(program))
    (tmp_path / "os-release").write_text('VERSION_ID="12"\nVERSION_CODENAME=bookworm\n')
    script = re.sub("export PATH=.*", f"export PATH={tmp_path}", INSTALLER_PATH.read_text())
    (tmp_path / "install.sh").write_text(script.replace("/etc/os-release", str(tmp_path / "os-release")))
    result = subprocess.run(["bash", tmp_path / "install.sh", *flags], capture_output=True, text=True)
    assert result.returncode == 1
    assert re.fullmatch(r"error: .*Trixie.* bookworm\. Nothing was changed\..*\n", result.stderr)
