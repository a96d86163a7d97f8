"""Card numbers and PINs, as operators type them and as readers send them."""

import hashlib
import re
import unicodedata
from itertools import groupby, pairwise

from edgeface.errors import EdgefaceError

MIN_PIN_LENGTH, MAX_PIN_LENGTH = 4, 12
MIN_NEW_PIN_LENGTH = 6

_FIELD_LIMIT = 1 << 16  # 26- and 34-bit Wiegand: a facility code of 8 or 16 bits, then a 16-bit number.
_MAX_CARD_BITS = 56
_SAFE_DIGIT_COUNT = 16  # Any decimal number of this length fits _MAX_CARD_BITS.
_DECIMAL = re.compile(r"[0-9]{1,20}")
_HEX = re.compile(r"0x[0-9a-f]{1,16}", re.IGNORECASE)
# A comma counts only before five digits, as cards print it: 1,234 may be a spreadsheet's 1234.
_FACILITY_AND_NUMBER = re.compile(r"([0-9]{1,5})(?:[:/-]|,(?=[0-9]{5}))([0-9]{1,5})")
_MAX_SHORT_FACILITY = 255
_SEPARATED_PAIR = re.compile(r"([0-9]{1,5})(?:\s*[,|/]\s*|\s+)([0-9]{1,5})")
_SEPARATED_BYTES = re.compile(r"[0-9a-f]{2}(?:[:\s-][0-9a-f]{2}){2,6}", re.IGNORECASE)
_SPACED_DIGITS = re.compile(r"[0-9]\s+[0-9]")
_SPACED_THOUSANDS = re.compile(r"[0-9]{1,4}(?:\s[0-9]{3}){2,3}")

# scrypt's parameters for an interactive login. Each hash holds 16 MB while it runs.
_SCRYPT_PARAMETERS = {"n": 1 << 14, "r": 8, "p": 1, "dklen": 16}
_HASH_VERSION = "1"


class CredentialError(EdgefaceError):
    pass


def _normalize_digits(text: str) -> str:
    """Return `text` without whitespace or format characters, and with the digits of any script as 0 to 9."""
    if text.isascii():
        return "".join(text.split())
    visible = (c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf")
    return "".join(str(unicodedata.decimal(c, c)) for c in visible if not c.isspace())


def normalize_card(text: str) -> str:
    """Return a newly entered card number in its stored form, with its leading zeros.

    Raise CredentialError if `text` is invalid, is 0, or has more than one reading.
    """
    text = text.strip()
    if _SEPARATED_BYTES.fullmatch(text):
        raise CredentialError(_describe_byte_readings(text))
    if match := _SEPARATED_PAIR.fullmatch(text):
        facility, number = match.groups()
        if int(facility) > _MAX_SHORT_FACILITY or len(number) < 5:
            raise CredentialError(
                f'"{text}" is ambiguous. Write {facility}:{number} for a facility code and a number, '
                f"{facility}{number} for one number, or {facility}; {number} for two cards in a file."
            )
        text = f"{facility},{number}" if "," in text else f"{facility}:{number}"
    elif _SPACED_DIGITS.search(text) and not _SPACED_THOUSANDS.fullmatch(text):
        raise CredentialError(
            f'"{text[:40]}" is ambiguous. Write one card without spaces, and separate cards with a semicolon.'
        )
    if parse_card_number(text) == 0:
        raise CredentialError("Card 0 is invalid: other systems write it for no card.")
    return _normalize_digits(text)


def _describe_byte_readings(text: str) -> str:
    byte_texts = re.split(r"[:\s-]", text.upper())
    readings = [f"0x{''.join(byte_texts)} in this byte order", f"0x{''.join(byte_texts[::-1])} in reverse"]
    if (digits := "".join(byte_texts)).isdecimal():
        readings.append(f"{digits} as a decimal number")
    return (
        f'Card "{text}" is ambiguous. Write {", or ".join(readings)}. '
        "To see which a reader sends, present the card at a door and read its number in the events."
    )


def parse_card_number(text: str) -> int:
    """Return the value that a reader sends for the card `text`, or raise CredentialError."""
    if len(text) <= _SAFE_DIGIT_COUNT and text.isascii() and text.isdigit():
        return int(text)
    card = _normalize_digits(text)
    if match := _FACILITY_AND_NUMBER.fullmatch(card):
        facility, number = map(int, match.groups())
        if max(facility, number) >= _FIELD_LIMIT:
            raise CredentialError(
                f"Card {card}: a facility code and a number are each at most {_FIELD_LIMIT - 1}."
            )
        return facility * _FIELD_LIMIT + number
    if not (_DECIMAL.fullmatch(card) or _HEX.fullmatch(card)):
        raise CredentialError(
            f"{card[:40]!r} is not a card number. Write all its digits (0008106606) or FACILITY:NUMBER "
            "(123:45678). In a spreadsheet, format the column as text."
        )
    value = int(card, 16 if _HEX.fullmatch(card) else 10)
    if value.bit_length() > _MAX_CARD_BITS:
        raise CredentialError(
            f"Card {card} is longer than the {_MAX_CARD_BITS} bits that a reader sends. "
            "Present it at a door, and use the number that the events show."
        )
    return value


def split_card_number(value: int) -> tuple[int, int]:
    """Return the facility code and the number in a reader's value."""
    return divmod(value, _FIELD_LIMIT)


def format_card(value: int) -> str:
    """Format a reader's value as FACILITY:NUMBER, or as a decimal number if it has over 32 bits."""
    facility, number = split_card_number(value)
    return f"{facility}:{number:05}" if facility < _FIELD_LIMIT else str(value)


def normalize_pin(text: str) -> str:
    """Return the digits of a new or stored PIN. The CredentialError never includes `text`."""
    pin = _normalize_digits(text)
    if not (_DECIMAL.fullmatch(pin) and MIN_PIN_LENGTH <= len(pin) <= MAX_PIN_LENGTH):
        raise CredentialError(
            f"A PIN has {MIN_NEW_PIN_LENGTH} to {MAX_PIN_LENGTH} digits. In a spreadsheet, format the column "
            "as text to keep leading zeros."
        )
    return pin


def find_pin_weakness(pin: str) -> str | None:
    """Return why the normalized `pin` is unacceptable as a new PIN, or None."""
    if len(pin) < MIN_NEW_PIN_LENGTH:
        return f"A new PIN needs at least {MIN_NEW_PIN_LENGTH} digits."
    is_repeat = any(pin[period:] == pin[:-period] for period in range(1, len(pin) // 2 + 1))
    distinct_digits = [int(digit) for digit, _ in groupby(pin)]
    steps = {(second - first) % 10 for first, second in pairwise(distinct_digits)}
    if is_repeat or len(distinct_digits) <= 2 or steps in ({1}, {9}):
        return "A new PIN must not be a run of consecutive digits or a repeated pattern."
    return None


def hash_pin(pin: str, salt: str) -> str:
    """Return the scrypt hash, releasing the GIL meanwhile. Equal PINs with one `salt` give equal hashes."""
    return f"{_HASH_VERSION}${hashlib.scrypt(pin.encode(), salt=salt.encode(), **_SCRYPT_PARAMETERS).hex()}"
