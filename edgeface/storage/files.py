"""Files that are private to their owner and replaced atomically."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from edgeface.errors import EdgefaceError

_BLOCK_BYTES = 1 << 20
_DRAFT_SUFFIX = ".edgeface-draft"
_PROTECTED_SIGNATURES = {
    b"SQLite format 3": "a database",
    b"edgeface backup": "a backup",
    b"edgeface bundle": "a door's bundle",
    b"-----BEGIN ": "a key or certificate",
}
_SITE_MARKER_NAME = "site.db"
_SITE_NAME_PREFIXES = (_SITE_MARKER_NAME, "identity.pem", "models/", "local/", "server/")


def open_private(path: Path) -> BinaryIO:
    """Open `path` for writing. A new file gets mode 0600."""
    return open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600))


def get_draft_path(path: Path) -> Path:
    """Return the temporary file of `replace_atomically`. Its name is fixed, so crashes leave at most one."""
    return path.with_name(path.name + _DRAFT_SUFFIX)


@contextmanager
def replace_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a private file that durably replaces `path` on success. Callers must not run concurrently."""
    draft_path = get_draft_path(path)
    erase_file(draft_path)
    try:
        with open_private(draft_path) as file:
            yield file
            flush_to_disk(file)
        rename_durably(draft_path, path)
    finally:
        draft_path.unlink(missing_ok=True)


@contextmanager
def create_draft(path: Path) -> Iterator[Path]:
    """Yield a new private file with a unique name beside `path`, and delete it unless it was renamed."""
    if not path.parent.is_dir():
        raise EdgefaceError(f"Cannot write {path}: the directory {path.parent} does not exist.")
    descriptor, draft_name = tempfile.mkstemp(_DRAFT_SUFFIX, ".", path.parent)
    os.close(descriptor)
    try:
        yield Path(draft_name)
    finally:
        Path(draft_name).unlink(missing_ok=True)


@contextmanager
def open_output(path: Path) -> Iterator[BinaryIO]:
    """Yield a private file that replaces the user-named `path` on success, and leaves nothing on failure.

    A pipe or device is written directly. Raises EdgefaceError if `path` is a directory, one of a site's
    own files, a database, a key or a backup.
    """
    if path.is_dir():
        raise EdgefaceError(f"{path} is a directory. Name a file.")
    if path.exists() and not path.is_file():
        with path.open("wb") as stream:
            yield stream
        return
    target_path = path.resolve()
    require_unreserved_path(target_path)
    prefix = read_prefix(target_path, 16) if target_path.exists() else b""
    for signature, description in _PROTECTED_SIGNATURES.items():
        if prefix.startswith(signature):
            raise EdgefaceError(f"{path} is {description} and will not be overwritten. Name another file.")
    with create_draft(target_path) as draft_path:
        with draft_path.open("wb") as file:
            yield file
            flush_to_disk(file)
        rename_durably(draft_path, target_path)


def require_unreserved_path(path: Path) -> None:
    """Raise EdgefaceError if the resolved `path` is a name that a site uses, existing or not."""
    for directory in path.parents[:3]:
        relative_name = path.relative_to(directory).as_posix().lower()
        if relative_name.startswith(_SITE_NAME_PREFIXES) and (directory / _SITE_MARKER_NAME).exists():
            raise EdgefaceError(f"{path} is one of the site's own files. Name another file.")


def rename_durably(source_path: Path, target_path: Path) -> None:
    """Replace `target_path` so that the rename survives a power cut."""
    source_path.replace(target_path)
    if os.name == "posix":
        descriptor = os.open(target_path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_private(path: Path, content: bytes) -> None:
    with replace_atomically(path) as file:
        file.write(content)


def flush_to_disk(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def overwrite_with_zeros(file: BinaryIO) -> None:
    """Fill an open file with zeros, so that undeleting it recovers nothing."""
    # This fails on a full copy-on-write file system, which must not prevent the deletion.
    with suppress(OSError):
        size = os.fstat(file.fileno()).st_size
        for offset in range(0, size, _BLOCK_BYTES):
            file.write(bytes(min(_BLOCK_BYTES, size - offset)))
        flush_to_disk(file)


def erase_file(path: Path) -> None:
    """Overwrite and delete `path`, if it exists."""
    with suppress(FileNotFoundError):
        with path.open("r+b", buffering=0) as file:
            overwrite_with_zeros(file)
        path.unlink()


def get_file_signature(path: Path) -> tuple[int, ...]:
    """Return the inode, modification time and size of `path`, or () if it does not exist."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return ()
    return status.st_ino, status.st_mtime_ns, status.st_size


def read_prefix(path: Path, max_bytes: int) -> bytes:
    with path.open("rb") as file:
        return file.read(max_bytes)
