import json
import stat

import pytest

from edgeface.terminal.config import (
    RESTORED_FILE_NAME,
    ConfigError,
    export_settings,
    list_missing_secrets,
    load_config,
    parse_listen_address,
    restore_settings,
)
from edgeface.terminal.mqtt.settings import load_mqtt_id

OSDP_KEY = "0123456789abcdef" * 2
REPLACED_DOOR = f"""listen = ":9000"
[camera]
source = "rtsp://camera/user=admin_password=hunter2"
rotation = 90
[pins]
lock = 4
lock_active_low = true
buzzer = false
wiegand_card_bits = 34
[screen]
[prompts]
granted = "Willkommen"
[osdp]
role = "controller"
port = "/dev/ttyUSB0"
key = "{OSDP_KEY}"
[mqtt]
host = "broker"
username = "door"
password = "hunter2"
remote_unlock = true
"""


def load_text(directory, text, encoding="utf-8", **flags):
    path = directory / "door.toml"
    path.write_bytes(text.encode(encoding))
    return load_config(path, **flags)


def load_door(directory, text="", **flags):
    directory.mkdir(exist_ok=True)
    return load_text(directory, text, state=directory, **flags)


def test_load_config_empty_file_gives_safe_defaults(tmp_path):
    config = load_text(tmp_path, "")
    assert config.camera.liveness
    assert (config.mqtt, config.osdp, config.screen, config.voice, config.pins.lamp) == (None,) * 5
    assert (config.pins.driver, config.pins.lock, config.pins.get_active_level("lock")) == ("gpio", 17, True)


def test_load_config_accepts_bom_crlf_and_loosely_typed_values(tmp_path):
    text = """state = "here"
        [camera]
        source = 0
        rotation = "90"
        [door]
        unlock_seconds = "2.5"
        [pins]
        lock = "GPIO 27"
        buzzer\xa0=\xa0false
        [voice]
        directory = "sounds"
    """
    config = load_text(tmp_path, text.replace("\n", "\r\n"), "utf-8-sig")
    assert (config.state, config.camera.source, config.camera.rotation) == (tmp_path / "here", "0", 90)
    assert (config.door.unlock_seconds, config.pins.lock, config.pins.buzzer) == (2.5, 27, None)
    assert config.voice.directory == tmp_path / "sounds"


def test_load_config_flags_override_only_their_settings(tmp_path):
    text = "[camera]\nrotation = 180\n[pins]\nlock = 16"
    config = load_text(tmp_path, text, camera="None", pins="mock", listen=":0")
    assert (config.camera.source, config.camera.rotation) == ("none", 180)
    assert (config.pins.driver, config.pins.lock) == ("mock", 16)
    assert parse_listen_address(config.listen) == ("0.0.0.0", 0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("camera = 'usb'", r"write \[camera\]"),
        ("screen = true", r"write \[screen\]"),
        ("[pins]\nexit_button = 17", "GPIO 17 is used by both lock and exit_button"),
        ("[pins]\nlock = 5", "while the board boots. Use GPIO 17"),
        ("[pins]\nlock = 14", "while the board boots"),
        ("[pins]\nlock_active_low = true", "while the board boots. Use GPIO 4"),
        ("[pins]\nlock = false", "pins.lock"),
        ("[pins]\nbuzzer = 40", "2 to 27"),
        ("[pins]\nbuzzer = true", "2 to 27"),
        ("[pins]\nwiegand_d0 = 20", "wiegand_d1"),
        ("[pins]\nwiegand_card_bits = [26, 48]", "wiegand_card_bits: expected one of 26, 32"),
        ("[door]\nunlock_seconds = 5000", "less than or equal to 60"),
        ("[door]\nunlock_seconds = nan", "unlock_seconds"),
        ("[door]\nunlock_seconds = true", "number of seconds"),
        ("[camera]\nrotation = 45", "90"),
        ("[screen]\ndevice = '/dev/sda'", "screen.device: expected a framebuffer"),
        ("[voice]\ndevice = 'file:|sh'", "voice.device: expected an ALSA"),
        (f"[prompts]\nlook = '{'x' * 61}'", "at most 60"),
        ("listen = '8443'", "HOST:PORT"),
        ("state = 5", "state"),
        ("[door]\nunlock_seconds = 2,5", "line 2"),
        ("[camera]\nsource = \u201cusb\u201d", "line 2"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * 200_000, "too large"),
    ],
    ids=lambda value: value[:30],
)
def test_load_config_invalid_setting_names_fix(tmp_path, text, expected):
    with pytest.raises(ConfigError, match=expected):
        load_text(tmp_path, text)


@pytest.mark.parametrize(
    ("section", "key", "expected"),
    [
        ("door", "unlock_second", "unlock_seconds under [door]"),
        ("door", "Unlock-Seconds", "unlock_seconds under [door]"),
        ("door", "unlock_time", "unlock_seconds under [door]"),
        ("door", "listen", "listen above the first section"),
        ("door", "lock", "lock under [pins]"),
        ("pins", "doorbell", "bell under [pins]"),
        ("pins", "green", "green_led under [pins]"),
        ("pins", "clock", "clock under [door]"),
        ("camera", "rotate", "rotation under [camera]"),
        ("screen", "rotaton", "rotation under [screen]"),
        ("prompts", "grantd", "granted under [prompts]"),
        (None, "Pins", "pins as the section [pins]"),
        ("door", "threshold", None),
        ("door", "mode", None),
        ("door", "rotation", None),
        ("door", "name", None),
        ("camera", "password", None),
        ("camera", "fps", None),
        ("pins", "blue_led", None),
        ("pins", "wiegand", None),
        ("pins", "buzzer_active_low", None),
        ("pins", "exit_button_normally_open", None),
    ],
)
def test_load_config_unknown_setting_gets_sensible_suggestion_or_none(tmp_path, section, key, expected):
    with pytest.raises(ConfigError) as failure:
        load_text(tmp_path, f"[{section}]\n{key} = '1'" if section else f"[{key}]")
    advice = str(failure.value).rpartition("unknown setting. ")[2]
    assert advice == (f"Write {expected}, or remove it." if expected else "Remove it.")


def test_load_config_wrong_encoding_and_missing_file_name_cause(tmp_path):
    with pytest.raises(ConfigError, match="Save it as UTF-8"):
        load_text(tmp_path, "[door]", "utf-16")
    with pytest.raises(ConfigError, match="Cannot read"):
        load_config(tmp_path / "absent.toml")


def test_load_config_error_never_quotes_password(tmp_path):
    with pytest.raises(ConfigError) as failure:
        load_text(tmp_path, "[mqtt]\nhost = 'broker'\npasword = 'hunter2'")
    assert "password" in str(failure.value) and "hunter2" not in str(failure.value)


def test_export_settings_omits_secrets_flags_and_host_settings(tmp_path):
    document = export_settings(load_door(tmp_path, REPLACED_DOOR, pins="mock", liveness=False))
    assert not any(text in document for text in ("hunter2", OSDP_KEY, "***", "mock", "liveness", "9000"))
    assert json.loads(document)["omitted"] == ["camera.source", "mqtt.password", "osdp.key"]


def test_restore_settings_recreates_door_once_secrets_are_added(tmp_path):
    old_config = load_door(tmp_path / "old", REPLACED_DOOR)
    document, directory = export_settings(old_config), tmp_path / "new"
    assert restore_settings(load_door(directory), document) == ["camera.source", "mqtt.password", "osdp.key"]
    assert stat.S_IMODE((directory / RESTORED_FILE_NAME).stat().st_mode) == 0o600

    config = load_door(directory)
    assert (config.pins, config.screen, config.prompts) == (
        old_config.pins,
        old_config.screen,
        old_config.prompts,
    )
    assert (config.camera.source, config.camera.rotation, config.mqtt, config.osdp) == (
        "auto",
        90,
        None,
        None,
    )
    assert json.loads(export_settings(config)) == json.loads(document)

    text = f"[camera]\nsource = 'usb'\nrotation = 0\n[mqtt]\npassword = 'new'\n[osdp]\nkey = '{OSDP_KEY}'"
    config = load_door(directory, text)
    assert (config.camera.rotation, config.osdp, config.mqtt.remote_unlock) == (0, old_config.osdp, True)
    assert load_mqtt_id(config.mqtt, config.state) == load_mqtt_id(old_config.mqtt, old_config.state)
    assert list_missing_secrets(config) == []
    assert json.loads(export_settings(config))["values"]["camera"] == {"source": "usb", "rotation": 0}


@pytest.mark.parametrize(
    "document",
    [
        "not JSON",
        "[" * 5000,
        " " * 200_000,
        '{"values": {"pins": {"lock": 5}}}',
        '{"values": {"pins": {"tamper": 6}}}',
        '{"values": {"state": {}}}',
        '{"values": {"future": {}}}',
    ],
    ids=lambda value: value[:30],
)
def test_restore_settings_invalid_or_conflicting_document_changes_nothing(tmp_path, document):
    with pytest.raises(ConfigError):
        restore_settings(load_door(tmp_path, "[pins]\nbell = 6"), document)
    assert not (tmp_path / RESTORED_FILE_NAME).exists()


def test_restore_settings_ignores_state_listen_and_pin_driver(tmp_path):
    values = {"state": "/elsewhere", "listen": "none", "pins": {"driver": "mock"}}
    restore_settings(load_door(tmp_path), json.dumps({"values": values}))
    config = load_door(tmp_path)
    assert (config.state, config.listen, config.pins.driver) == (tmp_path, "0.0.0.0:8443", "gpio")
