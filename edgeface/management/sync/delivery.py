"""Numbering, signing and confirming bundles: the steps that the network and USB transports share."""

import time
from dataclasses import dataclass, field, replace
from functools import partial

from edgeface.errors import EdgefaceError
from edgeface.management.sync import conflicts
from edgeface.management.sync.client import load_site_identity
from edgeface.management.sync.desired import DesiredState, EncodedManifest, get_desired_state
from edgeface.management.sync.permissions import Manifest
from edgeface.management.sync.restrictions import compare_with_site
from edgeface.models import registry
from edgeface.protocol.bundle import Bundle, encode_subjects, pack_bundle
from edgeface.protocol.messages import MAX_BUNDLE_BYTES, DoorInventory
from edgeface.site import doors
from edgeface.site.collection import CollectionResult
from edgeface.site.database import Site, generate_id
from edgeface.site.delivery import (
    FOREIGN_REVISION,
    Delivery,
    add_delivery,
    delete_deliveries,
    list_deliveries,
)
from edgeface.site.revisions import get_revision
from edgeface.storage.group_commit import commit_grouped
from edgeface.vision.pipeline_config import PASSIVE_NETWORKS, Network

_MAX_SERIAL = 2**62


@dataclass
class SyncResult:
    door: str
    people: int | None = None
    """The number of subjects in the bundle that was sent, or None if none was."""
    collected: CollectionResult = field(default_factory=CollectionResult)
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    is_conflict: bool = False
    restrictions_delivered: bool = False
    """Set if the door has all of the site's restrictions despite `error`."""
    faults: tuple[str, ...] = ()
    """The faults in the door's health report."""

    def add_list_note(self, introduction: str, items: list[str]) -> None:
        self.notes.append(f"{introduction}: {conflicts.format_items(items)}.")

    def record_error(self, error: Exception) -> None:
        """Keep the first error."""
        if self.error is None:
            self.error, self.is_conflict = str(error), isinstance(error, conflicts.SyncConflictError)


@dataclass(frozen=True)
class SignedBundle:
    bundle: Bundle
    content: bytes


class UpgradeNeededError(EdgefaceError):
    """The door's version of edgeface cannot use this site's bundle."""

    def __init__(self, version: str) -> None:
        super().__init__(
            f"The door runs edgeface {version} and needs an upgrade. "
            "Until then it receives restrictions, but no new people or permissions."
        )


class OutdatedExtractorError(EdgefaceError):
    def __init__(self) -> None:
        super().__init__("The site's faces have not yet been re-extracted for this version of edgeface.")


def record_inventory(
    site: Site,
    door_id: str,
    inventory: DoorInventory,
    version: str | None = None,
    settings: str | None = None,
    *,
    max_age_seconds: float = 0,
) -> doors.Door:
    """Record what a door reports, and return the updated door.

    Nothing is written if only the time of contact would change, and by under `max_age_seconds`.
    """
    if inventory.door_id != door_id:
        raise EdgefaceError("The device has since been paired as another door. Pair it again.")
    door = doors.get_door(site, door_id)
    settings_changed = settings is not None and settings != doors.get_door_settings(site, door_id)
    if (
        0 <= time.time() - (door.synced_at or 0) < max_age_seconds
        and not settings_changed
        and _plan_pairing_update(site, door, inventory, version) == ({}, False)
    ):
        return door

    def update_door(writer: Site) -> doors.Door:
        changes, has_superseded = _plan_pairing_update(
            writer, doors.get_door(writer, door_id), inventory, version
        )
        doors.update_pairing(writer, door_id, synced_at=time.time(), **changes)
        if has_superseded:
            delete_deliveries(writer, door_id, range(inventory.serial))
        if settings is not None and settings_changed:
            doors.save_door_settings(writer, door_id, settings)
        return doors.get_door(writer, door_id)

    return commit_grouped(site, update_door)


def is_foreign(site: Site, door: doors.Door, inventory: DoorInventory) -> bool:
    """Return whether the door holds a bundle that this copy of the site did not send."""
    deliveries = list_deliveries(site, door.id)
    if deliveries and inventory.serial >= deliveries[0].serial:
        return not any(_is_held(delivery, inventory) for delivery in deliveries)
    return inventory.serial > door.sent_serial


def is_current(site: Site, door: doors.Door, inventory: DoorInventory) -> bool:
    """Return whether the door holds the site's current bundle, and the models that the bundle needs."""
    return (
        not door.doubt
        and inventory.revision == get_revision(site)
        and any(_is_held(delivery, inventory) for delivery in list_deliveries(site, door.id))
        and set(site.pipeline_config.networks) <= set(inventory.networks)
    )


def verify_door_state(
    site: Site, door_id: str, held: Bundle | None, result: SyncResult, overwrite: bool
) -> None:
    """Learn the removals in `held`, the door's bundle, and mark the door as verified.

    Raises SyncConflictError if the site's bundle would undo another change, unless `overwrite` is set.
    """
    if held:
        if names := conflicts.import_erasures(site, held):
            result.add_list_note("Removed since this copy of the site was made, and now here too", names)
        commit_grouped(site, partial(_record_foreign_bundle, door_id=door_id, held=held))
        manifest = Manifest(held.rules, held.gallery.subject_ids)
        restrictions = compare_with_site(site, doors.get_door(site, door_id), manifest)
        if names := sorted({each.name for each in restrictions if each.name}):
            result.add_list_note("These people lose access that this copy of the site does not give", names)
        if not overwrite and (descriptions := conflicts.find_conflicts(site, door_id, held)):
            raise conflicts.SyncConflictError(descriptions)
        if names := conflicts.list_unknown_names(site, held):
            result.add_list_note("Enrolled since this copy was made, and denied until enrolled again", names)
    commit_grouped(site, lambda writer: doors.update_pairing(writer, door_id, doubt=None))


def record_held_bundle(site: Site, door_id: str, held: Bundle) -> None:
    """Record what a door holds if nothing is recorded, as for a bundle that version 0.1.0 sent."""
    if not list_deliveries(site, door_id):
        commit_grouped(site, lambda writer: _add_held_delivery(writer, door_id, held, held.revision))


def sign_current_bundle(site: Site, door_id: str) -> SignedBundle:
    """Number and sign the door's desired bundle."""
    while True:
        desired = get_desired_state(site, door_id)
        if signed := _issue_bundle(site, desired, desired.bundle.revision):
            return signed


def sign_restricted_bundle(
    site: Site, door_id: str, held: Bundle, *, use_site_references: bool = False
) -> SignedBundle | None:
    """Number and sign `held` with the site's restrictions applied. Returns None if it already has them.

    `use_site_references` is for a door that no longer accepts the extractor of `held`.
    """
    while True:
        desired = get_desired_state(site, door_id).bundle
        bundle = conflicts.intersect_bundles(site, held, desired)
        if bundle is None:
            return None
        if use_site_references:
            gallery = conflicts.select_references(desired.gallery, set(bundle.gallery.subject_ids))
            bundle = replace(bundle, gallery=gallery, pipeline_config=desired.pipeline_config)
        bundle = replace(bundle, site_id=desired.site_id, door_id=door_id)
        state = DesiredState(
            bundle, EncodedManifest.from_bundle(bundle), encode_subjects(bundle.rules.subjects)
        )
        if signed := _issue_bundle(site, state, desired.revision):
            return signed


def sign_bundle(site: Site, bundle: Bundle, subject_lines: list[bytes] | None = None) -> SignedBundle:
    identity = load_site_identity(site)
    proof = identity.compute_signature(conflicts.encode_erasures(bundle)).hex()
    content = identity.sign(pack_bundle(replace(bundle, erased_proof=proof), subject_lines))
    if len(content) > MAX_BUNDLE_BYTES:
        raise EdgefaceError(
            f"The bundle is over the limit of {MAX_BUNDLE_BYTES >> 20} MiB. Give the door fewer people."
        )
    return SignedBundle(bundle, content)


def read_published_model(site: Site, network: Network) -> bytes:
    if registry.find_missing_models([network], site.models_directory):
        raise EdgefaceError(
            f"The site's copy of the model {network} is missing or damaged. "
            "Set the template again, in Settings or with `edgeface-enroll template`."
        )
    return registry.get_published_path(network, site.models_directory).read_bytes()


def list_passive_models(site: Site) -> list[Network]:
    """Return the passive classifier's networks whose files the site has."""
    directory = site.models_directory
    return [
        network for network in PASSIVE_NETWORKS if registry.get_published_path(network, directory).exists()
    ]


def _is_held(delivery: Delivery, inventory: DoorInventory) -> bool:
    return delivery.serial == inventory.serial and inventory.revision in (None, delivery.revision)


def _plan_pairing_update(
    site: Site, door: doors.Door, inventory: DoorInventory, version: str | None
) -> tuple[dict[str, object], bool]:
    """Return the pairing columns that `inventory` changes, and whether it supersedes earlier deliveries."""
    columns: dict[str, object] = {"secret": None, "version": version or door.version}
    deliveries = list_deliveries(site, door.id)
    is_own = any(_is_held(delivery, inventory) for delivery in deliveries)
    if is_own:
        columns["confirmed_revision"] = inventory.revision
        if (inventory.serial, get_revision(site)) == (door.sent_serial, door.sent_revision):
            columns["lockdown_released"] = False
    elif is_foreign(site, door, inventory):
        columns |= {"doubt": door.doubt or generate_id(), "confirmed_revision": None}
        columns["sent_serial"] = max(door.sent_serial, min(inventory.serial, _MAX_SERIAL))
    changes = {name: value for name, value in columns.items() if getattr(door, name) != value}
    return changes, is_own and deliveries[0].serial < inventory.serial


def _add_held_delivery(site: Site, door_id: str, held: Bundle, revision: int) -> None:
    encoded = EncodedManifest.from_bundle(held)
    record = Delivery(held.serial, revision, encoded.digest, float(held.gallery.threshold))
    add_delivery(site, door_id, record, encoded.json)


def _record_foreign_bundle(site: Site, door_id: str, held: Bundle) -> None:
    _add_held_delivery(site, door_id, held, FOREIGN_REVISION)
    delete_deliveries(site, door_id, range(held.serial))
    if not held.rules.lockdown:
        doors.update_pairing(site, door_id, lockdown_released=False)


def _issue_bundle(site: Site, state: DesiredState, revision: int) -> SignedBundle | None:
    """Commit the next serial number, so that none is used twice, and sign the bundle of `state` with it.

    Returns None if a bundle from a later site revision than `revision` has been issued meanwhile.
    """
    bundle, encoded = state.bundle, state.encoded

    def allocate_serial(writer: Site) -> int | None:
        door = doors.get_door(writer, bundle.door_id)
        if revision < door.sent_revision <= get_revision(writer):
            return None
        serial = door.sent_serial + 1
        doors.update_pairing(writer, door.id, sent_serial=serial, sent_revision=revision)
        issued = Delivery(serial, bundle.revision, encoded.digest, float(bundle.gallery.threshold))
        add_delivery(writer, door.id, issued, encoded.json)
        return serial

    serial = commit_grouped(site, allocate_serial)
    return None if serial is None else sign_bundle(site, replace(bundle, serial=serial), state.subject_lines)
