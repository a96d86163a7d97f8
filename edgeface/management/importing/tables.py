"""Finding a spreadsheet's header, and mapping its columns to fields."""

import codecs
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from edgeface.errors import EdgefaceError
from edgeface.management.importing import columns, spreadsheets, workbooks
from edgeface.management.importing.columns import IGNORE, LAYOUTS, PEOPLE, Layout, build_heading_key
from edgeface.management.importing.options import ImportOptions
from edgeface.management.importing.spreadsheets import EncodingError
from edgeface.management.importing.workbooks import NumberedRow

__all__ = ["EncodingError", "SheetChoiceError", "UnmappedColumnsError"]

MAX_ROWS = 200_000
MAX_CELL_LENGTH = 4_000
_MAX_HEADER_ROW = 30
_MAX_HEADER_OFFSET = 2**21
_EMPTY_MARKERS = {"", "-", "--", "\u2013", "\u2014", "n/a", "n.a.", "#n/a", "#nv", "null", "nan", "\\n"}
_FORMULA_ERRORS = {"#ref!", "#value!", "#name?", "#div/0!", "#num!", "#null!", "#spill!", "#calc!"}
_UNNAMED_PREFIX = "unnamed column "

type ColumnMappings = Mapping[str, Mapping[str, str]]
"""The field of each heading key, by table kind."""


class UnmappedColumnsError(EdgefaceError):
    """`columns` holds an example value by heading. Each needs one of `fields`."""

    def __init__(self, message: str, example_by_heading: dict[str, str], layout: Layout) -> None:
        self.columns = example_by_heading
        self.fields = [*layout.aliases, IGNORE]
        super().__init__(f"{message} A table of {layout.kind} has the fields: {', '.join(layout.aliases)}.")


class SheetChoiceError(EdgefaceError):
    def __init__(self, message: str, sheet_names: Iterable[str]) -> None:
        self.sheet_names = list(sheet_names)
        super().__init__(f"{message} Choose one of: {_quote_all(self.sheet_names)}.")


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: dict[str, str]
    """The cells that are not empty, by field. Combined columns are joined with newlines."""


@dataclass(frozen=True)
class Table:
    layout: Layout
    fields: set[str]
    rows: list[Row]
    notes: list[str]
    mappings: dict[str, str]
    """The operator's mappings that apply to this table, by heading key."""


@dataclass(frozen=True)
class _Header:
    score: int
    """0 if no layout matches, in which case this is the first widest row."""
    layout: Layout
    index: int
    headings: list[str]


def _quote_all(texts: Iterable[str]) -> str:
    return ", ".join(f'"{text[:60]}"' for text in texts)


def read_table(data: bytes, options: ImportOptions, saved_mappings: ColumnMappings) -> Table:
    """Parse a workbook or delimited text. `options.column_fields` overrides `saved_mappings`."""
    if len(data) > spreadsheets.MAX_BYTES:
        raise EdgefaceError(f"The file is over {spreadsheets.MAX_BYTES >> 20} MB. Split it.")
    if not data.removeprefix(codecs.BOM_UTF8).strip():
        raise EdgefaceError("The file is empty.")
    mappings = _merge_mappings(options.column_fields, saved_mappings)
    if workbooks.is_workbook(data):
        rows = _select_sheet(workbooks.read_workbook(data), options.sheet_name, mappings)
        return _build_table(_find_header(rows, mappings), iter(rows), mappings)
    text = spreadsheets.decode_text(data, options.encoding)
    headers = {
        delimiter: _find_header(
            spreadsheets.iter_text_rows(text[:_MAX_HEADER_OFFSET], delimiter, strict=False), mappings
        )
        for delimiter in spreadsheets.DELIMITERS
    }
    delimiter = max(headers, key=lambda key: (headers[key].score, len(headers[key].headings)))
    return _build_table(headers[delimiter], spreadsheets.iter_text_rows(text, delimiter), mappings)


def _merge_mappings(column_fields: Mapping[str, str], saved_mappings: ColumnMappings) -> ColumnMappings:
    mappings = {layout.kind: dict(saved_mappings.get(layout.kind, {})) for layout in LAYOUTS}
    for heading, target in column_fields.items():
        fields = {layout.kind: field for layout in LAYOUTS if (field := layout.parse_target(target))}
        if not fields:
            raise EdgefaceError(
                f'"{target[:60]}" is not a field. Use {IGNORE}, group:NAME or one of: '
                f"{', '.join(PEOPLE.aliases)}."
            )
        for kind, field in fields.items():
            mappings[kind][build_heading_key(heading)] = field
    return mappings


def _select_sheet(
    sheets: dict[str, list[NumberedRow]], sheet_name: str | None, mappings: ColumnMappings
) -> list[NumberedRow]:
    if sheet_name:
        for name, rows in sheets.items():
            if name.strip().casefold() == sheet_name.strip().casefold():
                return rows
        raise SheetChoiceError(f'There is no visible sheet named "{sheet_name}".', sheets)
    nonempty = {name: rows for name, rows in sheets.items() if rows}
    tables = {name: rows for name, rows in nonempty.items() if _find_header(rows, mappings).score} or nonempty
    if len(tables) > 1:
        raise SheetChoiceError("The workbook has several sheets with tables.", tables)
    return next(iter(tables.values()), [])


def _find_header(rows: Iterable[NumberedRow], mappings: ColumnMappings) -> _Header:
    """Return the first of the leading rows that denotes the most fields."""
    candidates = (
        _Header(layout.score_header(cells, mappings[layout.kind]), layout, index, cells)
        for index, (_, cells) in enumerate(islice(rows, _MAX_HEADER_ROW))
        for layout in LAYOUTS
    )
    return max(
        candidates,
        key=lambda header: (header.score, header.score or sum(map(bool, header.headings))),
        default=_Header(0, PEOPLE, 0, []),
    )


def _build_table(header: _Header, rows: Iterator[NumberedRow], all_mappings: ColumnMappings) -> Table:
    layout, mappings = header.layout, all_mappings[header.layout.kind]
    headings = [text or f"{_UNNAMED_PREFIX}{number}" for number, text in enumerate(header.headings, 1)]
    keys = [build_heading_key(heading) for heading in headings]
    body = islice(rows, header.index + 1, None)
    if not header.score:
        raise UnmappedColumnsError(
            'No header row was found. A list of people needs a column headed "name", or one mapped to it. '
            'Rules need "group, door", "schedule, hours", "holiday, date" or "door, mode".',
            dict.fromkeys(filter(None, header.headings), ""),
            layout,
        )
    data_rows = list(_iter_data_rows(body, header.headings))
    examples = {
        index: example for index in range(len(headings)) if (example := _find_example(data_rows, index))
    }
    fields = [mappings.get(key) or layout.find_field(text) for key, text in zip(keys, headings, strict=True)]
    _require_mapped_columns(layout, headings, fields, examples, mappings)
    field_by_index = {index: field for index, field in enumerate(fields) if field and field != IGNORE}
    notes = [
        f'Read the column "{headings[index]}" as {field}.'
        if field not in (None, IGNORE)
        else f'Ignored the column "{headings[index]}".'
        for index, field in enumerate(fields)
        if index in examples and (field is None or keys[index] in mappings)
    ]
    table_rows = [row for line, cells in data_rows if (row := _build_row(line, cells, field_by_index)).cells]
    # A position identifies a column only in this file, so it is not remembered.
    named_keys = {key for key, text in zip(keys, header.headings, strict=True) if text}
    used_mappings = {key: field for key, field in mappings.items() if key in named_keys}
    return Table(layout, set(field_by_index.values()), table_rows, notes, used_mappings)


def _iter_data_rows(rows: Iterable[NumberedRow], headings: list[str]) -> Iterator[NumberedRow]:
    for row_count, (line, cells) in enumerate(rows):
        if row_count == MAX_ROWS:
            raise EdgefaceError(f"The file has over {MAX_ROWS:,} rows. Split it.")
        if (row_count + 1) * len(headings) > workbooks.MAX_CELLS:
            raise EdgefaceError(f"The table has over {workbooks.MAX_CELLS:,} cells. Split it.")
        if any(cells[len(headings) :]):
            raise EdgefaceError(
                f"Line {line} has more cells than the header. Quote any cell that contains the delimiter."
            )
        if cells == headings or cells == ["```"]:  # Concatenated exports, or a Markdown code block.
            continue
        if len(cells) == 1 < len(headings):
            raise EdgefaceError(
                f"Line {line} has no delimiter. Delete it if it is a note, or else add its empty cells."
            )
        yield line, cells + [""] * (len(headings) - len(cells))


def _find_example(rows: list[NumberedRow], index: int) -> str | None:
    return next((cells[index] for _, cells in rows if cells[index].casefold() not in _EMPTY_MARKERS), None)


def _require_mapped_columns(
    layout: Layout,
    headings: list[str],
    fields: list[str | None],
    examples: dict[int, str],
    mappings: Mapping[str, str],
) -> None:
    """Raise UnmappedColumnsError if a column with data is unknown, or denotes the same field as another."""
    indexes_by_field = defaultdict(list)
    for index in examples:
        indexes_by_field[fields[index]].append(index)
    indexes_by_field.pop(IGNORE, None)
    unknown = [i for i in indexes_by_field.pop(None, []) if not columns.is_harmless_heading(headings[i])]
    causes = []
    if unknown:
        causes.append(
            f"Unknown columns might limit access, so each must be mapped to a field or ignored: "
            f"{_quote_all(headings[index] for index in unknown)}."
        )
    for field, indexes in indexes_by_field.items():
        implicit_count = sum(
            build_heading_key(headings[index]) not in mappings
            and not columns.is_numbered_heading(headings[index])
            for index in indexes
        )
        if (implicit_count if field in columns.COMBINABLE_FIELDS else len(indexes)) > 1:
            unknown += indexes
            causes.append(
                f"Several columns give the {field}: {_quote_all(headings[i] for i in indexes)}. "
                "Ignore all but one."
            )
    if causes:
        # An unknown column may hold PINs, so the examples stay out of the message.
        example_by_heading = {headings[index]: examples[index][:40] for index in sorted(unknown)}
        raise UnmappedColumnsError(" ".join(causes), example_by_heading, layout)


def _build_row(line: int, cells: list[str], field_by_index: dict[int, str]) -> Row:
    cell_by_field: dict[str, str] = {}
    for index, field in field_by_index.items():
        cell, key = cells[index], cells[index].casefold()
        if len(cell) > MAX_CELL_LENGTH:
            raise EdgefaceError(f"Line {line} has over {MAX_CELL_LENGTH:,} characters under {field}.")
        if key in _FORMULA_ERRORS:
            raise EdgefaceError(f"Line {line} has the formula error {cell} under {field}. Correct it.")
        # Nan and Null are also names.
        if key not in _EMPTY_MARKERS or (field.endswith("name") and cell.isalpha() and cell.istitle()):
            cell_by_field[field] = f"{cell_by_field[field]}\n{cell}" if field in cell_by_field else cell
    return Row(line, cell_by_field)
