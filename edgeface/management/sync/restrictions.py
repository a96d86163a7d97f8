"""Undelivered restrictions: what a door may still grant although the site no longer does."""

import threading
from dataclasses import dataclass, field

from edgeface.management.sync.desired import EncodedManifest, get_content_key, get_desired_manifest
from edgeface.management.sync.permissions import Manifest, RestrictionKind, find_restrictions
from edgeface.site.database import Site
from edgeface.site.delivery import (
    list_deliveries,
    list_erased_ids,
    list_unconfirmed_erasures,
    read_manifest_json,
)
from edgeface.site.door_rules import is_in_lockdown
from edgeface.site.doors import Door, is_confirmed
from edgeface.storage.codec import decode_json

_DESCRIPTIONS = {
    RestrictionKind.LOCKDOWN: "the lockdown is not in force",
    RestrictionKind.LOCKDOWN_END: "the lockdown has not ended",
    RestrictionKind.REMOVED: "{name} is not yet removed",
    RestrictionKind.ACCESS: "{name} still has access",
    RestrictionKind.SUSPENDED: "{name} is not yet suspended",
    RestrictionKind.FACE: "{name}'s face is still enrolled",
    RestrictionKind.CARD: "{name}'s revoked card still works",
    RestrictionKind.PIN: "{name}'s old PIN still works",
    RestrictionKind.DATES: "{name} still has the old dates",
    RestrictionKind.HOURS: "{name} still has the old hours",
    RestrictionKind.MODE: "the old mode is still in force",
    RestrictionKind.UNLOCKED_HOURS: "the old unlocked hours are still in force",
    RestrictionKind.HOLIDAYS: "a new holiday is not in force",
    RestrictionKind.TIME_ZONE: "the old time zone is still in force",
    RestrictionKind.HEAD_TURN: "the head turn is not yet required",
    RestrictionKind.SNAPSHOTS: "snapshots are still on",
}
_PRIORITIES = {kind: index for index, kind in enumerate(RestrictionKind)}

type _Difference = tuple[RestrictionKind, str | None, str | None]
"""A kind, a subject id and a name."""


@dataclass(frozen=True)
class Restriction:
    door_id: str
    door_name: str
    kind: RestrictionKind
    subject_id: str | None = None
    name: str | None = None

    @property
    def description(self) -> str:
        return _DESCRIPTIONS[self.kind].format(name=self.name or "someone")


@dataclass
class _Cache:
    key: tuple[object, ...] = ()
    by_door: dict[tuple[str, ...], tuple[Restriction, ...]] = field(default_factory=dict)
    by_digests: dict[tuple[str, str], list[_Difference]] = field(default_factory=dict)


_cache = _Cache()
_cache_lock = threading.Lock()


def list_restrictions(site: Site, door: Door) -> tuple[Restriction, ...]:
    """Return what `door` has not confirmed, most urgent first. Cached until the site or the door changes."""
    if is_confirmed(site, door):
        return ()
    digests = [delivery.digest for delivery in list_deliveries(site, door.id)]
    if not digests:
        differences: list[_Difference] = [
            (RestrictionKind.REMOVED, subject_id, None)
            for subject_id in list_unconfirmed_erasures(site, door)
        ]
        if is_in_lockdown(site, door.id):
            differences.append((RestrictionKind.LOCKDOWN, None, None))
        return _build_restrictions(door, differences)
    with _cache_lock:
        if (key := get_content_key(site)) != _cache.key:
            _cache.key, _cache.by_door, _cache.by_digests = key, {}, {}
        door_key = (door.id, door.name, *digests)
        if door_key not in _cache.by_door:
            desired = get_desired_manifest(site, door.id)
            differences = [each for digest in digests for each in _compare_stored(site, digest, desired)]
            _cache.by_door[door_key] = _build_restrictions(door, differences)
        return _cache.by_door[door_key]


def compare_with_site(site: Site, door: Door, held: Manifest) -> tuple[Restriction, ...]:
    """Return the restrictions that `held`, which was fetched from `door`, lacks."""
    return _build_restrictions(
        door, _list_differences(site, held, get_desired_manifest(site, door.id).manifest)
    )


def _compare_stored(site: Site, digest: str, desired: EncodedManifest) -> list[_Difference]:
    key = digest, desired.digest
    if key not in _cache.by_digests:
        manifest_json = None if digest == desired.digest else read_manifest_json(site, digest)
        if manifest_json is None:
            return []
        _cache.by_digests[key] = _list_differences(
            site, decode_json(Manifest, manifest_json), desired.manifest
        )
    return _cache.by_digests[key]


def _list_differences(site: Site, held: Manifest, desired: Manifest) -> list[_Difference]:
    erased_ids = set(list_erased_ids(site))
    differences: list[_Difference] = []
    if held.rules.lockdown and not desired.rules.lockdown:
        differences.append((RestrictionKind.LOCKDOWN_END, None, None))
    for kind, subject in find_restrictions(held, desired):
        if subject is None:
            differences.append((kind, None, None))
        elif subject.id in erased_ids:
            differences.append((RestrictionKind.REMOVED, subject.id, subject.name))
        # A subject who is neither enrolled nor erased here was enrolled on another copy of the site.
        elif row := site.db.execute("SELECT name FROM subjects WHERE id = ?", (subject.id,)).fetchone():
            differences.append((kind, subject.id, row[0]))
    return differences


def _build_restrictions(door: Door, differences: list[_Difference]) -> tuple[Restriction, ...]:
    unique = {difference[:2]: difference for difference in differences}.values()
    ordered = sorted(unique, key=lambda difference: (_PRIORITIES[difference[0]], difference[2] or ""))
    return tuple(Restriction(door.id, door.name, *difference) for difference in ordered)
