"""The command that imports people, photos and rules."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from edgeface.commandline import (
    JsonFlag,
    create_app,
    print_json,
    print_message,
    print_warning,
    track_progress,
)
from edgeface.errors import EdgefaceError
from edgeface.management.cli.delivery import NoSyncFlag, deliver_restriction, pause_garbage_collection
from edgeface.management.cli.enrollment import (
    ConsentNote,
    TrustFlag,
    build_update,
)
from edgeface.management.cli.options import AllDoorsFlag, GroupNames, YesFlag, open_site, print_sync_reminder
from edgeface.management.cli.photos import print_identity_warnings, print_photo_results
from edgeface.management.dates import AmbiguousDateError, DateOrder
from edgeface.management.importing.cells import RowsError
from edgeface.management.importing.columns import IGNORE
from edgeface.management.importing.importer import ImportSource, apply_import, parse_import, plan_import
from edgeface.management.importing.options import ImportOptions
from edgeface.management.importing.plan import Action, ImportPlan
from edgeface.management.importing.tables import EncodingError, SheetChoiceError, UnmappedColumnsError
from edgeface.management.services.photo_results import EnrollmentStatus
from edgeface.site.database import Site

app = create_app()

_ADVICE_BY_ERROR_TYPE = {
    AmbiguousDateError: "Or give the order of all dates, with --dates dmy or --dates mdy.",
    EncodingError: "Or give its encoding, such as --encoding windows-1251.",
    SheetChoiceError: "Give it with --sheet NAME.",
    UnmappedColumnsError: 'Use --column "HEADING=FIELD" or --ignore HEADING. For a yes/no column that grants '
    'a group, use --column "HEADING=group:NAME". The site remembers each choice.',
}


@app.command("import")
def import_path(
    context: typer.Context,
    path: Annotated[
        Path,
        typer.Argument(metavar="FILE|DIRECTORY", help="A workbook, a CSV file or a directory of photos."),
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the plan and change nothing.")] = False,
    column_mappings: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="HEADING=FIELD", help="Map a column to a field. Repeatable."),
    ] = None,
    ignored_headings: Annotated[
        list[str] | None, typer.Option("--ignore", metavar="HEADING", help="Ignore a column. Repeatable.")
    ] = None,
    readmit: Annotated[
        bool, typer.Option("--readmit", help="Also undo removals, suspensions, withdrawals and revocations.")
    ] = False,
    group_names: GroupNames = None,
    all_doors: AllDoorsFlag = False,
    consent_note: ConsentNote = None,
    trust: TrustFlag = False,
    sheet_name: Annotated[
        str | None, typer.Option("--sheet", metavar="NAME", help="The workbook's sheet.")
    ] = None,
    date_order: Annotated[
        DateOrder | None, typer.Option("--dates", help="How to read a date like 01/02/2027.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(help="For text that is not UTF-8, UTF-16 or Windows-1252.")
    ] = None,
    yes: YesFlag = False,
    no_sync: NoSyncFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Import people, photos or rules from a spreadsheet or directory."""
    site = open_site(context)
    options = ImportOptions(
        column_fields=_parse_mappings(column_mappings or []) | dict.fromkeys(ignored_headings or [], IGNORE),
        date_order=date_order,
        encoding=encoding,
        sheet_name=sheet_name,
        readmit=readmit,
        trust=trust,
        defaults=build_update(site, group_names, all_doors, consent_note),
        allow_external_photos=True,
    )
    try:
        source = parse_import(site, path, options, track_progress)
        with pause_garbage_collection():
            plan = plan_import(site, source) if dry_run else _confirm_and_apply(site, source, yes)
    except EdgefaceError as error:
        error_types = set(map(type, error.causes if isinstance(error, RowsError) else [error]))
        advice = [text for error_type, text in _ADVICE_BY_ERROR_TYPE.items() if error_type in error_types]
        prefix = f"{path}: " if path.is_file() else ""
        raise EdgefaceError("\n".join([f"{prefix}{error}", *advice])) from None
    _print_plan(plan, path, dry_run, as_json)
    _print_warnings(site, plan, dry_run)
    if path.is_dir() and all(
        entry.action is Action.SKIP and not entry.needs_readmit for entry in plan.entries
    ):
        raise EdgefaceError("No photo could be used, so nothing has changed.")
    if dry_run:
        print_warning("This was a dry run: nothing has changed.")
    elif any(entry.is_restriction for entry in plan.entries):
        deliver_restriction(site, no_sync)
    elif plan.has_changes:
        print_sync_reminder(site)


def _parse_mappings(mappings: list[str]) -> dict[str, str]:
    column_fields = {}
    for mapping in mappings:
        heading, _, field = mapping.rpartition("=")
        if not (heading.strip() and field.strip()):
            raise EdgefaceError(
                f'--column takes HEADING=FIELD, such as "Department=groups", not "{mapping}".'
            )
        column_fields[heading.strip()] = field
    return column_fields


def _confirm_and_apply(site: Site, source: ImportSource, yes: bool) -> ImportPlan:
    """On a terminal, ask before changing anything that exists."""
    if yes or not sys.stdin.isatty():
        return apply_import(site, source)
    plan = plan_import(site, source)
    if plan.needs_confirmation:
        changes = [str(entry) for entry in plan.entries if entry.action is Action.CHANGE]
        print_warning("\n".join([*changes, f"Plan: {plan.summary}"]))
        typer.confirm("Apply it?", abort=True, err=True)
    return apply_import(site, source, plan.fingerprint)


def _print_plan(plan: ImportPlan, path: Path, dry_run: bool, as_json: bool) -> None:
    if not as_json:
        for entry in plan.entries:
            refusals = (
                result
                for result in entry.photo_results
                # The plan's own line gives the cause for a person who is skipped as a whole.
                if result.status is EnrollmentStatus.REFUSED and not result.cause.endswith(entry.details)
            )
            print_photo_results(entry.name, () if entry.needs_readmit else refusals, as_json)
        print_message("\n".join(plan.format_lines()))
    elif path.is_dir() and not dry_run:
        for entry in plan.entries:
            print_photo_results(entry.name, entry.photo_results, as_json)
        print_warning("\n".join(plan.format_lines()))
    else:
        entries = [
            {"name": entry.name, "action": entry.action, "details": entry.details} for entry in plan.entries
        ]
        print_json(
            {"file": str(path), "done": [plan.summary, *plan.notes], "dry_run": dry_run, "plan": entries}
        )


def _print_warnings(site: Site, plan: ImportPlan, dry_run: bool) -> None:
    changed_ids = [
        entry.subject_id
        for entry in plan.entries
        if entry.subject_id and entry.count_photos(EnrollmentStatus.ENROLLED) and not dry_run
    ]
    print_identity_warnings(
        site, changed_ids, (result for entry in plan.entries for result in entry.photo_results)
    )
    if any(entry.needs_readmit for entry in plan.entries):
        print_warning(
            "To undo those removals, suspensions, withdrawals or revocations, import with --readmit."
        )
