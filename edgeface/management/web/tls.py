"""The server's TLS certificate: self-signed by default, or supplied by the operator."""

import ipaddress
import logging
import socket
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

import ifaddr
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from edgeface.errors import EdgefaceError
from edgeface.storage.files import get_file_signature, write_private

_VALIDITY = timedelta(days=820)  # iOS and macOS reject a server certificate valid for over 825 days.
_RENEWAL_MARGIN = timedelta(days=30)


def _build_general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host.partition("%")[0]))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())


def _list_local_hosts() -> list[str]:
    hostname = socket.gethostname()
    addresses = [
        address.ip if isinstance(address.ip, str) else address.ip[0]
        for adapter in ifaddr.get_adapters()
        for address in adapter.ips
    ]
    return ["localhost", hostname, f"{hostname.partition('.')[0]}.local", *addresses]


def ensure_self_signed_certificate(pem_path: Path, host: str) -> None:
    """Write a key and a certificate for `host` and this machine, unless `pem_path` has a current one."""
    now = datetime.now(UTC)
    if pem_path.exists() and _load_certificate(pem_path).not_valid_after_utc > now + _RENEWAL_MARGIN:
        return
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "edgeface server")])
    alternative_names = dict.fromkeys(map(_build_general_name, [host, *_list_local_hosts()]))
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _VALIDITY)
        .add_extension(x509.SubjectAlternativeName(alternative_names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    encoding = serialization.Encoding.PEM
    key_pem = key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_private(pem_path, key_pem + certificate.public_bytes(encoding))


def _load_certificate(path: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(path.read_bytes())
    except ValueError:
        raise EdgefaceError(f"{path} does not contain a PEM certificate.") from None


def compute_certificate_fingerprint(path: Path) -> str:
    """Return the SHA-256 fingerprint of the first certificate in `path`, as browsers display it."""
    return _load_certificate(path).fingerprint(hashes.SHA256()).hex(":").upper()


class TlsContextLoader:
    """Reloads a certificate and its key when either file changes, so a renewal needs no restart."""

    def __init__(self, certificate_path: Path, key_path: Path) -> None:
        self._paths = certificate_path, key_path
        self._signatures = [get_file_signature(path) for path in self._paths]
        self._context = self._load_context()

    def _load_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(*self._paths, password="")  # Without a password, OpenSSL would prompt.
        except OSError as error:
            raise EdgefaceError(
                f"Failed to load the certificate {self._paths[0]} with the key {self._paths[1]}: {error}. "
                "Both must be PEM files, and the key must be unencrypted and match the certificate."
            ) from None
        return context

    def get_context(self) -> ssl.SSLContext:
        try:
            signatures = [get_file_signature(path) for path in self._paths]
            if signatures != self._signatures:
                self._signatures = signatures
                self._context = self._load_context()
        except (EdgefaceError, OSError) as error:
            logging.getLogger(__name__).warning("%s The previous certificate stays in use.", error)
        return self._context
