"""Creating and opening a site, and its settings."""

import json
import secrets
import sqlite3
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self
from zoneinfo import ZoneInfo

from edgeface.errors import EdgefaceError
from edgeface.site.name_keys import build_search_key
from edgeface.storage.database import open_database, run_transaction
from edgeface.vision.pipeline_config import PipelineConfig

DATABASE_NAME = "site.db"
MODELS_NAME = "models"
DEFAULT_RETENTION_DAYS = 90
_SCHEMA_DIRECTORY = Path(__file__).with_name("schema")


def generate_id() -> str:
    """Return a random, opaque id."""
    return secrets.token_hex(8)


class DamagedSiteError(EdgefaceError):
    def __init__(self, directory: Path, cause: object) -> None:
        super().__init__(
            f"{directory / DATABASE_NAME} is damaged ({cause}). The doors keep their last bundle. "
            "Rename the site directory, and restore your newest backup with `edgeface-enroll restore FILE`. "
            "With no backup, run `edgeface-enroll init`, then enroll everyone and pair the doors again."
        )


def is_corruption_error(error: BaseException | None) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def require_no_site(directory: Path) -> None:
    if (directory / DATABASE_NAME).exists():
        raise EdgefaceError(f"{directory} already holds a site. See `edgeface-enroll template --help`.")


class Site:
    """One connection to a site's database. Each thread opens its own."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.db = open_database(directory / DATABASE_NAME, _SCHEMA_DIRECTORY)
        try:
            self._fill_search_keys()
        except BaseException:
            self.db.close()
            raise

    def _fill_search_keys(self) -> None:
        """Complete the migration to schema version 2."""
        query = "SELECT id, name FROM subjects WHERE search_key IS NULL"
        if self.db.execute(f"{query} LIMIT 1").fetchall():
            with self.write() as db:
                rows = [(build_search_key(name), subject_id) for subject_id, name in db.execute(query)]
                db.executemany("UPDATE subjects SET search_key = ? WHERE id = ?", rows)

    @staticmethod
    def is_site(directory: Path) -> bool:
        return (directory / DATABASE_NAME).is_file()

    @classmethod
    def open(cls, directory: Path) -> Self:
        if not cls.is_site(directory):
            raise EdgefaceError(
                f"There is no site in {directory}. Run `edgeface-enroll init`, or give --site."
            )
        if not (directory / DATABASE_NAME).stat().st_size:
            # SQLite would treat it as a new database, and the next sync would empty every door.
            raise DamagedSiteError(directory, "the file is empty")
        try:
            return cls(directory)
        except sqlite3.DatabaseError as error:
            if is_corruption_error(error):
                raise DamagedSiteError(directory, error) from error
            raise

    @classmethod
    def create(
        cls, directory: Path, pipeline_config: PipelineConfig, extractor_id: str, time_zone: str = "UTC"
    ) -> Self:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(dir=directory) as temporary_directory:
            with cls(Path(temporary_directory)) as site:
                site.configure(
                    site_id=generate_id(),
                    template=pipeline_config.template,
                    detector=pipeline_config.detector,
                    extractor_id=extractor_id,
                    time_zone=time_zone,
                    pin_salt=secrets.token_hex(16),
                )
            require_no_site(directory)
            Path(temporary_directory, DATABASE_NAME).rename(directory / DATABASE_NAME)
        return cls(directory)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self.db.close()
        if is_corruption_error(error):
            raise DamagedSiteError(self.directory, error) from error

    def check(self) -> None:
        """Read the whole database, and raise DamagedSiteError at the first structural error."""
        (result,) = self.db.execute("PRAGMA integrity_check(1)").fetchone()
        if result != "ok":
            raise DamagedSiteError(self.directory, result.splitlines()[-1])
        if self.db.execute("PRAGMA foreign_key_check").fetchone():
            raise DamagedSiteError(self.directory, "a foreign key refers to a missing row")

    def write(self) -> AbstractContextManager[sqlite3.Connection]:
        """Begin a write transaction, or join the open one."""
        # An import joins ten times a row, and a generator's context manager is several times slower.
        return nullcontext(self.db) if self.db.in_transaction else run_transaction(self.db)

    def get_setting(self, name: str, default: Any = None) -> Any:
        row = self.db.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
        return default if row is None else json.loads(row[0])

    def configure(self, **settings: object) -> None:
        with self.write() as db:
            rows = [(name, json.dumps(value)) for name, value in settings.items()]
            db.executemany("REPLACE INTO settings VALUES (?, ?)", rows)

    @property
    def pipeline_config(self) -> PipelineConfig:
        return PipelineConfig.from_names(self.get_setting("template"), self.get_setting("detector"))

    @property
    def time_zone(self) -> ZoneInfo:
        return ZoneInfo(self.get_setting("time_zone"))

    @property
    def retention_days(self) -> int:
        """The retention period of events, at the site and on the doors."""
        return int(self.get_setting("retention_days", DEFAULT_RETENTION_DAYS))

    @property
    def models_directory(self) -> Path:
        return self.directory / MODELS_NAME
