"""Uploaded imports between the upload and the confirmation of their plan."""

import secrets
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from werkzeug.datastructures import FileStorage
from werkzeug.security import safe_join

from edgeface.errors import EdgefaceError
from edgeface.management.importing.options import ImportOptions
from edgeface.management.importing.plan import ImportPlan
from edgeface.site.names import NotFoundError

MAX_PENDING_IMPORTS = 4
EXPIRY_SECONDS = 30 * 60
_MAX_PATH_DEPTH = 8


@dataclass
class PendingImport:
    id: str
    upload_directory: TemporaryDirectory[str]
    options: ImportOptions = field(default_factory=ImportOptions)
    example_values: dict[str, str] = field(default_factory=dict)
    """An example cell of each column that needs a mapping, by heading."""
    field_choices: list[str] = field(default_factory=list)
    sheet_names: list[str] = field(default_factory=list)
    error: str | None = None
    pickled_source: bytes | None = None
    plan: ImportPlan | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class PendingImports:
    """The files hold PINs and photos, so they are deleted on completion, on expiry and at exit."""

    def __init__(self) -> None:
        self._imports: dict[str, PendingImport] = {}

    def add_upload(self, files: Iterable[FileStorage]) -> PendingImport:
        """Save `files` under their relative paths. Beyond MAX_PENDING_IMPORTS the oldest is discarded."""
        pending = PendingImport(secrets.token_urlsafe(12), TemporaryDirectory(prefix="edgeface-import-"))
        try:
            for file in files:
                _save_file(file, pending.upload_directory.name)
        except BaseException:
            pending.upload_directory.cleanup()
            raise
        self._imports[pending.id] = pending
        for import_id in list(self._imports)[:-MAX_PENDING_IMPORTS]:
            self.discard_import(import_id)
        timer = threading.Timer(EXPIRY_SECONDS, self.discard_import, [pending.id])
        timer.daemon = True
        timer.start()
        return pending

    def get_import(self, import_id: str) -> PendingImport:
        if (pending := self._imports.get(import_id)) is None:
            raise NotFoundError("That import has finished or expired. Upload the files again to repeat it.")
        return pending

    def discard_import(self, import_id: str) -> None:
        if pending := self._imports.pop(import_id, None):
            with pending.lock:
                pending.upload_directory.cleanup()


def _save_file(file: FileStorage, directory: str) -> None:
    relative_path = file.filename or ""
    target = safe_join(directory, relative_path)
    if target is None or "\0" in target or relative_path.count("/") > _MAX_PATH_DEPTH:
        raise EdgefaceError(f"The file name {relative_path[:200]!r} is not allowed.")
    try:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        with Path(target).open("xb") as output:
            file.save(output)
    except OSError as error:
        raise EdgefaceError(f"Failed to store {relative_path[:200]}: {error.strerror}.") from None
