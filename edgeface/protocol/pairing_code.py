"""The one-time pairing code: a prefix of the door's fingerprint and a secret, in Base32."""

import base64
import secrets
import unicodedata
from dataclasses import dataclass
from typing import Self

from edgeface.errors import EdgefaceError

FINGERPRINT_PREFIX_BYTES = 10
_SECRET_BYTES = 5
_CODE_LENGTH = 24
_MAX_INPUT_LENGTH = 200
# Base32 has no 0, 1 or 8, so those can only be misread letters.
_LOOKALIKE_DIGITS = str.maketrans("018", "OIB")


@dataclass(frozen=True)
class PairingCode:
    fingerprint_prefix: bytes
    secret: str

    @classmethod
    def generate(cls, fingerprint: bytes) -> Self:
        return cls(fingerprint[:FINGERPRINT_PREFIX_BYTES], secrets.token_hex(_SECRET_BYTES))

    @classmethod
    def parse(cls, text: str) -> Self:
        """Ignore case, spaces and dashes in `text`. Raise EdgefaceError if it is not a code."""
        letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text[:_MAX_INPUT_LENGTH])))
        try:
            if len(letters) == _CODE_LENGTH and len(text) <= _MAX_INPUT_LENGTH and letters.isascii():
                raw = base64.b32decode(letters.upper().translate(_LOOKALIKE_DIGITS))
                return cls(raw[:FINGERPRINT_PREFIX_BYTES], raw[FINGERPRINT_PREFIX_BYTES:].hex())
        except ValueError:
            pass
        raise EdgefaceError(
            "That is not a pairing code. `edgeface pair` prints six groups of four characters."
        )

    def is_for_fingerprint(self, fingerprint: bytes) -> bool:
        return fingerprint.startswith(self.fingerprint_prefix)

    def __str__(self) -> str:
        letters = base64.b32encode(self.fingerprint_prefix + bytes.fromhex(self.secret)).decode()
        return "-".join(letters[start : start + 4] for start in range(0, _CODE_LENGTH, 4))
