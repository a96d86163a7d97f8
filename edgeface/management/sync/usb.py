"""The site's end of a USB sync: read each door's response, and write its next request."""

from collections.abc import Sequence
from pathlib import Path

from edgeface.errors import EdgefaceError
from edgeface.management.sync import delivery
from edgeface.management.sync.client import load_site_identity
from edgeface.management.sync.conflicts import SyncConflictError
from edgeface.management.sync.delivery import SignedBundle, SyncResult
from edgeface.management.sync.desired import is_extractor_outdated
from edgeface.management.sync.pairing import build_pairing_request
from edgeface.protocol.bundle import Bundle, unpack_bundle
from edgeface.protocol.hash_chain import Page
from edgeface.protocol.messages import MAX_BUNDLE_BYTES, PROTOCOL_VERSION, UsbRequest, UsbResponse
from edgeface.protocol.usb import UsbFiles, decrypt_records, derive_file_key
from edgeface.site.collection import collect_pages, get_collected_position, refresh_events
from edgeface.site.database import Site
from edgeface.site.doors import Door, get_door, is_confirmed, list_doors
from edgeface.storage.codec import decode_json, encode_json
from edgeface.storage.encrypted import write_encrypted
from edgeface.storage.files import flush_to_disk, read_prefix


def sync_via_usb(
    site: Site, usb_directory: Path, doors: Sequence[Door] | None = None, *, overwrite: bool = False
) -> list[SyncResult]:
    """Read every response before writing any request, since one door may report a removal."""
    exchanges = [
        _Exchange(site, door, usb_directory) for door in (list_doors(site) if doors is None else doors)
    ]
    for exchange in exchanges:
        exchange.read_response(overwrite)
    for exchange in exchanges:
        exchange.write_request()
    refresh_events(site)
    return [exchange.result for exchange in exchanges]


class _Exchange:
    def __init__(self, site: Site, door: Door, usb_directory: Path) -> None:
        self._site, self._door = site, door
        self._identity = load_site_identity(site)
        self._files = UsbFiles(usb_directory, door.certificate)
        self._response: UsbResponse | None = None
        self._held: Bundle | None = None
        self._restrictions_only = False
        self.result = SyncResult(door.name)

    def read_response(self, overwrite: bool) -> None:
        site, path = self._site, self._files.response
        if not path.exists() or not path.stat().st_size:
            return
        try:
            with path.open("rb") as file:
                records = decrypt_records(file, self._derive_key(path), MAX_BUNDLE_BYTES)
                self._response = response = decode_json(UsbResponse, next(records, b""))
                packed = next(records, b"")
                door = delivery.record_inventory(
                    site, self._door.id, response.holdings, response.version, response.settings
                )
                pages = (decode_json(Page, page) for page in records)
                self.result.collected = collect_pages(site, door.id, pages)
            self._held = unpack_bundle(packed) if packed else None
            if door.doubt and door.doubt == response.doubt:
                delivery.verify_door_state(site, door.id, self._held, self.result, overwrite)
            elif door.doubt:
                self._held = None  # It may predate the door's newest changes.
            if response.protocol_version < PROTOCOL_VERSION:
                raise delivery.UpgradeNeededError(response.version)
            path.unlink()  # After an error it stays, so that later restrictions can be applied to its bundle.
            if response.refusal and not self._is_current(door):
                self.result.error = f"The door refused the last bundle. {response.refusal}"
        except EdgefaceError as error:
            self._restrictions_only = isinstance(error, SyncConflictError | delivery.UpgradeNeededError)
            self.result.record_error(error)

    def write_request(self) -> None:
        site, files = self._site, self._files
        door = get_door(site, self._door.id)
        files.bundle.unlink(missing_ok=True)
        signed = None
        try:
            signed = self._sign_bundle(door)
            for network in (
                *delivery.list_passive_models(site),
                *(site.pipeline_config.networks if signed else ()),
            ):
                _write_if_changed(files.get_model_path(network), delivery.read_published_model(site, network))
        except EdgefaceError as error:
            self.result.record_error(error)
        if signed:
            self._write_record(files.bundle, signed.content)
            self.result.people = len(signed.bundle.rules.subjects)
        pairing_request = (
            build_pairing_request(site, self._identity, door.id, door.secret) if door.secret else None
        )
        _write_if_changed(files.site_certificate, self._identity.certificate.encode())
        serial = signed.bundle.serial if signed else 0
        # Any token makes the door return its bundle. An outdated door can only be sent a narrowed copy of it.
        token = door.doubt or ("upgrade" if door.version in (None, "0.1.0") else None)
        request = UsbRequest(get_collected_position(site, door.id), serial, pairing_request, token)
        self._write_record(files.request, encode_json(request))

    def _sign_bundle(self, door: Door) -> SignedBundle | None:
        site = self._site
        if self._held and self._restrictions_only:
            delivery.record_held_bundle(site, door.id, self._held)
            if (signed := delivery.sign_restricted_bundle(site, door.id, self._held)) or door.doubt:
                return signed
        if door.doubt:
            self.result.notes.append(
                "It may be ahead of this site, so it gets a bundle once it has responded."
            )
            return None
        if is_extractor_outdated(site):
            raise delivery.OutdatedExtractorError
        return None if self._is_current(door) else delivery.sign_current_bundle(site, door.id)

    def _is_current(self, door: Door) -> bool:
        if self._response:
            return delivery.is_current(self._site, door, self._response.holdings)
        return is_confirmed(self._site, door) and not door.secret

    def _derive_key(self, path: Path) -> bytes:
        return derive_file_key(path, self._identity, self._door.certificate)

    def _write_record(self, path: Path, record: bytes) -> None:
        with path.open("wb") as file:
            write_encrypted(file, self._derive_key(path), [record])
            flush_to_disk(file)


def _write_if_changed(path: Path, content: bytes) -> None:
    if not path.exists() or read_prefix(path, len(content) + 1) != content:
        with path.open("wb") as file:
            file.write(content)
            flush_to_disk(file)
