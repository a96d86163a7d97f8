"""Reconciling with a door that holds changes which this copy of the site lacks, as after a restore."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from edgeface.biometrics.gallery import Gallery
from edgeface.errors import EdgefaceError
from edgeface.management.sync.client import load_site_identity
from edgeface.management.sync.desired import get_desired_state
from edgeface.management.sync.permissions import Manifest, RestrictionKind, find_restrictions, intersect_rules
from edgeface.protocol.bundle import Bundle
from edgeface.protocol.identity import is_signed
from edgeface.site.bundles import compute_gallery_threshold
from edgeface.site.change_log import SYSTEM_ACTOR, record_change, set_actor_context
from edgeface.site.database import Site
from edgeface.site.delivery import list_erased_ids
from edgeface.site.doors import get_door
from edgeface.site.erasure import remove_people
from edgeface.site.people import get_names_by_id
from edgeface.vision.extractor_id import compute_extractor_id

_MAX_LISTED_ITEMS = 20
_THRESHOLD_TOLERANCE = 1e-4
_CONFLICT_DESCRIPTIONS = {
    RestrictionKind.LOCKDOWN: "the door is in lockdown",
    RestrictionKind.ACCESS: "{name} has no access on the door",
    RestrictionKind.SUSPENDED: "{name} is suspended on the door",
    RestrictionKind.FACE: "{name} has no face on the door",
    RestrictionKind.CARD: "{name} has other cards on the door",
    RestrictionKind.PIN: "{name} has another PIN on the door",
    RestrictionKind.DATES: "{name} has other dates on the door",
    RestrictionKind.HOURS: "{name} has other hours on the door",
    RestrictionKind.MODE: "the door's mode is {rules.mode}",
    RestrictionKind.UNLOCKED_HOURS: "the door's unlocked hours differ",
    RestrictionKind.HOLIDAYS: "the door has more holidays",
    RestrictionKind.TIME_ZONE: "the door's time zone is {rules.time_zone}",
    RestrictionKind.HEAD_TURN: "the door requires a head turn",
    RestrictionKind.SNAPSHOTS: "the door's snapshots are off",
}


class SyncConflictError(EdgefaceError):
    """This site's bundle would undo changes on the door. The operator must decide."""

    def __init__(self, conflicts: Sequence[str]) -> None:
        super().__init__(
            "The door has newer rules than this copy of the site, and keeps them: "
            f"{format_items(conflicts, '; ')}. Make the same changes here, or overwrite the door's rules."
        )


def find_conflicts(site: Site, door_id: str, held: Bundle) -> list[str]:
    """Describe each restriction that the site's bundle would undo, and each subject that it would drop."""
    desired = get_desired_state(site, door_id)
    query = "SELECT id FROM subjects WHERE enrolled_at > ?"
    new_ids = {row[0] for row in site.db.execute(query, (site.get_setting("restored_at"),))}
    held_manifest = Manifest(_apply_lockdown_release(site, door_id, held).rules, held.gallery.subject_ids)
    conflicts = [
        _CONFLICT_DESCRIPTIONS[kind].format(name=subject and subject.name, rules=held.rules)
        for kind, subject in find_restrictions(desired.encoded.manifest, held_manifest)
        if subject is None or not (subject.suspended or subject.id in new_ids)
    ]
    if held.pipeline_config != desired.bundle.pipeline_config:
        conflicts.append(f"the door's template is {held.pipeline_config.template}")
    elif _is_threshold_raised(site, held, desired.bundle):
        conflicts.append(f"the door's threshold is higher, at {held.gallery.threshold:.3f}")
    if held.retention_days > desired.bundle.retention_days:
        conflicts.append(f"the door keeps events for {held.retention_days} days")
    return conflicts + [f"{name} is enrolled only on the door" for name in list_unknown_names(site, held)]


def list_unknown_names(site: Site, held: Bundle) -> list[str]:
    """Return the names in `held` of subjects who are neither enrolled nor erased at this site."""
    known_ids = {*get_names_by_id(site), *list_erased_ids(site)}
    return sorted(subject.name for subject in held.rules.subjects if subject.id not in known_ids)


def intersect_bundles(site: Site, held: Bundle, desired: Bundle) -> Bundle | None:
    """Return `held` with all of the site's restrictions applied, or None if it already has them."""
    known_ids = {*get_names_by_id(site), *desired.erased}
    rules = intersect_rules(
        _apply_lockdown_release(site, desired.door_id, held).rules, desired.rules, known_ids
    )
    revoked_face_ids = known_ids.difference(desired.gallery.subject_ids)
    gallery = select_references(held.gallery, set(held.gallery.subject_ids) - revoked_face_ids)
    if _can_compare_thresholds(held, desired):
        # The threshold follows the gallery's size, or the next comparison would take it for a raised one.
        minimum = held.gallery.threshold if _is_threshold_raised(site, held, desired) else 0.0
        gallery = replace(
            gallery, threshold=max(minimum, compute_gallery_threshold(site, gallery.references))
        )
    same_threshold = abs(gallery.threshold - held.gallery.threshold) <= _THRESHOLD_TOLERANCE
    if rules == held.rules and len(gallery) == len(held.gallery) and same_threshold:
        return None
    # Revision 0 is never the site's current revision, so the door still counts as out of date.
    return replace(held, rules=rules, gallery=gallery, erased=desired.erased, revision=0)


def select_references(gallery: Gallery, subject_ids: Collection[str]) -> Gallery:
    rows = [row for row, subject_id in enumerate(gallery.subject_ids) if subject_id in subject_ids]
    selected_ids = tuple(gallery.subject_ids[row] for row in rows)
    return replace(gallery, subject_ids=selected_ids, references=gallery.references[rows])


def import_erasures(site: Site, held: Bundle) -> list[str]:
    """Erase the subjects on the signed list in `held`. Returns the names of those who were still enrolled."""
    subject_ids = _verify_erasures(site, held).difference(list_erased_ids(site))
    if not subject_ids:
        return []
    names = [name for subject_id, name in get_names_by_id(site).items() if subject_id in subject_ids]
    remove_people(site, subject_ids)
    with set_actor_context(SYSTEM_ACTOR):
        record_change(site, "people.remove", f"{len(names):,} removed on another copy of the site")
    return sorted(names)


def encode_erasures(bundle: Bundle) -> bytes:
    """Return the bytes that `Bundle.erased_proof` signs."""
    return json.dumps({"erased": bundle.erased}).encode()


def format_items(items: Sequence[str], separator: str = ", ") -> str:
    """Join the first items, and count the rest."""
    remainder = [f"and {len(items) - _MAX_LISTED_ITEMS:,} more"] if len(items) > _MAX_LISTED_ITEMS else []
    return separator.join([*items[:_MAX_LISTED_ITEMS], *remainder])


def _verify_erasures(site: Site, held: Bundle) -> set[str]:
    certificate = load_site_identity(site).certificate
    with suppress(ValueError):
        if is_signed(encode_erasures(held), bytes.fromhex(held.erased_proof), certificate):
            return set(held.erased)
    return set()


def _apply_lockdown_release(site: Site, door_id: str, held: Bundle) -> Bundle:
    if get_door(site, door_id).lockdown_released:
        return replace(held, rules=replace(held.rules, lockdown=False))
    return held


def _can_compare_thresholds(held: Bundle, desired: Bundle) -> bool:
    """The site's calibration applies only to references from the installed extractor."""
    installed_id = compute_extractor_id(desired.pipeline_config)
    return held.gallery.extractor_id == desired.gallery.extractor_id == installed_id


def _is_threshold_raised(site: Site, held: Bundle, desired: Bundle) -> bool:
    """Compare the door's threshold with the one that this site would choose for the same references."""
    if not _can_compare_thresholds(held, desired):
        return False
    site_threshold = compute_gallery_threshold(site, held.gallery.references)
    return held.gallery.threshold > site_threshold + _THRESHOLD_TOLERANCE
