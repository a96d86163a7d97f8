"""Encrypted files of any size: one Fernet token a line, numbered to detect reordering and truncation."""

import itertools
import secrets
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from cryptography.fernet import Fernet, InvalidToken

from edgeface.errors import EdgefaceError

# The file's random id, the record's index, and whether it is the end-of-file marker.
_RECORD_HEADER = struct.Struct(">16sQ?")


class DecryptionError(EdgefaceError):
    pass


def write_encrypted(file: BinaryIO, key: bytes, records: Iterable[bytes]) -> None:
    fernet, file_id = Fernet(key), secrets.token_bytes(16)
    for index, record in enumerate(itertools.chain(records, [None])):
        # Fernet's time stamp is not used, because a door's clock cannot be relied on.
        token = fernet.encrypt_at_time(
            _RECORD_HEADER.pack(file_id, index, record is None) + (record or b""), 0
        )
        file.writelines([token, b"\n"])


def read_encrypted(file: BinaryIO, key: bytes, max_record_bytes: int, error_message: str) -> Iterator[bytes]:
    """Yield the decrypted records, and raise DecryptionError(`error_message`) at the first bad one."""
    fernet, first_id = Fernet(key), None
    max_line_bytes = max_record_bytes * 4 // 3 + 256
    for expected_index in itertools.count():
        line = file.readline(max_line_bytes)
        try:
            plaintext = fernet.decrypt(line) if line.endswith(b"\n") else b""
            file_id, index, is_last = _RECORD_HEADER.unpack_from(plaintext)
        except (InvalidToken, struct.error):
            break
        first_id = first_id or file_id
        if (file_id, index) != (first_id, expected_index):
            break
        if is_last:
            return
        yield plaintext[_RECORD_HEADER.size :]
    raise DecryptionError(error_message)
