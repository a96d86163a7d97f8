"""A whole site as one file, encrypted under a passphrase."""

import base64
import logging
import re
import secrets
import shutil
import sqlite3
import tempfile
import threading
import time
import unicodedata
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import BinaryIO, Self

from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from edgeface.errors import EdgefaceError
from edgeface.management.sync.client import KEY_NAME
from edgeface.models.registry import MODEL_FILES
from edgeface.site.accounts import disable_server_credentials
from edgeface.site.change_log import SYSTEM_ACTOR, record_change, set_actor_context
from edgeface.site.database import DATABASE_NAME, Site
from edgeface.site.doors import mark_doors_unverified
from edgeface.storage import files
from edgeface.storage.encrypted import DecryptionError, read_encrypted, write_encrypted

MIN_PASSPHRASE_LENGTH = 8
DEFAULT_KEEP_COUNT = 14
_MAGIC = b"edgeface backup "
_HEADER = _MAGIC + b"1\n"
_SALT_BYTES = 16
_CHUNK_BYTES = 1 << 20
_EXTRA_FILE_NAMES = (KEY_NAME, *(f"models/{model.name}" for model in MODEL_FILES.values()))
_NIGHTLY_HOUR = 3
_CHECK_INTERVAL_SECONDS = 60
_RETRY_SECONDS = 900

_logger = logging.getLogger(__name__)


def create_backup(site: Site, path: Path, passphrase: str, keep: int | None = None) -> Path:
    """Write a backup to the file `path`, or under a dated name in the directory `path`. Returns its path.

    An earlier backup of this site at `path` is kept under a dated name. Any other file is never replaced.
    `keep` deletes all but that many of this site's dated backups in the directory.
    """
    require_passphrase(passphrase)
    is_dated = path.is_dir()
    directory = path.resolve() if is_dated else path.resolve().parent
    target_path = directory / build_backup_name(site) if is_dated else path.resolve()
    files.require_unreserved_path(target_path)
    if not is_dated:
        _require_replaceable(site, target_path, passphrase)
    checked_signature = files.get_file_signature(target_path)
    with files.create_draft(target_path) as draft_path:
        with draft_path.open("wb") as file:
            write_backup(site, file, passphrase)
            files.flush_to_disk(file)
        with site.write():  # Serves as a lock between concurrent backups.
            if is_dated:
                target_path = _find_unused_path(site, directory, time.time())
            elif target_path.exists():
                if files.get_file_signature(target_path) != checked_signature:
                    _require_replaceable(site, target_path, passphrase)
                _archive_earlier_backup(site, target_path)
            files.rename_durably(draft_path, target_path)
            # The new backup is never pruned, even if a wrong clock gave others later dates.
            earlier_paths = [each for each in list_dated_backups(site, directory) if each != target_path]
            for old_path in earlier_paths[::-1][max(0, keep - is_dated) :] if keep is not None else ():
                old_path.unlink(missing_ok=True)
    return target_path if is_dated else path


def write_backup(site: Site, file: BinaryIO, passphrase: str) -> None:
    require_passphrase(passphrase)
    salt = secrets.token_bytes(_SALT_BYTES)
    file.write(_HEADER + salt)
    write_encrypted(file, _derive_key(passphrase, salt), _iter_records(site))
    # A site on a full disk is the one that most needs a backup.
    with suppress(sqlite3.OperationalError):
        record_change(site, "backup.create")


def require_passphrase(passphrase: str) -> None:
    if len(passphrase) < MIN_PASSPHRASE_LENGTH:
        raise EdgefaceError(f"Choose a passphrase of at least {MIN_PASSPHRASE_LENGTH} characters.")


def build_backup_name(site: Site, at: float | None = None) -> str:
    """Return a file name with the site's id and a UTC time, by default now."""
    moment = datetime.fromtimestamp(time.time() if at is None else at, UTC)
    return f"edgeface-{site.get_setting('site_id')[:8]}-{moment:%Y-%m-%dT%H%M%SZ}.backup"


def list_dated_backups(site: Site, directory: Path) -> list[Path]:
    """Return this site's dated backups in `directory`, oldest first."""
    pattern = re.compile(
        rf"edgeface-{re.escape(site.get_setting('site_id')[:8])}-[\d-]{{10}}T\d{{6}}Z\.backup"
    )
    return sorted(path for path in directory.iterdir() if pattern.fullmatch(path.name))


def restore_backup(path: Path, directory: Path, passphrase: str) -> list[str]:
    """Atomically create a site in a new or empty `directory`. Returns notices for the operator."""
    if directory.exists() and any(directory.iterdir()):
        raise EdgefaceError(f"{directory} is not empty. Restore into a new directory, named with --site.")
    directory = directory.resolve()
    directory.parent.mkdir(parents=True, exist_ok=True)
    with (
        path.open("rb") as file,
        tempfile.TemporaryDirectory(dir=directory.parent, prefix="restoring-") as staging_name,
    ):
        _unpack_records(_read_records(file, passphrase), Path(staging_name))
        with Site.open(Path(staging_name)) as site:
            site.configure(restored_at=time.time())
            mark_doors_unverified(site)
            notices = disable_server_credentials(site)
            record_change(site, "backup.restore")
        directory.mkdir(mode=0o700, exist_ok=True)
        # The database is moved last, because its presence makes the directory a site.
        for entry in sorted(Path(staging_name).iterdir(), key=lambda entry: entry.name == DATABASE_NAME):
            shutil.move(entry, directory)
    return notices


class NightlyBackups:
    """Writes a dated backup whenever there is none since 03:00 in the site's time zone."""

    def __init__(
        self, site_directory: Path, output_directory: Path, passphrase: str, keep: int = DEFAULT_KEEP_COUNT
    ) -> None:
        require_passphrase(passphrase)
        self.error: str | None = None
        self.last_path: Path | None = None
        self._site_directory, self._output_directory = site_directory, output_directory
        self._passphrase, self._keep = passphrase, keep
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run_schedule, name="backups", daemon=True)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.stop()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Wait for a backup in progress to finish."""
        self._stopped.set()
        self._thread.join()

    def create_if_due(self, now: float) -> None:
        with set_actor_context(SYSTEM_ACTOR), Site.open(self._site_directory) as site:
            self._output_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            shifted = datetime.fromtimestamp(now, site.time_zone)
            shifted -= timedelta(hours=_NIGHTLY_HOUR)
            due_at = shifted.replace(hour=_NIGHTLY_HOUR, minute=0, second=0, microsecond=0).timestamp()
            first_name, last_name = build_backup_name(site, due_at), build_backup_name(site, now + 60)
            paths = list_dated_backups(site, self._output_directory)
            recent_paths = [path for path in paths if first_name <= path.name <= last_name]
            self.last_path = (
                recent_paths[-1]
                if recent_paths
                else create_backup(site, self._output_directory, self._passphrase, self._keep)
            )

    def _run_schedule(self) -> None:
        while not self._stopped.is_set():
            try:
                self.create_if_due(time.time())
                self.error = None
            except (EdgefaceError, OSError, sqlite3.Error) as error:
                self.error = str(error)
                _logger.error("The nightly backup failed: %s", error)
            self._stopped.wait(_RETRY_SECONDS if self.error else _CHECK_INTERVAL_SECONDS)


def _find_unused_path(site: Site, directory: Path, at: float) -> Path:
    while (path := directory / build_backup_name(site, at)).exists():
        at += 1
    return path


def _archive_earlier_backup(site: Site, path: Path) -> None:
    dated_path = _find_unused_path(site, path.parent, path.stat().st_mtime)
    try:
        dated_path.hardlink_to(path)  # So that `path` exists throughout.
    except OSError:  # FAT has no hard links.
        path.rename(dated_path)


def _require_replaceable(site: Site, path: Path, passphrase: str) -> None:
    """Raise EdgefaceError unless `path` is absent, or a backup of `site` under `passphrase`."""
    if not path.exists():
        return
    if not path.is_file() or files.read_prefix(path, len(_MAGIC)) != _MAGIC:
        raise EdgefaceError(f"{path} exists and is not a backup. Name another file.")
    # The id is in the settings table, and no row spans two records.
    site_id = site.get_setting("site_id").encode()
    with path.open("rb") as file, suppress(DecryptionError):
        if any(site_id in record for record in _read_records(file, passphrase)):
            return
    raise EdgefaceError(f"{path} is another site's backup, or has another passphrase. Name another file.")


def _derive_key(passphrase: str, salt: bytes) -> bytes:
    # Systems differ in whether they compose accented letters.
    normalized = unicodedata.normalize("NFC", passphrase).encode(errors="surrogateescape")
    return base64.urlsafe_b64encode(Scrypt(salt, length=32, n=2**17, r=8, p=1).derive(normalized))


def _read_records(file: BinaryIO, passphrase: str) -> Iterator[bytes]:
    header = file.read(len(_HEADER))
    if header != _HEADER:
        cause = "from a newer edgeface" if header.startswith(_MAGIC) else "not an edgeface backup"
        raise EdgefaceError(f"{file.name} is {cause}.")
    key = _derive_key(passphrase, file.read(_SALT_BYTES))
    error_message = f"The passphrase is wrong, or {file.name} is damaged or truncated."
    return read_encrypted(file, key, _CHUNK_BYTES + 256, error_message)


def _iter_records(site: Site) -> Iterator[bytes]:
    with _open_database_copy(site) as file:
        yield from _iter_file_records(DATABASE_NAME, file)
    for name in _EXTRA_FILE_NAMES:
        with suppress(FileNotFoundError), (site.directory / name).open("rb") as file:
            yield from _iter_file_records(name, file)


def _iter_file_records(name: str, file: BinaryIO) -> Iterator[bytes]:
    while chunk := file.read(_CHUNK_BYTES):
        yield name.encode() + b"\n" + chunk


@contextmanager
def _open_database_copy(site: Site) -> Iterator[BinaryIO]:
    """Yield a consistent copy of the database, without the snapshots, which would outlive their expiry."""
    path = site.directory / f"copy-{secrets.token_hex(4)}.db"
    path.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as copy, path.open("rb") as file:
            for pragma in ("journal_mode=OFF", "synchronous=OFF", "secure_delete=ON"):
                copy.execute(f"PRAGMA {pragma}")
            # Unlinked while open, except on Windows, so that a crash leaves no second copy of personal data.
            with suppress(PermissionError):
                path.unlink()
            site.db.backup(copy)
            if copy.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                raise EdgefaceError("The site's database is damaged, and must not replace a good backup.")
            copy.execute("DELETE FROM snapshots")
            yield file
    finally:
        path.unlink(missing_ok=True)


def _unpack_records(records: Iterator[bytes], directory: Path) -> None:
    with ExitStack() as stack:
        open_files: dict[str, BinaryIO] = {}
        for record in records:
            encoded_name, _, chunk = record.partition(b"\n")
            name = encoded_name.decode(errors="replace")
            if name not in (DATABASE_NAME, *_EXTRA_FILE_NAMES):
                raise EdgefaceError("The backup holds a file that this edgeface does not know. Upgrade it.")
            if name not in open_files:
                (directory / name).parent.mkdir(mode=0o700, exist_ok=True)
                open_files[name] = stack.enter_context(files.open_private(directory / name))
            open_files[name].write(chunk)
        for file in open_files.values():
            files.flush_to_disk(file)
