"""Pairing a door with the site, over the network or by USB drive."""

from contextlib import suppress
from pathlib import Path

from edgeface.errors import EdgefaceError
from edgeface.management.sync import client
from edgeface.protocol.identity import Identity, IdentityError, compute_fingerprint
from edgeface.protocol.messages import MAX_MESSAGE_BYTES, PairingRequest
from edgeface.protocol.pairing_code import PairingCode
from edgeface.protocol.usb import PAIRING_CERTIFICATE_SUFFIX, get_exchange_directory
from edgeface.site import doors
from edgeface.site.database import Site
from edgeface.storage.files import read_prefix


class NameTakenError(EdgefaceError):
    """Another device is paired under the name, and `replace` was not set."""


def add_door(site: Site, name: str, address: str, code: str, *, replace: bool = False) -> doors.Door:
    """Pair over the network. `replace` lets another device take over an existing door's name."""
    pairing_code, door_id = PairingCode.parse(code), doors.allocate_door_id(site, name)
    identity = client.load_site_identity(site, create=True)

    def build_request(certificate: str) -> PairingRequest:
        _require_available(site, door_id, certificate, replace)
        return build_pairing_request(site, identity, door_id, pairing_code.secret)

    certificate = client.pair_with_door(address, pairing_code, build_request)
    return doors.save_door(site, door_id, name, address.strip(), certificate)


def add_door_via_usb(
    site: Site, name: str, usb_directory: Path, code: str, *, replace: bool = False
) -> doors.Door:
    """Pair with a door that has no network. The door completes the pairing when the drive next reaches it."""
    pairing_code, door_id = PairingCode.parse(code), doors.allocate_door_id(site, name)
    client.load_site_identity(site, create=True)
    for certificate_path in get_exchange_directory(usb_directory).glob(f"[!.]*{PAIRING_CERTIFICATE_SUFFIX}"):
        certificate = read_prefix(certificate_path, MAX_MESSAGE_BYTES).decode(errors="replace")
        with suppress(IdentityError):
            if pairing_code.is_for_fingerprint(compute_fingerprint(certificate)):
                _require_available(site, door_id, certificate, replace)
                return doors.save_door(site, door_id, name, None, certificate, pairing_code.secret)
    raise EdgefaceError(
        f"The code is mistyped, or {usb_directory} has not been to `edgeface pair --usb` on that door."
    )


def build_pairing_request(site: Site, identity: Identity, door_id: str, secret: str) -> PairingRequest:
    return PairingRequest(secret, site.get_setting("site_id"), door_id, identity.certificate)


def _require_available(site: Site, door_id: str, certificate: str, replace: bool) -> None:
    for door in doors.list_doors(site):
        is_same_device = compute_fingerprint(door.certificate) == compute_fingerprint(certificate)
        if is_same_device and door.id != door_id:
            raise EdgefaceError(
                f"That device is already paired as {door.name}. Use that name, or remove that door first. "
                "If its SD card was cloned from that door's, delete its state directory and pair again."
            )
        if door.id == door_id and not is_same_device and not replace:
            raise NameTakenError(
                f"{door.name} is another device, which would keep its people and receive no more removals. "
                "Choose another name, or replace that device if it is gone."
            )
