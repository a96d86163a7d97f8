"""Targets for what operators type, upload and post to the API."""

import io
import json
import zipfile
from contextlib import suppress
from functools import cache
from zoneinfo import ZoneInfo

import openpyxl
import xlwt
from flask.testing import FlaskClient
from odf import opendocument, table, text

from edgeface.access import credentials, schedules
from edgeface.devices import wiegand
from edgeface.errors import EdgefaceError
from edgeface.management import dates
from edgeface.management.importing import cells, importer, workbooks
from edgeface.management.importing.options import ImportOptions
from edgeface.management.services import events, groups, people, tokens
from edgeface.management.web.app import create_server_app
from edgeface.site.accounts import Role
from edgeface.site.database import Site
from edgeface.site.people import get_person
from tools.harness.sites import create_synthetic_site
from tools.stress.fuzz.target import FuzzTarget, create_temporary_directory, decode_text

_TIME_ZONE = ZoneInfo("Europe/Paris")
_SHEET_ROWS = (
    ("Name", "Employee ID", "Facility code", "Card number", "Groups", "Last day"),
    ("Zoë Lee", "1042", "35", "20508", "Staff", "2030-03-31"),
    ("Lee, Bob", "1043", "", "0008106606", "n/a", ""),
)


@cache
def _get_site() -> Site:
    site = create_synthetic_site(create_temporary_directory())
    groups.create_group(site, "Staff")
    return site


def fuzz_schedule(data: bytes) -> None:
    try:
        spans = schedules.parse_spans(decode_text(data))
    except schedules.ScheduleError:
        return
    assert schedules.parse_spans(schedules.format_spans(spans)) == spans


def fuzz_card(data: bytes) -> None:
    """The input is a card cell, optionally followed by a tab and a facility code."""
    cell, _, facility_code = decode_text(data).partition("\t")
    cards = []
    with suppress(EdgefaceError):
        cards.append(credentials.normalize_card(cell))
    with suppress(EdgefaceError):
        cards += cells.parse_cards(cell, facility_code or None)
    for card in cards:
        value = credentials.parse_card_number(card)
        assert value > 0
        assert credentials.parse_card_number(credentials.format_card(value)) == value
        assert wiegand.decode_frame(wiegand.encode_frame(wiegand.Card(value))) == wiegand.Card(value)


def fuzz_time(data: bytes) -> None:
    """The input is a time, optionally followed by a tab and an end time."""
    start_text, _, end_text = decode_text(data).partition("\t")
    with suppress(EdgefaceError):
        day = dates.parse_date(start_text, dates.DateOrder.DAY_FIRST)
        assert dates.parse_date(day.isoformat()) == day
    with suppress(EdgefaceError):
        dates.parse_period(start_text, end_text or start_text, _TIME_ZONE)
    with suppress(EdgefaceError):
        events.build_filter(_get_site(), since=start_text, until=end_text)


def fuzz_spreadsheet(data: bytes) -> None:
    """Parse a file and plan its import, which must leave the site unchanged."""
    site = _get_site()
    path = site.directory / "input"
    path.write_bytes(data)
    with suppress(EdgefaceError):
        importer.plan_import(site, importer.parse_import(site, path, ImportOptions())).format_lines()
    assert not site.db.in_transaction
    assert not site.db.execute("SELECT 1 FROM subjects WHERE name != 'API subject'").fetchone()


def fuzz_workbook(data: bytes) -> None:
    """Call the reader in process. The importer runs it in a child process, which is too slow to fuzz."""
    with suppress(EdgefaceError):
        workbooks._read_sheets(data)


def create_text_sheet_seeds() -> list[bytes]:
    return [
        "".join(delimiter.join(f'"{cell}"' for cell in row) + "\r\n" for row in _SHEET_ROWS).encode(encoding)
        for delimiter, encoding in ((",", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-16"))
    ]


def create_workbook_seeds() -> list[bytes]:
    """Return the sample rows as .xlsx, .ods and .xls."""
    xlsx, ods, xls = openpyxl.Workbook(), opendocument.OpenDocumentSpreadsheet(), xlwt.Workbook()
    ods_sheet, xls_sheet = table.Table(name="People"), xls.add_sheet("People")
    ods.spreadsheet.addElement(ods_sheet)
    for row_index, row in enumerate(_SHEET_ROWS):
        xlsx.active.append(row)
        ods_sheet.addElement(ods_row := table.TableRow())
        for column_index, value in enumerate(row):
            xls_sheet.write(row_index, column_index, value)
            ods_row.addElement(ods_cell := table.TableCell(valuetype="string"))
            ods_cell.addElement(text.P(text=value))
    files = [io.BytesIO() for _ in range(3)]
    for workbook, file in zip((xlsx, ods, xls), files, strict=True):
        workbook.save(file)
    return [file.getvalue() for file in files]


@cache
def _list_workbook_parts() -> list[tuple[dict[str, bytes], str]]:
    """Return the members of the .xlsx and .ods seeds, each with the name of its sheet's XML."""
    archives = [zipfile.ZipFile(io.BytesIO(seed)) for seed in create_workbook_seeds()[:2]]
    members = [{name: archive.read(name) for name in archive.namelist()} for archive in archives]
    return list(zip(members, ("xl/worksheets/sheet1.xml", "content.xml"), strict=True))


def fuzz_sheet_xml(data: bytes) -> None:
    """Place the input inside a valid archive, because the ZIP checksum rejects mutations of a whole file."""
    members, sheet_name = _list_workbook_parts()[b"office:" in data]
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in (members | {sheet_name: data}).items():
            archive.writestr(name, content)
    fuzz_workbook(file.getvalue())


@cache
def _get_api_client() -> tuple[FlaskClient, str]:
    site = _get_site()
    app = create_server_app(site.directory, b"key")
    app.testing = True  # An unhandled exception propagates.
    client = app.test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {tokens.create_token(site, 'fuzz', Role.OPERATOR)}"
    return client, people.create_person(site, "API subject")


def fuzz_api_body(data: bytes) -> None:
    """Send the input to each kind of JSON route. It must cause no server error and no implicit grant."""
    site, (client, subject_id) = _get_site(), _get_api_client()
    person_path = f"/people/{subject_id}"
    routes = [
        ("PATCH", person_path),
        ("POST", f"{person_path}/cards"),
        ("POST", "/guests"),
        ("PUT", "/lockdown"),
    ]
    for method, path in routes:
        response = client.open(f"/api/v1{path}", method=method, data=data, content_type="application/json")
        assert response.status_code < 500
        assert response.is_json
    if get_person(site, subject_id).all_doors:
        assert json.loads(data)["all_doors"] is True
    site.db.execute("DELETE FROM subjects WHERE id != ?", (subject_id,))
    site.db.execute("DELETE FROM cards")
    people.update_person(site, subject_id, {"name": "API subject", "group_ids": []})


def create_api_seeds() -> list[bytes]:
    bodies = [
        {"name": "Zoë", "external_id": "7", "cards": ["35:20508"], "last_day": "2030-03-31", "group_ids": []},
        {"all_doors": False, "suspended": True, "consent_day": "2026-01-01", "consent_note": "form"},
        {"name": "Guest", "valid_from": "2030-01-01T08:00Z", "valid_until": "2030-01-02T08:00+01:00"},
        {"number": "0x2C9B4472"},
        {"active": True},
    ]
    return [json.dumps(body).encode() for body in bodies]


TARGETS = {
    "api-body": FuzzTarget(fuzz_api_body, create_api_seeds),
    "card": FuzzTarget(
        fuzz_card,
        lambda: [b"20508\t35", b"35|20508; 0x2C9B4472", b'="0008106606"', b"123,45678", b"2C:9B:44:72"],
    ),
    "csv": FuzzTarget(fuzz_spreadsheet, create_text_sheet_seeds),
    "schedule": FuzzTarget(
        fuzz_schedule,
        lambda: [
            b"mon-fri 08:00-18:00; sat 22:00-06:00",
            b"weekends 9am to 12 noon, 1:30pm-midnight",
            b"tue all day",
        ],
    ),
    "sheet-xml": FuzzTarget(
        fuzz_sheet_xml, lambda: [members[name] for members, name in _list_workbook_parts()]
    ),
    "time": FuzzTarget(
        fuzz_time,
        lambda: [
            b"2027-03-28T02:30+01:00\t9999-12-31",
            b"31/03/27",
            b"now\t2h",
            b"tomorrow 9am\t5:30 pm",
            b"1 Mar 2027",
        ],
    ),
    "workbook": FuzzTarget(fuzz_workbook, create_workbook_seeds),
}
