"""Normalization of names and external ids, and the keys by which they are compared, searched and sorted."""

import re
import unicodedata

from edgeface.errors import EdgefaceError

MAX_NAME_LENGTH = 200

# Zero-width and bidirectional marks, which text copied from a page or a spreadsheet often holds.
_INVISIBLE_MARKS = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\ufeff"))
# Keyboard layouts differ in these: curly apostrophes, and the Arabic forms of Persian yeh and kaf.
_KEYBOARD_VARIANTS = str.maketrans("\u2018\u2019\u02bc\u064a\u0643", "'''\u06cc\u06a9")
# Latin, Greek and Cyrillic accents, and Hebrew and Arabic vowel points. Indic vowel signs are not accents.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f]")
_UNDECOMPOSED_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe", "þ": "th"}
)
_DIGRAPHS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "å": "aa", "ø": "oe"})


def clean_text(text: str, field_name: str) -> str:
    """Return `text` as one NFC line with single spaces. `field_name` names it in an EdgefaceError."""
    line = " ".join((text if text.isascii() else _compose_text(text)).split())
    if len(line) > MAX_NAME_LENGTH:
        raise EdgefaceError(f"The {field_name} can have at most {MAX_NAME_LENGTH} characters.")
    if not line.isprintable() and any(unicodedata.category(char) in ("Cc", "Cs") for char in line):
        raise EdgefaceError(f"The {field_name} {line!r} contains a control character, or is not UTF-8.")
    return line


def _compose_text(text: str) -> str:
    return unicodedata.normalize("NFC", text if text.isprintable() else text.translate(_INVISIBLE_MARKS))


def clean_name(text: str) -> str:
    name = clean_text(text, "name")
    if not name:
        raise EdgefaceError("The name is empty.")
    return name


def build_name_key(text: str) -> str:
    """Return a key that is equal for names that differ only in case, spacing or Unicode encoding."""
    key = clean_text(text, "name").casefold()
    return key if key.isascii() else unicodedata.normalize("NFKC", key).translate(_KEYBOARD_VARIANTS)


def build_search_key(text: str) -> str:
    """Return the name key without accents, for searching and sorting."""
    key = build_name_key(text)
    if key.isascii():
        return key
    unaccented = _ACCENTS.sub("", unicodedata.normalize("NFD", key)).translate(_UNDECOMPOSED_LETTERS)
    return unicodedata.normalize("NFC", unaccented)


def build_external_key(external_id: str) -> str:
    """Return the name key of an id, without the leading zeros that a spreadsheet drops from a number."""
    key = build_name_key(external_id)
    return str(int(key)) if key.isdecimal() else key


def build_compact_key(text: str, *, keep_accents: bool = False) -> str:
    """Return a key that is equal for `Zoë Müller`, `Müller, Zoë` and `zoe_muller`.

    Digests of these keys are stored, so the result for a given name must never change.
    """
    key = build_name_key(text) if keep_accents else build_search_key(text)
    last_name, _, first_name = key.partition(",")
    ordered = (first_name + last_name).replace(" ", "")
    if ordered.isalnum():
        return ordered
    return "".join(char for char in ordered if char.isalnum() or unicodedata.category(char)[0] == "M") or key


def build_spelling_keys(name: str) -> set[str]:
    """Return the compact keys of `name` as it is, without accents, and with umlauts as digraphs."""
    key = build_compact_key(name, keep_accents=True)
    if key.isascii():
        return {key}
    return {key, build_compact_key(name), build_compact_key(build_name_key(name).translate(_DIGRAPHS))}
