"""Reading delimited text as rows of strings."""

import csv
import io
from collections.abc import Iterator

from charset_normalizer import from_bytes

from edgeface.errors import EdgefaceError
from edgeface.management.importing.workbooks import MAX_COLUMNS, PADDING, NumberedRow

MAX_BYTES = 50 * 2**20
MAX_LINES = 2**20 + 100
"""Excel can save all 2**20 rows of a sheet, although most are empty."""
SPREADSHEET_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods"})
DELIMITERS = ",;\t|"

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


class EncodingError(EdgefaceError):
    pass


def decode_text(data: bytes, encoding: str | None) -> str:
    """Decode `data` from `encoding`, or else from UTF-8, UTF-16 or Windows-1252."""
    if max(data.count(b"\n"), data.count(b"\r")) > MAX_LINES:
        raise EdgefaceError(f"The file has over {MAX_LINES:,} lines. Delete the empty lines, or split it.")
    if encoding:
        try:
            return data.decode(encoding)
        except LookupError:
            raise EdgefaceError(f'"{encoding}" is not an encoding. Try windows-1252 or utf-8.') from None
        except UnicodeError:
            raise EncodingError(f'The file is not {encoding} text. Save it as "CSV UTF-8".') from None
    if (match := from_bytes(data, cp_isolation=_ENCODINGS).best()) is None:
        raise EncodingError(
            'The file is not a workbook, or text in UTF-8, UTF-16 or Windows-1252. Save it as "CSV UTF-8".'
        )
    return str(match)


def iter_text_rows(text: str, delimiter: str, *, strict: bool = True) -> Iterator[NumberedRow]:
    """Yield the rows of `text`. Malformed text raises EdgefaceError if `strict`, and else ends the rows."""
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for cells in reader:
            if len(cells) > MAX_COLUMNS and strict:
                raise EdgefaceError(f"Line {line} has over {MAX_COLUMNS:,} columns.")
            if "".join(cells).strip(PADDING):
                yield line, [cell.strip(PADDING) for cell in cells[:MAX_COLUMNS]]
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise EdgefaceError(f"Line {line} cannot be read ({error}). Check its quotation marks.") from None
