"""The bundle that each door should hold, built on demand and once for all the threads that need it."""

import hashlib
import threading
import time
from dataclasses import dataclass, replace
from typing import Self

from edgeface.management.sync.permissions import Manifest
from edgeface.protocol.bundle import Bundle, encode_subjects
from edgeface.site.bundles import BundleBuilder
from edgeface.site.database import Site
from edgeface.site.delivery import list_erased_ids
from edgeface.site.doors import get_door, list_doors
from edgeface.site.revisions import get_revision
from edgeface.storage.codec import encode_json
from edgeface.storage.database import run_transaction
from edgeface.vision.extractor_id import compute_extractor_id

_CACHE_SECONDS = 5


@dataclass(frozen=True)
class EncodedManifest:
    manifest: Manifest
    json: bytes
    digest: str

    @classmethod
    def from_manifest(cls, manifest: Manifest) -> Self:
        json = encode_json(manifest)
        return cls(manifest, json, hashlib.sha256(json).hexdigest())

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        return cls.from_manifest(Manifest(bundle.rules, bundle.gallery.subject_ids))


@dataclass(frozen=True)
class DesiredState:
    bundle: Bundle
    """Has its revision and its list of erased subjects, but no serial number."""
    encoded: EncodedManifest
    subject_lines: list[bytes]
    """The result of `encode_subjects` for the bundle."""


class _Snapshot:
    """One revision of a site. Doors with equal permits share what is built from it."""

    def __init__(self, site: Site) -> None:
        with run_transaction(site.db, write=False):
            self.key = get_content_key(site)
            self.door_ids = {door.id for door in list_doors(site)}
            self._builder = BundleBuilder(site, self.door_ids)
            self._revision, self._erased_ids = get_revision(site), list_erased_ids(site)
        self.used_at = time.monotonic()
        self._manifests: dict[tuple[int, bytes], EncodedManifest] = {}
        self._subject_lines: dict[int, list[bytes]] = {}

    def build_manifest(self, door_id: str) -> EncodedManifest:
        rules = self._builder.build_rules(door_id)
        key = id(rules.subjects), encode_json(replace(rules, subjects=()))
        if key not in self._manifests:
            manifest = Manifest(rules, self._builder.list_face_ids(rules))
            self._manifests[key] = EncodedManifest.from_manifest(manifest)
        return self._manifests[key]

    def build_state(self, door_id: str) -> DesiredState:
        bundle = replace(
            self._builder.build_bundle(door_id), revision=self._revision, erased=self._erased_ids
        )
        if (key := id(bundle.rules.subjects)) not in self._subject_lines:
            self._subject_lines[key] = encode_subjects(bundle.rules.subjects)
        return DesiredState(bundle, self.build_manifest(door_id), self._subject_lines[key])


_snapshot: _Snapshot | None = None
_snapshot_lock = threading.Lock()


def get_content_key(site: Site) -> tuple[object, ...]:
    """Return a cache key that differs whenever a bundle of `site` may."""
    return site.directory, site.get_setting("site_id"), site.get_setting("restored_at"), get_revision(site)


def get_desired_state(site: Site, door_id: str) -> DesiredState:
    """Return what the door should hold now. Must not be called inside a transaction."""
    with _snapshot_lock:
        return _load_snapshot(site, door_id).build_state(door_id)


def get_desired_manifest(site: Site, door_id: str) -> EncodedManifest:
    """Return `get_desired_state(site, door_id).encoded`, without building a gallery."""
    with _snapshot_lock:
        return _load_snapshot(site, door_id).build_manifest(door_id)


def is_extractor_outdated(site: Site) -> bool:
    """Return whether the site's references come from another extractor than the installed one."""
    return bool(site.get_setting("extractor_id") != compute_extractor_id(site.pipeline_config))


def release_expired_states() -> None:
    """Free the cached bundles, which hold names and face references."""
    global _snapshot
    with _snapshot_lock:
        if _snapshot and time.monotonic() > _snapshot.used_at + _CACHE_SECONDS:
            _snapshot = None


def _load_snapshot(site: Site, door_id: str) -> _Snapshot:
    """Raises NotFoundError if the door has been removed."""
    global _snapshot
    with run_transaction(site.db, write=False):
        if not (_snapshot and _snapshot.key == get_content_key(site) and door_id in _snapshot.door_ids):
            get_door(site, door_id)
            _snapshot = None  # Frees the old one first.
            _snapshot = _Snapshot(site)
    _snapshot.used_at = time.monotonic()
    return _snapshot
