"""The door's end of USB sync. Files are opened before dropping privileges: only root may write them."""

import itertools
import secrets
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from edgeface.access.events import Event, Kind
from edgeface.access.reasons import Reason
from edgeface.errors import EdgefaceError
from edgeface.protocol.audit_log import AuditLog
from edgeface.protocol.identity import Identity, load_public_key
from edgeface.protocol.messages import (
    MAX_BUNDLE_BYTES,
    MAX_MESSAGE_BYTES,
    MAX_MODEL_BYTES,
    PROTOCOL_VERSION,
    UsbRequest,
    UsbResponse,
)
from edgeface.protocol.pairing_code import PairingCode
from edgeface.protocol.usb import (
    PAIRING_CERTIFICATE_SUFFIX,
    UsbFiles,
    decrypt_record,
    derive_file_key,
    get_exchange_directory,
)
from edgeface.storage.codec import decode_json, encode_json
from edgeface.storage.encrypted import write_encrypted
from edgeface.storage.files import flush_to_disk, read_prefix
from edgeface.terminal.privileges import drop_privileges_to_owner
from edgeface.terminal.storage import pairing
from edgeface.terminal.storage.state import DoorState
from edgeface.terminal.sync.receiver import VERSION, Receiver
from edgeface.vision.pipeline_config import PASSIVE_NETWORKS, Network


@dataclass(frozen=True)
class ExchangeResult:
    paired: bool
    subject_count: int | None
    """In the new bundle, or None if none was installed."""
    refusal: str | None


def create_usb_pairing_code(state: DoorState, usb_directory: Path, seconds: float) -> PairingCode:
    """Create a code, and write the door's certificate, but not the code's secret, to `usb_directory`."""
    with (get_exchange_directory(usb_directory) / f"{secrets.token_hex(4)}{PAIRING_CERTIFICATE_SUFFIX}").open(
        "wb"
    ) as file:
        drop_privileges_to_owner(state.directory)
        code = pairing.create_pairing_code(state, seconds)
        file.write(pairing.load_door_identity(state).certificate.encode())
        flush_to_disk(file)
    return code


def exchange_via_usb(state: DoorState, usb_directory: Path, settings: str | None = None) -> ExchangeResult:
    """Install this door's bundle from `usb_directory`, and write its events and `settings` there."""
    if not state.identity_path.exists():
        raise EdgefaceError(f"This door is not paired. Run `edgeface pair --usb {usb_directory}`.")
    identity = Identity.load(state.identity_path)
    usb_files = UsbFiles(usb_directory, identity.certificate)
    if not usb_files.request.exists():
        raise EdgefaceError("The drive has nothing for this door. Run `edgeface-enroll sync --usb` first.")
    site_certificate = read_prefix(usb_files.site_certificate, MAX_MESSAGE_BYTES).decode(errors="replace")
    with usb_files.request.open("rb") as file:
        request = decode_json(
            UsbRequest,
            decrypt_record(
                file, derive_file_key(usb_files.request, identity, site_certificate), MAX_MESSAGE_BYTES
            ),
        )

    with ExitStack() as files:
        bundle_file, response_file = (
            files.enter_context(path.open("a+b")) for path in (usb_files.bundle, usb_files.response)
        )
        models = {
            network: read_prefix(path, MAX_MODEL_BYTES)
            for network in Network
            if (path := usb_files.get_model_path(network)).exists()
        }
        drop_privileges_to_owner(state.directory)
        paired = _apply_pairing(state, request, site_certificate)
        receiver, log = Receiver(state), AuditLog(state.audit_path)
        subject_count = refusal = None
        try:
            _install_models(state, receiver, models)
            if request.serial not in (0, receiver.get_inventory().serial):
                subject_count = _install_bundle(
                    receiver, bundle_file, derive_file_key(usb_files.bundle, identity, site_certificate)
                )
        except EdgefaceError as error:
            refusal = str(error)
            _record_event(state, Kind.FAULT, Reason.BUNDLE_REFUSED, refusal)

        stored_bundle = receiver.read_stored_bundle() if request.doubt else b""
        response = UsbResponse(
            receiver.get_inventory(), request.doubt, refusal, PROTOCOL_VERSION, VERSION, settings
        )
        records = [encode_json(response), stored_bundle]
        pages = map(encode_json, log.iter_pages(request.after))
        response_file.truncate(0)
        write_encrypted(
            response_file,
            derive_file_key(usb_files.response, identity, site_certificate),
            itertools.chain(records, pages),
        )
        flush_to_disk(response_file)
    return ExchangeResult(paired, subject_count, refusal)


def _apply_pairing(state: DoorState, request: UsbRequest, site_certificate: str) -> bool:
    """Return whether `request` paired the door. Raise unless the door is now paired with its author."""

    def is_paired_with_site() -> bool:
        current = pairing.load_pairing(state)
        return current is not None and load_public_key(current.certificate) == load_public_key(
            site_certificate
        )

    introduction = request.introduction
    if introduction and (not is_paired_with_site() or pairing.is_valid_secret(state, introduction.secret)):
        pairing.accept_pairing_request(state, introduction)
        _record_event(state, Kind.NOTICE, Reason.PAIRED, "USB drive")
    else:
        introduction = None
    if not is_paired_with_site():
        raise EdgefaceError("The drive was written by a site that this door is not paired with.")
    return introduction is not None


def _install_models(state: DoorState, receiver: Receiver, models: dict[Network, bytes]) -> None:
    """A faulty optional model is only logged, so that it cannot hold back a bundle's restrictions."""
    for network in models.keys() - receiver.get_inventory().networks:
        try:
            receiver.accept_model(network, models[network])
        except EdgefaceError as error:
            if network not in PASSIVE_NETWORKS:
                raise
            _record_event(state, Kind.FAULT, Reason.MODEL_REFUSED, str(error))


def _install_bundle(receiver: Receiver, file: BinaryIO, key: bytes) -> int:
    file.seek(0)
    signed = decrypt_record(file, key, MAX_BUNDLE_BYTES)
    bundle = receiver.accept_bundle(signed)
    file.truncate(0)  # Otherwise the drive would keep subjects after their removal.
    return len(bundle.rules.subjects)


def _record_event(state: DoorState, kind: Kind, reason: Reason, detail: str) -> None:
    AuditLog(state.audit_path).append([Event(kind, time.time(), False, reason=reason, detail=detail)])
