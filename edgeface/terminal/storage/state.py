"""A door's state directory. Reading it changes nothing on disk."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

from edgeface.protocol.audit_log import AUDIT_LOG_NAME
from edgeface.protocol.bundle import Bundle, BundleError, unpack_bundle
from edgeface.storage.files import (
    erase_file,
    get_draft_path,
    get_file_signature,
    overwrite_with_zeros,
    write_private,
)


class DoorState:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.models_directory = directory / "models"
        self.snapshots_directory = directory / "snapshots"
        self.audit_path = directory / AUDIT_LOG_NAME
        self.spill_path = directory / "audit.spill"
        self.clock_path = directory / "clock.json"
        self.identity_path = directory / "identity.pem"
        self.pairing_path = directory / "pairing.json"
        self.pending_code_path = directory / "offer.json"
        self.used_entries_path = directory / "used-guests.json"
        self.lockouts_path = directory / "lockouts.json"
        self.bundle_path = directory / "gallery.bundle"
        # A copy of the current bundle. An older one could restore a removed subject's access.
        self.spare_path = directory / "spare.bundle"

    def get_lockdown_path(self, source: str) -> Path:
        return self.directory / f"lockdown.{source}"

    def create_directory(self) -> None:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)

    def create_lock(self) -> BaseFileLock:
        """Return the inter-process lock that guards changes to the pairing and the bundle."""
        self.create_directory()
        return FileLock(self.directory / "state.lock", mode=0o600)

    def get_revision(self) -> tuple[int, ...]:
        """Return a value that changes with the stored bundle, and is empty without one. Costs one stat."""
        return get_file_signature(self.bundle_path)

    def load_bundle(self) -> Bundle | None:
        """Load the bundle or its spare copy. Raise BundleError if both are damaged."""
        # The first copy is retried last, because the first read may have raced with a replacement.
        for path in (self.bundle_path, self.spare_path, self.bundle_path):
            with suppress(BundleError, OSError):
                return unpack_bundle(path.read_bytes())
        if self.bundle_path.exists() or self.spare_path.exists():
            raise BundleError(f"The gallery in {self.directory} is damaged. Run `edgeface-enroll sync`.")
        return None

    def has_matching_copies(self) -> bool:
        """False if one copy of the bundle is damaged or missing, although the other may be usable."""
        try:
            return self.bundle_path.read_bytes() == self.spare_path.read_bytes()
        except OSError:
            return not (self.bundle_path.exists() or self.spare_path.exists())

    def store_bundle(self, packed: bytes) -> None:
        """Replace the bundle atomically, and overwrite every earlier copy."""
        self.create_directory()
        erase_file(get_draft_path(self.spare_path))
        if (
            not self.has_matching_copies()
            and not _is_valid_bundle(self.bundle_path)
            and self.spare_path.exists()
        ):
            self.spare_path.replace(self.bundle_path)
        erase_file(self.spare_path)  # First, because this also frees space on a full disk.
        with ExitStack() as stack:
            # Windows cannot replace an open file.
            can_hold_open = os.name == "posix" and self.bundle_path.exists()
            old_file = (
                stack.enter_context(self.bundle_path.open("r+b", buffering=0)) if can_hold_open else None
            )
            write_private(self.bundle_path, packed)
            if old_file:
                overwrite_with_zeros(old_file)
        with suppress(OSError):  # The door works without the spare, and reports its absence.
            write_private(self.spare_path, packed)

    def erase_bundle(self) -> None:
        """Erase the bundle, and the snapshots that it permitted."""
        for path in (self.spare_path, self.bundle_path):
            erase_file(get_draft_path(path))
            erase_file(path)
        for path in self.snapshots_directory.glob("*"):
            erase_file(path)


def _is_valid_bundle(path: Path) -> bool:
    with suppress(BundleError, OSError):
        return bool(unpack_bundle(path.read_bytes()))
    return False
