"""Operations on doors: pairing, removal, sync, unlock, lockdown and the camera."""

import logging
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as replace_fields
from pathlib import Path
from typing import TYPE_CHECKING

from edgeface.access.health import LockdownSource
from edgeface.errors import EdgefaceError
from edgeface.management.sync import delivery, network, pairing
from edgeface.management.sync.client import DoorClient, load_site_identity, parse_address
from edgeface.management.sync.delivery import SyncResult
from edgeface.management.sync.desired import is_extractor_outdated
from edgeface.management.sync.reconcile import ReconcileListener, ReconcileLoop
from edgeface.management.sync.usb import sync_via_usb
from edgeface.protocol.messages import PROTOCOL_VERSION, SettingsReceipt, UnlockRequest
from edgeface.site import doors
from edgeface.site.change_log import get_actor, record_change
from edgeface.site.database import Site
from edgeface.site.delivery import list_erased_ids
from edgeface.site.door_rules import set_lockdown
from edgeface.site.revisions import track_changes
from edgeface.storage.codec import decode_json, encode_json

if TYPE_CHECKING:
    from edgeface.vision.arrays import Image

_FRAME_INTERVAL_SECONDS = 0.1


class DoorNotErasedError(EdgefaceError):
    """A door could not be erased, and `force` was not set."""


@dataclass(frozen=True)
class PairingResult:
    door: doors.Door
    notes: list[str]


def pair_door(
    site: Site, name: str, address: str | Path, code: str, *, replace: bool = False
) -> PairingResult:
    """Pair the door at a network `address`, or through the USB drive at that path.

    With `replace`, a new device takes over an existing door and is sent that door's settings.
    """
    door_id = doors.allocate_door_id(site, name)
    old_certificate = next((door.certificate for door in doors.list_doors(site) if door.id == door_id), None)
    # Read first, because a running reconcile loop stores the new device's settings as soon as it is paired.
    settings = doors.get_door_settings(site, door_id)
    if isinstance(address, Path):
        door = pairing.add_door_via_usb(site, name, address, code, replace=replace)
    else:
        door = pairing.add_door(site, name, address, code, replace=replace)
    record_change(site, "door.pair", door.name)
    if settings is None or old_certificate == door.certificate:
        return PairingResult(door, [])
    return PairingResult(door, _restore_settings(site, door, settings))


def move_door(site: Site, door_id: str, address: str) -> None:
    """Give a door a new address. Its certificate stays pinned, so a wrong address discloses nothing."""
    parse_address(address)
    with site.write():
        doors.update_pairing(site, door_id, address=address.strip())
        record_change(site, "door.move", f"{doors.get_door(site, door_id).name}: {address.strip()}")


def remove_door(site: Site, door_id: str, *, force: bool = False) -> bool:
    """Collect a door's last events, have it erase its data, and delete it. Returns whether it erased."""
    door, is_erased = doors.get_door(site, door_id), True
    try:
        client = _create_client(site, door_id)
        client.collect_into(site)
        client.collect_snapshots(site)
        client.request("DELETE", "/pairing")
    except EdgefaceError as error:
        if not force:
            raise DoorNotErasedError(
                f"{error} Until {door.name} is erased it keeps admitting its people."
            ) from None
        is_erased = False
    with site.write():
        doors.delete_door(site, door_id)
        record_change(site, "door.remove", door.name if is_erased else f"{door.name}, not erased")
    return is_erased


def sync_now(
    site: Site, door_ids: Sequence[str] | None = None, *, overwrite: bool = False
) -> list[SyncResult]:
    return list(iter_sync_results(site, door_ids, overwrite=overwrite))


def iter_sync_results(
    site: Site, door_ids: Sequence[str] | None = None, *, overwrite: bool = False
) -> Iterator[SyncResult]:
    """Sync these doors, or all that have an address. `overwrite` resolves conflicts in the site's favor."""
    targets = None if door_ids is None else [doors.get_door(site, door_id) for door_id in door_ids]
    if overwrite:
        record_change(site, "door.overwrite", ", ".join(door.name for door in targets or ()) or "all doors")
    if is_extractor_outdated(site):
        # Restrictions go first, because re-extraction can take minutes.
        recipients = doors.list_doors(site) if targets is None else targets
        network.push_changes(site, [door for door in recipients if not doors.is_confirmed(site, door)])
        _upgrade_extractor(site)
    return network.sync_doors(site, targets, overwrite=overwrite)


def sync_usb_drive(
    site: Site, usb_directory: Path, door_ids: Sequence[str] | None = None, *, overwrite: bool = False
) -> list[SyncResult]:
    """Read these doors' responses, or every door's, from a USB drive, and write their next requests."""
    targets = None if door_ids is None else [doors.get_door(site, door_id) for door_id in door_ids]
    if overwrite:
        record_change(site, "door.overwrite", "by USB drive")
    _upgrade_extractor(site)
    return sync_via_usb(site, usb_directory, targets, overwrite=overwrite)


def create_reconcile_loop(site_directory: Path, listener: ReconcileListener | None = None) -> ReconcileLoop:
    return ReconcileLoop(site_directory, listener, upgrade=_upgrade_extractor)


def unlock_door(site: Site, door_id: str, operator: str | None = None) -> None:
    """Release the lock. The door logs `operator`, by default the current actor's name."""
    request = UnlockRequest(f"operator {operator or get_actor().name}")
    _create_client(site, door_id).request("POST", "/unlock", encode_json(request))
    # The door is open and has logged it, so a full disk here must not report a failure.
    with suppress(sqlite3.OperationalError):
        record_change(site, "door.unlock", doors.get_door(site, door_id).name)


def set_door_lockdown(site: Site, door_id: str | None, enabled: bool) -> list[SyncResult]:
    """Start or end the lockdown of one door, or of all, and deliver it now.

    A door that does not confirm has an `error`. If the site cannot be written, a lockdown is still sent.
    """
    targets = doors.list_doors(site) if door_id is None else [doors.get_door(site, door_id)]
    try:
        with track_changes(site):
            set_lockdown(site, door_id, enabled)
            for door in targets:
                doors.update_pairing(site, door.id, lockdown_released=not enabled)
            action = "lockdown.start" if enabled else "lockdown.end"
            record_change(site, action, "all doors" if door_id is None else targets[0].name)
    except sqlite3.DatabaseError as error:
        if not enabled or not targets:
            raise
        results = network.push_changes(site, targets, _send_unrecorded_lockdown)
        for result in results:
            result.notes.append(f"The lockdown could not be stored ({error}), so it will not be sent again.")
        return results

    def deliver_lockdown(thread_site: Site, client: DoorClient, result: SyncResult) -> None:
        report = client.send_time()
        if not enabled and set(report.health.lockdown_sources) - {LockdownSource.BUNDLE}:
            report = client.send_lockdown(False)
        try:
            network.deliver_changes(thread_site, client, report, result)
        except (EdgefaceError, sqlite3.DatabaseError) as error:
            # The lockdown is delivered despite a conflict or a refused bundle, so ask the door.
            if client.fetch_report().health.lockdown != enabled:
                if not enabled:
                    raise
                _send_unrecorded_lockdown(thread_site, client, result)
            result.notes.append(str(error))

    return network.push_changes(site, targets, deliver_lockdown)


def fetch_camera_frame(site: Site, door_id: str) -> bytes:
    """Return the camera's current frame as a JPEG."""
    return _create_client(site, door_id).request("GET", "/frame")


def iter_camera_frames(site: Site, door_name: str, seconds: float = 5) -> Iterator["Image"]:
    """Yield each distinct frame of the door's camera for `seconds`, while it shows enrollment progress."""
    from edgeface.vision.image_files import load_photo  # OpenCV would slow every other door command.

    client = _create_client(site, doors.get_door_by_name(site, door_name).id)
    previous_jpeg, started_at = None, time.monotonic()
    while (elapsed := time.monotonic() - started_at) < seconds:
        jpeg = client.request("GET", f"/frame?enrollment={min(elapsed / seconds, 0.99):.2f}")
        if jpeg != previous_jpeg:
            yield load_photo(jpeg)
        previous_jpeg = jpeg
        time.sleep(max(0.0, started_at + elapsed + _FRAME_INTERVAL_SECONDS - time.monotonic()))
    with suppress(EdgefaceError):
        client.request("GET", "/frame?enrollment=1")


def _upgrade_extractor(site: Site) -> None:
    """Re-extract the references if they are outdated. A failure is logged, so that restrictions still go."""
    if is_extractor_outdated(site):
        from edgeface.management.services.templates import upgrade_templates  # It loads OpenCV.

        try:
            upgrade_templates(site)
        except EdgefaceError as error:
            logging.getLogger(__name__).error("Failed to re-extract the site's faces: %s", error)


def _create_client(site: Site, door_id: str) -> DoorClient:
    return DoorClient(doors.get_door(site, door_id), load_site_identity(site))


def _restore_settings(site: Site, door: doors.Door, settings: str) -> list[str]:
    try:
        response = _create_client(site, door.id).request("PUT", "/settings", settings.encode())
        missing_secrets = decode_json(SettingsReceipt, response).missing_secrets
    except EdgefaceError as error:
        return [f"The old device's settings were not restored. {error}", f"They were: {settings}"]
    notes = ["The old device's settings were restored. They apply when the terminal restarts."]
    if missing_secrets:
        notes.append(f"Secrets are not copied. Add these to its settings file: {', '.join(missing_secrets)}.")
    return notes


def _send_unrecorded_lockdown(site: Site, client: DoorClient, _result: SyncResult) -> None:
    """Lock a door down without writing to the site."""
    report = client.fetch_report()
    if report.protocol_version >= PROTOCOL_VERSION:
        client.send_lockdown(True)
    elif held := client.fetch_bundle():
        # The site does not know this serial number, so the next sync compares instead of overwriting.
        serial = max(report.holdings.serial, doors.get_door(site, client.door_id).sent_serial) + 1
        # The door's own list of erasures is unverified, and must not be signed.
        rules = replace_fields(held.rules, lockdown=True)
        bundle = replace_fields(held, rules=rules, serial=serial, revision=0, erased=list_erased_ids(site))
        client.send_bundle(delivery.sign_bundle(site, bundle).content)
