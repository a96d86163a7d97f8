"""Encoding CSV by column. Formatting each distinct value once is far faster than `csv.writer`.

An encoded cell is UTF-8, and ends with its delimiter.
"""

import codecs
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

from edgeface.management.services.events import format_local_time

_FORMULA_PREFIXES = ("=", "+", "-", "@")
_MAX_CACHED_CELLS = 30_000
_QUARTER_SECONDS = 900

type _Quarter = tuple[bytes, Sequence[bytes] | CellCache, bytes]


def encode_cells(*cells: str | None, end: str = ",") -> bytes:
    """Join quoted cells. An apostrophe is prepended to any that a spreadsheet would run as a formula."""
    # Every cell is quoted, or a spreadsheet that splits at semicolons would find a formula inside a name.
    return (
        ",".join('"' + _escape_formula(cell or "").replace('"', '""') + '"' for cell in cells) + end
    ).encode()


def encode_header(headings: Iterable[str]) -> bytes:
    # Without the byte order mark, Excel reads UTF-8 as a local code page.
    return codecs.BOM_UTF8 + encode_cells(*headings, end="\r\n")


def join_columns(*columns: Iterable[bytes]) -> bytes:
    # By row, because `bytes.join` allocates an 80-byte buffer descriptor for each item.
    return b"".join(map(b"".join, zip(*columns, strict=True)))


def _escape_formula(cell: str) -> str:
    if not cell or cell[0].isalnum():
        return cell
    is_formula = unicodedata.normalize("NFKC", cell).lstrip().startswith(_FORMULA_PREFIXES)
    return f"'{cell}" if is_formula or cell[0].isspace() else cell


class CellCache(dict[Any, Any]):
    """A bounded memo of `encode_value`, whose hits run no Python code."""

    def __init__(self, encode_value: Callable[[Any], object]) -> None:
        self._encode_value = encode_value

    def __missing__(self, value: object) -> object:
        if len(self) > _MAX_CACHED_CELLS:
            self.clear()
        self[value] = encoded = self._encode_value(value)
        return encoded

    def map_column(self, column: Iterable[object]) -> Iterator[Any]:
        return map(self.__getitem__, column)

    def map_to_columns(self, column: Iterable[object]) -> Iterator[tuple[bytes, ...]]:
        """For an `encode_value` that returns several cells: one lookup a row misses the CPU's cache less."""
        return zip(*self.map_column(column), strict=True)


@cache
def _list_quarter_seconds(start_minute: int) -> list[bytes]:
    return [b"%02d:%02d" % divmod(start_minute * 60 + second, 60) for second in range(_QUARTER_SECONDS)]


class TimeEncoder:
    """Encodes whole Unix times as the characters `part` of their ISO 8601 form in `zone`."""

    def __init__(self, zone: ZoneInfo, part: slice = slice(None), end: str = ",") -> None:
        self._zone, self._part, self._end = zone, part, end
        self._quarters = CellCache(self._split_quarter)

    def encode_column(self, times: Iterable[int]) -> list[bytes]:
        quarters, length = self._quarters, _QUARTER_SECONDS
        return [(parts := quarters[at // length])[0] + parts[1][at % length] + parts[2] for at in times]

    def _format_time(self, at: int) -> str:
        return format_local_time(at, self._zone, "T")

    def _split_quarter(self, quarter: int) -> _Quarter:
        """Return a quarter hour's prefix, the `MM:SS` of each of its seconds, and its suffix."""
        start = quarter * _QUARTER_SECONDS
        first, last = self._format_time(start), self._format_time(start + _QUARTER_SECONDS - 1)
        if first[14:19] in ("00:00", "15:00", "30:00", "45:00") and first[19:] == last[19:]:
            prefix, suffix = first[self._part.start : 14], first[19 : self._part.stop]
            return (
                f'"{prefix}'.encode(),
                _list_quarter_seconds(int(first[14:16])),
                f'{suffix}"{self._end}'.encode(),
            )
        # The time is out of range, or the UTC offset is irregular.
        cells = CellCache(lambda second: encode_cells(self._format_time(start + second)[self._part], end=""))
        return b"", cells, self._end.encode()
