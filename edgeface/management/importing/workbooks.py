"""Reading a workbook in a child process with a memory limit.

Calamine allocates a sheet's whole bounding box, so a 5 kB file can demand gigabytes before any check runs.
"""

import io
import json
import subprocess
import sys
import zipfile
from collections.abc import Iterable
from datetime import date
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, PasswordError, SheetVisibleEnum

from edgeface.errors import EdgefaceError

MAX_COLUMNS = 1000
MAX_CELLS = 10_000_000
MAX_UNCOMPRESSED_BYTES = 200 * 2**20
MAX_MEMORY_BYTES = 450 * 2**20
PADDING = " \t\r\n\xa0\u200b\ufeff\x1a\0"
"""The characters that are stripped from both ends of a cell."""

_TIMEOUT_SECONDS = 120
_ZIP_SIGNATURE, _COMPOUND_FILE_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MAX_EXACT_NUMBER = 10**15
"""Spreadsheets round a longer number, so it must not be read as a card or an id."""

type NumberedRow = tuple[int, list[str]]
"""A row that is not empty, with the line on which it starts."""


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP_SIGNATURE, _COMPOUND_FILE_SIGNATURE))


def read_workbook(data: bytes) -> dict[str, list[NumberedRow]]:
    """Return the rows of each visible sheet of an .xlsx, .xls or .ods file, by sheet name."""
    command = [sys.executable, "-P", "-m", __name__]
    try:
        process = subprocess.run(
            command, input=data, capture_output=True, timeout=_TIMEOUT_SECONDS, check=True
        )
    except subprocess.SubprocessError:
        raise EdgefaceError(
            f"The workbook is corrupt, or needs over {MAX_MEMORY_BYTES >> 20} MB of memory or "
            f"{_TIMEOUT_SECONDS} seconds to read. Delete any cells far below the table, or save it as CSV."
        ) from None
    result = json.loads(process.stdout)
    if "error" in result:
        raise EdgefaceError(result["error"])
    return {name: [(line, cells) for line, cells in rows] for name, rows in result["sheets"].items()}


def _read_sheets(data: bytes) -> dict[str, list[NumberedRow]]:
    try:
        is_ods = data.startswith(_ZIP_SIGNATURE) and "content.xml" in _list_archive(data)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
            return {
                sheet.name: _read_sheet(workbook, sheet.name, load_merged_cells=not is_ods)
                for sheet in workbook.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
            }
    except PasswordError:
        raise EdgefaceError("The workbook has a password. Save a copy without one.") from None
    except (CalamineError, zipfile.BadZipFile, OSError, NotImplementedError, ValueError) as error:
        raise EdgefaceError(f"The file cannot be read as an .xlsx, .xls or .ods workbook: {error}.") from None


def _list_archive(data: bytes) -> list[str]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNCOMPRESSED_BYTES:
            raise EdgefaceError(f"The workbook is over {MAX_UNCOMPRESSED_BYTES >> 20} MB uncompressed.")
        return archive.namelist()


def _read_sheet(workbook: CalamineWorkbook, name: str, *, load_merged_cells: bool) -> list[NumberedRow]:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=load_merged_cells)
    last_row, last_column = sheet.end or (0, 0)
    if last_column >= MAX_COLUMNS or (last_row + 1) * (last_column + 1) > MAX_CELLS:
        raise EdgefaceError(f'The sheet "{name}" has over {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells.')
    rows: list[Any] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    # A vertically merged cell applies to each of its rows, but is stored only in the first.
    for (top, column), (bottom, _) in (sheet.merged_cell_ranges or ()) if load_merged_cells else ():
        for row in rows[top + 1 : bottom + 1] if column <= last_column else ():
            row[column] = rows[top][column]
    numbered_rows = ((line, _format_cells(row)) for line, row in enumerate(rows, 1))
    return [(line, cells) for line, cells in numbered_rows if any(cells)]


def _format_cells(values: Iterable[object]) -> list[str]:
    return [value.strip(PADDING) if isinstance(value, str) else _format_value(value) for value in values]


def _format_value(value: object) -> str:
    match value:
        case float() if value.is_integer() and abs(value) < _MAX_EXACT_NUMBER:
            return str(int(value))
        case date():
            return value.isoformat()
        case CellError():
            return value.value
        case _:
            return str(value)


def main() -> None:
    """Convert the workbook on standard input to JSON on standard output."""
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A dump could hold PINs.
    try:
        print(json.dumps({"sheets": _read_sheets(sys.stdin.buffer.read())}))
    except EdgefaceError as error:
        print(json.dumps({"error": str(error)}))


if __name__ == "__main__":
    main()
