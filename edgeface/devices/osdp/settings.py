"""The `[osdp]` section of the settings file."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from edgeface.devices.pin_settings import FrameLength
from edgeface.devices.settings import Section

_DEFAULT_KEY = bytes(range(0x30, 0x40))  # SCBK-D, which the standard publishes.


def _normalize_key(value: object) -> str:
    text = value.get_secret_value() if isinstance(value, SecretStr) else value
    digits = re.sub(r"0x|[\s:,-]", "", text.lower()) if isinstance(text, str) else ""
    if not re.fullmatch(r"[0-9a-f]{32}", digits):
        raise ValueError("expected 32 hexadecimal digits in quotes, as `openssl rand -hex 16` prints")
    key = bytes.fromhex(digits)
    if key == _DEFAULT_KEY or len(set(key)) == 1:
        raise ValueError("this key is publicly known. Generate one with `openssl rand -hex 16`")
    return digits


class OsdpSettings(Section):
    role: Literal["reader", "controller"]
    """The terminal's own role: a reader of an access panel, or the controller of an OSDP reader."""
    port: str = Field(min_length=1)
    address: int = Field(default=0, ge=0, le=126)
    baud_rate: Literal[9600, 19200, 38400, 57600, 115200, 230400] = 9600
    key: Annotated[SecretStr, BeforeValidator(_normalize_key)] | None = None
    secure_channel: bool = True
    install_key: bool = False
    """Exchange the key once under the standard's default key: from the panel, or to the reader."""
    card_bits: FrameLength = 26
    """The Wiegand frame length of the card numbers that the terminal sends as a reader."""

    def get_key_bytes(self) -> bytes | None:
        return bytes.fromhex(self.key.get_secret_value()) if self.key else None

    @model_validator(mode="after")
    def _validate_key_source(self) -> Self:
        is_key_from_panel = self.role == "reader" and self.install_key
        if not self.secure_channel and (self.key or self.install_key):
            raise ValueError("key and install_key need secure_channel = true")
        if is_key_from_panel and self.key:
            raise ValueError("with install_key the panel supplies the key, so remove key")
        if self.secure_channel and not self.key and not is_key_from_panel:
            raise ValueError("the secure channel needs key, 32 hexadecimal digits that both ends share")
        return self
