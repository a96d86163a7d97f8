"""The importer's three steps. Call each outside a transaction.

A plan is the import itself, rolled back, so it shows exactly the changes and errors that applying it gives.
"""

import sqlite3
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from edgeface.errors import EdgefaceError
from edgeface.management.importing import spreadsheets
from edgeface.management.importing.columns import GROUP_PREFIX, PEOPLE
from edgeface.management.importing.options import ImportOptions
from edgeface.management.importing.people import PeopleImport, list_pending_photos
from edgeface.management.importing.photo_files import (
    MAX_FILES,
    PhotoLocator,
    is_photo_name,
    read_photo_directory,
)
from edgeface.management.importing.plan import ImportPlan, PlanEntry
from edgeface.management.importing.records import PersonRecord, parse_records
from edgeface.management.importing.rules import RulesImport
from edgeface.management.importing.tables import Table, read_table
from edgeface.management.progress import Progress, ignore_progress
from edgeface.management.services.enrollment import extract_samples, hash_photos
from edgeface.management.services.templates import require_pipeline_config
from edgeface.site.change_log import record_change
from edgeface.site.database import Site
from edgeface.site.erasure import rewrite_personal_tables
from edgeface.storage.files import read_prefix
from edgeface.vision.pipeline_config import PipelineConfig

_MAPPINGS_SETTING = "import_columns"
_CACHE_KILOBYTES = 128 * 1024


class PlanChangedError(EdgefaceError):
    """The site changed between `plan_import` and `apply_import`."""


@dataclass
class ImportSource:
    """A parsed spreadsheet or photo directory. Planning and applying it read no file."""

    options: ImportOptions
    pipeline_config: PipelineConfig
    table: Table | None = None
    records: list[PersonRecord] = field(default_factory=list)
    skipped_paths: list[PlanEntry] = field(default_factory=list)


def find_upload_source(directory: Path) -> Path:
    """Return the one spreadsheet among the uploads in `directory`, or else the directory of photos."""
    entries = list(directory.iterdir())
    if len(entries) == 1 and entries[0].is_dir():
        directory, entries = entries[0], list(entries[0].iterdir())
    # Beside other files, a .txt file is more likely a note than a table.
    suffixes = spreadsheets.SPREADSHEET_SUFFIXES - ({".txt"} if len(entries) > 1 else set())
    sheets = [
        path for path in entries if path.suffix.lower() in suffixes and not path.name.startswith((".", "~$"))
    ]
    if len(sheets) > 1:
        raise EdgefaceError(f"There are {len(sheets)} spreadsheets. Import one at a time.")
    return sheets[0] if sheets else directory


def parse_import(
    site: Site, path: Path, options: ImportOptions, progress: Progress = ignore_progress
) -> ImportSource:
    """Read the spreadsheet or photo directory at `path`, hash its PINs and extract its faces."""
    if not path.exists():
        raise EdgefaceError(f"{path} does not exist.")
    source = ImportSource(options, site.pipeline_config)
    if path.is_dir():
        source.records, source.skipped_paths = read_photo_directory(site, path)
    else:
        if is_photo_name(path.name):
            raise EdgefaceError("This is a photo. Add it to a person, or import a directory of photos.")
        data = read_prefix(path, spreadsheets.MAX_BYTES + 1)
        source.table = table = read_table(data, options, site.get_setting(_MAPPINGS_SETTING, {}))
        if not table.rows:
            raise EdgefaceError("The file has a header but no rows.")
        if table.layout == PEOPLE:
            source.records = parse_records(site, table, options.date_order, progress)
        elif options.defaults:
            raise EdgefaceError(
                f"Access and consent apply to people, but this is a table of {table.layout.kind}."
            )
        if sum(len(record.photo_names) for record in source.records) > MAX_FILES:
            raise EdgefaceError(f"The table names over {MAX_FILES:,} photos. Split it.")
        locator = PhotoLocator(path.parent, allow_external=options.allow_external_photos)
        for record in source.records:
            record.photos = hash_photos(locator.locate_photos(record.photo_names))
    if any(record.photos for record in source.records):
        source.pipeline_config = require_pipeline_config(site)
        photos = list_pending_photos(site, source.records, options.readmit)
        extract_samples(site, source.pipeline_config, photos, progress)
    return source


def plan_import(site: Site, source: ImportSource) -> ImportPlan:
    """Return what `apply_import` would do, or raise its error. The site is unchanged."""
    with _begin_import(site) as db:
        plan = _run_import(site, source, store_photos=False)
        db.rollback()
    return plan


def apply_import(site: Site, source: ImportSource, fingerprint: str | None = None) -> ImportPlan:
    """Apply `source` in one transaction, and return what was done.

    Raise PlanChangedError if `fingerprint` is given and is not that of the resulting plan.
    """
    with _begin_import(site):
        plan = _run_import(site, source, store_photos=True)
        if fingerprint not in (None, plan.fingerprint):
            raise PlanChangedError("The site changed after this plan was made, so nothing was imported.")
        if source.table and source.table.mappings:
            mappings = site.get_setting(_MAPPINGS_SETTING, {})
            mappings[plan.kind] = mappings.get(plan.kind, {}) | source.table.mappings
            site.configure(**{_MAPPINGS_SETTING: mappings})
        if plan.has_changes:
            record_change(site, f"{plan.kind}.import", plan.summary)
    if any(record.consent is False for record in source.records):
        rewrite_personal_tables(site)
    return plan


def _begin_import(site: Site) -> AbstractContextManager[sqlite3.Connection]:
    """Enlarge the page cache, because a spill from it blocks every reader until the commit."""
    site.db.execute(f"PRAGMA cache_size=-{_CACHE_KILOBYTES}")
    return site.write()


def _run_import(site: Site, source: ImportSource, *, store_photos: bool) -> ImportPlan:
    table = source.table
    fields, notes = (table.fields, table.notes) if table else (set(), [])
    if table and table.layout != PEOPLE:
        return ImportPlan(table.layout.kind, RulesImport(site, table, source.options).apply_rows(), notes)
    people_import = PeopleImport(
        site,
        source.pipeline_config,
        source.options,
        has_group_column=any(name == "groups" or name.startswith(GROUP_PREFIX) for name in fields),
        store_photos=store_photos,
    )
    entries = people_import.apply_records(source.records)
    return ImportPlan(PEOPLE.kind, entries + source.skipped_paths, people_import.notes + notes)
