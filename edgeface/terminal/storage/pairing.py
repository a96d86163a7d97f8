"""A door's pairing with a site, and the one-time code that authorizes a new pairing."""

import hashlib
import hmac
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from edgeface.errors import EdgefaceError
from edgeface.protocol.audit_log import AuditLog
from edgeface.protocol.identity import Identity, IdentityError, compute_fingerprint, load_public_key
from edgeface.protocol.messages import PairingRequest
from edgeface.protocol.pairing_code import PairingCode
from edgeface.storage.codec import MalformedError, decode_json, encode_json
from edgeface.storage.files import erase_file, write_private
from edgeface.terminal.clock import read_boot_id
from edgeface.terminal.storage.state import DoorState

MAX_CODE_ATTEMPTS = 5


class PairingError(EdgefaceError):
    pass


@dataclass(frozen=True)
class Pairing:
    site_id: str
    door_id: str
    certificate: str
    serial: int = 0
    """The highest accepted serial number. It is stored here so that a corrupt bundle allows no replay."""
    version: int = 1


@dataclass(frozen=True)
class _PendingCode:
    """Timed on the monotonic clock of one boot, because the wall clock may be wrong."""

    secret_hash: str
    boot: str
    made_at: float
    seconds: float
    tries_left: int = MAX_CODE_ATTEMPTS
    version: int = 1


def load_door_identity(state: DoorState) -> Identity:
    """Load the door's key, or create it. A corrupt key is replaced, and the door must be paired again."""
    with state.create_lock():
        with suppress(FileNotFoundError, IdentityError):
            return Identity.load(state.identity_path)
        return Identity.create(state.identity_path, "door")


def load_pairing(state: DoorState) -> Pairing | None:
    pairing = _load_record(Pairing, state.pairing_path)
    with suppress(IdentityError):
        if pairing and load_public_key(pairing.certificate):
            return pairing
    return None


def save_pairing(state: DoorState, pairing: Pairing) -> None:
    write_private(state.pairing_path, encode_json(pairing))


def create_pairing_code(state: DoorState, seconds: float) -> PairingCode:
    """Create a code that is valid for `seconds`, replacing any earlier one. The current pairing stays."""
    code = PairingCode.generate(compute_fingerprint(load_door_identity(state).certificate))
    with state.create_lock():
        write_private(
            state.pending_code_path,
            encode_json(_PendingCode(_hash_secret(code.secret), _get_boot_id(), time.monotonic(), seconds)),
        )
    return code


def is_pairing_open(state: DoorState) -> bool:
    return _load_pending_code(state) is not None


def is_valid_secret(state: DoorState, secret: str) -> bool:
    pending_code = _load_pending_code(state)
    return pending_code is not None and hmac.compare_digest(pending_code.secret_hash, _hash_secret(secret))


def accept_pairing_request(state: DoorState, request: PairingRequest) -> None:
    """Consume the code and pair. Erase the subjects and events of any other site. Raise PairingError."""
    load_public_key(request.certificate)
    with state.create_lock():
        pending_code = _load_pending_code(state)
        if pending_code is None:
            raise PairingError(
                "The code has expired or has been used. Run `edgeface pair` on the door again."
            )
        if not is_valid_secret(state, request.secret):
            write_private(
                state.pending_code_path,
                encode_json(replace(pending_code, tries_left=pending_code.tries_left - 1)),
            )
            raise PairingError(f"The code is wrong. Tries left: {pending_code.tries_left - 1}.")
        state.pending_code_path.unlink()
        old_pairing, new_ids = load_pairing(state), (request.site_id, request.door_id)
        if old_pairing and (old_pairing.site_id, old_pairing.door_id) == new_ids:
            save_pairing(state, replace(old_pairing, certificate=request.certificate))
            return
        if old_pairing and old_pairing.site_id != request.site_id:
            _erase_site_data(state)
        elif not _has_bundle_for(state, new_ids):
            state.erase_bundle()
        save_pairing(state, Pairing(*new_ids, request.certificate))


def unpair_door(state: DoorState) -> None:
    """Erase the pairing and the site's subjects and events."""
    with state.create_lock():
        _erase_site_data(state)


def _erase_site_data(state: DoorState) -> None:
    state.erase_bundle()
    AuditLog(state.audit_path).erase()
    erase_file(state.spill_path)
    erase_file(state.pairing_path)


def _has_bundle_for(state: DoorState, ids: tuple[str, str]) -> bool:
    with suppress(EdgefaceError):
        bundle = state.load_bundle()
        return bundle is not None and (bundle.site_id, bundle.door_id) == ids
    return False


def _load_pending_code(state: DoorState) -> _PendingCode | None:
    pending_code = _load_record(_PendingCode, state.pending_code_path)
    if pending_code and pending_code.tries_left > 0 and pending_code.boot == _get_boot_id():
        return pending_code if 0 <= time.monotonic() - pending_code.made_at < pending_code.seconds else None
    return None


def _load_record[Record](record_type: type[Record], path: Path) -> Record | None:
    with suppress(FileNotFoundError, MalformedError):
        return decode_json(record_type, path.read_bytes())
    return None


def _hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _get_boot_id() -> str:
    with suppress(OSError):  # Only Linux has a boot id.
        return read_boot_id()
    return ""
