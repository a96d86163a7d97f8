"""The files of USB sync. Each door has its own, encrypted for that door and its site."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from edgeface.errors import EdgefaceError
from edgeface.protocol.identity import Identity, compute_fingerprint
from edgeface.storage.encrypted import read_encrypted

PAIRING_CERTIFICATE_SUFFIX = ".offer"


def get_exchange_directory(usb_directory: Path) -> Path:
    if not usb_directory.is_dir():
        raise EdgefaceError(f"{usb_directory} is not a directory. Is the drive mounted?")
    directory = usb_directory / "edgeface-v1"
    directory.mkdir(exist_ok=True)
    return directory


class UsbFiles:
    """One door's files."""

    def __init__(self, usb_directory: Path, door_certificate: str) -> None:
        self.directory = get_exchange_directory(usb_directory)
        stem = self.directory / compute_fingerprint(door_certificate)[:8].hex()
        self.site_certificate = stem.with_suffix(".site")
        self.request = stem.with_suffix(".request")
        self.bundle = stem.with_suffix(".bundle")
        self.response = stem.with_suffix(".answer")

    def get_model_path(self, network: str) -> Path:
        return self.directory / f"{network}.onnx"


def derive_file_key(path: Path, identity: Identity, other_certificate: str) -> bytes:
    """Each file suffix has a separate key, so that one file cannot be substituted for another."""
    return identity.derive_shared_key(other_certificate, f"stick {path.suffix}")


def decrypt_records(file: BinaryIO, key: bytes, max_bytes: int) -> Iterator[bytes]:
    return read_encrypted(
        file, key, max_bytes, f"{file.name} is altered, truncated, too large or another site's."
    )


def decrypt_record(file: BinaryIO, key: bytes, max_bytes: int) -> bytes:
    return b"".join(itertools.islice(decrypt_records(file, key, max_bytes), 2))
