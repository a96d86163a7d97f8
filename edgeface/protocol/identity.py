"""The key and self-signed certificate that identify a site or a door."""

import base64
import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from edgeface.errors import EdgefaceError
from edgeface.storage.files import write_private

# Certificates are pinned and never expire: a door with a wrong clock must connect to receive the time.
_NOT_BEFORE, _NOT_AFTER = datetime(1950, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)
_PEM = serialization.Encoding.PEM
_SIGNED_PREFIX = b"edgeface signature 1\n"  # Domain separation from TLS signatures.


class IdentityError(EdgefaceError):
    pass


@dataclass(frozen=True)
class Identity:
    path: Path
    key: ec.EllipticCurvePrivateKey
    certificate: str

    @classmethod
    def load(cls, path: Path) -> Self:
        pem = path.read_bytes()
        try:
            key = serialization.load_pem_private_key(pem, password=None)
            certificate = x509.load_pem_x509_certificate(pem)
            certificate.verify_directly_issued_by(certificate)
            if isinstance(key, ec.EllipticCurvePrivateKey) and key.public_key() == certificate.public_key():
                return cls(path, key, certificate.public_bytes(_PEM).decode())
        except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm, x509.InvalidVersion):
            pass
        raise IdentityError(f"The key in {path} is damaged. Restore it, or delete it and pair again.")

    @classmethod
    def create(cls, path: Path, role: str) -> Self:
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"edgeface {role}")])
        certificate = (
            x509.CertificateBuilder()
            .subject_name(name)
            .issuer_name(name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(_NOT_BEFORE)
            .not_valid_after(_NOT_AFTER)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .sign(key, hashes.SHA256())
        )
        private = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        write_private(path, private + certificate.public_bytes(_PEM))
        return cls.load(path)

    def compute_signature(self, content: bytes) -> bytes:
        return self.key.sign(_build_signed_message(content), ec.ECDSA(hashes.SHA256()))

    def sign(self, content: bytes) -> bytes:
        """Return the signature's length in one byte, the signature and `content`."""
        signature = self.compute_signature(content)
        return bytes([len(signature)]) + signature + content

    def derive_shared_key(self, certificate: str, purpose: str) -> bytes:
        """Derive a Fernet key for `purpose` by ECDH with the holder of `certificate`."""
        secret = self.key.exchange(ec.ECDH(), load_public_key(certificate))
        derived = HKDF(hashes.SHA256(), 32, salt=None, info=f"edgeface {purpose}".encode()).derive(secret)
        return base64.urlsafe_b64encode(derived)


def is_signed(content: bytes, signature: bytes, certificate: str) -> bool:
    try:
        load_public_key(certificate).verify(
            signature, _build_signed_message(content), ec.ECDSA(hashes.SHA256())
        )
    except InvalidSignature:
        return False
    return True


def verify_signed_content(signed: bytes, certificate: str) -> bytes:
    """Return the content of `Identity.sign`. Raise IdentityError unless `certificate` verifies it."""
    start = 1 + signed[0] if signed else 0
    content = signed[start:]
    if not is_signed(content, signed[1:start], certificate):
        raise IdentityError("The bundle's signature is wrong: it is altered, truncated or another site's.")
    return content


@lru_cache(maxsize=4)
def load_public_key(certificate: str) -> ec.EllipticCurvePublicKey:
    try:
        key = x509.load_pem_x509_certificate(certificate.encode()).public_key()
        if isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1):
            return key
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        pass
    raise IdentityError("That is not an edgeface certificate.")


def compute_fingerprint(certificate: str) -> bytes:
    """Return the SHA-256 of the public key in the PEM `certificate`."""
    point = serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint
    return hashlib.sha256(load_public_key(certificate).public_bytes(*point)).digest()


def _build_signed_message(content: bytes) -> bytes:
    return _SIGNED_PREFIX + hashlib.sha256(content).digest()
