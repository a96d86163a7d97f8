"""The `[mqtt]` table of a door's configuration, and the door's MQTT id. Does not import paho."""

import logging
import re
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, SecretStr, model_validator

from edgeface.storage.files import write_private

_ID_FILENAME = "mqtt-id"
_ID_PATTERN = r"^[0-9a-f]{12}$"


class MqttSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    host: str
    port: int | None = Field(default=None, ge=1, le=65535)
    """8883 with TLS and 1883 without, unless set."""
    tls: bool = True
    ca_file: Path | None = None
    """The CA that signed the broker's certificate, if it is not in the system's trust store."""
    username: str | None = None
    password: SecretStr | None = None
    name: str = Field(default="Door", min_length=1)
    """The device name in Home Assistant."""
    id: str | None = Field(default=None, pattern=_ID_PATTERN)
    """Overrides the generated id, so that a replacement terminal keeps its topics and entities."""
    topic_prefix: str = Field(default="edgeface", pattern=r"^[\w-]+(/[\w-]+)*$")
    discovery: bool = True
    discovery_prefix: str = Field(default="homeassistant", pattern=r"^[\w-]+(/[\w-]+)*$")
    names: bool = True
    """Whether events carry people's names beside their opaque ids."""
    snapshots: bool = False
    """Whether the snapshots that the door's rules enable are also published."""
    remote_unlock: bool = False
    remote_lockdown: bool = False

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if not re.fullmatch(r"[\w:-]{1,63}(\.[\w-]{1,63})*\.?", self.host, re.ASCII):
            raise ValueError('host must be the name or address alone, such as "homeassistant.local"')
        if self.host.count(":") == 1:
            raise ValueError("host includes a port: give it as `port` instead")
        if self.password and not self.username:
            raise ValueError("a password needs a username")
        if self.ca_file and not self.tls:
            raise ValueError("ca_file has no effect with tls = false: remove one of them")
        for setting in ("remote_unlock", "remote_lockdown"):
            if getattr(self, setting) and not (self.tls and self.password):
                raise ValueError(
                    f"{setting} needs tls = true, a username and a password, "
                    "or anyone on the network could control the door"
                )
        return self


def load_mqtt_id(settings: MqttSettings, state_directory: Path) -> str:
    """Return `settings.id`, or else the random id in `state_directory`, generating it on first use."""
    if settings.id:
        return settings.id
    path = state_directory / _ID_FILENAME
    with suppress(FileNotFoundError):
        stored_id = path.read_text(encoding="ascii", errors="replace").strip()
        if re.fullmatch(_ID_PATTERN, stored_id):
            return stored_id
    mqtt_id = secrets.token_hex(6)
    try:
        write_private(path, mqtt_id.encode())
    except OSError as error:
        logging.getLogger(__name__).warning("Failed to write %s, so the MQTT id will change: %s", path, error)
    return mqtt_id
