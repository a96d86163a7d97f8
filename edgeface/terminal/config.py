"""The terminal's settings: restored values, overridden by the TOML file, overridden by the command line."""

import difflib
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr, ValidationError

from edgeface.devices.osdp.settings import OsdpSettings
from edgeface.devices.pin_settings import PinSettings
from edgeface.devices.settings import Rotation, Seconds, Section
from edgeface.errors import EdgefaceError
from edgeface.protocol.messages import PORT
from edgeface.storage.codec import MalformedError, decode_json, encode_json
from edgeface.storage.files import write_private
from edgeface.terminal.defaults import CONFIG_FILE, STATE_DIRECTORY
from edgeface.terminal.feedback.prompts import Message
from edgeface.terminal.feedback.settings import FeedbackSettings
from edgeface.terminal.mqtt.settings import MqttSettings, load_mqtt_id

NONE = "none"
MAX_FILE_LENGTH = 100_000
RESTORED_FILE_NAME = "restored-settings.json"

_MIN_SUGGESTION_SIMILARITY = 0.7
_SERVICE_SECTIONS = ("mqtt", "osdp", "prompts")
_KEY_BY_SYNONYM = {"display": "screen", "doorbell": "bell", "relay": "lock", "unlock_time": "unlock_seconds"}
# Matches a quoted string, which is kept, or a no-break space pasted from a web page, which TOML rejects.
_STRING_OR_NO_BREAK_SPACE = re.compile(r"""("[^"\n]*"|'[^'\n]*')|\xa0""")

type Values = dict[str, Any]


class ConfigError(EdgefaceError):
    pass


def parse_listen_address(address: str) -> tuple[str, int]:
    """Split HOST:PORT, or raise ValueError. An empty host means every interface."""
    try:
        parts = urlsplit(f"//{address}")
        if parts.port is not None and parts.netloc == address:
            return parts.hostname or "0.0.0.0", parts.port
    except ValueError:
        pass
    raise ValueError(f'expected HOST:PORT, like "0.0.0.0:{PORT}", or "{NONE}" for a door with no network')


def _validate_listen_address(address: str) -> str:
    if address != NONE:
        parse_listen_address(address)
    return address


def _normalize_source(value: object) -> object:
    """Accept `source = 0` for the first USB camera, and `false` or "None" for no camera."""
    if value is False or str(value).strip().lower() == NONE:
        return NONE
    return str(value) if type(value) is int else value


class CameraSettings(Section):
    source: Annotated[str, BeforeValidator(_normalize_source), Field(min_length=1)] = "auto"
    rotation: Rotation = 0
    liveness: bool = True
    max_exposure_ms: float | None = Field(default=None, ge=16, le=66)
    face_metering: bool = False


class DoorSettings(Section):
    unlock_seconds: Annotated[Seconds, Field(ge=0.5, le=60)] = 5
    held_open_seconds: Annotated[Seconds, Field(ge=1, le=3600)] = 30
    clock: Literal["auto", "trusted"] = "auto"


@dataclass(frozen=True)
class SettingsBackup:
    """A door's explicit settings without secrets, as the site stores them."""

    values: Values = field(default_factory=dict)
    omitted: tuple[str, ...] = ()
    """The secret settings that were left out, each as SECTION.KEY."""


@dataclass(frozen=True)
class _SettingsFile:
    path: Path | None = None
    values: Values = field(default_factory=dict, repr=False)


class Config(FeedbackSettings):
    state: Path = STATE_DIRECTORY
    listen: Annotated[str, AfterValidator(_validate_listen_address)] = f"0.0.0.0:{PORT}"
    camera: CameraSettings = CameraSettings()
    door: DoorSettings = DoorSettings()
    pins: PinSettings = PinSettings()
    osdp: OsdpSettings | None = None
    mqtt: MqttSettings | None = None

    _file: _SettingsFile = _SettingsFile()

    @property
    def has_reader(self) -> bool:
        return self.pins.wiegand_d0 is not None or bool(self.osdp and self.osdp.role == "controller")


def load_config(
    path: Path | None = None,
    *,
    state: Path | None = None,
    camera: str | None = None,
    pins: str | None = None,
    listen: str | None = None,
    liveness: bool | None = None,
) -> Config:
    """Load `path`, or CONFIG_FILE if it exists. Each keyword that is not None overrides its setting.

    Raises ConfigError with the name and the fix of every invalid setting.
    """
    path = path or (CONFIG_FILE if CONFIG_FILE.exists() else None)
    file = _SettingsFile(path.absolute(), _read_toml(path)) if path else _SettingsFile()
    file_state = _validate_values(_drop_none(state=file.values.get("state")), str(path)).state
    state = (state or _resolve_path(file_state, file)).absolute()
    config = _build_config(file, load_restored_settings(state))
    overrides = _drop_none(
        listen=listen, camera=_drop_none(source=camera, liveness=liveness), pins=_drop_none(driver=pins)
    )
    flags = _validate_values(overrides, "the command line")
    update = _drop_none(state=state, listen=listen and flags.listen)
    update["camera"] = config.camera.model_copy(update=flags.camera.model_dump(exclude_unset=True))
    update["pins"] = config.pins.model_copy(update=flags.pins.model_dump(exclude_unset=True))
    return config.model_copy(update=update)


def export_settings(config: Config) -> str:
    """Serialize the explicit settings and the MQTT id as JSON, without secrets or command-line flags."""
    restored = load_restored_settings(config.state)
    stored = _build_config(config._file, restored)
    values = _merge_values(restored.values, stored.model_dump(mode="json", exclude_unset=True))
    omitted = sorted({*_list_missing_secrets(config._file, restored), *_list_secret_settings(stored)})
    for name in omitted:
        section, _, key = name.partition(".")
        values.get(section, {}).pop(key, None)
    if stored.mqtt:
        values["mqtt"]["id"] = load_mqtt_id(stored.mqtt, config.state)
    return encode_json(SettingsBackup(_drop_host_settings(values), tuple(omitted))).decode()


def restore_settings(config: Config, document: str) -> list[str]:
    """Store a `document` from `export_settings` in the state directory. It applies at the next start.

    Returns the secret settings, as SECTION.KEY, that the operator must still add to the settings file.
    Raises ConfigError, and changes nothing, if the document is invalid or conflicts with that file.
    """
    if len(document) > MAX_FILE_LENGTH:
        raise ConfigError(f"The restored settings exceed {MAX_FILE_LENGTH:,} characters.")
    backup = _parse_backup(document, "The restored settings")
    _build_config(config._file, backup)
    write_private(config.state / RESTORED_FILE_NAME, encode_json(backup))
    return list_missing_secrets(config)


def load_restored_settings(state_directory: Path) -> SettingsBackup:
    """Return the settings restored from a replaced door, which are empty if there are none."""
    path = state_directory / RESTORED_FILE_NAME
    try:
        return _parse_backup(path.read_bytes(), str(path))
    except (FileNotFoundError, NotADirectoryError):
        return SettingsBackup()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Run this command with sudo.") from None


def list_missing_secrets(config: Config) -> list[str]:
    """List the secrets that the restored settings omit and whose section the settings file does not set."""
    return _list_missing_secrets(config._file, load_restored_settings(config.state))


def _list_missing_secrets(file: _SettingsFile, restored: SettingsBackup) -> list[str]:
    def is_supplied(section: str, key: str) -> bool:
        # A section that the file rewrites without the secret no longer needs it.
        values = file.values.get(section)
        return isinstance(values, dict) and (section != "camera" or key in values)

    return [name for name in restored.omitted if not is_supplied(*name.partition(".")[::2])]


def _parse_backup(document: str | bytes, origin: str) -> SettingsBackup:
    try:
        backup = decode_json(SettingsBackup, document)
    except MalformedError as error:
        raise ConfigError(f"{origin}: {error}") from None
    return SettingsBackup(_drop_host_settings(backup.values), backup.omitted)


def _drop_host_settings(values: Values) -> Values:
    """Keep only sections, less the pin driver: a restore must not move the state, the port or the pins."""
    return {
        name: {key: value for key, value in section.items() if (name, key) != ("pins", "driver")}
        for name, section in values.items()
        if isinstance(section, dict)
    }


def _list_secret_settings(config: Config) -> Iterator[str]:
    # Any part of a stream's URL can hold a password, and so can a mistyped URL.
    if not re.fullmatch(r"\w+(:[0-9]{1,3})?|/dev/.*", config.camera.source):
        yield "camera.source"
    for name, section in config:
        if isinstance(section, BaseModel):
            yield from (f"{name}.{key}" for key, value in section if isinstance(value, SecretStr))


def _build_config(file: _SettingsFile, restored: SettingsBackup) -> Config:
    """Validate `file` over `restored`. A restored service that lacks its secret stays off."""
    disabled = {name.partition(".")[0] for name in _list_missing_secrets(file, restored)} - {"camera"}
    base = {name: section for name, section in restored.values.items() if name not in disabled}
    origins = [str(file.path)] if file.path else []
    if base:
        origins.append(f"the restored settings ({RESTORED_FILE_NAME} in the state directory)")
    config = _validate_values(_merge_values(base, file.values), " or ".join(origins))
    update = {}
    for name, section in config:
        if isinstance(section, BaseModel):
            paths = {key: _resolve_path(value, file) for key, value in section if isinstance(value, Path)}
            if paths:
                update[name] = section.model_copy(update=paths)
    config = config.model_copy(update=update)
    config._file = file
    return config


def _merge_values(base: Values, overrides: Values) -> Values:
    return base | {
        name: base.get(name, {}) | value if isinstance(value, dict) else value
        for name, value in overrides.items()
    }


def _resolve_path(path: Path, file: _SettingsFile) -> Path:
    return file.path.parent / path.expanduser() if file.path else path


def _drop_none(**values: object) -> Values:
    return {name: value for name, value in values.items() if value is not None}


def _read_toml(path: Path) -> Values:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_LENGTH + 1)
        if len(text) > MAX_FILE_LENGTH:
            raise ConfigError(
                f"{path} is over {MAX_FILE_LENGTH:,} characters, too large for a settings file."
            )
        return tomllib.loads(_STRING_OR_NO_BREAK_SPACE.sub(lambda match: match[1] or " ", text))
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text, which TOML requires. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(
            f"{path} is not valid TOML: {error}. "
            'Settings look like name = "text in straight quotes", name = 1.5 or name = true.'
        ) from None


def _validate_values(values: Values, origin: str) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        # The input value is never quoted, because it may be a password.
        lines = (
            f"  {'.'.join(map(str, detail['loc'][:2]))}: {_describe_error(detail)}."
            for detail in error.errors()
        )
        raise ConfigError("\n".join([f"Invalid settings in {origin}:", *lines])) from None


def _describe_error(detail: Mapping[str, Any]) -> str:
    location = detail["loc"]
    if detail["type"] in ("model_type", "dict_type"):
        return f"this is a section, so write [{location[-1]}] and its settings on the lines below"
    if detail["type"] == "extra_forbidden" or location[-1:] == ("[key]",):
        section, name = ("", *location[:2])[-2:]
        suggestion = _find_suggestion(section, name)
        return (
            f"unknown setting. Write {suggestion}, or remove it"
            if suggestion
            else "unknown setting. Remove it"
        )
    return str(detail["msg"]).removeprefix("Value error, ").removeprefix("Input ").rstrip(".")


def _find_suggestion(section: str, name: str) -> str | None:
    """Describe the one setting that the unknown key `name` in `section` plausibly means, if there is one."""
    keys_by_section = _list_keys_by_section()
    name = re.sub(r"[-\s]", "_", name.lower())
    name = _KEY_BY_SYNONYM.get(name, name)
    local_keys = keys_by_section.get(section, [])
    # A misplaced key, but not one of another service's: `password` under [camera] does not mean MQTT's.
    misplaced = [
        (other, name)
        for other, keys in keys_by_section.items()
        if name in keys and (other == section or other not in _SERVICE_SECTIONS)
    ]
    candidates = (
        [candidate for candidate in misplaced if candidate[0] == section]
        or misplaced
        or [(section, key) for key in local_keys if _is_misspelling(name, key)]
        or [(section, key) for key in local_keys if key.startswith(f"{name}_")]
    )
    if len(candidates) != 1:
        return None
    [(section, key)] = candidates
    if section:
        return f"{key} under [{section}]"
    return f"{key} as the section [{key}]" if key in keys_by_section else f"{key} above the first section"


def _is_misspelling(name: str, key: str) -> bool:
    """Compare word by word, so that `normally_open` is not taken for `normally_closed`."""
    words, key_words = name.split("_"), key.split("_")
    if len(words) != len(key_words):
        return "".join(words) == "".join(key_words)
    return all(
        difflib.SequenceMatcher(None, word, key_word).ratio() >= _MIN_SUGGESTION_SIMILARITY
        for word, key_word in zip(words, key_words, strict=True)
    )


def _list_keys_by_section() -> dict[str, list[str]]:
    """Map each section's name to its keys. The top level is named ""."""
    keys_by_section = {"": list(Config.model_fields), "prompts": [str(message) for message in Message]}
    for name, field_info in Config.model_fields.items():
        for annotation in (field_info.annotation, *get_args(field_info.annotation)):
            if isinstance(annotation, type) and issubclass(annotation, BaseModel):
                keys_by_section[name] = list(annotation.model_fields)
    return keys_by_section
