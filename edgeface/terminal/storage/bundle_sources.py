"""The sources of a door's bundle: its state directory, or a site on the same machine."""

from collections.abc import Hashable
from pathlib import Path
from typing import Protocol

from edgeface.protocol.bundle import Bundle
from edgeface.site.database import Site
from edgeface.site.revisions import get_revision


class BundleSource(Protocol):
    models_directory: Path

    def get_revision(self) -> Hashable:
        """Return a cheap value that differs whenever the bundle may."""

    def load_bundle(self) -> Bundle | None: ...


class SiteSource:
    """Reopens the site for each call, so that it follows a restore from a backup."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        with Site.open(directory) as site:
            self.models_directory = site.models_directory

    def get_revision(self) -> Hashable:
        with Site.open(self._directory) as site:
            return site.get_setting("site_id"), get_revision(site)

    def load_bundle(self) -> Bundle:
        from edgeface.site.bundles import build_bundle  # A paired door never needs it.

        with Site.open(self._directory) as site:
            return build_bundle(site, None)
