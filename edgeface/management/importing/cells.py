"""Parsing single cells, and collecting the errors of many rows."""

import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from edgeface.access.credentials import CredentialError, normalize_card, parse_card_number, split_card_number
from edgeface.errors import EdgefaceError
from edgeface.management.importing.tables import Row

_TRUE_WORDS = {"yes", "y", "true", "t", "1", "x", "on", "\u2713", "\u2714", "ja", "wahr", "oui", "vrai", "sí"}
_TRUE_WORDS |= {"verdadero"}
_FALSE_WORDS = {"no", "n", "false", "f", "0", "off", "nein", "falsch", "non", "faux", "falso"}
_NONE_WORDS = {"none", "never"}
_MAX_ERROR_COUNT = 20
_TEXT_NUMBER = re.compile(r"""'(.+)|="(.+)"|(\d+)[.,]00?""")
_ZERO_CARD = re.compile(r"0+(?:[:/|,-]0+)?")
# Only a number that is too long for a facility code or a 16-bit number is certainly a whole card.
_WHOLE_CARD = re.compile(r"\d{6,}|\d{1,5}[:-]\d{1,5}|\d{1,3},\d{5}|0x[0-9a-f]+", re.IGNORECASE)
_CARD_LIST_SEPARATOR = re.compile(r"\s*[|/]\s*|,\s+|(?<=\d{6}),|\s+")


class RowsError(EdgefaceError):
    def __init__(self, errors: list[tuple[int, EdgefaceError]]) -> None:
        self.causes = [error for _, error in errors]
        lines = [f"Line {line}: {error}" if line else str(error) for line, error in errors]
        suffix = ["There may be more."] if len(errors) >= _MAX_ERROR_COUNT else []
        super().__init__("\n".join(["Nothing was imported.", *lines, *suffix]))


class ErrorCollector:
    """Collects the errors of many rows, so that the operator can correct them in one pass."""

    def __init__(self) -> None:
        self._errors: list[tuple[int, EdgefaceError]] = []
        self._row_by_key: dict[Hashable, Row] = {}

    @contextmanager
    def collect_errors(self, line: int) -> Iterator[None]:
        try:
            yield
        except EdgefaceError as error:
            self._errors.append((line, error))
            if len(self._errors) == _MAX_ERROR_COUNT:
                self.raise_errors()

    def register_row(self, row: Row, key: Hashable, description: str, advice: str = "Keep one row.") -> bool:
        """Return False for an exact copy of the first row with `key`. Raise EdgefaceError if it differs."""
        first_row = self._row_by_key.setdefault(key, row)
        if first_row.cells != row.cells:
            raise EdgefaceError(f"{description} is also on line {first_row.line}. {advice}")
        return first_row is row

    def raise_errors(self) -> None:
        if self._errors:
            raise RowsError(self._errors) from None


def require_cell(cells: dict[str, str], field: str) -> str:
    if field not in cells:
        raise EdgefaceError(f"The {field} is empty.")
    return cells[field]


def is_none(cell: str) -> bool:
    """Return whether `cell` clears a value. An empty cell leaves it unchanged."""
    return cell.casefold() in _NONE_WORDS


def is_boolean(cell: str) -> bool:
    return cell.casefold() in _TRUE_WORDS or cell.casefold() in _FALSE_WORDS


def parse_boolean(cell: str, field: str) -> bool:
    if not is_boolean(cell):
        raise EdgefaceError(f'"{cell[:40]}" under {field} should be yes or no.')
    return cell.casefold() in _TRUE_WORDS


def unwrap_number(cell: str) -> str:
    """Remove the quoting that preserves leading zeros in a spreadsheet, or a zero fraction."""
    match = _TEXT_NUMBER.fullmatch(cell)
    return next(filter(None, match.groups())) if match else cell


def parse_cards(cell: str, facility_code: str | None) -> list[str]:
    """Return the distinct cards in `cell`, without card 0.

    `facility_code` is None if the table has no such column, and empty if this row's cell is empty.
    """
    texts: list[str] = []
    for part in filter(None, (unwrap_number(part.strip()) for part in re.split(r"[;\r\n]", cell))):
        items = _CARD_LIST_SEPARATOR.split(part)
        texts += items if all(map(_WHOLE_CARD.fullmatch, items)) else [part]
    cards = (normalize_card(text) for text in texts if not (is_none(text) or _ZERO_CARD.fullmatch(text)))
    if facility_code is not None:
        cards = (_apply_facility_code(card, unwrap_number(facility_code)) for card in cards)
    return list({parse_card_number(card): card for card in cards}.values())


def _apply_facility_code(card: str, facility_code: str) -> str:
    card_facility, number = split_card_number(parse_card_number(card))
    if not facility_code:
        if card_facility == 0 and card.isdecimal():
            raise CredentialError(f"Card {card} has no facility code. Fill it in; it may be 0.")
        return card
    if not (facility_code.isdecimal() and len(facility_code) <= 5):
        raise CredentialError(f'"{facility_code[:40]}" is not a facility code.')
    if card_facility not in (0, int(facility_code)):
        raise CredentialError(f"Card {card} contains the facility code {card_facility}, not {facility_code}.")
    return normalize_card(f"{int(facility_code)}:{number}")
