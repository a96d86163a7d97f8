"""Spreadsheet formats, headings, column mappings and cell values."""

import csv
import io
import zipfile
from datetime import date

import openpyxl
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st
from odf import opendocument, table, text

from edgeface.access.credentials import parse_card_number
from edgeface.access.rules import Mode
from edgeface.access.schedules import format_spans
from edgeface.errors import EdgefaceError
from edgeface.management.dates import DateOrder
from edgeface.management.importing import spreadsheets, tables, workbooks
from edgeface.management.importing.options import ImportOptions
from edgeface.site.credentials import compute_pin_hash
from edgeface.site.door_rules import build_rules
from edgeface.site.people import get_person_by_name, list_people
from tests.support.sites import add_offline_door, import_table

CLEAN = """name,groups,cards,last day,suspended
Zoë O'Neil,Staff,0008106606,2027-03-31,no
"Ng, Mei",Staff|Visitors,42,,yes
"""
TYPED_ROWS = [
    ["Staff list"],
    [],
    ["name", "groups", "cards", "last day", "suspended"],
    ["Zoë O'Neil", "Staff", "0008106606", date(2027, 3, 31), False],
    ["Ng, Mei", "Staff|Visitors", 42, None, True],
    ["Total: 2"],
]
EXPECTED = [
    ("Ng, Mei", ["Staff", "Visitors"], ["42"], None, True),
    ("Zoë O'Neil", ["Staff"], ["0008106606"], date(2027, 3, 31), False),
]


def build_csv(**dialect):
    output = io.StringIO()
    csv.writer(output, **dialect).writerows(csv.reader(io.StringIO(CLEAN)))
    return output.getvalue()


def save_to_bytes(document):
    document.save(output := io.BytesIO())
    return output.getvalue()


def build_xlsx(merged_range=None, **rows_by_sheet):
    workbook = openpyxl.Workbook()
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if merged_range:
        sheet.merge_cells(merged_range)
    return save_to_bytes(workbook)


def build_xls(rows):
    workbook = xlwt.Workbook()
    sheet, date_style = workbook.add_sheet("Staff"), xlwt.easyxf(num_format_str="DD/MM/YY")
    for row_index, row in enumerate(rows):
        for column_index, value in enumerate(row):
            sheet.write(row_index, column_index, value, *[date_style] * isinstance(value, date))
    return save_to_bytes(workbook)


def build_ods(rows):
    document, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="Staff")
    attributes_by_type = {
        date: ("date", "datevalue"),
        bool: ("boolean", "booleanvalue"),
        int: ("float", "value"),
    }
    for row in rows:
        sheet.addElement(row_element := table.TableRow())
        for value in row:
            value_type, attribute = attributes_by_type.get(type(value), ("string", None))
            attributes = {attribute: str(value).lower()} if attribute else {}
            row_element.addElement(cell := table.TableCell(valuetype=value_type, **attributes))
            cell.addElement(text.P(text="" if value is None else str(value)))
    document.spreadsheet.addElement(sheet)
    return save_to_bytes(document)


VARIANTS = {
    "clean": CLEAN,
    "UTF-8 with BOM": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Windows-1252": build_csv(delimiter=";").encode("cp1252"),
    "UTF-16 with tabs": build_csv(delimiter="\t").encode("utf-16"),
    "separator line": "sep=;\n" + build_csv(delimiter=";"),
    "all quoted": build_csv(quoting=csv.QUOTE_ALL),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "title and empty rows": f"Staff list,,\nName\n\n{CLEAN},,,,\n \n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "aliases": CLEAN.replace("name,groups,cards,last day", "Full Name, Group ,Card #,Expiry (date)"),
    "harmless column": CLEAN.replace("suspended", "suspended,Work e-mail").replace(
        ",no", ",no,z@example.org"
    ),
    "unknown empty column": CLEAN.replace("suspended", "suspended,Zone").replace(",no", ",no,n/a"),
    "decomposed accents": CLEAN.replace("ë ", "e\u0308\xa0"),
    "text marks": CLEAN.replace("0008106606", "'0008106606").replace("42", '"=""42"""'),
    "other words": CLEAN.replace("2027-03-31,no", "31/03/2027,FALSE").replace(",,yes", ",N/A,x"),
    "xlsx": build_xlsx(Readme=[["Exported by HR"]], Staff=TYPED_ROWS),
    "xls": build_xls(TYPED_ROWS),
    "ods": build_ods(TYPED_ROWS),
}


def list_stored(site):
    return [(p.name, p.groups, p.cards, p.last_day, p.suspended) for p in list_people(site)]


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_import_variant_equals_clean_file_and_is_idempotent(site, content):
    assert "2 added" in import_table(site, content).summary
    assert "2 unchanged" in import_table(site, content).summary
    assert list_stored(site) == EXPECTED


INVALID_TABLES = [
    (CLEAN.replace("2027-03-31", "01/02/2027"), "Line 2: .* could be"),
    (CLEAN.replace("42", "8.10661E+06"), "Line 3: .* not a card number"),
    (CLEAN.replace("42", "123:45678"), "Line 3: Card 123:45678 already belongs to Zoë"),
    (CLEAN.replace("42", '"12345, 23456"'), "12345:23456 .* 12345; 23456"),
    (CLEAN.replace("42", "2C:9B:44:72"), "0x2C9B4472"),
    (CLEAN.replace("last day", "lsat day"), 'Unknown columns .* "lsat day"'),
    (
        CLEAN.replace("groups", "Groups (old)").replace("suspended", "Groups"),
        "Several columns give the groups",
    ),
    (CLEAN.replace("last day", ""), '"unnamed column 4"'),
    (CLEAN.replace('"Ng, Mei"', "Ng, Mei"), "Line 3 has more cells"),
    (CLEAN.replace('"Ng, Mei"', '"Ng, Mei'), "Line 3 cannot be read"),
    (CLEAN.replace('"Ng, Mei"', "ZOË O\u2019NEIL"), "also on line 2"),
    (CLEAN.replace("yes", "maybe"), "yes or no"),
    (CLEAN.replace("Staff,", "#REF!,"), "Line 2 has the formula error"),
    (CLEAN + "Exported by HR\n", "Line 4 has no delimiter"),
    ("name\nИван Петров\nАнна\n".encode("cp1251"), "CSV UTF-8"),  # noqa: RUF001
    ("name,status\na,pending\n", 'status "pending" is unknown'),
    ("name,pin\na,731942\nb,731942\n", "Line 3: That PIN is already in use"),
    ("name,pin,duress pin\na,731942,731942\n", "must differ"),
    ("name,pin\na,1234\n", "at least 6 digits.*leading zeros"),
    ("name,pin\na,123456\n", "run of consecutive digits"),
    ("name,facility code,card\na,35,20508\nb,,20509\n", "Line 3: .* no facility code"),
    ("name,facility code,card\na,35,36:20508\n", "facility code 36, not 35"),
    ("name,from,to\na,2027-02-01,2027-01-01\n", "before the first"),
    ("name,consent\na,2999-01-01\n", "in the future"),
    ("name,consent,consent note\na,,signed\n", "consent note but no consent"),
    ("id,card\n7,42\n", "id 7, and a new person needs a name"),
    ("name,group,door,schedule\na,g,all,always\n", 'Unknown columns .* "name"'),
    ("group,door\ng,\n", "door is empty"),
    ("group,door,schedule\ng,all,\n", "schedule is empty"),
    (b"PK\x03\x04", "cannot be read as"),
    (b"\xd0\xcf\x11\xe0" + bytes(600), "cannot be read as"),
    (build_xlsx(Staff=[["name", "card"], ["a", 12345678901234567]]), "not a card number"),
    (build_xlsx(Staff=[["name"], ["a"]], Leavers=[["name"], ["b"]]), '"Staff", "Leavers"'),
    ("\ufeff\r\n", "file is empty"),
    ("a,b\n1,2\n", "No header"),
    ("name,groups\na," + "g;" * 2001, "over 4,000 characters under groups"),
    ("name" + "," * 999 + "\n" + "a,\n" * 10_001, "over 10,000,000 cells"),
    ("name,cards\na," + ";".join(map(str, range(1, 102))), "at most 100 cards"),
    (
        "schedule,hours\n" + "".join(f"s,08:{n // 2:02}-2{n % 2}:00\n" for n in range(72)),
        "at most 500 time ranges",
    ),
    ("name\n", "no rows"),
    ("name\n" + "x" * 201, "at most 200"),
    ("name\n" + "," * 1000, "columns"),
]


@pytest.mark.parametrize(("content", "cause"), INVALID_TABLES, ids=[cause for _, cause in INVALID_TABLES])
def test_import_invalid_table_names_cause_and_changes_nothing(site, content, cause):
    with pytest.raises(EdgefaceError, match=cause):
        import_table(site, content)
    assert not list_stored(site)
    assert not site.db.execute("SELECT * FROM groups").fetchall()


def test_read_table_over_limit_raises(monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 10)
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zip_file:
        zip_file.writestr("xl/sharedStrings.xml", bytes(workbooks.MAX_UNCOMPRESSED_BYTES + 1))
    sparse_workbook = openpyxl.Workbook()
    sparse_workbook.active["A1"] = sparse_workbook.active["Z1048576"] = "name"
    for content, cause in [
        (bytes(spreadsheets.MAX_BYTES + 1), "over 50 MB"),
        (b"name\nAnn" + b"\n" * 45_000_000, "lines"),
        (b"name\n" + b"a\n" * 11, "over 10 rows"),
        (archive.getvalue(), "uncompressed"),
        (build_xlsx(Staff=[["name"], {"XFD": "x"}]), "1,000 columns"),
        (save_to_bytes(sparse_workbook), "MB of memory"),
    ]:
        with pytest.raises(EdgefaceError, match=cause):
            tables.read_table(content, ImportOptions(), {})


def test_import_options_resolve_encoding_dates_and_sheet(site):
    content = "First name,Name,Until\nŁucja,Żak,01/02/2027\n".encode("cp1250")
    import_table(site, content, encoding="windows-1250", date_order=DateOrder.DAY_FIRST)
    import_table(site, build_xlsx(Leavers=[["name"], ["b"]], Staff=[["name"], ["a"]]), sheet_name="staff")
    assert list_stored(site) == [("a", [], [], None, False), ("Łucja Żak", [], [], date(2027, 2, 1), False)]


def test_import_merged_cell_applies_to_each_row(site):
    import_table(site, build_xlsx("B2:B3", Staff=[["name", "status"], ["a", "Left"], ["b"], ["c", "Active"]]))
    assert [person.suspended for person in list_people(site)] == [True, True, False]


@pytest.mark.parametrize(
    "heading", ["Gruppe", "Department", "Zone", "Banned", "Left company", "Lab", "Notes"]
)
def test_import_unknown_column_with_data_stops(site, heading):
    with pytest.raises(tables.UnmappedColumnsError) as error:
        import_table(site, f"Name,Email,{heading}\nAnn,a@example.org,\nBob,,Y\n")
    assert error.value.columns == {heading: "Y"}
    assert not list_stored(site)


def test_import_column_mappings_apply_and_are_remembered(site):
    header = "Mitarbeiter,Department,Access (Lab),Access (Roof),Banned,Left company,Exit,Desk\n"
    column_fields = {
        "Mitarbeiter": "name",
        "department": "group",
        "Access (Lab)": "group:Lab",
        "Access (Roof)": "group:Roof",
        "Banned": "suspended",
        "Left company": "suspended",
        "Exit": "last_day",
        "Desk": "ignore",
    }
    import_table(
        site, f"{header}Ann,Sales,Y,N,N,N,,4\nBob,,N,,N,Y,2027-05-01,5\n", column_fields=column_fields
    )
    plan = import_table(site, f"{header}Ann,Sales,N,Y,,,,4\n")
    assert list_stored(site) == [
        ("Ann", ["Roof", "Sales"], [], None, False),
        ("Bob", [], [], date(2027, 5, 1), True),
    ]
    assert {'Ignored the column "Desk".', 'Read the column "Department" as groups.'} <= set(plan.notes)
    assert not any(person.all_doors for person in list_people(site))


def test_import_ignored_column_is_remembered_only_for_its_table_kind(site):
    import_table(site, "name,schedule\nAnn,part time\n", column_fields={"schedule": "ignore"})
    with pytest.raises(EdgefaceError, match="no schedule named"):
        import_table(site, "group,door,schedule\nStaff,all,Days\n")


@pytest.mark.parametrize(
    ("columns", "cells", "expected"),
    [
        ("Facility code,Card number", "35,20508", ["35:20508"]),
        ("Facility code,Card number", "035,2314268", ["35:20508"]),
        ("Facility code,Card number", "35,0", []),
        ("Card", "35|20508", ["35:20508"]),
        ("Card", "0", []),
        ("Card", "12345; 23456", ["12345", "23456"]),
        ("Card", '"0000001, 123,45678"', ["1", "123:45678"]),
        ("Card", '"0008106606 123,45678"', ["123:45678"]),
        ("Card", "1234567|7654321", ["1234567", "7654321"]),
        ("Card 1,Card 2", "17.0,18", ["17", "18"]),
    ],
)
def test_import_card_notation_gives_reader_values(site, columns, cells, expected):
    import_table(site, f"Name,{columns}\nAnn,{cells}\n")
    assert sorted(map(parse_card_number, list_people(site)[0].cards)) == list(
        map(parse_card_number, expected)
    )


def test_import_rule_tables_build_door_rules(site):
    door_id = add_offline_door(site, "Front")
    for content in [
        'Schedule,Hours,On holidays\nDays,"mon,tue 08:00-18:00",yes\ndays,sat 9am-1pm,yes',
        "Date,Holiday\n25 Dec 2027,Christmas",
        "Group,Door,Schedule\nStaff,front,Days",
        "Door,Mode,Unlocked hours\nFront,Face + PIN,Days",
        "Name,Group,PIN,Duress PIN,Consent\nA,Staff,007319,007320,2026-12-01",
    ]:
        assert import_table(site, content).has_changes
        assert not import_table(site, content).has_changes
    rules = build_rules(site, door_id)
    (subject,), (schedule,) = rules.subjects, rules.schedules.values()
    assert (rules.mode, rules.holidays) == (Mode.FACE_AND_PIN, {date(2027, 12, 25)})
    assert (format_spans(schedule.spans), schedule.on_holidays) == (
        "mon,tue 08:00-18:00; sat 09:00-13:00",
        True,
    )
    assert rules.unlocked_hours == schedule
    assert [subject.pin_hash, subject.duress_hash] == [
        compute_pin_hash(site, pin) for pin in ("007319", "007320")
    ]
    assert get_person_by_name(site, "a").consent_day == date(2026, 12, 1)


def test_import_permit_rows_combine_and_replace_stored_schedules(site):
    add_offline_door(site, "Front")
    import_table(site, "schedule,hours\nDays,mon 08:00-18:00\nNights,mon 22:00-06:00")
    import_table(site, "group,door\nStaff,Front")
    plan = import_table(site, "group,door,schedule\nStaff,Front,Days\nStaff,Front,Nights")
    assert plan.entries[0].details == ("gains Front, Days", "gains Front, Nights", "loses Front, any time")
    assert plan.needs_confirmation


def test_import_ends_lockdown_only_with_readmit(site):
    door_id = add_offline_door(site, "Front")
    import_table(site, "door,lockdown\nFront,yes")
    assert "1 skipped" in import_table(site, "door,lockdown\nFront,no").summary
    assert build_rules(site, door_id).lockdown
    import_table(site, "door,lockdown\nFront,no", readmit=True)
    assert not build_rules(site, door_id).lockdown


@given(st.text('name,card;"\n\r\t0 \0é', max_size=40))
def test_read_table_arbitrary_text_returns_rows_or_error(body):
    try:
        result = tables.read_table(f"name,card\n{body}".encode(), ImportOptions(), {})
    except EdgefaceError as error:
        assert "Line" in str(error) or "columns" in str(error) or "UTF-8" in str(error)
    else:
        assert all(row.cells for row in result.rows)
