"""Builds the bundles that doors receive: rules, gallery and threshold."""

from collections.abc import Collection, Iterable

from edgeface.access.rules import Rules
from edgeface.biometrics.gallery import Gallery
from edgeface.biometrics.thresholds import compute_threshold
from edgeface.protocol.bundle import Bundle
from edgeface.site.applied_thresholds import compute_effective_threshold, list_applied_thresholds
from edgeface.site.database import Site
from edgeface.site.door_rules import RulesBuilder
from edgeface.site.faces import load_references
from edgeface.storage.database import run_transaction
from edgeface.vision.arrays import Template


def build_bundle(site: Site, door_id: str | None) -> Bundle:
    """Build a door's bundle, without a serial number. `build_rules` defines a `door_id` of None."""
    return BundleBuilder(site, [door_id]).build_bundle(door_id)


def build_gallery(site: Site, subject_ids: Collection[str] | None = None) -> Gallery:
    """Build the gallery of all subjects with a face, or only of `subject_ids`."""
    return _GalleryBuilder(site).build_gallery(subject_ids)


def compute_gallery_threshold(site: Site, references: Template) -> float:
    """Return the site's threshold for a gallery of `references`, an int8 array of shape (subjects, width)."""
    return _ThresholdSettings(site).compute_threshold(references)


class BundleBuilder:
    """Reads the site once, in one transaction, so that building blocks no writer. Not thread-safe.

    Doors with equal permits share one tuple of subjects and one Gallery.
    """

    def __init__(self, site: Site, door_ids: Iterable[str | None]) -> None:
        with run_transaction(site.db, write=False):
            self._rules_builder = RulesBuilder(site, door_ids)
            self._gallery_builder = _GalleryBuilder(site)
            self._pipeline_config = site.pipeline_config
            self._site_id, self._retention_days = site.get_setting("site_id"), site.retention_days
        self._galleries: dict[int, Gallery] = {}

    def build_rules(self, door_id: str | None) -> Rules:
        return self._rules_builder.build_rules(door_id)

    def list_face_ids(self, rules: Rules) -> tuple[str, ...]:
        """Return the `subject_ids` of the gallery for `rules`, without computing its threshold."""
        return self._gallery_builder.select_ids({subject.id for subject in rules.subjects})

    def build_bundle(self, door_id: str | None) -> Bundle:
        rules = self.build_rules(door_id)
        if (key := id(rules.subjects)) not in self._galleries:
            self._galleries[key] = self._gallery_builder.build_gallery({each.id for each in rules.subjects})
        return Bundle(
            pipeline_config=self._pipeline_config,
            gallery=self._galleries[key],
            rules=rules,
            site_id=self._site_id,
            door_id=door_id or "",
            retention_days=self._retention_days,
        )


class _ThresholdSettings:
    def __init__(self, site: Site) -> None:
        self._pipeline_config, self._fpir = site.pipeline_config, site.get_setting("fpir")
        self._history = list_applied_thresholds(site)

    def compute_threshold(self, references: Template) -> float:
        calibrated = compute_threshold(self._pipeline_config, references, self._fpir)
        return compute_effective_threshold(self._history, self._fpir, calibrated, len(references))


class _GalleryBuilder:
    def __init__(self, site: Site) -> None:
        with run_transaction(site.db, write=False):
            self._ids, self._references = load_references(site)
            self._extractor_id, self._settings = site.get_setting("extractor_id"), _ThresholdSettings(site)

    def select_ids(self, selected_ids: Collection[str]) -> tuple[str, ...]:
        return tuple(filter(selected_ids.__contains__, self._ids))

    def build_gallery(self, selected_ids: Collection[str] | None) -> Gallery:
        ids, references = self._ids, self._references
        if selected_ids is not None:
            rows = [row for row, subject_id in enumerate(ids) if subject_id in selected_ids]
            ids, references = self.select_ids(selected_ids), references[rows]
        return Gallery(ids, references, self._extractor_id, self._settings.compute_threshold(references))
