import io

import pytest
from cryptography.fernet import Fernet

from edgeface.storage.encrypted import DecryptionError, read_encrypted, write_encrypted

KEY = Fernet.generate_key()
RECORDS = [b"one", b"", b"x" * 1000]


def encrypt_lines():
    file = io.BytesIO()
    write_encrypted(file, KEY, RECORDS)
    return file.getvalue().splitlines(keepends=True)


def decrypt_lines(parts, key=KEY, max_bytes=1000):
    return list(read_encrypted(io.BytesIO(b"".join(parts)), key, max_bytes, "corrupt"))


def test_read_encrypted_returns_written_records():
    assert decrypt_lines(encrypt_lines()) == RECORDS


@pytest.mark.parametrize("order", [(), (0, 1, 2), (0, 2, 3), (1, 0, 2, 3), (0, 0, 1, 2, 3)])
def test_read_encrypted_missing_reordered_or_repeated_line_is_refused(order):
    lines = encrypt_lines()
    with pytest.raises(DecryptionError):
        decrypt_lines(lines[index] for index in order)


def test_read_encrypted_splice_wrong_key_or_oversized_record_is_refused():
    for arguments in (
        [encrypt_lines()[:2] + encrypt_lines()[2:]],
        [encrypt_lines(), Fernet.generate_key()],
        [encrypt_lines(), KEY, 500],
    ):
        with pytest.raises(DecryptionError):
            decrypt_lines(*arguments)
