"""Wiegand input: assembles pulses into frames and decodes them as cards and keys."""

import threading
from collections import deque
from dataclasses import dataclass, field
from math import inf
from typing import Literal

FRAME_GAP_SECONDS = 0.025
"""A longer gap between pulses ends a frame. Bits within a frame are 1 to 2 ms apart."""

_IDLE_SECONDS = 0.06
_MAX_PULSE_COUNT = 512
_KEYS = "0123456789*#"


@dataclass(frozen=True)
class Card:
    number: int


@dataclass(frozen=True)
class Key:
    key: str = field(repr=False)


@dataclass(frozen=True)
class InvalidFrame:
    cause: str
    """Never contains the bits, which may be part of a PIN."""


type Reading = Card | Key | InvalidFrame
type ByteOrder = Literal["big", "little"]


@dataclass(frozen=True)
class _Parity:
    """The bit at `index` makes the count of ones over itself and `covered` congruent to `remainder`."""

    index: int
    remainder: int
    covered: tuple[int, ...]

    def compute_bit(self, bits: list[int]) -> int:
        return (self.remainder + sum(bits[index] for index in self.covered)) % 2


def _build_split_parity(length: int) -> tuple[_Parity, ...]:
    """Even parity over the first half and odd over the second. An odd `length` shares its middle bit."""
    return (
        _Parity(0, 0, tuple(range(1, (length + 1) // 2))),
        _Parity(length - 1, 1, tuple(range(length // 2, length - 1))),
    )


# The parity bits of each frame length, in the order of computation. All other bits are the card number.
_PARITIES_BY_LENGTH = {
    26: _build_split_parity(26),
    32: (),
    34: _build_split_parity(34),
    35: (  # HID Corporate 1000.
        _Parity(1, 0, tuple(index for index in range(2, 34) if index % 3 != 1)),
        _Parity(34, 1, tuple(index for index in range(1, 34) if index % 3 != 0)),
        _Parity(0, 1, tuple(range(1, 35))),
    ),
    37: _build_split_parity(37),
    56: (),
}
CARD_LENGTHS = tuple(_PARITIES_BY_LENGTH)


def _list_data_indexes(length: int) -> list[int]:
    return sorted(set(range(length)) - {parity.index for parity in _PARITIES_BY_LENGTH[length]})


def decode_frame(
    bits: str, lengths: tuple[int, ...] = CARD_LENGTHS, byte_order: ByteOrder = "big"
) -> Reading:
    """Decode a string of 0s and 1s as a 4- or 8-bit key, or as a card with one of the frame `lengths`.

    `byte_order` applies to formats whose number is a whole count of bytes.
    """
    if len(bits) in (4, 8):
        code = int(bits[-4:], 2)
        if code < len(_KEYS) and (len(bits) == 4 or int(bits[:4], 2) == code ^ 0b1111):
            return Key(_KEYS[code])
        return InvalidFrame("an invalid key code")
    if len(bits) not in lengths:
        return InvalidFrame(f"{len(bits)} bits; accepted card lengths: {', '.join(map(str, lengths))}")
    values = [int(bit) for bit in bits]
    if any(values[parity.index] != parity.compute_bit(values) for parity in _PARITIES_BY_LENGTH[len(bits)]):
        return InvalidFrame("wrong parity: D0 and D1 may be swapped")
    data = "".join(bits[index] for index in _list_data_indexes(len(bits)))
    number = int(data, 2)
    if len(data) % 8 == 0:
        number = int.from_bytes(number.to_bytes(len(data) // 8), byte_order)
    return Card(number)


def encode_frame(reading: Card | Key, length: int | None = None) -> str:
    """Encode `reading` as a reader sends it. A card defaults to the shortest of 26, 34 and 56 bits."""
    if isinstance(reading, Key):
        return f"{_KEYS.index(reading.key):04b}"
    length = length or (26 if reading.number < 1 << 24 else 34 if reading.number < 1 << 32 else 56)
    indexes, values = _list_data_indexes(length), [0] * length
    for index, bit in zip(indexes, f"{reading.number:0{len(indexes)}b}", strict=True):
        values[index] = int(bit)
    for parity in _PARITIES_BY_LENGTH[length]:
        values[parity.index] = parity.compute_bit(values)
    return "".join(map(str, values))


@dataclass(frozen=True)
class WiegandFormat:
    """How one reader's frames are interpreted."""

    card_lengths: tuple[int, ...] = CARD_LENGTHS
    byte_order: ByteOrder = "big"
    pin_length: int | None = None
    """The frame length in which a buffered keypad sends a whole PIN. Such a frame is never a card."""
    pin_digit_count: int = 6
    """A buffered PIN is padded to this many digits, because the frame drops leading zeros."""

    def decode_readings(self, bits: str) -> list[Reading]:
        """Decode one frame. A buffered PIN becomes the key presses that would have entered it."""
        if len(bits) != self.pin_length:
            return [decode_frame(bits, self.card_lengths, self.byte_order)]
        reading = decode_frame(bits)
        if isinstance(reading, Card):
            return [Key(key) for key in f"*{reading.number:0{self.pin_digit_count}}#"]
        return [reading]


class WiegandReader:
    """Collects pulses from the GPIO callback thread and splits them into frames by kernel timestamp."""

    def __init__(self, frame_format: WiegandFormat | None = None) -> None:
        self._format = frame_format or WiegandFormat()
        self._pulses: deque[tuple[float, int]] = deque(maxlen=_MAX_PULSE_COUNT)
        self._lock = threading.Lock()
        self._idle_since: float | None = None

    def add_pulse(self, bit: int, timestamp: float) -> None:
        with self._lock:
            self._pulses.append((timestamp, bit))
            self._idle_since = None

    def drain_readings(self, now: float) -> list[Reading]:
        """Return the pending readings once the lines have been idle for 60 ms. Poll this frequently."""
        with self._lock:
            if self._idle_since is None:
                self._idle_since = now
            if now - self._idle_since < _IDLE_SECONDS:
                return []
            pulses = sorted(self._pulses)
            self._pulses.clear()
        frames: list[str] = []
        previous_timestamp = -inf
        for timestamp, bit in pulses:
            if timestamp - previous_timestamp > FRAME_GAP_SECONDS:
                frames.append("")
            frames[-1] += str(bit)
            previous_timestamp = timestamp
        return [reading for frame in frames for reading in self._format.decode_readings(frame)]
